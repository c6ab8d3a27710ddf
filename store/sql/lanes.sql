-- Mail that is due but has no budget waits in lanes. Callers hold the budget lock.

-- Moves mail to its lane, or to a timer if its time has not come.
CREATE FUNCTION park(mail notifications[], moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(mail) = 0 THEN
        RETURN;
    END IF;

    INSERT INTO lanes (ready_at, priority, tenant, sender_domain, route, in_doubt)
    SELECT coalesce(budget.ready_at, moment), wanted.*
    FROM (
        SELECT DISTINCT n.priority, n.tenant, n.sender_domain, route_of(n), n.in_doubt
        FROM unnest(mail) AS n
        WHERE n.send_at IS NULL OR n.send_at <= moment
    ) AS wanted
    LEFT JOIN tenant_budget(wanted.tenant, moment) AS budget ON true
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
        AND (lanes.priority::text, lanes.sender_domain, lanes.route, lanes.in_doubt)
            = (parked.priority::text, parked.sender_domain, route_of(parked), parked.in_doubt)
        AND (parked.send_at IS NULL OR parked.send_at <= moment)
    WHERE by_key(n.id, parked.id);
END $$;

-- Up to `most` lanes of each priority whose turn it is and whose provider has room.
CREATE FUNCTION lanes_in_turn(gates gate[], most integer, moment timestamptz) RETURNS lanes[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT next.lane
        FROM unnest(enum_range(NULL::priority)) AS level, LATERAL (
            SELECT lanes AS lane
            FROM lanes
            WHERE priority = level
                AND ready_at <= moment
                AND (is_stranded(gates, route, in_doubt) OR (
                    SELECT least(claim_tokens, connections) >= 1
                    FROM usable_gate(gates, route, tenant, sender_domain)
                ))
            ORDER BY ready_at
            LIMIT most
        ) AS next
    );
END $$;

-- The lanes to look at: those in turn, and every lane of a limited tenant that is about to spend,
-- so that nothing jumps the mail which waits for that tenant's budget.
CREATE FUNCTION lanes_to_serve(in_turn lanes[], rooms jsonb) RETURNS lanes[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT lane
        FROM (
            SELECT lane FROM unnest(in_turn) AS lane
            UNION
            SELECT lanes
            FROM jsonb_object_keys(rooms) AS limited (tenant)
            JOIN lanes ON by_key(lanes.tenant, limited.tenant)
            WHERE (rooms -> limited.tenant -> 'claim')::integer > 0
        ) AS visited
        ORDER BY (lane).ready_at
    );
END $$;

-- Locks the mail at the front of each lane: about `most` for each priority, shared evenly.
CREATE FUNCTION lane_fronts(visited lanes[], rooms jsonb, most integer) RETURNS notifications[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT front.n
        FROM (
            SELECT
                id,
                tenant,
                ordinality,
                ceil(most::float8 / count(*) OVER (PARTITION BY priority))
            FROM unnest(visited) WITH ORDINALITY
        ) AS lane (id, tenant, turn, share), LATERAL (
            SELECT n
            FROM notifications AS n
            WHERE n.place = 'lane' AND n.lane_id = lane.id
            ORDER BY n.due_at
            LIMIT least(lane.share, (rooms -> lane.tenant -> 'claim')::integer)
            FOR NO KEY UPDATE SKIP LOCKED
        ) AS front
        ORDER BY lane.turn
    );
END $$;

-- After a claim: empty lanes go, and tenants that were served move to the back.
CREATE FUNCTION end_turns(visited lanes[], served bigint[], moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM lanes
    USING unnest(visited) AS lane
    WHERE by_key(lanes.id, lane.id)
        AND NOT EXISTS (SELECT FROM notifications WHERE place = 'lane' AND lane_id = lane.id);

    -- A tenant's other lanes move too, or many sender domains would buy it many turns.
    -- They stay just ahead of the lane that was served.
    UPDATE lanes
    SET ready_at = greatest(budget.ready_at, moment)
        + CASE WHEN lanes.id = ANY (served) THEN interval '1 microsecond' ELSE '0' END
    FROM (
        SELECT tenant, priority, bool_or(id = ANY (served)) AS was_served
        FROM unnest(visited)
        GROUP BY tenant, priority
    ) AS turn
    LEFT JOIN tenant_budget(turn.tenant, moment) AS budget ON true
    WHERE by_key(lanes.tenant, turn.tenant)
        AND lanes.priority::text = turn.priority::text
        AND (turn.was_served OR budget.claim_room = 0);
END $$;

-- Seconds until a lane can be served through these gates. Null if none waits for them.
CREATE FUNCTION seconds_to_next_turn(gates gate[], moment timestamptz) RETURNS float8
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT date_part('epoch', min(greatest(next.ready_at, gate.ready_at, moment)) - moment)
        FROM unnest(gates) AS gate, unnest(enum_range(NULL::priority)) AS level, LATERAL (
            SELECT ready_at
            FROM lanes
            WHERE priority = level
                AND ready_at < 'infinity'
                AND (is_stranded(gates, route, in_doubt) OR gate.provider = (
                    SELECT provider FROM usable_gate(gates, route, tenant, sender_domain)
                ))
            ORDER BY ready_at
            LIMIT 1
        ) AS next
        WHERE '' <> ALL (gate.closed_domains) AND gate.connections IS DISTINCT FROM 0
    );
END $$;
