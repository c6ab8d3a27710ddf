-- Queues: where mail waits. Nothing about a row of `queues` or `turns` is unique, and one that is
-- locked is passed over, so nobody ever waits for one. The next refresh merges any twins.

-- Mail that waits for the same things shares a queue. Its ID is a hash of those things.
CREATE FUNCTION queue_of(n notifications) RETURNS queues
LANGUAGE sql STABLE
RETURN ROW(
    NULL, n.tenant, n.priority, n.sender_domain, n.route,
    CASE WHEN n.risk_accepted THEN n.provider WHEN n.in_doubt THEN n.fingerprint END,
    n.refused_by,
    n.failed_at IS NOT NULL OR n.in_doubt,
    n.size > 65536,
    least(n.lost_leases, 2),
    NULL, NULL
)::queues;

CREATE FUNCTION with_id(queue queues) RETURNS queues
LANGUAGE plpgsql STABLE AS $$
BEGIN
    queue.id := ('x' || left(encode(sha256(textsend(queue::text)), 'hex'), 16))::bit(64)::bigint;
    RETURN queue;
END $$;

-- Works out anew when these turns are due. Those with a `served_at` go to the back of the line.
-- One whose mail is due already keeps the place that it was given.
-- A wait for budget is capped, so a change of limits that this overlapped is seen in the end.
CREATE FUNCTION refresh_turns(touched turns[], moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH replaced AS (
        DELETE FROM turns
        WHERE ctid = ANY (ARRAY(
            SELECT old.ctid
            FROM (SELECT DISTINCT tenant, priority FROM unnest(touched)) AS turn, LATERAL (
                SELECT ctid FROM turns WHERE same_turn(tenant, priority, turn.tenant, turn.priority)
                FOR UPDATE SKIP LOCKED
            ) AS old
        ))
        RETURNING *
    )
    INSERT INTO turns (tenant, priority, served_at, due_at)
    SELECT tenant, priority, served_at, greatest(
        served_at,
        CASE WHEN first.due_at > moment THEN first.due_at END,
        CASE WHEN ready_at > moment THEN least(ready_at, moment + '5 minutes') END
    )
    FROM (
        SELECT tenant, priority, place_in_line(max(served_at), moment) AS served_at
        FROM (SELECT * FROM unnest(touched) UNION ALL SELECT * FROM replaced) AS known
        GROUP BY tenant, priority
    ) AS turn
    CROSS JOIN LATERAL (
        SELECT due_at FROM queues WHERE same_turn(tenant, priority, turn.tenant, turn.priority)
        ORDER BY due_at
        LIMIT 1
    ) AS first
    LEFT JOIN tenant_budget(turn.tenant, moment) ON true;
END $$;

-- What is new joins the line just ahead of what is served in the same moment.
CREATE FUNCTION place_in_line(served_at timestamptz, moment timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE
RETURN least(coalesce(served_at, moment - '1 microsecond'::interval), moment);

-- The same for queues, and then for their turns. Empty ones go. Those of a `served` turn go to the
-- back with it.
CREATE FUNCTION refresh_queues(touched queues[], served turns[], moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH replaced AS (
        DELETE FROM queues
        WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM queues WHERE id = ANY (ARRAY(SELECT id FROM unnest(touched)))
            FOR UPDATE SKIP LOCKED
        ))
        RETURNING *
    )
    INSERT INTO queues
    SELECT
        id, tenant, priority, sender_domain, route, bound_to, refused_by, has_failed, is_large,
        lost_leases, since, greatest(since, first.due_at)
    FROM (
        SELECT DISTINCT ON (id) *, CASE
            WHEN (tenant, priority) IN (SELECT tenant, priority FROM unnest(served)) THEN moment
            ELSE place_in_line(served_at, moment)
        END AS since
        FROM (SELECT * FROM unnest(touched) UNION ALL SELECT * FROM replaced) AS known
        ORDER BY id, served_at DESC NULLS LAST
    ) AS queue
    CROSS JOIN LATERAL (
        SELECT due_at FROM notifications WHERE place = 'queue' AND queue_id = queue.id
        ORDER BY due_at
        LIMIT 1
    ) AS first;

    PERFORM refresh_turns(served || ARRAY(SELECT turn_of(one) FROM unnest(touched) AS one), moment);
END $$;

-- The caller holds the mail's locks. `streamed` names the mail that the stream has just brought.
CREATE FUNCTION put_in_queue(refs uuid[], streamed uuid[] DEFAULT '{}') RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    moment CONSTANT timestamptz := clock();
    touched queues[];
BEGIN
    IF cardinality(refs) > 0 THEN
        WITH put AS (
            UPDATE notifications AS n
            SET place = 'queue',
                queue_id = (with_id(queue_of(n))).id,
                via = coalesce(via, arrival(ref IN (SELECT unnest(streamed)))),
                due_at = greatest(
                    send_at, CASE place WHEN 'new' THEN least(due_at, moment) ELSE due_at END
                )
            WHERE ref = ANY (refs) AND state::text = 'queued'
            RETURNING queue_of(n) AS queue
        )
        SELECT array_agg(with_id(queue)) INTO touched FROM (SELECT DISTINCT queue FROM put) AS once;
        PERFORM refresh_queues(touched, '{}', moment);
    END IF;
END $$;
