-- Turns: whose queued mail a claim looks at, so that it never reads more than it can take.

-- The queues of a turn whose first mail could go now, those not served for longest first.
CREATE FUNCTION open_queues(
    turn turns, worker jsonb, providers provider_state[], moment timestamptz
) RETURNS SETOF queues
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT queue.*
    FROM queues AS queue, needs_of(queue, 'claim', worker, providers, moment)
    WHERE (queue.tenant, queue.priority) = ((turn).tenant, (turn).priority)
        AND queue.due_at <= moment
        AND (1 > ANY (SELECT (unnest(needs)).room)) IS NOT TRUE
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
            (budgets -> tenant -> 'claim_room')::integer
        ) AS share
        FROM unnest(taken) AS turn
    ),
    parts AS MATERIALIZED (
        SELECT queue, ceil(share / count(*) OVER (PARTITION BY turn)) AS part
        FROM shares, LATERAL (
            SELECT DISTINCT ON ((queue).id) queue
            FROM (
                SELECT queue FROM open_queues(turn, worker, providers, moment) AS queue LIMIT share
            ) AS with_twins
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

-- After a claim. Only a turn whose mail lost to other mail keeps its place in line. One that had
-- nothing to offer goes to the back too, or it would stand in the way of all behind it.
CREATE FUNCTION move_turns(
    taken turns[], visited queues[], mail notifications[], chosen candidate[], moment timestamptz
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    served CONSTANT turns[] := ARRAY(
        SELECT (tenant, priority, moment, NULL)::turns
        FROM (
            SELECT tenant, priority FROM unnest(taken)
            EXCEPT
            SELECT tenant, priority FROM unnest(mail)
            GROUP BY tenant, priority
            HAVING NOT bool_or(id IN (SELECT id FROM unnest(chosen)))
        ) AS served
    );
    -- A tenant's only queue is as it was for as long as it has mail that is due.
    changed CONSTANT queues[] := ARRAY(
        SELECT queue
        FROM (
            SELECT queue, count(*) OVER (PARTITION BY tenant, priority) FROM unnest(visited) queue
        ) AS counted
        WHERE count > 1
            OR moment < coalesce((
                SELECT min(due_at) FROM notifications
                WHERE place = 'queue' AND queue_id = (queue).id
            ), 'infinity')
            OR EXISTS (
                SELECT FROM queues
                WHERE (tenant, priority) = ((queue).tenant, (queue).priority) AND id <> (queue).id
            )
    );
BEGIN
    PERFORM refresh_queues(changed, served, moment);
END $$;
