-- What time and cancellations bring about, whether or not any mail can be sent.
-- Each step takes a bounded batch and skips locked rows, so all workers run it at once.

-- The timer queue after this one, going round.
CREATE FUNCTION next_timer_queue(after integer) RETURNS integer
LANGUAGE plpgsql STRICT AS $$
DECLARE
    start bigint;
    found_queue integer;
BEGIN
    FOREACH start IN ARRAY ARRAY[after, -2147483649] LOOP
        SELECT timer_queue(tenant, policy_id) INTO found_queue
        FROM notifications
        WHERE state = 'queued' AND place NOT IN ('new', 'lane')
            AND timer_queue(tenant, policy_id) > start
        ORDER BY timer_queue(tenant, policy_id)
        LIMIT 1;
        EXIT WHEN FOUND;
    END LOOP;
    RETURN found_queue;
END $$;

-- Locks the mail whose timers ran out first. When that is more than a batch, it adds a little from
-- each tenant and policy, so that a million mails due at nine o'clock hold up nobody else's.
CREATE FUNCTION due_mail(batch integer, moment timestamptz) RETURNS notifications[]
LANGUAGE plpgsql AS $$
DECLARE
    oldest CONSTANT notifications[] := ARRAY(
        SELECT n
        FROM notifications AS n
        WHERE place = 'timer' AND due_at <= moment
        ORDER BY due_at
        LIMIT batch
        FOR NO KEY UPDATE SKIP LOCKED
    );
BEGIN
    IF cardinality(oldest) < batch THEN
        RETURN oldest;
    END IF;

    RETURN oldest || ARRAY(
        WITH RECURSIVE round (queue) AS (
            SELECT next_timer_queue((floor(random() * 4294967295) - 2147483648)::integer)
            UNION
            SELECT next_timer_queue(queue) FROM round
        )
        SELECT front.n
        FROM (SELECT queue FROM round LIMIT 256) AS visited, LATERAL (
            SELECT n
            FROM notifications AS n
            WHERE state = 'queued' AND place NOT IN ('new', 'lane')
                AND timer_queue(tenant, policy_id) = visited.queue
                AND due_at <= moment
                AND id NOT IN (SELECT id FROM unnest(oldest))
            ORDER BY due_at
            LIMIT 50
            FOR NO KEY UPDATE SKIP LOCKED
        ) AS front
        LIMIT batch
    );
END $$;

-- A lease that ran out is a result like any other: unknown if its attempt had started.
-- Everything else that fell due joins its lane.
CREATE FUNCTION sweep_timers(worker jsonb, batch integer, moment timestamptz) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    due CONSTANT notifications[] := due_mail(batch, moment);
BEGIN
    IF cardinality(due) = 0 THEN
        RETURN 0;
    END IF;

    PERFORM record_results(ARRAY(
        SELECT jsonb_populate_record(NULL::result, jsonb_build_object(
            'id', id,
            'token', claim_token,
            'outcome', CASE WHEN attempt_id IS NULL THEN 'released' ELSE 'unknown' END,
            'reason', 'lease_expired'
        ))
        FROM unnest(due)
        WHERE state = 'attempting'
    ));

    PERFORM lock_budgets();
    PERFORM park(
        still_wanted(ARRAY(SELECT n FROM unnest(due) AS n WHERE state = 'queued'), worker), moment
    );
    RETURN cardinality(due);
END $$;

CREATE FUNCTION sweep_deadlines(worker jsonb, batch integer, moment timestamptz) RETURNS integer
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
        PERFORM still_wanted(overtaken, worker);
    END IF;
    RETURN cardinality(overtaken);
END $$;

-- The mail that a cancellation of this notification or group still has to close.
CREATE FUNCTION unsettled(target uuid) RETURNS TABLE (id uuid)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT id FROM notifications
    WHERE id = target AND state::text IN ('queued', 'attempting', 'quarantined')
    UNION ALL
    SELECT id FROM notifications
    WHERE group_id = target AND state IN ('queued', 'attempting', 'quarantined');
END;

-- A cancellation is swept once nothing that it names is open. Mail that commits later is new,
-- and every claim checks new mail against all cancellations.
CREATE FUNCTION sweep_cancellations(batch integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    request record;
    withdrawn closing[];
    handled integer := 0;
BEGIN
    FOR request IN
        SELECT ctid, target FROM cancellations WHERE NOT swept ORDER BY at LIMIT batch
        FOR UPDATE SKIP LOCKED
    LOOP
        withdrawn := ARRAY(
            SELECT as_cancelled(n.id)
            FROM unsettled(request.target) AS open
            JOIN notifications AS n ON by_key(n.id, open.id)
            WHERE n.state::text IN ('queued', 'quarantined')
            LIMIT batch - handled
            FOR NO KEY UPDATE OF n SKIP LOCKED
        );
        PERFORM close_mail(withdrawn);
        UPDATE cancellations
        SET swept = true
        WHERE ctid = request.ctid AND NOT EXISTS (SELECT FROM unsettled(request.target));

        handled := handled + greatest(cardinality(withdrawn), FOUND::integer);
        EXIT WHEN handled >= batch;
    END LOOP;
    RETURN handled;
END $$;

CREATE FUNCTION report_for_duty(worker jsonb, moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (
        SELECT FROM workers WHERE name = worker ->> 'name' AND swept_at > moment - '2 s'::interval
    ) THEN
        RETURN;
    END IF;

    INSERT INTO workers VALUES (worker ->> 'name', moment, fingerprints(worker))
    ON CONFLICT (name) DO UPDATE SET swept_at = moment, fingerprints = excluded.fingerprints;

    -- Late, since a worker that comes back and misses its row takes that for a loss of commits.
    DELETE FROM workers
    WHERE name IN (
        SELECT name FROM workers WHERE swept_at < moment - '7 days'::interval FOR UPDATE SKIP LOCKED
    );
    -- No mail has needed a probe for a while, so the next one may as well find out afresh.
    DELETE FROM provider_troubles
    WHERE ctid = ANY (ARRAY(
        SELECT ctid
        FROM provider_troubles
        WHERE greatest(failed_at, probe_at) < moment - '10 minutes'::interval
        FOR UPDATE SKIP LOCKED
    ));
END $$;

-- Returns whether a step filled its batch (`more`), and what a claim would find now.
CREATE FUNCTION sweep(worker jsonb) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    batch CONSTANT integer := 500;
    moment CONSTANT timestamptz := clock();
    -- First, because it can be slow, and sweep_timers() keeps the budget lock until the commit.
    overdue CONSTANT boolean := EXISTS (SELECT FROM tenants_overdue(worker));
    scan_seconds CONSTANT float8 := date_part('epoch', clock() - moment);
    most integer;
BEGIN
    PERFORM require_own_release(worker), require_joined(worker);
    most := sweep_setback(worker, batch, moment);
    most := greatest(most, sweep_cancellations(batch), sweep_deadlines(worker, batch, moment));
    most := greatest(most, sweep_timers(worker, batch, moment));
    PERFORM report_for_duty(worker, moment);
    RETURN jsonb_build_object(
        'sighting', sighting(),
        'more', most >= batch,
        'overdue', overdue,
        'scan_seconds', scan_seconds,
        'next_turn', CASE
            WHEN EXISTS (SELECT FROM lanes) THEN seconds_to_next_turn(gates(worker, moment), moment)
        END
    );
END $$;
