-- name: create_orders
CREATE TABLE orders (notification_id uuid PRIMARY KEY);

-- name: add_orders
INSERT INTO orders SELECT unnest(%s::uuid[]) ON CONFLICT DO NOTHING;

-- name: orders
SELECT notification_id::text FROM orders;

-- name: cut_connections
SELECT count(*) FILTER (WHERE pg_terminate_backend(pid))
FROM (
    SELECT pid
    FROM pg_stat_activity
    WHERE datname = current_database()
        AND backend_type = 'client backend'
        AND pid <> pg_backend_pid()
    OFFSET 0
) AS others;

-- name: evict_slot_reader
SELECT pg_terminate_backend(active_pid, 2000) FROM pg_replication_slots WHERE slot_name = %s;

-- name: drop_slot
SELECT pg_drop_replication_slot(%s);

-- name: recovered
SELECT coalesce(sum(count), 0)::bigint FROM sendonce.activity WHERE measure = 'recovered';

-- name: timeline
SELECT at::text, event, detail FROM sendonce.timeline WHERE notification_id = %s;

-- name: has_published
SELECT coalesce(bool_or(confirmed_flush_lsn - '0/0' >= %s), false) FROM pg_replication_slots;
