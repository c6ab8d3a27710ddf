-- Turns: whose queued mail a claim looks at, so that it never reads more than it can take.

CREATE FUNCTION turn_of(queue queues) RETURNS turns
LANGUAGE sql IMMUTABLE
RETURN ROW(queue.tenant, queue.priority, NULL, NULL)::turns;

-- The queues of a turn whose first mail could go now, those not served for longest first.
CREATE FUNCTION open_queues(
    turn turns, most integer, worker jsonb, providers provider_state[], moment timestamptz
) RETURNS SETOF queues
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT queue.*
    FROM queues AS queue, needs_of(queue, 'claim', worker, providers, moment)
    WHERE same_turn(queue.tenant, queue.priority, (turn).tenant, (turn).priority)
        AND queue.due_at <= moment
        AND has_slots_for(worker, (turn).tenant)
        AND (1 > ANY (SELECT (unnest(request_needs || needs)).room)) IS NOT TRUE
    ORDER BY queue.due_at
    LIMIT most;
END;

-- The first open queue of the first `most` turns of each priority that have one. Also of the turns
-- of `arriving` tenants, given by hash, so that new mail never passes their mail that waits. Those
-- not served for longest come first. Ties go by lot, or one tenant would get every odd slot.
CREATE FUNCTION first_in_line(
    most integer, arriving integer[], worker jsonb, providers provider_state[], moment timestamptz
) RETURNS queues[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        WITH with_twins AS (
            SELECT in_turn.*
            FROM unnest(enum_range(NULL::priority)) AS level, LATERAL (
                SELECT queue, queue.id, turn.served_at
                FROM turns AS turn, open_queues(turn, 1, worker, providers, moment) AS queue
                WHERE turn.priority = level AND turn.due_at <= moment
                ORDER BY turn.due_at
                LIMIT most
            ) AS in_turn
            UNION ALL
            SELECT queue, queue.id, turn.served_at
            FROM turns AS turn, open_queues(turn, 1, worker, providers, moment) AS queue
            WHERE hashtext(turn.tenant) = ANY (arriving) AND most > 0
        )
        SELECT queue
        FROM (SELECT DISTINCT ON (id) * FROM with_twins ORDER BY id, served_at DESC) AS once
        ORDER BY served_at, random()
    );
END $$;

-- Locks about `most` mails of each priority, shared evenly among the turns, and each turn's part
-- among its first ten queues, and further ones if those run out. So a tenant with many sender
-- domains gets no more, and costs a claim no more. The mail is in the order of `firsts`.
CREATE FUNCTION queued_mail(
    firsts queues[], most integer, worker jsonb, providers provider_state[], budgets jsonb,
    moment timestamptz, OUT mail notifications[], OUT visited queues[]
)
LANGUAGE plpgsql AS $$
BEGIN
    WITH shares AS (
        SELECT first, number, turn_of(first) AS turn, least(
            ceil(most::float8 / count(*) OVER (PARTITION BY (first).priority))::integer,
            (budgets -> (first).tenant -> 'claim_room')::integer
        ) AS share
        FROM (SELECT unnest(firsts), generate_subscripts(firsts, 1)) AS given (first, number)
    ),
    fronts AS MATERIALIZED (
        SELECT number, front.* FROM shares, LATERAL (
            SELECT queue, n
            FROM (
                SELECT first AS queue, share AS part WHERE share = 1
                UNION ALL
                (
                    SELECT queue, ceil(share::float8 / least(count(*) OVER (), 10))::integer
                    FROM (
                        SELECT DISTINCT ON ((queue).id) queue
                        FROM open_queues(turn, share, worker, providers, moment) AS queue
                        WHERE share > 1
                    ) AS several
                    ORDER BY (queue).due_at
                )
            ) AS parts
            LEFT JOIN LATERAL (
                SELECT n FROM notifications AS n
                WHERE n.place = 'queue' AND n.queue_id = (queue).id AND n.due_at <= moment
                ORDER BY n.due_at
                LIMIT part
                FOR NO KEY UPDATE SKIP LOCKED
            ) AS due ON true
            LIMIT share
        ) AS front
    )
    SELECT
        ARRAY(SELECT n FROM fronts WHERE (n).ref IS NOT NULL ORDER BY number),
        ARRAY(SELECT DISTINCT ON ((queue).id) queue FROM fronts)
    INTO mail, visited;
END $$;

-- A tenant that had no turn goes ahead of the one whose request is still using up the provider's
-- rate. So its mail waits for one token, not two. Returns whether there was such a tenant.
CREATE FUNCTION join_line(mail notifications[], providers provider_state[], moment timestamptz)
RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO turns (tenant, priority, served_at)
    SELECT tenant, priority, moment - make_interval(secs => 1 / fastest.rate)
    FROM (SELECT DISTINCT tenant, priority FROM unnest(mail)) AS turn,
        (SELECT max((budget).rate) FROM unnest(providers)) AS fastest (rate)
    WHERE NOT EXISTS (
        SELECT FROM turns WHERE same_turn(tenant, priority, turn.tenant, turn.priority)
    );
    RETURN FOUND;
END $$;

-- After a claim. Only a turn whose mail lost to other mail keeps its place in line. One that had
-- nothing to offer goes to the back too, or it would stand in the way of all behind it.
CREATE FUNCTION move_turns(
    firsts queues[], visited queues[], mail notifications[], chosen candidate[], budgets jsonb,
    moment timestamptz
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    served turns[] := ARRAY(
        SELECT (tenant, priority, moment, NULL)::turns
        FROM unnest(firsts)
        WHERE (tenant, priority) NOT IN (
            SELECT tenant, priority FROM unnest(mail)
            GROUP BY tenant, priority
            HAVING NOT bool_or(ref IN (SELECT ref FROM unnest(chosen)))
        )
    );
    -- A tenant's only queue is as it was for as long as it has mail that is due.
    changed CONSTANT queues[] := ARRAY(
        SELECT queue
        FROM unnest(visited) AS queue
        WHERE EXISTS (
                SELECT FROM queues
                WHERE same_turn(tenant, priority, queue.tenant, queue.priority) AND id <> queue.id
            )
            OR moment < coalesce((
                SELECT min(due_at) FROM notifications
                WHERE place = 'queue' AND queue_id = queue.id
            ), 'infinity')
    );
BEGIN
    -- Most turns only go to the back. A refresh costs twice as much, and is left for those with a
    -- budget, a changed queue or a twin, and those that somebody else holds.
    WITH moved AS (
        UPDATE turns SET served_at = moment, due_at = moment
        WHERE ctid = ANY (ARRAY(
            SELECT min(free.ctid) FROM unnest(served) AS turn, LATERAL (
                SELECT ctid FROM turns WHERE same_turn(tenant, priority, turn.tenant, turn.priority)
                FOR UPDATE SKIP LOCKED
            ) AS free
            WHERE NOT budgets ? tenant AND tenant NOT IN (SELECT tenant FROM unnest(changed))
            GROUP BY tenant, priority HAVING count(*) = 1
        ))
        RETURNING tenant, priority
    )
    SELECT array_agg(turn) INTO served FROM unnest(served) AS turn
    WHERE (tenant, priority) NOT IN (SELECT * FROM moved);
    PERFORM refresh_queues(changed, served, moment) WHERE changed <> '{}' OR served <> '{}';
END $$;
