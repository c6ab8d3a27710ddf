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
        FROM in_requests(chosen) AS one
        WHERE by_key(n.ref, one.ref) AND NOT one.starts
        RETURNING lease_of(n, one.waited, one.members) AS lease
    )
    SELECT array_agg(lease) INTO leases FROM leased;
    RETURN leases;
END $$;

-- The part of a claim that holds the providers' meters. It takes what goes next, and returns the
-- new mail that it `queued`. `leases` is null if there was no mail to look at.
CREATE FUNCTION take_next(
    worker jsonb, token uuid, new_mail notifications[], streamed uuid[], slots integer,
    OUT leases lease[], OUT queued notifications[], OUT next_claim float8
)
LANGUAGE plpgsql AS $$
DECLARE
    arriving CONSTANT integer[] := ARRAY(SELECT DISTINCT hashtext(tenant) FROM unnest(new_mail));
    moment timestamptz;
    providers provider_state[];
    most integer;
    firsts queues[] := '{}';
    fronts notifications[] := '{}';
    visited queues[];
    budgets jsonb;
    mail notifications[];
    more notifications[];
    line candidate[];
    chosen candidate[];
    has_newcomer boolean := false;
BEGIN
    PERFORM lock_providers(worker);
    moment := clock();
    providers := provider_states(worker, moment);
    SELECT least(slots, coalesce(sum(least((budget).claim_room, connections) * batch_size), 0))
    INTO most
    FROM unnest(providers)
    WHERE NOT (is_paused OR is_cut_off);
    -- Asking who is first costs several times as much as asking whether anyone waits.
    IF next_turn(moment) <= moment
        OR EXISTS (SELECT FROM turns WHERE hashtext(tenant) = ANY (arriving))
    THEN
        firsts := first_in_line(most, arriving, worker, providers, moment);
    END IF;
    IF firsts = '{}' AND new_mail = '{}' THEN
        next_claim := seconds_to_next_claim(providers, '{}', false, moment);
        RETURN;
    END IF;
    budgets := lock_tenants(
        ARRAY(SELECT tenant FROM unnest(new_mail) UNION ALL SELECT tenant FROM unnest(firsts)),
        moment
    );
    IF firsts <> '{}' THEN
        SELECT * INTO fronts, visited
        FROM queued_mail(firsts, most, worker, providers, budgets, moment);
    END IF;

    mail := last_check(fronts || new_mail);
    line := in_order(mail, 'claim', worker, providers, budgets, moment);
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
        PERFORM move_turns(firsts, visited, fronts || new_mail, chosen, budgets, moment);
    END IF;
    IF (SELECT count(*) FROM unnest(chosen) WHERE queue_id IS NULL) < cardinality(new_mail) THEN
        queued := mail_to_queue(
            mail, line, chosen,
            cardinality(chosen) >= slots AND NOT (worker ->> 'is_behind')::boolean
        );
        has_newcomer := join_line(queued, providers, moment);
        PERFORM put_in_queue(ARRAY(SELECT ref FROM unnest(queued)), streamed);
    END IF;
    next_claim := seconds_to_next_claim(providers, chosen, firsts <> '{}', moment, has_newcomer);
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
    moment CONSTANT timestamptz := clock();
    offered_refs uuid[];
    streamed uuid[];
    new_mail notifications[];
    sees_burst boolean;
    levels priority[];
    overdue notifications[] := '{}';
    most integer;
    behind notifications[];
    first_turn timestamptz;
    queued notifications[];
    next_claim float8;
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
    SELECT coalesce(array_agg(ref), '{}'), count(*) FILTER (WHERE priority <> 'high') >= 10
    INTO streamed, sees_burst
    FROM unnest(new_mail);
    -- Urgent mail may be behind the burst in the log.
    IF recover OR sees_burst THEN
        levels := CASE WHEN recover THEN enum_range(NULL::priority) ELSE '{high}' END;
        most := greatest(slots - cardinality(streamed), (slots + 3) / 4);
        overdue := overdue_mail(worker, levels, sees_burst, most, offered_refs, moment);
        new_mail := overdue || new_mail;
    END IF;

    -- One tenant's burst is queued without the providers' meters, which all claims wait for.
    behind := behind_own_budget(new_mail, moment);
    IF behind <> '{}' THEN
        PERFORM put_in_queue(ARRAY(SELECT ref FROM unnest(last_check(behind))), streamed);
        new_mail := ARRAY(
            SELECT n FROM unnest(new_mail) AS n WHERE ref NOT IN (SELECT ref FROM unnest(behind))
        );
        first_turn := next_turn(moment);
    END IF;
    IF new_mail = '{}' AND first_turn > moment THEN
        next_claim := date_part('epoch', first_turn - clock());
    ELSE
        SELECT * INTO leases, queued, next_claim
        FROM take_next(worker, token, new_mail, streamed, slots);
    END IF;
    IF leases IS NULL AND behind = '{}' THEN
        -- Workers wake together when a budget refills, and all but one find nothing. Those have
        -- changed nothing, and need not hold the meters until the disk has their commit.
        SET LOCAL synchronous_commit = off;
    END IF;

    queued := behind || queued;
    IF overdue <> '{}' THEN
        -- Urgent mail that passes a burst is no sign of a broken stream.
        PERFORM tally('recovered', ARRAY(
            SELECT priority::text FROM unnest(overdue)
            WHERE NOT (sees_burst AND priority = 'high') AND ref IN (
                SELECT ref FROM unnest(leases) UNION ALL SELECT ref FROM unnest(queued)
            ) IS TRUE
        ));
    END IF;
    answer := unsettled_offers(offered, leases, queued)
        || jsonb_build_object('recovered', overdue <> '{}', 'next_claim', next_claim);
END $$;
