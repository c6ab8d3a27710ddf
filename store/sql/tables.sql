-- Types and tables. Applications only ever insert; workers change rows through functions alone.

CREATE TYPE state AS ENUM (
    'queued',       -- waits for the stream, for its due time or for budget
    'attempting',   -- leased by a worker
    'accepted',     -- the provider took it
    'quarantined',  -- needs a decision: a dead letter
    'expired',      -- deadline passed, or access revoked
    'cancelled',    -- withdrawn by the application
    'failed'        -- given up
);

CREATE TYPE priority AS ENUM ('high', 'normal', 'low');

-- Where open mail waits. Each place has an index of its own, so no scan passes over another's.
CREATE TYPE place AS ENUM (
    'new',    -- no worker has seen it; the stream should bring it
    'timer',  -- until due_at: a scheduled time, a backoff or the end of a lease
    'lane'    -- due, and waiting for its turn at a budget
);

-- The one source of time. Tests replace it to cross a day in an instant.
CREATE FUNCTION clock() RETURNS timestamptz
LANGUAGE sql VOLATILE
RETURN clock_timestamp();

CREATE TABLE installation (
    only_row  boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    namespace text NOT NULL,
    -- False without Kafka: nothing would read the outbox, so nothing is written to it.
    streaming boolean NOT NULL DEFAULT false,
    events    boolean NOT NULL DEFAULT false  -- whether status events are written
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
    route            text[] CHECK (route <> '{}'),  -- providers in order; null for the tenant's
    created_at       timestamptz NOT NULL DEFAULT clock(),
    UNIQUE (name, version),
    CONSTRAINT backoff_is_within_its_maximum CHECK (backoff <= max_backoff),
    CONSTRAINT recipient_limit_has_a_window
        CHECK ((recipient_limit IS NULL) = (recipient_window IS NULL))
);

-- Each outlasts an outage of hours, and gives up inside Resend's 24-hour key window.
INSERT INTO policies (name, version, priority, max_attempts, backoff, max_backoff, max_age)
VALUES ('urgent',  1, 'high',   200, '1 second',   '3 minutes',  '6 hours'),
       ('default', 1, 'normal', 100, '2 seconds',  '20 minutes', '20 hours'),
       ('bulk',    1, 'low',    40,  '30 seconds', '1 hour',     '20 hours');

-- A change is a new version here too. `size` is the bytes of the three sources.
CREATE TABLE templates (
    id         integer PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    name       text NOT NULL,
    version    integer NOT NULL,
    subject    text NOT NULL,
    text       text,
    html       text,
    size       integer NOT NULL GENERATED ALWAYS AS (
        octet_length(subject) + coalesce(octet_length(text), 0) + coalesce(octet_length(html), 0)
    ) STORED,
    created_at timestamptz NOT NULL DEFAULT clock(),
    UNIQUE (name, version),
    CONSTRAINT template_has_a_body CHECK (text IS NOT NULL OR html IS NOT NULL)
);

-- Outlives everything else, so that a key deduplicates for good. It holds no key text.
CREATE TABLE identities (
    id             uuid PRIMARY KEY,
    content_digest uuid NOT NULL
);

CREATE TABLE notifications (
    id                  uuid PRIMARY KEY,
    created_at          timestamptz NOT NULL,
    send_at             timestamptz,
    expires_at          timestamptz,
    group_id            uuid,
    policy_id           integer NOT NULL,
    template_id         integer,
    priority            priority NOT NULL,
    size                integer NOT NULL,   -- bytes that a worker holds while it sends this
    -- True when a worker has work to do between claim and start, such as asking for access.
    needs_preparing     boolean NOT NULL,

    state               state NOT NULL DEFAULT 'queued',
    place               place DEFAULT 'new',
    due_at              timestamptz,        -- for new mail, its creation
    lane_id             bigint,
    claim_token         uuid,
    attempt_id          uuid,               -- set while a started attempt has no result
    attempt_started_at  timestamptz,
    closed_at           timestamptz,

    attempts            integer NOT NULL DEFAULT 0,  -- throttled and blocked ones do not count
    attempts_at_replay  integer NOT NULL DEFAULT 0,
    first_counted_at    timestamptz,        -- the policy's maximum age runs from here
    first_started_at    timestamptz,        -- the provider's key window runs from here
    key_expires_at      timestamptz,
    refused_at          timestamptz,        -- its first refusal that may be about it alone
    in_doubt            boolean NOT NULL DEFAULT false,
    -- An operator took the risk of the present doubt. A new unknown outcome withdraws it.
    risk_accepted       boolean NOT NULL DEFAULT false,

    tenant              text NOT NULL,
    sender_domain       text NOT NULL,
    recipient_hashes    uuid[] NOT NULL,
    route               text[],             -- its policy's
    detour              text[],             -- its route, with the provider that refused it last
    correlation_id      text,
    reason              text,
    provider            text,
    fingerprint         text,               -- of the last attempt's endpoint and credential
    provider_message_id text,
    delivery            text,

    CONSTRAINT open_mail_has_a_place CHECK (
        (state IN ('queued', 'attempting')) = (place IS NOT NULL AND due_at IS NOT NULL)
    ),
    CONSTRAINT closed_mail_has_a_time_and_reason CHECK (
        (state IN ('queued', 'attempting')) = (closed_at IS NULL)
        AND (closed_at IS NULL OR state = 'accepted' OR reason IS NOT NULL)
    ),
    CONSTRAINT only_leased_mail_has_a_token CHECK (
        (state = 'attempting') = (claim_token IS NOT NULL)
    )
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 20000);

-- When waiting any longer is pointless: it expires, or its doubt can no longer be settled.
CREATE FUNCTION deadline(
    expires_at timestamptz, in_doubt boolean, risk_accepted boolean, key_expires_at timestamptz
) RETURNS timestamptz
LANGUAGE sql IMMUTABLE
RETURN least(expires_at, CASE WHEN in_doubt AND NOT risk_accepted THEN key_expires_at END);

-- One number for each tenant and policy, more or less.
CREATE FUNCTION timer_queue(tenant text, policy_id integer) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN hashtext(tenant) # policy_id;

-- By a hash of the tenant, so that the sweep can begin its round at a random one.
CREATE INDEX notifications_new ON notifications (priority, hashtext(tenant), due_at)
    WHERE place = 'new';
CREATE INDEX notifications_on_timer ON notifications (due_at) WHERE place = 'timer';
-- The same, without leases. It is spelt so that no query can use one index for the other.
CREATE INDEX notifications_by_timer_queue ON notifications (timer_queue(tenant, policy_id), due_at)
    WHERE state = 'queued' AND place NOT IN ('new', 'lane');
CREATE INDEX notifications_in_lane ON notifications (lane_id, due_at) WHERE place = 'lane';
CREATE INDEX notifications_by_deadline
    ON notifications (deadline(expires_at, in_doubt, risk_accepted, key_expires_at))
    WHERE state = 'queued' AND (expires_at IS NOT NULL OR in_doubt);
CREATE INDEX notifications_closed ON notifications (state, closed_at) WHERE closed_at IS NOT NULL;
CREATE INDEX notifications_in_group ON notifications (group_id, state) WHERE group_id IS NOT NULL;

-- Everything that may be personal, apart from the state and the evidence.
CREATE TABLE contents (
    id            uuid PRIMARY KEY,
    key           text NOT NULL,
    group_name    text,
    email         jsonb NOT NULL,
    access        jsonb,
    -- Fixed by the first start and laid over `email` from then on: what its template rendered to,
    -- and the suppressed addresses that are `withheld`.
    settled       jsonb,
    provider_note text  -- the prose of the last refusal, which often quotes the address
);

-- Bodies are compressed inside the application's transaction, and lz4 is several times quicker.
DO $$
BEGIN
    ALTER TABLE contents ALTER email SET COMPRESSION lz4, ALTER settled SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL;
END $$;

CREATE INDEX contents_by_key ON contents (key);

-- Finds mail by a keyed hash of its recipient, for as long as its evidence is kept.
CREATE TABLE recipients (
    address_hash    uuid NOT NULL,
    notification_id uuid NOT NULL,
    PRIMARY KEY (address_hash, notification_id)
);

-- From the lowest rank to the highest.
CREATE TYPE delivery_status AS ENUM (
    'sent', 'delayed', 'delivered',
    'soft_bounced', 'failed', 'suppressed', 'refused', 'bounced', 'complained'
);

-- The highest status that a provider has reported for each recipient.
CREATE TABLE deliveries (
    notification_id uuid NOT NULL,
    address_hash    uuid NOT NULL,
    status          delivery_status NOT NULL,
    recipient       text,  -- such as 'cc.0'
    PRIMARY KEY (notification_id, address_hash)
);

-- Events that were dealt with, for as long as the provider may repeat them.
CREATE TABLE webhook_ids (
    provider text NOT NULL,
    id       text,
    at       timestamptz NOT NULL,
    UNIQUE (provider, id)
);

CREATE INDEX webhook_ids_by_age ON webhook_ids (at);

-- Which mail refers to which stored object, so that retention spares what is still needed.
CREATE TABLE attachment_uses (
    notification_id uuid NOT NULL,
    digest          text NOT NULL,
    PRIMARY KEY (notification_id, digest)
);

CREATE INDEX attachment_uses_by_digest ON attachment_uses (digest);

CREATE TABLE evidence (
    sequence        bigint GENERATED ALWAYS AS IDENTITY,
    at              timestamptz NOT NULL,
    notification_id uuid NOT NULL,
    event           text NOT NULL,
    detail          jsonb NOT NULL
);

CREATE INDEX evidence_by_notification ON evidence (notification_id);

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

-- A request to withdraw a notification or a group, by derived ID. It has no foreign key, so it
-- can precede the mail, and nothing unique, so that two cancellations never wait for each other.
CREATE TABLE cancellations (
    target uuid NOT NULL,
    at     timestamptz NOT NULL,
    swept  boolean NOT NULL DEFAULT false
);

CREATE INDEX cancellations_by_target ON cancellations (target);
CREATE INDEX cancellations_unswept ON cancellations (at) WHERE NOT swept;

-- Every Kafka record starts as a row here. Debezium routes it by `topic`.
CREATE TABLE outbox (
    id         bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    created_at timestamptz NOT NULL,
    topic      text NOT NULL,  -- without the namespace: 'notifications', 'dead-letters'
    key        text NOT NULL,
    payload    jsonb NOT NULL,
    -- The headers of a dead letter.
    reason             text,
    attempts           text,
    original_topic     text,
    original_partition text,
    original_offset    text
);

CREATE TABLE unreadable_records (
    topic     text NOT NULL,
    partition integer NOT NULL,
    "offset"  bigint NOT NULL,
    digest    text NOT NULL,
    reason    text NOT NULL,
    at        timestamptz NOT NULL,
    PRIMARY KEY (topic, partition, "offset", digest)
);

CREATE INDEX unreadable_records_by_age ON unreadable_records (at);

-- Operators' settings. Null takes the default, and Infinity is no limit.
CREATE TABLE tenants (
    name      text PRIMARY KEY,
    rate      float8 CHECK (rate > 0),
    burst     integer CHECK (burst > 0),
    daily_cap float8 CHECK (daily_cap >= 0),
    route     text[] CHECK (route <> '{}'),  -- providers, in order
    paused    boolean NOT NULL DEFAULT false,
    submission_rate float8 CHECK (submission_rate > 0),  -- a second, at the HTTP door
    CONSTRAINT defaults_are_complete CHECK (name <> '*' OR (rate, daily_cap) IS NOT NULL)
);

-- The row named '*' holds the defaults.
INSERT INTO tenants (name, rate, daily_cap) VALUES ('*', 'Infinity', 'Infinity');

-- A budget has two token buckets. A claim draws on one and a start on the other, so mail that is
-- slow to prepare keeps its turn, and still cannot bunch up on the wire.
CREATE TABLE tenant_meters (
    tenant        text PRIMARY KEY,
    claim_tokens  float8 NOT NULL,
    start_tokens  float8 NOT NULL,
    counted_at    timestamptz NOT NULL,
    started_today bigint NOT NULL  -- on the UTC day of counted_at
) WITH (fillfactor = 50);

CREATE TABLE submission_meters (
    tenant     text PRIMARY KEY,
    balance    float8 NOT NULL,
    counted_at timestamptz NOT NULL
) WITH (fillfactor = 50);

-- A revoked token stays, for the record, and frees its name.
CREATE TABLE tokens (
    hash           bytea PRIMARY KEY,
    name           text NOT NULL,
    kind           text NOT NULL CHECK (kind IN ('tenant', 'service', 'operator')),
    tenant         text,
    scopes         text[] NOT NULL,
    sender_domains text[] NOT NULL,   -- empty for any
    read_only      boolean NOT NULL,  -- for operators
    created_at     timestamptz NOT NULL,
    revoked_at     timestamptz,
    CONSTRAINT only_a_tenants_token_has_a_tenant CHECK ((kind = 'tenant') = (tenant IS NOT NULL))
);

CREATE UNIQUE INDEX tokens_in_use ON tokens (name) WHERE revoked_at IS NULL;

-- Operators who are signed in to the console, by the hash of their cookie.
CREATE TABLE sessions (
    hash       bytea PRIMARY KEY,
    token_hash bytea NOT NULL REFERENCES tokens,
    ends_at    timestamptz NOT NULL
);

CREATE TABLE providers (
    name         text PRIMARY KEY,
    rate         float8 CHECK (rate > 0),  -- an operator's override of the workers' setting
    paused       boolean NOT NULL DEFAULT false,
    claim_tokens float8 NOT NULL DEFAULT 1,
    start_tokens float8 NOT NULL DEFAULT 1,
    counted_at   timestamptz NOT NULL DEFAULT '2000-01-01Z',  -- in the future after a 429
    claimed      bigint NOT NULL DEFAULT 0  -- every tenth claim goes to a lower priority
) WITH (fillfactor = 10);

-- Trouble with one endpoint and credential, or with one sender domain there. A success deletes it.
CREATE TABLE provider_troubles (
    fingerprint   text NOT NULL,
    sender_domain text NOT NULL,  -- '' for every domain
    provider      text NOT NULL,
    reason        text NOT NULL,
    failures      integer NOT NULL,
    failing_since timestamptz NOT NULL,
    failed_at     timestamptz NOT NULL,
    refused_mail  uuid[] NOT NULL,  -- refused in a way that may be about the mail alone
    paused_at     timestamptz,
    probe_at      timestamptz,    -- null while a pause holds nothing but that mail
    PRIMARY KEY (fingerprint, sender_domain)
);

-- A tenant's place in the order of those that wait, for as long as it has a lane of this priority.
CREATE TABLE turns (
    id       bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    ready_at timestamptz NOT NULL,  -- when it was last served, or next has budget
    priority priority NOT NULL,
    tenant   text NOT NULL,
    UNIQUE (tenant, priority)
);

CREATE INDEX turns_in_order ON turns (priority, ready_at);

-- Mail that waits for the same things shares a lane. A lane is deleted when it runs empty.
CREATE TABLE lanes (
    id            bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    turn_id       bigint NOT NULL,
    visited_at    timestamptz NOT NULL,
    priority      priority NOT NULL,
    tenant        text NOT NULL,
    sender_domain text NOT NULL,
    route         text[] NOT NULL,  -- the providers it may use; empty for its tenant's
    in_doubt      boolean NOT NULL,
    UNIQUE (tenant, sender_domain, priority, route, in_doubt)
);

CREATE INDEX lanes_in_order ON lanes (turn_id, visited_at);

-- Mail that passed a policy's recipient limit, until the window has moved past it.
CREATE TABLE recipient_uses (
    scope      uuid NOT NULL,  -- a hash of tenant, policy name and address
    expires_at timestamptz NOT NULL
);

CREATE INDEX recipient_uses_by_scope ON recipient_uses (scope, expires_at);
CREATE INDEX recipient_uses_by_expiry ON recipient_uses (expires_at);

-- Addresses that a tenant must not mail.
CREATE TABLE suppressions (
    address_hash uuid NOT NULL,
    tenant       text NOT NULL,
    hint         text,  -- the masked address; erasure removes it
    reason       text NOT NULL,
    created_at   timestamptz NOT NULL,
    PRIMARY KEY (address_hash, tenant)
);

-- When an operator last removed an entry, so that a late event does not bring it back.
CREATE TABLE lifted_suppressions (
    address_hash uuid NOT NULL,
    tenant       text NOT NULL,
    at           timestamptz NOT NULL,
    PRIMARY KEY (address_hash, tenant)
);

-- Counts by the minute, so that reports need not read the history. Each database backend has
-- rows of its own, so counting never waits.
CREATE TABLE activity (
    measure text NOT NULL,
    minute  timestamptz NOT NULL,
    label   text NOT NULL,
    backend integer NOT NULL,
    count   bigint NOT NULL,
    PRIMARY KEY (measure, minute, label, backend)
) WITH (fillfactor = 50);

CREATE TABLE workers (
    name         text PRIMARY KEY,
    swept_at     timestamptz NOT NULL,
    fingerprints text[] NOT NULL
) WITH (fillfactor = 50);

-- How far retention has come through `notifications_closed`, for each class and final state.
CREATE TABLE retention_marks (
    data_class text NOT NULL,
    state      state NOT NULL,
    passed     timestamptz NOT NULL DEFAULT '-infinity',
    PRIMARY KEY (data_class, state)
) WITH (fillfactor = 50);

INSERT INTO retention_marks (data_class, state)
SELECT data_class, state
FROM unnest('{content,attachments,evidence}'::text[]) AS data_class,
    unnest('{accepted,expired,cancelled,failed}'::state[]) AS state;

-- When a worker may next go through the attachment store.
CREATE TABLE object_rounds (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    next_at  timestamptz NOT NULL
);

INSERT INTO object_rounds (next_at) VALUES ('-infinity');

-- Stored objects that retention has moved aside. A directory does not record when that was.
CREATE TABLE leaving_objects (
    path  text PRIMARY KEY,
    since timestamptz NOT NULL
);
