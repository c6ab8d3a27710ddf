-- What an operator decides about dead letters. Nothing here runs by itself.

CREATE TYPE verdict AS (id uuid, verdict text);

-- Locks the dead letters among `ids` and says what `action` would do with each.
-- One that was quarantined after `as_of` is not the one that the operator looked at: somebody else
-- has replayed it meanwhile, and it has failed again.
CREATE FUNCTION judge_dead_letters(
    action text, ids uuid[], as_of timestamptz, accept_duplicate_risk boolean
) RETURNS verdict[]
LANGUAGE plpgsql AS $$
DECLARE
    letters CONSTANT notifications[] := ARRAY(
        SELECT n FROM notifications AS n WHERE id = ANY (ids) ORDER BY id FOR NO KEY UPDATE
    );
BEGIN
    PERFORM limit_idling();
    RETURN ARRAY(
        SELECT (n.id, CASE
            WHEN action = 'mark_sent' AND NOT n.in_doubt THEN 'skipped_never_sent'
            WHEN action <> 'replay' THEN 'done'
            WHEN EXISTS (SELECT FROM cancellations WHERE target IN (n.id, n.group_id))
                THEN 'cancelled'
            WHEN n.expires_at <= clock() THEN 'expired'
            WHEN n.in_doubt AND NOT accept_duplicate_risk THEN 'skipped_in_doubt'
            WHEN n.in_doubt THEN 'done_in_doubt'
            ELSE 'done'
        END)::verdict
        FROM unnest(letters) AS n
        WHERE n.state = 'quarantined' AND n.closed_at <= as_of
    );
END $$;

-- The ID, the bytes, the expiry, the doubt and the key window stay. Attempts and age start afresh.
CREATE FUNCTION replay_mail(ids uuid[], decision jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    moment CONSTANT timestamptz := clock();
BEGIN
    INSERT INTO evidence (at, notification_id, event, detail)
    SELECT moment, id, 'message.replayed', decision || jsonb_build_object(
        'quarantined_for', reason, 'accepted_duplicate_risk', in_doubt
    )
    FROM notifications
    WHERE id = ANY (ids);

    UPDATE notifications
    SET state = 'queued',
        place = 'timer',
        due_at = moment,
        closed_at = NULL,
        reason = NULL,
        attempts_at_replay = attempts,
        first_counted_at = NULL,
        refused_at = NULL,
        detour = NULL,
        risk_accepted = in_doubt
    WHERE id = ANY (ids);
END $$;

-- `action` is 'replay', 'discard' or 'mark_sent'. Returns a count for each verdict.
CREATE FUNCTION decide_dead_letters(
    action text,
    ids uuid[],
    as_of timestamptz,
    accept_duplicate_risk boolean,
    dry_run boolean,
    actor text,
    note text
) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    decision CONSTANT jsonb := jsonb_build_object('actor', actor, 'note', note);
    verdicts CONSTANT verdict[] := judge_dead_letters(action, ids, as_of, accept_duplicate_risk);
    chosen CONSTANT uuid[] := ARRAY(
        SELECT id FROM unnest(verdicts) WHERE verdict IN ('done', 'done_in_doubt')
    );
BEGIN
    IF NOT dry_run THEN
        CASE action
        WHEN 'replay' THEN
            PERFORM replay_mail(chosen, decision);
            PERFORM close_mail(ARRAY(
                SELECT CASE verdict WHEN 'expired' THEN as_expired(id) ELSE as_cancelled(id) END
                FROM unnest(verdicts)
                WHERE verdict IN ('expired', 'cancelled')
            ), decision);
        WHEN 'discard' THEN
            PERFORM close_mail(
                ARRAY(SELECT (unnest(chosen), 'failed', 'discarded', NULL)::closing), decision
            );
        WHEN 'mark_sent' THEN
            PERFORM close_mail(
                ARRAY(SELECT (unnest(chosen), 'accepted', 'marked_sent', NULL)::closing), decision
            );
        END CASE;
    END IF;

    RETURN (
        SELECT coalesce(jsonb_object_agg(verdict, count), '{}')
        FROM (SELECT verdict, count(*) FROM unnest(verdicts) GROUP BY verdict) AS counted
    );
END $$;
