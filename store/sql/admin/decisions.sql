-- What an operator decides about dead letters, and the console's record of each decision.
-- Nothing here runs by itself.

CREATE TYPE verdict AS (ref uuid, verdict text);

-- Whether the provider would drop a second copy of this dead letter, which is in doubt.
CREATE FUNCTION is_safe_to_repeat(n notifications) RETURNS boolean
LANGUAGE sql
RETURN n.key_expires_at > clock() + interval '1 minute' AND (
    n.reason <> 'outcome_unknown'
    OR EXISTS (SELECT FROM live_workers(clock()) WHERE n.fingerprint = ANY (fingerprints))
);

-- Locks the dead letters among `ids` and says what `action` would do with each.
-- One that was quarantined after `as_of` is not the one that the operator looked at: somebody else
-- has replayed it meanwhile, and it has failed again.
CREATE FUNCTION judge_dead_letters(
    action text, ids uuid[], as_of timestamptz, accept_duplicate_risk boolean
) RETURNS verdict[]
LANGUAGE plpgsql AS $$
DECLARE
    refs CONSTANT uuid[] := refs_of(ids);
    letters CONSTANT notifications[] := ARRAY(
        SELECT n FROM notifications AS n WHERE ref = ANY (refs) ORDER BY ref FOR NO KEY UPDATE
    );
BEGIN
    PERFORM limit_idling();
    RETURN ARRAY(
        SELECT (n.ref, CASE
            WHEN action = 'mark_sent' AND NOT n.in_doubt THEN 'skipped_never_sent'
            WHEN action = 'discard' AND n.in_doubt THEN 'done_in_doubt'
            WHEN action <> 'replay' THEN 'done'
            WHEN withdrawal.reason IS NOT NULL THEN 'cancelled'
            WHEN n.expires_at <= clock() THEN 'expired'
            WHEN NOT n.in_doubt THEN 'done'
            WHEN accept_duplicate_risk THEN 'done_in_doubt'
            WHEN is_safe_to_repeat(n) THEN 'done'
            ELSE 'skipped_in_doubt'
        END)::verdict
        FROM unnest(letters) AS n, withdrawal(id_of(n), n.group_id, n.replace_id, n.ref)
        WHERE n.state = 'quarantined' AND n.closed_at <= as_of
    );
END $$;

-- What a replay changes of the things that mail waits for, and the queue that follows from them.
CREATE FUNCTION as_replayed(n notifications, accepts_risk boolean, forgets_failures boolean)
RETURNS notifications
LANGUAGE plpgsql STABLE AS $$
BEGIN
    n.refused_by := NULL;
    n.failed_at := CASE WHEN NOT forgets_failures THEN n.failed_at END;
    n.risk_accepted := n.in_doubt AND accepts_risk;
    n.queue_id := (with_id(queue_of(n))).id;
    RETURN n;
END $$;

-- The ID, the bytes, the expiry, the doubt and the key window stay. Attempts and age start afresh.
CREATE FUNCTION replay_mail(
    refs uuid[], decision jsonb, accepts_risk boolean, forgets_failures boolean
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    moment CONSTANT timestamptz := clock();
    touched queues[];
BEGIN
    INSERT INTO evidence (at, ref, event, detail)
    SELECT moment, ref, 'message.replayed', decision || jsonb_build_object(
        'quarantined_for', reason, 'accepted_duplicate_risk', in_doubt AND accepts_risk
    )
    FROM notifications
    WHERE ref = ANY (refs);

    WITH replayed AS (
        UPDATE notifications AS n
        SET state = 'queued',
            place = 'queue',
            due_at = greatest(send_at, moment),
            closed_at = NULL,
            reason = NULL,
            attempts_at_replay = attempts,
            replayed_at = moment,
            first_counted_at = NULL,
            turned_away = 0,
            lost_leases = least(lost_leases, 2),
            batch_id = CASE WHEN NOT accepts_risk THEN batch_id END,
            (refused_by, failed_at, risk_accepted, queue_id) = (
                SELECT refused_by, failed_at, risk_accepted, queue_id
                FROM as_replayed(n, accepts_risk, forgets_failures)
            )
        WHERE ref = ANY (refs)
        RETURNING queue_of(n) AS queue
    )
    SELECT array_agg(with_id(queue)) INTO touched
    FROM (SELECT DISTINCT queue FROM replayed) AS once;
    PERFORM refresh_queues(touched, '{}', moment);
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
        SELECT ref FROM unnest(verdicts) WHERE verdict IN ('done', 'done_in_doubt')
    );
BEGIN
    IF NOT dry_run THEN
        CASE action
        WHEN 'replay' THEN
            PERFORM replay_mail(chosen, decision, accept_duplicate_risk, forgets_failures => true);
            PERFORM close_mail(ARRAY(
                SELECT CASE verdict WHEN 'expired' THEN as_expired(n.ref) ELSE as_withdrawn(n) END
                FROM unnest(verdicts) AS one
                JOIN notifications AS n ON by_key(n.ref, one.ref)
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

-- False if this decision has been made. While another transaction is making it, this one waits.
CREATE FUNCTION begin_decision(decision uuid, kind text, actor text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    INSERT INTO decisions VALUES (decision, clock(), kind, actor) ON CONFLICT DO NOTHING;
    RETURN FOUND;
END $$;

CREATE FUNCTION finish_decision(decision uuid, results jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    UPDATE decisions SET facts = results WHERE id = decision AND facts IS NULL;
END $$;
