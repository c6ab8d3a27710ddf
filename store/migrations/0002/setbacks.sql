CREATE TABLE continuity (
    only_row     boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    identity     integer NOT NULL,
    noticed_on   text,
    worker_count bigint NOT NULL DEFAULT 0
);

INSERT INTO continuity (identity) VALUES (database_identity());

CREATE TABLE setback (
    only_row     boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    noticed_at   timestamptz NOT NULL,
    awaited      text[] NOT NULL,
    worker_count bigint NOT NULL,
    fingerprints text[] NOT NULL,
    accountable  boolean NOT NULL,
    loss_seen_by text
);

CREATE TABLE suspects (
    ref  uuid PRIMARY KEY,
    held boolean NOT NULL DEFAULT false
);

CREATE INDEX suspects_by_hold ON suspects (held);

CREATE TABLE forgotten_mail (
    id             uuid PRIMARY KEY,
    provider       text NOT NULL,
    fingerprint    text NOT NULL,
    key_expires_at timestamptz NOT NULL
);
