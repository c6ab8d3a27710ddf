-- What setup and operators decide.

CREATE TYPE priority AS ENUM ('high', 'normal', 'low');

-- One row, which install.sql keeps up to date.
CREATE TABLE schema_version (
    version_num varchar(32) CONSTRAINT schema_version_pkc PRIMARY KEY,  -- the last migration
    release     text,  -- a digest of the files that the schema was made from
    checksum    text   -- routines_checksum() at that time
);

INSERT INTO schema_version (version_num) VALUES ('');

-- Empty until the first `setup` stamps it.
CREATE TABLE installation (
    only_row  boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    namespace text NOT NULL,
    -- False without Kafka: nothing would read the outbox, so nothing is written to it.
    streaming boolean NOT NULL DEFAULT false,
    events    boolean NOT NULL DEFAULT false,  -- whether status events go to Kafka
    webhooks  boolean NOT NULL DEFAULT false   -- and whether to the application's endpoint
);

-- The two keys of keyed_hash(). No role but the owner can read them.
CREATE TABLE secret (
    only_row  boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    inner_key bytea NOT NULL,
    outer_key bytea NOT NULL
);

INSERT INTO secret (inner_key, outer_key)
SELECT string_agg(uuid_send(gen_random_uuid()), ''), string_agg(uuid_send(gen_random_uuid()), '')
FROM generate_series(1, 4);

-- A change is a new version. Mail keeps the version that was current when it was enqueued.
CREATE TABLE policies (
    id               integer PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    name             text NOT NULL,
    version          integer NOT NULL,
    priority         priority NOT NULL,
    max_attempts     integer NOT NULL CHECK (max_attempts > 0),
    backoff          interval NOT NULL CHECK (backoff > '0'),
    max_backoff      interval NOT NULL,
    max_age          interval NOT NULL CHECK (max_age > '0'),
    recipient_limit  integer CHECK (recipient_limit > 0),
    recipient_window interval CHECK (recipient_window > '0'),
    route            text[] CHECK (route <> '{}'),  -- providers in order; a tenant's own wins
    created_at       timestamptz NOT NULL DEFAULT clock(),
    UNIQUE (name, version),
    CONSTRAINT backoff_is_within_its_maximum CHECK (backoff <= max_backoff),
    CONSTRAINT recipient_limit_has_a_window
        CHECK ((recipient_limit IS NULL) = (recipient_window IS NULL))
);

-- Each outlasts an outage of hours, and gives up inside a 24-hour key window.
INSERT INTO policies (name, version, priority, max_attempts, backoff, max_backoff, max_age)
VALUES ('urgent',  1, 'high',   200, '1 second',   '3 minutes',  '6 hours'),
       ('default', 1, 'normal', 100, '2 seconds',  '20 minutes', '20 hours'),
       ('bulk',    1, 'low',    40,  '30 seconds', '1 hour',     '20 hours');

-- What was done to tenants, policies and providers, and by whom. Append-only, like the evidence.
CREATE TABLE changes (
    sequence bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    at       timestamptz NOT NULL DEFAULT clock(),
    event    text NOT NULL,
    subject  text NOT NULL,
    actor    text NOT NULL,
    note     text,
    detail   jsonb NOT NULL DEFAULT '{}'
);

-- Operators' settings. Null takes the default, and Infinity is no limit.
CREATE TABLE tenants (
    name      text PRIMARY KEY,
    rate      float8 CHECK (rate > 0),
    burst     integer CHECK (burst > 0),
    daily_cap float8 CHECK (daily_cap >= 0),
    route     text[] CHECK (route <> '{}'),  -- providers, in order
    paused    boolean NOT NULL DEFAULT false,
    submission_rate float8 CHECK (submission_rate > 0),  -- a second, through the HTTP API
    resumed_at      timestamptz,
    CONSTRAINT defaults_are_complete CHECK (name <> '*' OR (rate, daily_cap) IS NOT NULL)
);

-- The row named '*' holds the defaults.
INSERT INTO tenants (name, rate, daily_cap) VALUES ('*', 'Infinity', 'Infinity');

CREATE TABLE providers (
    name       text PRIMARY KEY,
    rate       float8 CHECK (rate > 0),  -- an operator's override of the workers' setting
    paused     boolean NOT NULL DEFAULT false,
    resumed_at timestamptz               -- the end of the last pause, the workers' own too
);

-- What was confirmed in the console, so that a form takes effect once and its result has a page.
CREATE TABLE decisions (
    id    uuid PRIMARY KEY,
    at    timestamptz NOT NULL,
    kind  text NOT NULL,
    actor text NOT NULL,
    facts jsonb  -- IDs, counts and labels; null until its transaction has acted
);

CREATE INDEX decisions_by_age ON decisions (at);
