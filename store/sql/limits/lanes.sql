-- Mail that is due but has no budget waits in lanes. Callers hold the budget lock.

-- Moves mail to its lane, or to a timer if its time has not come.
CREATE FUNCTION park(mail notifications[], moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    due CONSTANT notifications[] := ARRAY(
        SELECT n FROM unnest(mail) AS n WHERE n.send_at IS NULL OR n.send_at <= moment
    );
BEGIN
    IF cardinality(mail) = 0 THEN
        RETURN;
    END IF;

    INSERT INTO turns (ready_at, priority, tenant)
    SELECT coalesce(budget.ready_at, moment), wanted.*
    FROM (SELECT DISTINCT priority, tenant FROM unnest(due)) AS wanted
    LEFT JOIN tenant_budget(wanted.tenant, moment) AS budget ON true
    ON CONFLICT DO NOTHING;

    INSERT INTO lanes (turn_id, visited_at, priority, tenant, sender_domain, route, in_doubt)
    SELECT turns.id, moment, wanted.*
    FROM (
        SELECT DISTINCT n.priority, n.tenant, n.sender_domain, route_of(n), n.in_doubt
        FROM unnest(due) AS n
    ) AS wanted
    JOIN turns
        ON by_key(turns.tenant, wanted.tenant) AND turns.priority::text = wanted.priority::text
    ON CONFLICT DO NOTHING;

    UPDATE notifications AS n
    SET place = CASE WHEN lanes.id IS NULL THEN 'timer' ELSE 'lane' END::place,
        lane_id = lanes.id,
        due_at = CASE
            WHEN lanes.id IS NULL THEN n.send_at
            WHEN n.in_doubt THEN n.created_at  -- to the front: its key window is running
            ELSE n.due_at
        END
    FROM unnest(mail) AS parked
    LEFT JOIN lanes
        ON by_key(lanes.tenant, parked.tenant)
        AND (lanes.sender_domain, lanes.priority, lanes.route, lanes.in_doubt)
            = (parked.sender_domain, parked.priority, route_of(parked), parked.in_doubt)
        AND (parked.send_at IS NULL OR parked.send_at <= moment)
    WHERE by_key(n.id, parked.id);
END $$;

-- The lanes of a turn whose provider has room, those not visited for longest first.
CREATE FUNCTION open_lanes(turn bigint, gates gate[], most integer) RETURNS SETOF lanes
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT *
    FROM lanes
    WHERE turn_id = turn
        AND (is_stranded(gates, route, in_doubt) OR (
            SELECT least(claim_tokens, connections) >= 1
            FROM usable_gate(gates, route, tenant, sender_domain)
        ))
    ORDER BY visited_at
    LIMIT most;
END;

-- Up to `most` turns of each priority that have come, and that have an open lane.
CREATE FUNCTION ready_turns(gates gate[], most integer, moment timestamptz) RETURNS turns[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT next.turn
        FROM unnest(enum_range(NULL::priority)) AS level, LATERAL (
            SELECT turns AS turn
            FROM turns
            WHERE priority = level
                AND ready_at <= moment
                AND EXISTS (SELECT FROM open_lanes(turns.id, gates, 1))
            ORDER BY ready_at
            LIMIT most
        ) AS next
    );
END $$;

-- Adds the turns of every limited tenant that is about to spend, so that nothing jumps the mail
-- which waits for that tenant's budget.
CREATE FUNCTION with_limited_tenants(ready turns[], rooms jsonb) RETURNS turns[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT turn
        FROM (
            SELECT turn FROM unnest(ready) AS turn
            UNION
            SELECT turns
            FROM jsonb_object_keys(rooms) AS limited (tenant)
            JOIN turns ON by_key(turns.tenant, limited.tenant)
            WHERE (rooms -> limited.tenant -> 'claim')::integer > 0
        ) AS taken
        ORDER BY (turn).ready_at
    );
END $$;

CREATE TYPE visit AS (lane_id bigint, turn_id bigint, share integer);

-- Shares about `most` mails for each priority evenly among the turns, and each turn's part among
-- its lanes. So a tenant with many sender domains gets no more, and costs a claim no more.
CREATE FUNCTION plan_visits(taken turns[], gates gate[], rooms jsonb, most integer) RETURNS visit[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT (
            lane.id,
            turn.id,
            least(ceil(turn.share / count(*) OVER (PARTITION BY turn.id)), turn.room)
        )::visit
        FROM (
            SELECT
                id,
                ordinality,
                ceil(most::float8 / count(*) OVER (PARTITION BY priority)) AS share,
                (rooms -> tenant -> 'claim')::integer AS room
            FROM unnest(taken) WITH ORDINALITY
        ) AS turn, open_lanes(turn.id, gates, least(turn.share, turn.room)::integer) AS lane
        ORDER BY turn.ordinality
    );
END $$;

-- Locks the mail at the front of each lane.
CREATE FUNCTION lane_fronts(visits visit[]) RETURNS notifications[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT front.n
        FROM unnest(visits) WITH ORDINALITY AS visit, LATERAL (
            SELECT n
            FROM notifications AS n
            WHERE n.place = 'lane' AND n.lane_id = visit.lane_id
            ORDER BY n.due_at
            LIMIT visit.share
            FOR NO KEY UPDATE SKIP LOCKED
        ) AS front
        ORDER BY visit.ordinality
    );
END $$;

-- After a claim: what is empty goes, and the rest moves to the back. `served` holds lane IDs.
-- What was served goes a little further back than what was not.
CREATE FUNCTION end_turns(taken turns[], visits visit[], served bigint[], moment timestamptz)
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    just_after CONSTANT timestamptz := moment + interval '1 microsecond';
    served_turns CONSTANT bigint[] := ARRAY(
        SELECT DISTINCT turn_id FROM unnest(visits) WHERE lane_id = ANY (served)
    );
BEGIN
    DELETE FROM lanes
    USING unnest(visits) AS visit
    WHERE by_key(lanes.id, visit.lane_id)
        AND NOT EXISTS (SELECT FROM notifications WHERE place = 'lane' AND lane_id = visit.lane_id);

    UPDATE lanes
    SET visited_at = CASE WHEN lanes.id = ANY (served) THEN just_after ELSE moment END
    FROM unnest(visits) AS visit
    WHERE by_key(lanes.id, visit.lane_id)
        AND EXISTS (
            SELECT FROM lanes AS other WHERE turn_id = visit.turn_id AND id <> visit.lane_id
        );

    DELETE FROM turns
    USING unnest(taken) AS turn
    WHERE by_key(turns.id, turn.id) AND NOT EXISTS (SELECT FROM lanes WHERE turn_id = turn.id);

    UPDATE turns
    SET ready_at = greatest(budget.ready_at, just_after)
    FROM unnest(taken) AS turn
    LEFT JOIN tenant_budget(turn.tenant, moment) AS budget ON true
    WHERE by_key(turns.id, turn.id) AND (turn.id = ANY (served_turns) OR budget.claim_room = 0);
END $$;

-- Seconds until a lane can be served through these gates. Null if none waits for them.
CREATE FUNCTION seconds_to_next_turn(gates gate[], moment timestamptz) RETURNS float8
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT date_part('epoch', min(greatest(next.ready_at, gate.ready_at, moment)) - moment)
        FROM unnest(gates_in_demand(gates)) AS gate
        CROSS JOIN unnest(enum_range(NULL::priority)) AS level
        CROSS JOIN LATERAL (
            SELECT ready_at
            FROM turns
            WHERE priority = level AND ready_at < 'infinity' AND EXISTS (
                SELECT
                FROM lanes
                WHERE turn_id = turns.id
                    AND (is_stranded(gates, route, in_doubt) OR gate.provider = (
                        SELECT provider FROM usable_gate(gates, route, tenant, sender_domain)
                    ))
                OFFSET 0  -- so that the turns are walked in order
            )
            ORDER BY ready_at
            LIMIT 1
        ) AS next
        WHERE gate.connections IS DISTINCT FROM 0
    );
END $$;
