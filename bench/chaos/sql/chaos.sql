-- name: create_orders
-- The application's own tables. A row commits with its enqueue, or with a later change to the mail.
CREATE TABLE orders (notification_id uuid NOT NULL);
CREATE TABLE order_changes (notification_id uuid NOT NULL);

-- name: add_orders
INSERT INTO orders SELECT unnest(%s::uuid[]);

-- name: add_order_changes
INSERT INTO order_changes SELECT unnest(%s::uuid[]);

-- name: order_changes
SELECT notification_id::text FROM order_changes;

-- name: enqueue_as_released
-- The statement of the first release's client, which the later schema still takes.
SELECT id::text FROM sendonce.enqueue_many(%s::jsonb);

-- name: cancel_as_released
SELECT sendonce.cancel(%s, %s);

-- name: events_are_posted
SELECT NOT EXISTS (SELECT FROM sendonce.pending_events);

-- name: status
SELECT to_jsonb(status) FROM sendonce.status WHERE id = %s;

-- name: changes
SELECT to_jsonb(changes) FROM sendonce.changes;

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

-- name: in_doubt_or_closed
SELECT id::text, in_doubt
FROM sendonce.status
WHERE id = ANY (%s::uuid[]) AND (in_doubt OR closed_at IS NOT NULL);

-- name: erase
SELECT sendonce.erase_mail(%s::uuid[], false, 'chaos', 'asked to be forgotten');

-- name: batches
-- From the stored evidence, since the timeline would write out millions of events for this.
WITH starts AS NOT MATERIALIZED (
    SELECT
        ref,
        coalesce(attempt_id, (detail ->> 'attempt_id')::uuid) AS attempt,
        coalesce((detail ->> 'batch')::uuid, repeated_batch, attempt_id) AS batch
    FROM sendonce.evidence
    WHERE event = 'attempt.started' AND (is_batch OR detail ? 'batch')
),
unusual AS MATERIALIZED (
    SELECT ref, event, detail, detail ->> 'reason' AS reason
    FROM sendonce.evidence
    WHERE event IN ('attempt.finished', 'doubt.cleared', 'message.closed') AND detail IS NOT NULL
),
failed AS (
    SELECT starts.*, detail, reason
    FROM starts
    JOIN unusual ON unusual.ref = starts.ref AND detail ->> 'attempt_id' = attempt::text
    WHERE event = 'attempt.finished' AND detail ->> 'outcome' <> 'accepted'
),
members AS (
    SELECT *
    FROM unusual
    WHERE (event = 'doubt.cleared' OR event = 'message.closed' AND (detail -> 'in_doubt')::boolean)
        AND ref IN (SELECT ref FROM starts)
)
VALUES
    ('formed', (SELECT count(DISTINCT batch) FROM starts)),
    ('members', (SELECT count(DISTINCT ref) FROM starts)),
    ('in_doubt', (SELECT count(DISTINCT batch) FROM failed WHERE detail ->> 'outcome' = 'unknown')),
    ('in_conflict', (
        SELECT count(DISTINCT batch) FROM failed
        WHERE attempt <> batch AND reason = 'payload_conflict'
    )),
    ('members_freed', (SELECT count(*) FROM members WHERE event = 'doubt.cleared')),
    ('members_cancelled_in_doubt', (
        SELECT count(*) FROM members WHERE reason = 'cancelled_by_application'
    )),
    ('members_erased_in_doubt', (SELECT count(*) FROM members WHERE reason = 'recipient_erased')),
    ('members_invalid_in_doubt', (
        SELECT count(DISTINCT ref) FROM failed WHERE attempt <> batch AND reason = 'invalid_message'
    ));

-- name: is_settled
SELECT NOT EXISTS (SELECT FROM sendonce.status WHERE state IN ('queued', 'attempting'));

-- name: hasten_lookups
-- Lookups that a worker took to its death would otherwise wait ten minutes for the next one.
UPDATE sendonce.searches SET lookup_at = ends_at
WHERE lookup_at > ends_at AND ends_at < now() - interval '15 seconds';

-- name: copy_status
COPY (SELECT * FROM sendonce.status) TO STDOUT (FORMAT csv, HEADER);

-- name: copy_history
COPY (SELECT notification_id, sequence, at, event, detail FROM sendonce.history)
TO STDOUT (FORMAT csv, HEADER);
