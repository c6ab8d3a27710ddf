-- name: replay_position
SELECT pg_last_wal_replay_lsn() - '0/0';

-- name: stop_receiving
ALTER SYSTEM SET primary_conninfo = '';

-- name: reload
SELECT pg_reload_conf();

-- name: is_receiving
SELECT EXISTS (SELECT FROM pg_stat_wal_receiver);

-- name: promote
SELECT pg_promote();

-- name: count_orders
SELECT count(*) FROM orders;

-- name: has_setback
SELECT EXISTS (SELECT FROM sendonce.setback);

-- name: clock_definition
SELECT pg_get_functiondef('sendonce.clock'::regproc);

-- name: move_clock
CREATE OR REPLACE FUNCTION sendonce.clock() RETURNS timestamptz
LANGUAGE sql VOLATILE
RETURN clock_timestamp() + make_interval(
    secs => CASE WHEN clock_timestamp() < to_timestamp({at}) THEN {before} ELSE {after} END
);

-- name: workers_ahead
SELECT array_agg(date_part('epoch', swept_at - clock_timestamp()))
FROM sendonce.workers WHERE xmin::text::bigint > %s;

-- name: transaction_number
SELECT xid(pg_current_xact_id())::text::bigint;

-- name: open_mail
SELECT count(*), count(*) FILTER (WHERE in_doubt)
FROM sendonce.status WHERE state IN ('queued', 'attempting');

-- name: backlog
SELECT
    (SELECT count(*) FROM sendonce.notifications WHERE place = 'new')
        + (SELECT count(*) FROM sendonce.notifications WHERE place = 'queue')
        + (SELECT count(*) FROM sendonce.notifications WHERE place = 'lease')
        + (SELECT count(*) FROM sendonce.searches),
    (SELECT count(*) FROM sendonce.pending_events);

-- name: clock
SELECT sendonce.clock();

-- name: has_event_failed_since
SELECT EXISTS (SELECT FROM sendonce.event_failure WHERE at > %s);

-- name: add_order
INSERT INTO orders (notification_id) VALUES (%s);

-- name: last_setback
SELECT (SELECT event FROM sendonce.changes WHERE event LIKE 'database.%' ORDER BY at DESC LIMIT 1);

-- name: recent_workers
-- A failover waits for all that were seen in the 15 seconds before it.
SELECT count(*) FROM sendonce.workers WHERE swept_at > now() - interval '15 seconds';
