-- A claim gathers mail from the stream, the sweep and the queues, and takes what goes next.

-- Leases mail that has to be prepared before it starts.
CREATE FUNCTION lease_mail(
    chosen candidate[], streamed uuid[], token uuid, worker jsonb, moment timestamptz
) RETURNS lease[]
LANGUAGE plpgsql AS $$
DECLARE
    leases lease[];
BEGIN
    IF NOT EXISTS (SELECT FROM unnest(chosen) WHERE NOT starts) THEN
        RETURN '{}';
    END IF;
    WITH leased AS (
        UPDATE notifications AS n
        SET state = 'attempting',
            place = 'lease',
            due_at = lease_end(worker, n.size, moment),
            queue_id = NULL,
            claim_token = token,
            via = coalesce(n.via, arrival(n.ref IN (SELECT unnest(streamed))))
        FROM in_requests(chosen)
        WHERE by_key(n.ref, (one).ref) AND NOT (one).starts
        RETURNING lease_of(n, one, members) AS lease
    )
    SELECT array_agg(lease) INTO leases FROM leased;
    RETURN leases;
END $$;

-- The new mail that a claim did not take. If it `may_stay`, mail that lacks only a slot stays new,
-- which saves a write. But a tenant that got nothing needs a turn, or it would always come last.
CREATE FUNCTION mail_to_queue(
    new_mail notifications[], fronts notifications[], line candidate[], chosen candidate[],
    may_stay boolean
) RETURNS uuid[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        WITH served AS (
            SELECT tenant, priority FROM unnest(fronts || new_mail)
            WHERE ref IN (SELECT ref FROM unnest(chosen)) IS TRUE
        )
        SELECT ref FROM unnest(new_mail)
        WHERE ref NOT IN (SELECT ref FROM unnest(chosen)) AND NOT (
            may_stay
            AND ref IN (SELECT ref FROM unnest(line))
            AND (tenant, priority) IN (SELECT * FROM served)
        )
    );
END $$;

-- Takes up to `slots` mails under `token`, and starts those that need no preparing. Returns the
-- `leases` that the worker now holds, and an `answer` with:
--   again      offered IDs with no durable outcome yet: no slot, or locked by another claim
--   missing    offered IDs that this database has never seen
--   recovered  whether there was overdue mail, and so may be more
--   next_claim seconds until queued mail may be able to go, or null
CREATE FUNCTION claim(
    worker jsonb, token uuid, offered uuid[], recover boolean, slots integer,
    OUT leases lease[], OUT answer jsonb
)
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    moment timestamptz := clock();
    offered_refs uuid[];
    streamed uuid[];
    new_mail notifications[];
    overdue notifications[] := '{}';
    fronts notifications[] := '{}';
    more notifications[];
    providers provider_state[];
    most integer;
    arriving text[];
    firsts queues[] := '{}';
    visited queues[];
    budgets jsonb;
    line candidate[];
    chosen candidate[];
    unserved uuid[];
    has_newcomer boolean := false;
BEGIN
    IF NOT may_claim() OR is_abandoned(token) THEN
        answer := jsonb_build_object('again', offered);
        RETURN;
    END IF;
    PERFORM require_own_release(worker), require_joined(worker);

    offered_refs := refs_of(offered);
    -- The cast keeps the planner on the primary key and off the index of all new mail.
    new_mail := ARRAY(
        SELECT n FROM notifications AS n
        WHERE ref = ANY (offered_refs) AND place::text = 'new'
            AND (has_slots_for(worker, tenant) OR (worker ->> 'is_behind')::boolean)
        FOR NO KEY UPDATE SKIP LOCKED
    );
    streamed := ARRAY(SELECT ref FROM unnest(new_mail));
    IF recover THEN
        most := greatest(slots - cardinality(streamed), (slots + 3) / 4);
        overdue := overdue_mail(worker, most, offered_refs, moment);
        new_mail := overdue || new_mail;
    END IF;

    PERFORM lock_providers(worker);
    moment := clock();
    providers := provider_states(worker, moment);
    SELECT least(slots, coalesce(sum(least((budget).claim_room, connections) * batch_size), 0))
    INTO most
    FROM unnest(providers)
    WHERE NOT (is_paused OR is_cut_off);
    arriving := ARRAY(SELECT DISTINCT tenant FROM unnest(new_mail));
    -- Asking who is first costs several times as much as asking whether anyone waits.
    IF first_turn_after('-infinity') <= moment
        OR EXISTS (SELECT FROM turns WHERE tenant = ANY (arriving))
    THEN
        firsts := first_in_line(most, arriving, worker, providers, moment);
    END IF;
    IF firsts = '{}' AND new_mail = '{}' THEN
        -- Workers wake together when a budget refills, and all but one find nothing. Those have
        -- changed nothing, and need not hold the meters until the disk has their commit.
        SET LOCAL synchronous_commit = off;
        answer := unsettled_offers(offered, NULL) || jsonb_build_object(
            'recovered', false, 'next_claim', seconds_to_next_claim(worker, '{}', false, moment)
        );
        RETURN;
    END IF;
    budgets := lock_tenants(arriving || ARRAY(SELECT tenant FROM unnest(firsts)), moment);
    IF firsts <> '{}' THEN
        SELECT * INTO fronts, visited
        FROM queued_mail(firsts, most, worker, providers, budgets, moment);
    END IF;

    line := in_order(last_check(fronts || new_mail), 'claim', worker, providers, budgets, moment);
    chosen := those_that_fit(line, slots);
    IF firsts <> '{}' AND cardinality(chosen) < least(slots, cardinality(line)) THEN
        more := last_check(more_for_batches(chosen, slots - cardinality(chosen), moment));
        chosen := those_that_fit(
            chosen || in_order(more, 'claim', worker, providers, budgets, moment), slots
        );
    END IF;
    chosen := with_whole_batch(chosen, worker, moment);
    leases := start_attempts(chosen, streamed, token, worker, moment)
        || lease_mail(chosen, streamed, token, worker, moment);
    PERFORM charge('claim', chosen, '{}', providers, budgets, moment);

    IF firsts <> '{}' THEN
        PERFORM move_turns(firsts, visited, fronts || new_mail, chosen, moment);
    END IF;
    IF (SELECT count(*) FROM unnest(chosen) WHERE queue_id IS NULL) < cardinality(new_mail) THEN
        unserved := mail_to_queue(
            new_mail, fronts, line, chosen,
            cardinality(chosen) >= slots AND NOT (worker ->> 'is_behind')::boolean
        );
        has_newcomer := join_line(unserved, providers, moment);
        PERFORM put_in_queue(unserved, streamed);
    END IF;
    IF overdue <> '{}' THEN
        PERFORM tally('recovered', ARRAY(
            SELECT priority::text FROM unnest(overdue)
            WHERE ref IN (SELECT ref FROM unnest(chosen) UNION ALL SELECT unnest(unserved)) IS TRUE
        ));
    END IF;

    answer := unsettled_offers(offered, leases) || jsonb_build_object(
        'recovered', overdue <> '{}',
        'next_claim', seconds_to_next_claim(worker, chosen, firsts <> '{}', moment, has_newcomer)
    );
END $$;
