-- name: all
-- Mail that is alike waits for the same thing, so only one of each kind is asked.
WITH scene AS MATERIALIZED (
    SELECT now, sendonce.running_providers(now) AS providers FROM sendonce.clock() AS now
),
kinds AS (
    SELECT
        min(ctid) AS example,
        count(*) AS count,
        count(*) FILTER (WHERE attempts - attempts_at_replay >= 5) AS failed_often,
        min(sendonce.ready_since(n)) AS ready_since
    FROM sendonce.notifications AS n
    WHERE place = 'queue'
    GROUP BY
        queue_id, priority, reason, provider,
        due_at > (SELECT now FROM scene), send_at > (SELECT now FROM scene)
    UNION ALL
    SELECT min(ctid), count(*), 0, min(sendonce.ready_since(n))
    FROM sendonce.notifications AS n
    WHERE place = 'new'
    GROUP BY tenant, priority, sender_domain, route, send_at > (SELECT now FROM scene)
    UNION ALL
    SELECT min(ctid), count(*), 0, min(sendonce.ready_since(n))
    FROM sendonce.notifications AS n
    WHERE place = 'lease'
    GROUP BY
        sendonce.queue_of(n), reason, provider, attempt_id IS NULL, due_at > (SELECT now FROM scene)
    UNION ALL
    SELECT min(n.ctid), count(*), 0, min(sendonce.ready_since(n))
    FROM sendonce.searches
    JOIN sendonce.notifications AS n ON sendonce.by_key(n.ref, searches.ref)
    WHERE n.place::text = 'search'
    GROUP BY n.provider
),
-- Tenants that no setting, meter or pause names are alike too, and there may be thousands.
named_tenants AS (
    SELECT name FROM sendonce.tenants
    UNION SELECT substr(name, length('tenant ') + 1) FROM sendonce.meters WHERE name ^@ 'tenant '
    UNION SELECT unnest(tenants || spared) FROM sendonce.pauses
),
examples AS MATERIALIZED (
    SELECT
        kinds.*, n.tenant, n.sender_domain, n.priority, n.in_doubt, n.route, n.place, n.due_at,
        min(example) OVER (
            PARTITION BY
                named_tenants.name, (to_jsonb(sendonce.queue_of(n)) - 'tenant')::text COLLATE "C",
                n.place, n.queue_id IS NULL, n.attempt_id IS NULL, n.in_doubt, n.reason, n.provider,
                n.due_at > now, n.send_at > now
        ) AS asked
    FROM scene
    CROSS JOIN kinds
    JOIN sendonce.notifications AS n ON n.ctid = example
    LEFT JOIN named_tenants ON named_tenants.name = n.tenant
),
answers AS MATERIALIZED (
    SELECT n.ctid AS asked, wait.*
    FROM scene, sendonce.notifications AS n, sendonce.wait_of(n, providers, now) AS wait
    WHERE n.ctid = ANY (ARRAY(SELECT DISTINCT asked FROM examples))
)
SELECT
    wait.cause, wait.provider, wait.reason, wait.until,
    n.tenant, n.sender_domain, n.priority::text, n.in_doubt, n.count, failed_often,
    wait.cause = 'no_provider' AND n.route IS NULL AND NOT EXISTS (
        SELECT FROM sendonce.tenants WHERE name = n.tenant AND route IS NOT NULL
    ) AS has_default_route,
    date_part('epoch', now - ready_since) AS seconds,
    CASE
        WHEN n.place = 'queue' AND n.due_at > now THEN 'scheduled'
        WHEN n.place = 'queue' THEN 'waiting_for_budget'
        WHEN n.place = 'lease' THEN 'attempting'
        ELSE n.place::text
    END AS place,
    least(n.count, room) AS actionable,
    date_part('epoch', now - greatest(ready_since, turn_at)) AS actionable_seconds
FROM scene, examples AS n
-- A full join cannot be a nested loop, which a wrong estimate would make quadratic.
FULL JOIN answers AS wait USING (asked);

-- name: one
WITH scene AS MATERIALIZED (
    SELECT now, sendonce.running_providers(now) AS providers FROM sendonce.clock() AS now
)
SELECT
    wait.cause, wait.provider, wait.reason, wait.until,
    n.tenant, n.sender_domain, n.priority::text, n.in_doubt, 1 AS count, 0 AS failed_often,
    wait.cause = 'no_provider' AND n.route IS NULL AND NOT EXISTS (
        SELECT FROM sendonce.tenants WHERE name = n.tenant AND route IS NOT NULL
    ) AS has_default_route,
    date_part('epoch', now - sendonce.ready_since(n)) AS seconds
FROM scene
CROSS JOIN sendonce.identities
JOIN sendonce.notifications AS n ON n.ref = coalesce(identities.ref, identities.id)
CROSS JOIN LATERAL sendonce.wait_of(n, providers, now) AS wait
WHERE identities.id = %(id)s AND n.closed_at IS NULL;

-- name: without_jit
-- Compiling a query would take far longer than running it.
SET LOCAL jit = off;

-- name: routes
-- Each route in use, and what the scheduler would make of fresh mail on it.
WITH scene AS MATERIALIZED (
    SELECT now, sendonce.running_providers(now) AS providers FROM sendonce.clock() AS now
),
users AS (
    SELECT array_agg(name ORDER BY name) AS tenants, NULL AS policy, route
    FROM sendonce.tenants
    WHERE route IS NOT NULL OR name = '*'
    GROUP BY route, name = '*'
    UNION ALL
    SELECT '{}', name, route
    FROM (SELECT DISTINCT ON (name) * FROM sendonce.policies ORDER BY name, version DESC) AS newest
    WHERE route IS NOT NULL
)
SELECT tenants, policy, coalesce(route, running) AS providers, running, usable
FROM scene, users, LATERAL (
    SELECT
        coalesce(array_agg((provider).name), '{}') AS running,
        coalesce(array_agg((provider).name) FILTER (WHERE NOT is_paused), '{}') AS usable
    FROM sendonce.route_of(
        jsonb_populate_record(NULL::sendonce.queues, jsonb_build_object('route', route)),
        providers,
        now
    )
) AS found;
