-- Who goes next. Every claim and every start asks `in_order`, and then requests.sql.

-- Something that a mail takes some of, and how much of it is left. A null amount is the mail's
-- size, and a null room has no limit.
CREATE TYPE need AS (name text, amount integer, room bigint);

-- A part of the worker, of which consumers/capacity.py says how much is left for each tenant.
CREATE FUNCTION own_need(worker jsonb, part text, tenant text, amount integer) RETURNS need
LANGUAGE sql IMMUTABLE
RETURN ROW(
    part || ' ' || tenant, amount, coalesce(worker -> part ->> tenant, worker -> part ->> '*')
)::need;

-- What a queue's mail needs in order to go now, but for its tenant's budget: once for each request,
-- and for each mail. `step` is 'claim' or 'start'. No row if it has no provider to go to.
CREATE FUNCTION needs_of(
    queue queues, step text, worker jsonb, providers provider_state[], moment timestamptz
) RETURNS TABLE (
    provider provider_state, passed_over text, probe text, request_needs need[], needs need[]
)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT provider, passed_over, probe, array_remove(ARRAY[
        ('provider ' || (provider).name, 1, least((provider).connections, CASE step
            WHEN 'claim' THEN (provider).budget.claim_room ELSE (provider).budget.start_room
        END))::need,
        CASE WHEN (provider).connections IS NOT NULL
            THEN own_need(worker, 'connections to ' || (provider).name, (queue).tenant, 1)
        END,
        CASE WHEN probe IS NOT NULL THEN ('probe ' || (provider).name || probe, 1, 1)::need END
    ], NULL), array_remove(ARRAY[
        CASE WHEN (queue).is_large THEN ('bytes', NULL, worker ->> 'bytes')::need END,
        CASE WHEN (queue).is_large THEN own_need(worker, 'tenant_bytes', (queue).tenant, NULL) END,
        -- After one lost lease mail goes in small groups, and after two with no other such mail.
        CASE (queue).lost_leases
            WHEN 1 THEN ('apart', 1, 32 - (worker ->> 'apart')::integer)::need
            WHEN 2 THEN ('apart', 32, 1 - (worker ->> 'apart')::integer)::need
        END
    ], NULL)
    FROM (SELECT * FROM route_of(queue, providers, moment) LIMIT 1) AS best
    WHERE NOT is_held;
END;

-- Mail that could go now, and where to.
CREATE TYPE candidate AS (
    ref           uuid,
    queue_id      bigint,   -- null for mail that has not waited
    attempt_id    uuid,     -- once it has a place in a request
    repeats       uuid,     -- the batch in which it is in doubt
    size          integer,
    cost          integer,  -- of its request, in the provider's rate
    batch_size    integer,  -- of the largest batch that it may be in
    starts        boolean,  -- in this very step, with no lease for preparing first
    tenant        text,
    provider      text,
    passed_over   text,
    probe         text,
    kind          text,     -- mail of one kind may share a request
    request_needs need[],
    needs         need[]
);

-- The due mail that has a provider to go to, with what the rule orders it by.
CREATE FUNCTION candidates(
    mail notifications[], step text, worker jsonb, providers provider_state[], budgets jsonb,
    moment timestamptz
) RETURNS TABLE (
    candidate candidate, priority priority, in_doubt boolean, due_at timestamptz,
    turn bigint, earlier_claims bigint
)
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH by_queue AS MATERIALIZED (
        SELECT
            members, turn, passed_over, probe, request_needs, (provider).name AS provider,
            (provider).per_person, (provider).with_files, (provider).budget.claimed,
            -- Mail in doubt keeps its key, and a probe puts only one mail at risk.
            CASE WHEN (queue).bound_to IS NULL AND probe IS NULL AND (queue).lost_leases < 2
                THEN (provider).batch_size ELSE 1
            END AS batch_size,
            -- While a tenant has mail that failed, its fresh mail shares no request with others'.
            concat_ws(' ', (provider).name, (queue).sender_domain, (queue).has_failed, (
                SELECT tenant FROM queues
                WHERE (provider).batch_size > 1 AND NOT (queue).has_failed
                    AND tenant = (queue).tenant AND has_failed
                LIMIT 1
            )) AS kind,
            least((provider).budget.start_room, (own -> 'start_room')::integer) > 0
                AND (worker ->> 'starts_at_once')::boolean AS may_start,
            CASE
                WHEN own IS NULL THEN needs
                ELSE needs || ('tenant ' || (queue).tenant, 1, own ->> (step || '_room'))::need
            END AS needs
        FROM (
            SELECT queue_of(n) AS queue, array_agg(n) AS members,
                min(number) FILTER (WHERE (n).queue_id IS NOT NULL) AS turn
            FROM (SELECT unnest(mail), generate_subscripts(mail, 1)) AS given (n, number)
            WHERE ((n).send_at > moment) IS NOT TRUE AND has_slots_for(worker, (n).tenant)
            GROUP BY 1
        ) AS grouped
        CROSS JOIN needs_of(queue, step, worker, providers, moment)
        CROSS JOIN LATERAL (SELECT budgets -> (queue).tenant) AS tenant_budget (own)
    )
    SELECT
        (
            ref, queue_id, NULL, batch_id, size,
            CASE WHEN per_person THEN cardinality(recipient_hashes) ELSE 1 END,
            -- After a split, mail goes in batches of a tenth the size, and of one tenant.
            CASE WHEN with_files OR NOT has_attachments
                THEN greatest(queue.batch_size / 10 ^ coalesce(splits, 0), 1) ELSE 1
            END,
            step = 'start'
                OR may_start AND NOT needs_preparing AND batch_id IS NULL AND NOT is_listed,
            tenant, queue.provider, passed_over, probe,
            coalesce(batch_id::text, kind || ' ' || splits || ' ' || tenant, kind),
            request_needs, needs
        )::candidate,
        priority, in_doubt, due_at, turn, claimed
    FROM by_queue AS queue, unnest(members) AS n, suppression_listing(n);
END;

-- The rule: higher priority first, but a lower one keeps a tenth. Within a priority, tenants in
-- turn. Within a tenant, mail in doubt, whose key window is running, and then the oldest.
-- The turns are those in which the caller gives queued `mail`. New or leased mail has its turn
-- after those, the oldest first.
CREATE FUNCTION in_order(
    mail notifications[], step text, worker jsonb, providers provider_state[], budgets jsonb,
    moment timestamptz
) RETURNS candidate[]
LANGUAGE plpgsql AS $$
DECLARE
    priorities CONSTANT priority[] := ARRAY(SELECT DISTINCT priority FROM unnest(mail) ORDER BY 1);
BEGIN
    RETURN ARRAY(
        WITH within_tenant AS (
            SELECT *, row_number() OVER (
                PARTITION BY (candidate).tenant, priority
                ORDER BY in_doubt DESC, (candidate).queue_id IS NULL, due_at
            ) AS round
            FROM candidates(mail, step, worker, providers, budgets, moment)
        ),
        within_priority AS (
            SELECT *, array_position(priorities, priority) - 1 AS levels_down, row_number() OVER (
                PARTITION BY (candidate).provider, priority
                ORDER BY round, turn NULLS LAST, due_at
            ) AS number
            FROM within_tenant
        )
        -- Mail of each level down stands nine times as far apart. Earlier claims bring its next
        -- place nearer, so the tenth also holds where each claim takes one mail.
        SELECT candidate
        FROM within_priority, LATERAL (SELECT (10 ^ levels_down)::integer) AS one_in (every)
        ORDER BY 9 ^ levels_down * (number - (earlier_claims % every + 0.5::float8) / every),
            turn NULLS LAST
    );
END $$;
