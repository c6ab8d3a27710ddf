-- None of these reads the history: closed mail is counted by the minute, in `activity`.

-- name: backlog
WITH moment AS (
    SELECT sendonce.clock() AS now
),
new AS (
    SELECT count(*) AS count, min(due_at) AS oldest
    FROM sendonce.notifications
    WHERE place = 'new'
),
timers AS (
    SELECT
        count(*) FILTER (WHERE state = 'attempting') AS attempting,
        count(*) FILTER (WHERE state = 'queued') AS count,
        count(*) FILTER (WHERE due_at <= (SELECT now FROM moment)) AS due,
        min(due_at) FILTER (WHERE due_at <= (SELECT now FROM moment)) AS oldest
    FROM sendonce.notifications
    WHERE place = 'timer'
),
-- A lane whose turn is yet to come is held by its tenant's own limits: no worker could help it.
lanes AS (
    SELECT
        coalesce(sum(mail.count), 0)::bigint AS count,
        coalesce(sum(mail.count) FILTER (WHERE ready_at <= now), 0)::bigint AS due,
        min(mail.oldest) FILTER (WHERE ready_at <= now) AS oldest_due,
        min(mail.oldest) AS oldest
    FROM moment, sendonce.lanes, LATERAL (
        SELECT count(*) AS count, min(due_at) AS oldest
        FROM sendonce.notifications
        WHERE place = 'lane' AND lane_id = lanes.id
    ) AS mail
)
SELECT
    new.count + timers.count + lanes.count AS queued,
    timers.attempting,
    new.count AS new,
    timers.count AS scheduled,
    lanes.count AS waiting_for_budget,
    new.count + timers.due + lanes.due AS actionable,
    date_part('epoch', now - least(new.oldest, timers.oldest, lanes.oldest_due))
        AS oldest_actionable_seconds,
    date_part('epoch', now - lanes.oldest) AS oldest_waiting_seconds
FROM moment, new, timers, lanes;

-- name: quarantine
SELECT reason, count(*) AS count, count(*) FILTER (WHERE in_doubt) AS in_doubt
FROM sendonce.notifications
WHERE state = 'quarantined' AND closed_at IS NOT NULL
GROUP BY reason
ORDER BY count DESC, reason;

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

-- name: group
SELECT state, count(*) AS count
FROM sendonce.notifications
WHERE group_id = sendonce.group_id(%(group)s, %(tenant)s)
GROUP BY state
ORDER BY state;
