-- name: set
SELECT sendonce.set_tenant(%(tenant)s, %(settings)s, %(actor)s, %(note)s);

-- name: set_many
SELECT sendonce.set_tenants(%(wanted)s, %(actor)s, %(note)s);

-- name: without_jit
-- Compiling the list would take far longer than running it.
SET LOCAL jit = off;

-- name: list
-- Tenants that have settings of their own or mail waiting, the longest queues first.
WITH waiting AS (
    SELECT queue.tenant, sum(mail.count)::bigint AS count, min(mail.oldest) AS oldest
    FROM (SELECT DISTINCT id, tenant FROM sendonce.queues) AS queue, LATERAL (
        SELECT count(*) AS count, min(due_at) AS oldest
        FROM sendonce.notifications
        WHERE place = 'queue' AND queue_id = queue.id AND due_at <= (SELECT sendonce.clock())
    ) AS mail
    WHERE mail.count > 0
        AND (%(tenant)s::text IS NULL OR queue.tenant = sendonce.clean_name(%(tenant)s))
    GROUP BY queue.tenant
),
named AS (
    SELECT coalesce(name, tenant) AS name, coalesce(count, 0) AS waiting, oldest
    FROM sendonce.tenants
    FULL JOIN waiting ON waiting.tenant = tenants.name
    WHERE %(tenant)s::text IS NULL OR coalesce(name, tenant) = sendonce.clean_name(%(tenant)s)
    ORDER BY coalesce(name, tenant) <> '*', waiting DESC, 1
    LIMIT %(most)s
)
SELECT
    named.name,
    nullif(limits.rate, 'Infinity') AS rate,
    CASE WHEN limits.rate < 'Infinity' THEN limits.burst::bigint END AS burst,
    nullif(limits.daily_cap, 'Infinity')::bigint AS daily_cap,
    nullif(sendonce.submission_rate(named.name), 'Infinity') AS submission_rate,
    budget.started_today,
    limits.paused,
    (SELECT route FROM sendonce.route_in_force(NULL, named.name)) AS route,
    named.waiting,
    date_part('epoch', sendonce.clock() - named.oldest) AS oldest_waiting_seconds
FROM named
CROSS JOIN sendonce.tenant_limits(named.name) AS limits
LEFT JOIN sendonce.tenant_budget(named.name, (SELECT sendonce.clock())) AS budget ON true
ORDER BY named.name <> '*', named.waiting DESC, named.name;

-- name: unknown
-- Settings do not count, since a change under a mistyped name makes some. The last test has no
-- index, and can read the whole history.
WITH idle (name) AS MATERIALIZED (
    SELECT sendonce.clean_name(given) FROM unnest(%(tenants)s::text[]) AS given
    EXCEPT SELECT '*'
    EXCEPT SELECT tenant FROM sendonce.tokens
    EXCEPT SELECT tenant FROM sendonce.turns
)
SELECT name FROM idle
WHERE NOT EXISTS (SELECT FROM sendonce.notifications WHERE tenant = idle.name)
ORDER BY name;
