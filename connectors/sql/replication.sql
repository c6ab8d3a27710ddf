-- name: server
SELECT current_setting('wal_level') AS wal_level, current_database() AS database;

-- name: login_without_grant
SELECT rolname
FROM pg_roles
WHERE rolname = %(user)s
  AND NOT (has_schema_privilege(oid, 'sendonce', 'USAGE')
           AND has_table_privilege(oid, 'sendonce.outbox', 'SELECT'));

-- name: publication
SELECT publication.pubinsert AND EXISTS (
           SELECT FROM pg_publication_tables AS published
           WHERE published.pubname = publication.pubname
             AND published.schemaname = 'sendonce'
             AND published.tablename = 'outbox'
       ) AS publishes_outbox
FROM pg_publication AS publication
WHERE publication.pubname = %(name)s;

-- name: wait_briefly_for_locks
SET LOCAL lock_timeout = '200ms';

-- name: create_publication
CREATE PUBLICATION {name} FOR TABLE sendonce.outbox WITH (publish = 'insert');

-- name: create_missing_publication
DO $$
BEGIN
    -- Debezium makes its slot only once the publication is there.
    IF current_setting('max_slot_wal_keep_size') = '-1' THEN
        IF NOT EXISTS (
            SELECT FROM pg_replication_slots
            WHERE slot_name = {slot} AND database = current_database() AND wal_status <> 'lost'
        ) THEN
            RAISE EXCEPTION USING MESSAGE = {no_wal_cap}, HINT = {set_wal_cap};
        END IF;
        RAISE WARNING USING MESSAGE = {no_wal_cap}, HINT = {set_wal_cap};
    END IF;
    CREATE PUBLICATION {name} FOR TABLE sendonce.outbox WITH (publish = 'insert');
EXCEPTION WHEN duplicate_object THEN
    NULL;
END $$;

-- name: repair_publication
ALTER PUBLICATION {name} SET TABLE sendonce.outbox;
ALTER PUBLICATION {name} SET (publish = 'insert');

-- name: drop_publication
DROP PUBLICATION IF EXISTS {name};

-- name: slot
SELECT slot.slot_name IS NOT NULL AS exists,
       slot.database,
       slot.slot_name IS NOT NULL
           AND slot.database IS DISTINCT FROM current_database() AS foreign,
       -- A slot that is still being made has a process, but no position yet.
       coalesce(slot.active AND slot.confirmed_flush_lsn IS NOT NULL, false) AS active,
       CASE WHEN slot.active AND slot.confirmed_flush_lsn IS NULL
            THEN pg_blocking_pids(slot.active_pid)
            ELSE '{}'
       END AS waits_for,
       -- Postgres 17 also invalidates slots for other reasons, and names them in a new column.
       coalesce(slot.wal_status = 'lost', false)
           OR to_jsonb(slot) ->> 'invalidation_reason' IS NOT NULL AS lost,
       coalesce(pg_current_wal_lsn() - slot.restart_lsn, 0)::bigint AS retained_bytes,
       pg_size_bytes(nullif(current_setting('max_slot_wal_keep_size'), '-1')) AS cap_bytes
FROM (SELECT) AS one_row
LEFT JOIN pg_replication_slots AS slot ON slot.slot_name = %(name)s;

-- name: drop_slot
SELECT pg_drop_replication_slot(slot_name)
FROM pg_replication_slots
WHERE slot_name = %(name)s AND database IN (current_database(), %(former_database)s);
