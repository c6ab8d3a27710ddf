-- A claim gathers mail from the stream, the sweep and the queues, and takes what goes next.

-- The oldest new mail of the tenant after this hash, going round.
CREATE FUNCTION next_new_mail(level priority, after bigint)
RETURNS TABLE (tenant_hash integer, tenant text, due_at timestamptz)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT first.*
    FROM (VALUES (after), (-2147483649)) AS start (hash), LATERAL (
        SELECT hashtext(tenant), tenant, due_at
        FROM notifications
        WHERE place = 'new' AND priority = level AND hashtext(tenant) > start.hash
        ORDER BY hashtext(tenant), due_at
        LIMIT 1
    ) AS first
    LIMIT 1;
END;

-- Tenants whose new mail the stream should have brought by now. It reads one index entry for each
-- tenant, from a random start, so one tenant's backlog hides nobody else's mail.
CREATE FUNCTION tenants_overdue(worker jsonb, moment timestamptz)
RETURNS TABLE (level priority, tenant_hash integer, cutoff timestamptz)
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH RECURSIVE round AS (
        SELECT level, first.*
        FROM unnest(enum_range(NULL::priority)) AS level,
            next_new_mail(level, hashtext(moment::text)) AS first
        UNION
        SELECT level, next.* FROM round, next_new_mail(level, round.tenant_hash) AS next
    )
    SELECT level, tenant_hash, cutoff
    FROM (SELECT * FROM round LIMIT 512) AS seen, LATERAL (
        SELECT CASE
            WHEN due_at > moment + '1 second' THEN 'infinity'  -- enqueued while the clock was wrong
            -- Urgent mail can sit behind a burst in the log, so it is recovered ten times sooner.
            ELSE moment - make_interval(secs => (worker ->> 'recovery_seconds')::float8)
                / CASE level WHEN 'high' THEN 10 ELSE 1 END
        END
    ) AS overdue (cutoff)
    WHERE due_at <= cutoff AND has_slots_for(worker, tenant);
END;

-- Locks about `most` overdue mails of each priority.
CREATE FUNCTION overdue_mail(worker jsonb, most integer, offered uuid[], moment timestamptz)
RETURNS notifications[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT oldest.n
        FROM (
            SELECT *, ceil(most::float8 / count(*) OVER (PARTITION BY level)) AS share,
                row_number() OVER (PARTITION BY level) AS number
            FROM tenants_overdue(worker, moment)
        ) AS overdue, LATERAL (
            SELECT n
            FROM notifications AS n
            WHERE n.place = 'new'
                AND (n.priority, hashtext(n.tenant)) = (overdue.level, overdue.tenant_hash)
                AND n.due_at <= overdue.cutoff
                AND n.id NOT IN (SELECT unnest(offered))
            ORDER BY n.due_at
            LIMIT overdue.share
            FOR NO KEY UPDATE SKIP LOCKED
        ) AS oldest
        WHERE number <= most
    );
END $$;

-- The queues of a turn whose first mail could go now, those not served for longest first.
CREATE FUNCTION open_queues(
    turn turns, worker jsonb, providers provider_state[], moment timestamptz
) RETURNS SETOF queues
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT queue.*
    FROM queues AS queue, needs_of(queue, 0, 'claim', worker, providers, moment)
    WHERE (queue.tenant, queue.priority) = ((turn).tenant, (turn).priority)
        AND queue.due_at <= moment
        AND NOT EXISTS (SELECT FROM unnest(needs) WHERE room < 1)
    ORDER BY queue.due_at;
END;

-- The first `most` tenants in line, for each priority, that have an open queue.
CREATE FUNCTION tenants_in_turn(
    most integer, worker jsonb, providers provider_state[], moment timestamptz
) RETURNS text[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT tenant
        FROM unnest(enum_range(NULL::priority)) AS level, LATERAL (
            SELECT tenant
            FROM turns AS turn,
                LATERAL (SELECT FROM open_queues(turn, worker, providers, moment) LIMIT 1) AS open
            WHERE priority = level AND due_at <= moment AND has_slots_for(worker, tenant)
            ORDER BY due_at
            LIMIT most
        ) AS first
    );
END $$;

-- Locks about `most` mails of each priority, shared evenly among the turns, and each turn's part
-- among its queues. So a tenant with many sender domains gets no more, and costs a claim no more.
CREATE FUNCTION queued_mail(
    taken turns[], most integer, worker jsonb, providers provider_state[], budgets jsonb,
    moment timestamptz, OUT mail notifications[], OUT visited queues[]
)
LANGUAGE plpgsql AS $$
BEGIN
    WITH shares AS (
        SELECT turn, least(
            ceil(most::float8 / count(*) OVER (PARTITION BY priority)),
            CASE WHEN budgets ? tenant THEN coalesce(budgets -> tenant -> 'claim_room', '0')::int END
        ) AS share
        FROM unnest(taken) AS turn
    ),
    parts AS MATERIALIZED (
        SELECT queue, ceil(share / count(*) OVER (PARTITION BY turn)) AS part
        FROM shares, LATERAL (
            SELECT DISTINCT ON ((queue).id) queue
            FROM (SELECT queue FROM open_queues(turn, worker, providers, moment) queue LIMIT share) q
        ) AS first
    )
    SELECT
        ARRAY(
            SELECT front.n FROM parts, LATERAL (
                SELECT n
                FROM notifications AS n
                WHERE n.place = 'queue' AND n.queue_id = (queue).id AND n.due_at <= moment
                ORDER BY n.due_at
                LIMIT part
                FOR NO KEY UPDATE SKIP LOCKED
            ) AS front
        ),
        ARRAY(SELECT queue FROM parts)
    INTO mail, visited;
END $$;

-- Only a turn or a queue whose mail lost to other mail keeps its place in line. One that had
-- nothing to offer goes to the back too, or it would stand in the way of all behind it.
CREATE FUNCTION move_on(
    taken turns[], visited queues[], fronts notifications[], chosen uuid[], moment timestamptz
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    served CONSTANT notifications[] := ARRAY(
        SELECT n FROM unnest(fronts) AS n WHERE id IN (SELECT unnest(chosen)) IS TRUE
    );
BEGIN
    PERFORM refresh_queues(
        ARRAY(
            SELECT (
                id, tenant, priority, sender_domain, route, bound_to, refused_by, has_failed,
                is_large, lost_leases,
                CASE WHEN id IN (SELECT queue_id FROM unnest(served))
                    OR id NOT IN (SELECT queue_id FROM unnest(fronts) WHERE queue_id IS NOT NULL)
                THEN moment END,
                NULL
            )::queues
            FROM unnest(visited)
        ),
        ARRAY(
            SELECT (tenant, priority, moment, NULL)::turns
            FROM unnest(taken)
            WHERE (tenant, priority) IN (SELECT tenant, priority FROM unnest(served))
                OR (tenant, priority) NOT IN (SELECT tenant, priority FROM unnest(fronts))
        ),
        moment
    );
END $$;

-- Takes up to `slots` mails under `token`, and starts those that need no preparing. Returns:
--   leases     what the worker now holds
--   again      offered IDs with no durable outcome yet: no slot, or locked by another claim
--   missing    offered IDs that this database has never seen
--   recovered  whether there was overdue mail, and so may be more
--   next_claim seconds until queued mail may be able to go, or null
CREATE FUNCTION claim(worker jsonb, token uuid, offered uuid[], recover boolean, slots integer)
RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    moment timestamptz := clock();
    streamed uuid[];
    new_mail notifications[];
    overdue notifications[] := '{}';
    fronts notifications[] := '{}';
    providers provider_state[];
    most integer;
    in_turn text[];
    tenants text[];
    taken turns[];
    visited queues[];
    budgets jsonb;
    line candidate[];
    chosen candidate[];
    leases jsonb;
    unserved uuid[];
BEGIN
    IF NOT may_claim() OR is_abandoned(token) THEN
        RETURN jsonb_build_object('again', offered);
    END IF;
    PERFORM require_own_release(worker), require_joined(worker);

    -- The cast keeps the planner on the primary key and off the index of all new mail.
    new_mail := ARRAY(
        SELECT n FROM notifications AS n
        WHERE id = ANY (offered) AND place::text = 'new'
            AND (has_slots_for(worker, tenant) OR (worker ->> 'is_behind')::boolean)
        FOR NO KEY UPDATE SKIP LOCKED
    );
    streamed := ARRAY(SELECT id FROM unnest(new_mail));
    IF recover THEN
        most := greatest(slots - cardinality(streamed), (slots + 3) / 4);
        overdue := overdue_mail(worker, most, offered, moment);
        new_mail := overdue || new_mail;
    END IF;

    PERFORM lock_providers(worker);
    moment := clock();
    providers := provider_states(worker, moment);
    SELECT least(slots, coalesce(sum(least((budget).claim_room, connections)), 0)) INTO most
    FROM unnest(providers)
    WHERE NOT is_paused;
    in_turn := tenants_in_turn(most, worker, providers, moment);
    -- With the tenants of new mail, so that it never passes their mail that waits.
    tenants := ARRAY(SELECT unnest(in_turn) UNION SELECT tenant FROM unnest(new_mail));
    budgets := lock_tenants(tenants, moment);
    taken := ARRAY(
        SELECT DISTINCT (tenant, priority, NULL, NULL)::turns FROM turns
        WHERE tenant = ANY (tenants) AND most > 0 AND has_slots_for(worker, tenant)
    );
    IF taken <> '{}' THEN
        SELECT * INTO fronts, visited FROM queued_mail(taken, most, worker, providers, budgets, moment);
    END IF;

    line := in_order(
        ARRAY(
            SELECT n FROM unnest(still_wanted(fronts || new_mail)) AS n
            WHERE has_slots_for(worker, tenant)
        ),
        'claim', worker, providers, budgets, moment
    );
    chosen := those_that_fit(line, slots);
    leases := lease_or_start(chosen, streamed, token, worker, providers, budgets, moment);

    IF taken <> '{}' THEN
        PERFORM move_on(
            taken, visited, fronts || new_mail, ARRAY(SELECT id FROM unnest(chosen)), moment
        );
    END IF;
    -- New mail that lacks only a slot stays new, which saves a write, unless the stream is behind.
    IF cardinality(chosen) < cardinality(line) OR cardinality(line) < cardinality(fronts || new_mail)
    THEN
        unserved := ARRAY(
            SELECT id FROM unnest(new_mail) WHERE place = 'new'
            EXCEPT
            SELECT id FROM unnest(chosen)
            EXCEPT
            SELECT id FROM unnest(line)
            WHERE cardinality(chosen) = slots AND NOT (worker ->> 'is_behind')::boolean
        );
        PERFORM put_in_queue(unserved, streamed);
    END IF;
    IF overdue <> '{}' THEN
        PERFORM tally('recovered', ARRAY(
            SELECT priority::text FROM unnest(overdue)
            WHERE id IN (SELECT id FROM unnest(chosen) UNION ALL SELECT unnest(unserved)) IS TRUE
        ));
    END IF;

    RETURN unsettled_offers(offered, chosen) || jsonb_build_object(
        'leases', leases,
        'recovered', overdue <> '{}',
        'next_claim', seconds_to_next_claim(worker, chosen, in_turn <> '{}', moment)
    );
END $$;
