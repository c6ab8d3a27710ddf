-- name: throughput
WITH minutes AS (
    SELECT generate_series(latest - %(period)s + interval '1 minute', latest, '1 minute') AS minute
    FROM date_trunc('minute', sendonce.clock()) AS latest
)
SELECT minutes.minute, counted.accepted, counted.others
FROM minutes, LATERAL (
    SELECT
        coalesce(sum(count) FILTER (WHERE label = 'accepted'), 0)::bigint AS accepted,
        coalesce(sum(count) FILTER (WHERE label <> 'accepted'), 0)::bigint AS others
    FROM sendonce.activity
    WHERE measure = 'finished' AND activity.minute = minutes.minute
) AS counted
ORDER BY minutes.minute;

-- name: earlier_retries
SELECT label AS tenant, sum(count)::bigint AS count
FROM sendonce.activity
WHERE measure = 'retried'
    AND label = ANY (%(tenants)s::text[])
    AND minute >= (SELECT date_trunc('minute', sendonce.clock() - %(recent)s - %(earlier)s))
    AND minute < (SELECT date_trunc('minute', sendonce.clock() - %(recent)s))
GROUP BY label;
