-- Batches in doubt. Their members only ever go under the batch's key, and the provider takes at
-- most one body under it. So any of them may go without the others:
--   accepted    the provider has just these, and the rest are free of doubt
--   a conflict  it has another body, so the whole batch is tried again, or proof must settle it

-- The members that wait, and that no other step holds. Locks them.
CREATE FUNCTION waiting_members(batch uuid) RETURNS notifications[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT n
        FROM batches
        JOIN notifications AS n ON n.ref = ANY (members)
        WHERE batches.id = batch AND n.batch_id = batch AND n.place::text = 'queue'
        FOR NO KEY UPDATE OF n SKIP LOCKED
    );
END $$;

-- Ends all repeats of a batch. The sweep then hands its members to the search for proof.
CREATE FUNCTION stop_repeating(batch uuid) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE notifications SET key_expires_at = long_ago()
    WHERE ref = ANY (ARRAY(SELECT ref FROM unnest(waiting_members(batch))));
END $$;

-- Who goes alone: the tenants take turns, the most urgent first, so that one tenant's bad mail does
-- not keep another's in doubt.
CREATE FUNCTION lone_member(batch batches, waiting notifications[], moment timestamptz)
RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    one_of_each CONSTANT uuid[] := ARRAY(
        SELECT (array_agg(ref ORDER BY priority, attempts, ref))[1]
        FROM unnest(waiting) AS n
        LEFT JOIN tenant_budget(n.tenant, moment) AS budget ON true
        WHERE lost_leases < 2 AND (budget.ready_at > moment + '1 second') IS NOT TRUE
        GROUP BY tenant
        ORDER BY min(priority), tenant
    );
BEGIN
    RETURN one_of_each[1 + (batch.failures - 1) % greatest(cardinality(one_of_each), 1)];
END $$;

-- A claim takes one batch in doubt at a time, and all its members, whatever their turn and budget.
-- They are prepared together, and their start waits for the budget.
CREATE FUNCTION with_whole_batch(chosen candidate[], worker jsonb, moment timestamptz)
RETURNS candidate[]
LANGUAGE plpgsql AS $$
DECLARE
    first CONSTANT candidate := (
        SELECT one FROM unnest(chosen) AS one WHERE repeats IS NOT NULL LIMIT 1
    );
    batch batches;
    waiting notifications[];
    going uuid[];
    member candidate := first;
BEGIN
    IF first.ref IS NULL THEN
        RETURN chosen;
    END IF;
    chosen := ARRAY(SELECT one FROM unnest(chosen) AS one WHERE repeats IS NULL);
    SELECT * INTO batch FROM batches WHERE id = first.repeats;
    -- With proof for one member the provider has the batch, or a part that it may not remember.
    IF EXISTS (
        SELECT FROM notifications WHERE ref = ANY (batch.members) AND state::text = 'accepted'
    ) THEN
        PERFORM stop_repeating(batch.id);
        RETURN chosen;
    END IF;

    waiting := last_check(ARRAY(
        SELECT other FROM unnest(waiting_members(first.repeats)) AS other WHERE queue_id IS NOT NULL
    ));
    waiting := ARRAY(SELECT n FROM unnest(waiting) AS n WHERE (send_at > moment) IS NOT TRUE);
    going := CASE
        WHEN first.ref IN (SELECT ref FROM unnest(waiting) WHERE lost_leases < 2) IS NOT TRUE
            THEN ARRAY[first.ref]
        WHEN batch.sends_one THEN ARRAY[coalesce(lone_member(batch, waiting, moment), first.ref)]
        ELSE ARRAY(SELECT ref FROM unnest(waiting) WHERE lost_leases < 2)
    END;
    UPDATE notifications SET due_at = lease_end(worker, first.size, moment)
    WHERE ref = ANY (ARRAY(SELECT ref FROM unnest(waiting) WHERE ref <> ALL (going)));

    FOR member.ref, member.tenant IN
        SELECT ref, tenant FROM notifications WHERE ref = ANY (going) AND place::text = 'queue'
    LOOP
        chosen := chosen || member;
    END LOOP;
    RETURN chosen;
END $$;

-- For members that the provider is now known not to have. The caller holds their locks.
CREATE FUNCTION free_members(batch batches, free uuid[], moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE notifications
    SET in_doubt = false,
        batch_id = NULL,
        due_at = CASE place WHEN 'queue' THEN moment ELSE due_at END,
        splits = CASE WHEN batch.sends_one THEN least(coalesce(splits, 0) + 1, 3) ELSE splits END,
        attempts_at_replay = CASE WHEN batch.sends_one THEN attempts ELSE attempts_at_replay END
    WHERE ref = ANY (free);
    INSERT INTO evidence (at, ref, event, detail)
    SELECT moment, unnest(free), 'doubt.cleared', jsonb_build_object('batch', batch.id);
    PERFORM put_in_queue(free);
END $$;

-- Frees the members that an accepted request left out. One that was in it may have been accepted
-- too, with a result that is recorded apart or never.
CREATE FUNCTION settle_accepted_batches(accepted result[], moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    attempts_accepted CONSTANT uuid[] := ARRAY(SELECT DISTINCT attempt_id FROM unnest(accepted));
BEGIN
    PERFORM free_members(batch, ARRAY(
        SELECT ref
        FROM notifications AS n
        WHERE ref = ANY (batch.members) AND batch_id = batch.id AND in_doubt
            AND (place::text = 'queue' OR closed_at IS NOT NULL)
            AND NOT EXISTS (
                SELECT FROM evidence
                WHERE by_key(evidence.ref, n.ref) AND evidence.attempt_id = ANY (attempts_accepted)
            )
        FOR NO KEY UPDATE SKIP LOCKED
    ), moment)
    FROM batches AS batch
    WHERE id = ANY (ARRAY(
        SELECT batch_id FROM unnest(accepted) AS result
        -- If a failover took the start back, nothing says who else was in the request.
        WHERE EXISTS (
            SELECT FROM evidence
            WHERE by_key(ref, result.ref) AND attempt_id = result.attempt_id
                AND event = 'attempt.started'
        )
    ));
END $$;

-- Frees the members that were refused by a reply which accepted others.
CREATE FUNCTION free_refused_members(failures result[], moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM free_members(batch, refused.refs, moment)
    FROM (
        SELECT n.batch_id, n.attempt_id, array_agg(n.ref) AS refs
        FROM unnest(failures) AS result
        JOIN notifications AS n ON by_key(n.ref, result.ref)
        WHERE n.in_doubt AND NOT leaves_doubt(result)
        GROUP BY n.batch_id, n.attempt_id
    ) AS refused
    JOIN batches AS batch ON by_key(batch.id, refused.batch_id)
    -- Only an acceptance is stored without a detail.
    WHERE EXISTS (
        SELECT FROM evidence
        WHERE ref = ANY (batch.members) AND attempt_id = refused.attempt_id
            AND event = 'attempt.finished' AND detail IS NULL
    );
END $$;

-- Takes note of failed batches, before their members are put back. Returns the failures, in which
-- a conflict needs no decision while other members were missing from the request.
CREATE FUNCTION settle_failed_batches(failures result[], moment timestamptz) RETURNS result[]
LANGUAGE plpgsql AS $$
DECLARE
    failed record;
    incomplete uuid[] := '{}';
    one result;
    settled result[] := '{}';
BEGIN
    PERFORM free_refused_members(failures, moment);
    FOR failed IN
        SELECT
            n.batch_id,
            array_agg(n.ref) AS members,
            min(n.key_expires_at) AS expires_at,
            bool_or(needs_decision) AS is_conflict,
            count(DISTINCT tenant) > 1 AND bool_and(result.reason = 'server_error') AS is_mixed,
            bool_and(
                scope = 'mail' OR scope <> 'worker'
                AND NOT EXISTS (SELECT FROM pauses_over(n.fingerprint, n.tenant, n.sender_domain))
            ) AS counts
        FROM unnest(failures) AS result
        JOIN notifications AS n ON by_key(n.ref, result.ref)
        WHERE n.batch_id IS NOT NULL AND n.attempt_id IS NOT NULL AND n.key_expires_at > moment
            AND (n.in_doubt OR leaves_doubt(result))
        GROUP BY n.batch_id
        ORDER BY n.batch_id
    LOOP
        -- A member may be at fault, so from the second failure on they go one at a time. That is
        -- so at once if it could be another tenant's. A conflict calls for the whole batch.
        INSERT INTO batches AS known
        VALUES (
            failed.batch_id, failed.members, failed.counts::integer,
            failed.counts AND failed.is_mixed, failed.expires_at
        )
        ON CONFLICT (id) DO UPDATE
        SET members = ARRAY(SELECT DISTINCT unnest(known.members || excluded.members)),
            failures = known.failures + excluded.failures,
            sends_one = known.failures > 0 AND failed.counts AND failed.is_conflict IS NOT TRUE
                AND failed.members <@ known.members;
        CONTINUE WHEN failed.is_conflict IS NOT TRUE;

        IF EXISTS (
            SELECT FROM unnest(waiting_members(failed.batch_id))
            WHERE lost_leases < 2 AND (send_at > moment) IS NOT TRUE
        ) THEN
            incomplete := incomplete || failed.members;
        ELSE
            PERFORM stop_repeating(failed.batch_id);
        END IF;
    END LOOP;

    FOREACH one IN ARRAY failures LOOP
        one.needs_decision := one.needs_decision AND one.ref <> ALL (incomplete);
        settled := settled || one;
    END LOOP;
    RETURN settled;
END $$;
