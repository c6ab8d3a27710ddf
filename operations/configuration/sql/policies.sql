-- name: set
SELECT sendonce.set_policy(%(policy)s, %(based_on)s, %(settings)s, %(actor)s, %(note)s);

-- name: list
SELECT
    name,
    version,
    priority,
    max_attempts,
    date_part('epoch', backoff) AS backoff_seconds,
    date_part('epoch', max_backoff) AS max_backoff_seconds,
    date_part('epoch', max_age) AS max_age_seconds,
    recipient_limit,
    date_part('epoch', recipient_window) AS recipient_window_seconds,
    route
FROM sendonce.policies
WHERE (%(policy)s::text IS NULL OR name = lower(sendonce.clean_name(%(policy)s)))
    AND (%(all_versions)s OR (name, version) IN (
        SELECT name, max(version) FROM sendonce.policies GROUP BY name
    ))
ORDER BY name, version;
