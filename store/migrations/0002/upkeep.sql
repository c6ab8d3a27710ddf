ALTER TABLE workers
    ADD recorded bigint NOT NULL DEFAULT 0,
    ADD providers jsonb NOT NULL DEFAULT '[]',
    ADD live_since timestamptz,
    ADD has_refused_settings boolean NOT NULL DEFAULT false;

CREATE TABLE pending_events (
    number     bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    id         uuid NOT NULL DEFAULT gen_random_uuid(),
    created_at timestamptz NOT NULL,
    due_at     timestamptz NOT NULL,
    attempts   integer NOT NULL DEFAULT 0,
    payload    jsonb NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 20000);

CREATE INDEX pending_events_by_due_time ON pending_events (due_at);

CREATE TABLE event_failure (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    cause    text NOT NULL,
    at       timestamptz NOT NULL
) WITH (fillfactor = 50);
