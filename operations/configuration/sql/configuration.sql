-- name: take_turn
-- Workers and enqueues never ask for this lock.
SELECT pg_advisory_xact_lock(hashtextextended('sendonce apply', 0));

-- name: tenants
SELECT name, rate, burst, daily_cap, submission_rate, route
FROM sendonce.tenants
ORDER BY name <> '*', name;

-- name: policies
-- The newest version of each, or with `shipped` those that came with sendonce, as they came.
SELECT DISTINCT ON (name)
    name, priority, max_attempts, backoff, max_backoff, max_age, recipient_limit,
    recipient_window AS per, route
FROM sendonce.policies
WHERE NOT %(shipped)s OR version = 1 AND name IN ('urgent', 'default', 'bulk')
ORDER BY name, version DESC;

-- name: providers
SELECT name, rate FROM sendonce.providers ORDER BY name;

-- name: stored_names
SELECT CASE %(section)s
    WHEN 'tenants' THEN sendonce.tenant_name(name, field)
    WHEN 'policies' THEN sendonce.policy_name(name, field)
END AS name
FROM unnest(%(names)s::text[], %(fields)s::text[]) WITH ORDINALITY AS given (name, field, place)
ORDER BY place;
