-- name: throughput
WITH minutes AS (
    SELECT generate_series(latest - %(period)s + interval '1 minute', latest, '1 minute') AS minute
    FROM date_trunc('minute', sendonce.clock()) AS latest
)
SELECT minute, coalesce(accepted, 0) AS accepted, coalesce(others, 0) AS others
FROM minutes
LEFT JOIN (
    SELECT
        minute,
        sum(count) FILTER (WHERE label = 'accepted')::bigint AS accepted,
        sum(count) FILTER (WHERE label <> 'accepted')::bigint AS others
    FROM sendonce.activity
    WHERE measure = 'finished'
        AND minute BETWEEN (SELECT min(minute) FROM minutes) AND (SELECT max(minute) FROM minutes)
    GROUP BY minute
) AS counted USING (minute)
ORDER BY minute;

-- name: earlier_retries
SELECT label AS tenant, sum(count)::bigint AS count
FROM sendonce.activity
WHERE measure = 'retried'
    AND label = ANY (%(tenants)s::text[])
    AND minute >= (SELECT date_trunc('minute', sendonce.clock() - %(recent)s - %(earlier)s))
    AND minute < (SELECT date_trunc('minute', sendonce.clock() - %(recent)s))
GROUP BY label;
