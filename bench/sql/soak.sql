-- name: storage
SELECT
    (SELECT count(*) FROM sendonce.outbox),
    (SELECT max(pg_current_wal_lsn() - restart_lsn)::float8 / 1e6 FROM pg_replication_slots),
    (SELECT sum(size)::float8 / 1e6 FROM pg_ls_waldir());

-- name: sent_since
SELECT
    count(*),
    coalesce(percentile_cont(0.5) WITHIN GROUP (ORDER BY milliseconds), 'NaN'),
    coalesce(percentile_cont(0.99) WITHIN GROUP (ORDER BY milliseconds), 'NaN')
FROM (
    SELECT 1000 * date_part('epoch', closed_at - created_at) AS milliseconds
    FROM sendonce.notifications
    WHERE state = 'accepted' AND closed_at > to_timestamp(%s) AND closed_at <= to_timestamp(%s)
) AS sent;

-- name: wal_cap
SELECT pg_size_bytes(current_setting('max_slot_wal_keep_size'))::float8 / 1e6;
