-- None of these reads the history: closed mail is counted by the minute, in `activity`.

-- name: stay_quick
-- As in planning.sql: a queue outgrows its statistics, and a scan would then read the history.
SET LOCAL enable_seqscan = off;
SET LOCAL jit = off;
SET LOCAL statement_timeout = '30s';

-- name: installation
SELECT namespace, streaming FROM sendonce.installation;

-- name: backlog
-- Mail is actionable when it is due, and neither a pause nor its tenant's own limits hold it.
WITH moment AS (
    SELECT sendonce.clock() AS now
),
pauses AS MATERIALIZED (
    SELECT
        provider,
        sender_domain,
        provider = 'main' OR bool_or(cardinality(fingerprints) = 1) AS is_default
    FROM moment, sendonce.provider_troubles
    JOIN sendonce.workers ON fingerprint = ANY (fingerprints)
    WHERE paused_at IS NOT NULL AND swept_at > now - interval '15 seconds'
    GROUP BY provider, sender_domain
    UNION ALL
    -- The default provider is `main`, or else the only one.
    SELECT name, '', name = 'main' OR NOT EXISTS (SELECT FROM sendonce.providers WHERE NOT paused)
    FROM sendonce.providers
    WHERE paused
),
lanes AS MATERIALIZED (
    SELECT
        lane.id,
        lane.priority,
        turn.ready_at,
        budget.claim_room,
        turn.ready_at <= now AND coalesce(budget.claim_room > 0, true) AND NOT (
            SELECT coalesce(in_force.route <@ array_agg(provider), bool_or(is_default), false)
            FROM pauses
            WHERE pauses.sender_domain IN ('', lane.sender_domain)
        ) AS is_open,
        -- Its last claim emptied its bucket, so its own rate is what makes the queue.
        coalesce(budget.claim_room IS NOT NULL AND meter.claim_tokens < 1, false) AS at_its_rate
    FROM moment
    CROSS JOIN sendonce.lanes AS lane
    JOIN sendonce.turns AS turn ON turn.id = lane.turn_id
    CROSS JOIN sendonce.route_in_force(lane.route, lane.tenant) AS in_force
    LEFT JOIN LATERAL sendonce.tenant_budget(lane.tenant, now) AS budget ON true
    LEFT JOIN sendonce.tenant_meters AS meter ON meter.tenant = lane.tenant
),
places AS (
    SELECT
        'new' AS place,
        priority,
        count(*) AS count,
        count(*) AS actionable,
        min(due_at) AS actionable_since,
        min(due_at) AS oldest
    FROM sendonce.notifications
    WHERE place = 'new'
    GROUP BY priority
    UNION ALL
    SELECT
        CASE state WHEN 'attempting' THEN 'attempting' ELSE 'timer' END,
        priority,
        count(*),
        count(*) FILTER (WHERE due_at <= (SELECT now FROM moment)),
        min(due_at) FILTER (WHERE due_at <= (SELECT now FROM moment)),
        NULL
    FROM sendonce.notifications
    WHERE place = 'timer'
    GROUP BY state, priority
    UNION ALL
    SELECT
        'lane',
        priority,
        count,
        CASE
            WHEN is_open IS NOT TRUE THEN 0
            WHEN at_its_rate THEN least(count, claim_room)
            ELSE count
        END,
        CASE WHEN is_open THEN greatest(oldest, CASE WHEN at_its_rate THEN ready_at END) END,
        oldest
    FROM lanes
    RIGHT JOIN (  -- Mail that is held after a restore has no lane.
        SELECT lane_id AS id, count(*) AS count, min(due_at) AS oldest
        FROM sendonce.notifications
        WHERE place = 'lane'
        GROUP BY lane_id
    ) AS mail USING (id)
),
ages AS (
    SELECT priority, date_part('epoch', now - min(actionable_since)) AS seconds
    FROM moment, unnest(enum_range(NULL::sendonce.priority)) AS levels (priority)
    LEFT JOIN places USING (priority)
    GROUP BY priority, now
)
SELECT
    coalesce(sum(count) FILTER (WHERE place <> 'attempting'), 0)::bigint AS queued,
    coalesce(sum(count) FILTER (WHERE place = 'attempting'), 0)::bigint AS attempting,
    coalesce(sum(count) FILTER (WHERE place = 'new'), 0)::bigint AS new,
    coalesce(sum(count) FILTER (WHERE place = 'timer'), 0)::bigint AS scheduled,
    coalesce(sum(count) FILTER (WHERE place = 'lane'), 0)::bigint AS waiting_for_budget,
    coalesce(sum(actionable), 0)::bigint AS actionable,
    (SELECT max(seconds) FROM ages) AS oldest_actionable_seconds,
    (SELECT json_object_agg(priority, seconds ORDER BY priority) FROM ages)
        AS oldest_actionable_by_priority,
    date_part('epoch', (SELECT now FROM moment) - min(oldest) FILTER (WHERE place = 'lane'))
        AS oldest_waiting_seconds
FROM places;

-- name: quarantine
SELECT
    reason,
    count(*) AS count,
    count(*) FILTER (WHERE in_doubt) AS in_doubt,
    date_part('epoch', sendonce.clock() - min(closed_at)) AS oldest_seconds
FROM sendonce.notifications
WHERE state = 'quarantined' AND closed_at IS NOT NULL
GROUP BY reason
ORDER BY count DESC, reason;

-- name: provider_failures
SELECT status::text, coalesce(reason, 'unspecified') AS reason, count(*) AS count
FROM sendonce.provider_failures
WHERE at > (SELECT sendonce.clock() - interval '24 hours')
GROUP BY 1, 2
ORDER BY count DESC, 1, 2
LIMIT %(most)s;

-- name: activity
SELECT label, sum(count)::bigint AS count
FROM sendonce.activity
WHERE measure = %(measure)s
    AND minute >= (SELECT date_trunc('minute', sendonce.clock() - %(period)s))
GROUP BY label
ORDER BY count DESC, label
LIMIT %(most)s;

-- name: workers
SELECT
    count(*) FILTER (WHERE swept_at > sendonce.clock() - interval '15 seconds') AS alive,
    date_part('epoch', sendonce.clock() - max(swept_at)) AS last_sweep_seconds
FROM sendonce.workers;

-- name: pauses
-- A pause under a credential that no worker uses any more holds nothing up.
SELECT
    provider,
    nullif(sender_domain, '') AS sender_domain,
    reason,
    date_part('epoch', sendonce.clock() - paused_at) AS seconds
FROM sendonce.provider_troubles
WHERE paused_at IS NOT NULL AND fingerprint IN (
    SELECT unnest(fingerprints)
    FROM sendonce.workers
    WHERE swept_at > sendonce.clock() - interval '15 seconds'
)
UNION ALL
SELECT name, NULL, 'paused_by_operator', NULL
FROM sendonce.providers
WHERE paused
ORDER BY provider, sender_domain;

-- name: paused_tenants
SELECT name FROM sendonce.tenants WHERE paused ORDER BY name;

-- name: held_mail
SELECT count(*) FROM sendonce.suspects WHERE held;

-- name: group
SELECT state, count(*) AS count
FROM sendonce.notifications
WHERE group_id = sendonce.group_id(%(group)s, %(tenant)s)
GROUP BY state
ORDER BY state;

-- name: now
SELECT sendonce.clock() AS now;
