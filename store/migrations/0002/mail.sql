-- No row moves: the ID of mail that is already stored becomes its ref.
ALTER TABLE identities ADD ref uuid;
ALTER TABLE notifications RENAME id TO ref;
ALTER TABLE recipients RENAME address_hash TO address_key;
ALTER TABLE recipients RENAME notification_id TO ref;
ALTER TABLE attachment_uses RENAME notification_id TO ref;
ALTER TABLE evidence RENAME notification_id TO ref;

-- The indexes of `notifications` are only renamed, since making one would read the whole table.
-- sort_waiting_mail() moves the mail of the old lanes and timers into queues.
ALTER TYPE place RENAME VALUE 'timer' TO 'lease';
ALTER TYPE place RENAME VALUE 'lane' TO 'queue';
ALTER INDEX notifications_on_timer RENAME TO notifications_leased;
ALTER INDEX notifications_in_lane RENAME TO notifications_in_queue;
ALTER INDEX notifications_refused RENAME TO notifications_failed;
DROP INDEX notifications_by_timer_queue;
DROP FUNCTION timer_queue;

ALTER TABLE notifications RENAME lane_id TO queue_id;
ALTER TABLE notifications RENAME refused_at TO failed_at;
ALTER TABLE notifications
    DROP detour,
    ADD born_in integer,
    ADD via text,
    ADD refused_by text,
    ADD turned_away smallint NOT NULL DEFAULT 0,
    ADD lost_leases smallint NOT NULL DEFAULT 0,
    ADD has_attachments boolean,
    ADD batch_id uuid,
    ADD splits smallint,
    ADD public_id uuid,
    ADD shared_parts_id integer,
    ADD own_parts_id integer,
    ADD replayed_at timestamptz,
    ADD replace_id uuid,
    ADD rescheduled_by uuid;

ALTER TABLE evidence
    ALTER sequence SET INCREMENT BY 2,
    ALTER detail DROP NOT NULL,
    ADD attempt_id uuid,
    ADD number integer,
    ADD waited boolean,
    ADD is_batch boolean,
    ADD repeated_batch uuid,
    ADD via text,
    ADD provider text,
    ADD fingerprint text,
    ADD provider_message_id text;

ALTER TABLE outbox ADD traceparent text;

-- Postgres cannot add arguments to a function. Views and grants follow it to its new name.
ALTER FUNCTION enqueue RENAME TO enqueue_0001;

CREATE TABLE replacements (
    replace_id uuid NOT NULL,
    ref        uuid NOT NULL,
    swept      boolean NOT NULL DEFAULT false,
    PRIMARY KEY (replace_id, ref)
);

CREATE INDEX replacements_unswept ON replacements (ref) WHERE NOT swept;

CREATE TABLE reschedulings (
    target  uuid NOT NULL,
    request uuid NOT NULL,
    send_at timestamptz NOT NULL,
    at      timestamptz NOT NULL,
    swept   boolean NOT NULL DEFAULT false,
    PRIMARY KEY (target, request)
);

CREATE INDEX reschedulings_by_age ON reschedulings (swept, at);
