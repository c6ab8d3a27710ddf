-- What time and applications' requests bring about, whether or not any mail can be sent.
-- Each step takes a bounded batch and skips locked rows, so all workers run it at once.

-- A lease that ran out is a result like any other: unknown if its attempt had started.
CREATE FUNCTION sweep_leases(worker jsonb, batch integer, moment timestamptz) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    lost CONSTANT result[] := ARRAY(
        SELECT own_result(
            n, CASE WHEN attempt_id IS NULL THEN 'released' ELSE 'unknown' END, 'lease_expired'
        )
        FROM notifications AS n
        WHERE place = 'lease' AND due_at <= moment
        ORDER BY due_at
        LIMIT batch
        FOR NO KEY UPDATE SKIP LOCKED
    );
BEGIN
    RETURN record_or_quarantine(worker, lost);
END $$;

CREATE FUNCTION sweep_deadlines(batch integer, moment timestamptz) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    overtaken CONSTANT notifications[] := ARRAY(
        SELECT n
        FROM notifications AS n
        WHERE state = 'queued'
            AND (expires_at IS NOT NULL OR in_doubt)
            AND deadline(expires_at, in_doubt, risk_accepted, key_expires_at) <= moment
        ORDER BY deadline(expires_at, in_doubt, risk_accepted, key_expires_at)
        LIMIT batch
        FOR NO KEY UPDATE SKIP LOCKED
    );
BEGIN
    IF cardinality(overtaken) > 0 THEN
        PERFORM last_check(overtaken);
    END IF;
    RETURN cardinality(overtaken);
END $$;

-- Mail in doubt can only go where it may be already. It ends once no worker at all can reach there.
CREATE FUNCTION sweep_stranded(batch integer, moment timestamptz) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    stranded CONSTANT queues[] := ARRAY(
        SELECT queues FROM queues
        WHERE bound_to IS NOT NULL AND due_at <= moment AND bound_to NOT IN (
            SELECT unnest(ARRAY[own.name, own.fingerprint])
            FROM live_workers(moment) AS worker, providers_of(to_jsonb(worker)) AS own
        )
    );
    closings closing[];
BEGIN
    -- After an outage of the database, the other workers need time to come back too.
    IF cardinality(stranded) = 0 OR NOT EXISTS (
        SELECT FROM live_workers(moment) WHERE live_since <= moment - interval '15 seconds'
    ) THEN
        RETURN 0;
    END IF;
    closings := ARRAY(
        SELECT (
            ref,
            'quarantined',
            CASE WHEN risk_accepted THEN 'provider_removed' ELSE 'outcome_unknown' END,
            NULL
        )::closing
        FROM notifications
        WHERE place = 'queue' AND queue_id = ANY (ARRAY(SELECT id FROM unnest(stranded)))
        LIMIT batch
        FOR NO KEY UPDATE SKIP LOCKED
    );
    PERFORM close_mail(closings);
    PERFORM refresh_queues(stranded, '{}', moment);
    RETURN cardinality(closings);
END $$;

-- Forgets what is over, and whatever a clock that has since been put right dated in the future.
CREATE FUNCTION tidy_up(moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    future CONSTANT timestamptz := moment + '1 second';
BEGIN
    -- Late, since a worker that comes back and misses its row takes that for a loss of commits.
    DELETE FROM workers
    WHERE name IN (
        SELECT name FROM workers WHERE swept_at < moment - '7 days'::interval FOR UPDATE SKIP LOCKED
    );
    DELETE FROM abandoned_claims
    WHERE token IN (
        SELECT token FROM abandoned_claims WHERE at < moment - '1 day'::interval
        FOR UPDATE SKIP LOCKED
    );
    PERFORM forget_reschedulings(moment);
    DELETE FROM batches
    WHERE id IN (SELECT id FROM batches WHERE expires_at < moment FOR UPDATE SKIP LOCKED);
    -- Where the mail that failed is gone, the next one may as well find out afresh.
    DELETE FROM pauses
    WHERE ctid = ANY (ARRAY(
        SELECT ctid
        FROM pauses
        WHERE failed_at > future
            OR failed_at < moment - '10 minutes'::interval
                AND NOT has_failed_mail(fingerprint, sender_domain)
        FOR UPDATE SKIP LOCKED
    ));
    PERFORM refresh_queues(ARRAY(SELECT queues FROM queues WHERE served_at > future), '{}', moment);
    PERFORM refresh_turns(
        ARRAY(
            SELECT turn FROM turns AS turn
            WHERE served_at > future OR due_at < moment - '1 minute'::interval AND NOT EXISTS (
                SELECT FROM queues WHERE same_turn(tenant, priority, turn.tenant, turn.priority)
            )
        ),
        moment
    );
END $$;

-- Returns whether a step filled its batch (`more`), and what the worker should do now.
CREATE FUNCTION sweep(worker jsonb) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    batch CONSTANT integer := 500;
    moment CONSTANT timestamptz := clock();
    overdue CONSTANT boolean := EXISTS (
        SELECT FROM tenants_overdue(worker, enum_range(NULL::priority), false, moment)
    );
    scan_seconds CONSTANT float8 := date_part('epoch', clock() - moment);
    most integer;
BEGIN
    PERFORM require_own_release(worker), require_joined(worker);
    most := sweep_setback(worker, batch, moment);
    most := greatest(most, sweep_cancellations(batch), sweep_replacements(batch));
    most := greatest(most, sweep_reschedulings(batch), sweep_deadlines(batch, moment));
    most := greatest(most, sweep_leases(worker, batch, moment));
    IF note_worker(worker, moment) THEN
        PERFORM tidy_up(moment);
    END IF;
    most := greatest(most, sweep_stranded(batch, moment), sweep_searches(batch, moment));
    most := greatest(most, sweep_suppression_requests(batch));
    RETURN jsonb_build_object(
        'sighting', sighting(),
        'more', most >= batch,
        'overdue', overdue,
        'scan_seconds', scan_seconds,
        'next_claim', date_part('epoch', next_turn(moment) - moment),
        'checks', ARRAY(SELECT take_checks(worker, moment)),
        'lookups', providers_to_ask(worker, moment)
    );
END $$;
