-- name: last_sweep
SELECT max(swept_at) AS at, date_part('epoch', sendonce.clock() - max(swept_at)) AS seconds_ago
FROM sendonce.workers;

-- name: batches
-- Each branch has an index, so the history is not read. A batch stays text, which is compact.
WITH unsettled AS (
    SELECT id FROM sendonce.notifications WHERE place = 'new'
    UNION ALL
    SELECT id FROM sendonce.notifications WHERE place = 'timer'
    UNION ALL
    SELECT id FROM sendonce.notifications WHERE place = 'lane'
    UNION ALL
    SELECT id FROM sendonce.notifications WHERE state = 'quarantined' AND closed_at IS NOT NULL
)
SELECT array_agg(id)::text AS ids
FROM (SELECT id, row_number() OVER () AS number FROM unsettled) AS numbered
GROUP BY (number - 1) / %(size)s;

-- name: doubt
SELECT sendonce.doubt_restored_mail(%(ids)s::uuid[], %(worker)s, %(actor)s) AS counts;

-- name: finish
SELECT sendonce.finish_restore(%(counts)s, %(actor)s);
