-- Format 1, as release 0.1.0 installs it. Released: never edit this file.

CREATE SCHEMA sendonce;

CREATE TABLE sendonce.schema_version (
    version_num varchar(32) CONSTRAINT schema_version_pkc PRIMARY KEY
);
INSERT INTO sendonce.schema_version VALUES ('0001');

SET LOCAL search_path = sendonce;
-- What setup and operators decide.

CREATE TYPE priority AS ENUM ('high', 'normal', 'low');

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
    submission_rate float8 CHECK (submission_rate > 0),  -- a second, at the HTTP door
    CONSTRAINT defaults_are_complete CHECK (name <> '*' OR (rate, daily_cap) IS NOT NULL)
);

CREATE INDEX tenants_with_a_route ON tenants (name) WHERE route IS NOT NULL;

-- The row named '*' holds the defaults.
INSERT INTO tenants (name, rate, daily_cap) VALUES ('*', 'Infinity', 'Infinity');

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

-- The mail and its record. Applications only insert; workers change rows through functions alone.

CREATE TYPE state AS ENUM (
    'queued',       -- waits for the stream, for its due time or for budget
    'attempting',   -- leased by a worker
    'accepted',     -- the provider took it
    'quarantined',  -- needs a decision: a dead letter
    'expired',      -- deadline passed, or access revoked
    'cancelled',    -- withdrawn by the application
    'failed'        -- given up
);

-- Where open mail waits. Each place has an index of its own, so no scan passes over another's.
CREATE TYPE place AS ENUM (
    'new',    -- no worker has seen it; the stream should bring it
    'timer',  -- until due_at: a scheduled time, a backoff or the end of a lease
    'lane'    -- due, and waiting for its turn at a budget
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

-- Where budgets stand, and who waits for them.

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
CREATE INDEX lanes_with_a_route ON lanes (id) WHERE route <> '{}';

-- Mail that passed a policy's recipient limit, until the window has moved past it.
CREATE TABLE recipient_uses (
    scope      uuid NOT NULL,  -- a hash of tenant, policy name and address
    expires_at timestamptz NOT NULL
);

CREATE INDEX recipient_uses_by_scope ON recipient_uses (scope, expires_at);
CREATE INDEX recipient_uses_by_expiry ON recipient_uses (expires_at);

-- What workers and retention keep track of.

-- Events that were dealt with, for as long as the provider may repeat them.
CREATE TABLE webhook_ids (
    provider text NOT NULL,
    id       text,
    at       timestamptz NOT NULL,
    UNIQUE (provider, id)
);

CREATE INDEX webhook_ids_by_age ON webhook_ids (at);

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

-- What the database refuses, whoever asks: a transition outside the state diagram, and any
-- rewriting of the record.

CREATE FUNCTION may_move(was state, becomes state) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN was = becomes THEN true
    WHEN becomes = 'accepted' THEN true  -- proof of acceptance is never thrown away
    WHEN was IN ('queued', 'attempting') THEN true
    WHEN was = 'quarantined' THEN becomes <> 'attempting'
    ELSE false
END;

CREATE FUNCTION refuse() RETURNS trigger
LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'sendonce refuses % on %: %', TG_OP, TG_TABLE_NAME, TG_ARGV[0]
        USING ERRCODE = 'restrict_violation';
END $$;

CREATE TRIGGER follows_the_state_diagram BEFORE UPDATE ON notifications
FOR EACH ROW WHEN (NOT may_move(OLD.state, NEW.state))
EXECUTE FUNCTION refuse('that state cannot follow this one');

CREATE TRIGGER doubt_is_sticky BEFORE UPDATE ON notifications
FOR EACH ROW WHEN (OLD.in_doubt AND NOT NEW.in_doubt AND NEW.state <> 'accepted')
EXECUTE FUNCTION refuse('only acceptance settles doubt');

CREATE TRIGGER is_append_only BEFORE UPDATE OR TRUNCATE ON evidence
EXECUTE FUNCTION refuse('a correction is a new event');

CREATE TRIGGER is_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON changes
EXECUTE FUNCTION refuse('a correction is a new event');

CREATE TRIGGER is_permanent BEFORE UPDATE OR DELETE OR TRUNCATE ON identities
EXECUTE FUNCTION refuse('a key deduplicates for good');

CREATE TRIGGER is_permanent BEFORE UPDATE OR DELETE OR TRUNCATE ON secret
EXECUTE FUNCTION refuse('every notification ID is derived from it');

CREATE TRIGGER is_immutable BEFORE UPDATE OR DELETE OR TRUNCATE ON policies
EXECUTE FUNCTION refuse('a change is a new version');

CREATE TRIGGER is_immutable BEFORE UPDATE OR DELETE OR TRUNCATE ON templates
EXECUTE FUNCTION refuse('a change is a new version');

CREATE TRIGGER keeps_its_rendered_template BEFORE UPDATE OF template_id ON notifications
FOR EACH ROW WHEN (OLD.first_started_at IS NOT NULL AND OLD.template_id <> NEW.template_id)
EXECUTE FUNCTION refuse('the provider may hold other bytes under this key');

CREATE TRIGGER keeps_its_namespace BEFORE UPDATE OF namespace OR DELETE OR TRUNCATE ON installation
EXECUTE FUNCTION refuse('the namespace keeps a copy of this database from sending');

CREATE FUNCTION is_stored(notification_id uuid) RETURNS boolean
LANGUAGE sql VOLATILE
RETURN EXISTS (SELECT FROM notifications WHERE id = notification_id);

CREATE TRIGGER stays_with_its_notification BEFORE DELETE ON evidence
FOR EACH ROW WHEN (is_stored(OLD.notification_id))
EXECUTE FUNCTION refuse('evidence stays as long as its notification');

-- Derived IDs. They are stored and handed to providers, so these functions can never change.

-- SHA-256 nested under two independent keys, as in HMAC, cut to a version 8 UUID.
-- It needs no extension. `purpose` keeps the kinds of ID apart.
CREATE FUNCTION keyed_hash(keys secret, purpose text, tenant text, value text) RETURNS uuid
LANGUAGE sql STABLE
RETURN overlay(
    overlay(
        encode(
            substr(
                sha256(keys.outer_key || sha256(
                    keys.inner_key
                    || convert_to(purpose, 'UTF8') || '\x00'::bytea
                    || convert_to(tenant, 'UTF8') || '\x00'::bytea
                    || convert_to(value, 'UTF8')
                )),
                1, 16
            ),
            'hex'
        )
        PLACING '8' FROM 13
    )
    PLACING '8' FROM 17
)::uuid;

-- The address in `Name <address>` or a bare one, as limits and search compare it. Only ASCII is
-- folded, as anything more would depend on the database's locale.
CREATE FUNCTION bare_address(mailbox text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN lower(
    btrim(split_part(split_part(mailbox, '<', -1), '>', 1), E' \t\r\n\u00a0') COLLATE "C"
) COLLATE "default";

CREATE FUNCTION is_ascii(value text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN octet_length(value) = length(value);

-- Recipients are hashed without the tenant, so that one search covers all tenants. Other scripts
-- are folded as well as the locale allows; a worker adds the hash of its own, exact spelling.
CREATE FUNCTION recipient_hash(keys secret, mailbox text) RETURNS uuid
LANGUAGE sql STABLE
RETURN keyed_hash(keys, 'recipient', '', CASE
    WHEN is_ascii(mailbox) THEN bare_address(mailbox)
    ELSE lower(normalize(bare_address(mailbox), NFC))
END);

-- What applications and operators read.

CREATE VIEW status AS
SELECT
    n.id,
    n.tenant,
    contents.key,
    n.state::text AS state,
    n.reason,
    n.in_doubt,
    n.attempts,
    n.provider_message_id,
    n.delivery,
    n.provider,
    policies.name AS policy,
    policies.version AS policy_version,
    templates.name AS template,
    templates.version AS template_version,
    n.group_id,
    contents.group_name,
    n.correlation_id,
    n.created_at,
    n.send_at,
    n.expires_at,
    n.due_at,
    n.closed_at
FROM notifications AS n
LEFT JOIN policies ON policies.id = n.policy_id
LEFT JOIN templates ON templates.id = n.template_id
LEFT JOIN contents ON contents.id = n.id;

CREATE VIEW timeline AS
SELECT notification_id, at, event, detail, sequence
FROM evidence
ORDER BY sequence;

-- The evidence with its labels. It holds no content, key or address.
CREATE VIEW audit AS
SELECT
    evidence.sequence,
    evidence.at,
    evidence.notification_id,
    n.tenant,
    n.correlation_id,
    evidence.event,
    (evidence.detail ->> 'supersedes')::bigint AS supersedes,
    evidence.detail
FROM evidence
JOIN notifications AS n ON n.id = evidence.notification_id;

-- The shape of an email, as outbox/email.schema.json publishes it. Only a programmer's mistake
-- raises: whether an address can be delivered to is for the worker to say.

-- Messages name the field and never quote its value, because applications log them.
CREATE FUNCTION reject(field text, problem text) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'sendonce: % %', field, problem USING ERRCODE = 'invalid_parameter_value';
END $$;

CREATE FUNCTION reject_unless_object(field text, value jsonb, members text[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF jsonb_typeof(value) IS DISTINCT FROM 'object' THEN
        PERFORM reject(field, 'must be a JSON object');
    END IF;
    PERFORM reject(field, format(
        'has the unknown field %s; the fields are %s',
        to_json(left(member, 40)), array_to_string(members, ', ')
    ))
    FROM jsonb_object_keys(value - members) AS member;
END $$;

-- The next two are inlined, so a good value costs no function call.
CREATE FUNCTION is_object_of(value jsonb, members text[]) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN jsonb_typeof(value) = 'object' THEN value - members = '{}' ELSE false END;

CREATE FUNCTION optional_string(field text, value jsonb) RETURNS text
LANGUAGE sql
RETURN CASE
    WHEN jsonb_typeof(value) NOT IN ('string', 'null') THEN reject(field, 'must be a string')::text
    ELSE value #>> '{}'
END;

CREATE FUNCTION required_string(field text, value jsonb) RETURNS text
LANGUAGE sql
RETURN coalesce(optional_string(field, value), reject(field, 'is required')::text);

-- Null when there is none. The strings stay as they were typed.
CREATE FUNCTION mailbox_list(field text, value jsonb) RETURNS jsonb
LANGUAGE sql
RETURN CASE
    WHEN value IS NULL OR value IN ('null', '[]') THEN NULL
    WHEN jsonb_typeof(value) = 'string' THEN '[]' || value
    WHEN jsonb_typeof(value) = 'array' AND NOT value @? 'strict $[*] ? (@.type() != "string")'
        THEN value
    ELSE to_jsonb(reject(field, 'must be a string or a list of strings'))
END;

CREATE FUNCTION checked_headers(headers jsonb) RETURNS jsonb
LANGUAGE plpgsql STRICT AS $$
DECLARE
    -- These are set by the mail's own fields or by MIME, add recipients, or steer a provider.
    reserved CONSTANT text :=
        '^(from|to|cc|bcc|reply-to|subject|mime-version|x-smtpapi'
        '|content-type|content-transfer-encoding|content-disposition|content-id)$'
        '|^(resent-|resend-|x-ses-|x-mailgun-|x-pm-)';
    name text;
    value jsonb;
BEGIN
    IF jsonb_typeof(headers) <> 'object' THEN
        PERFORM reject('email.headers', 'must be a JSON object');
    END IF;
    FOR name, value IN SELECT * FROM jsonb_each(headers) LOOP
        IF name !~ '^[!-9;-~]+$' OR length(name) > 76 THEN
            PERFORM reject(
                'email.headers', 'names must be 1 to 76 ASCII characters, with no space or colon'
            );
        ELSIF lower(name COLLATE "C") ~ reserved THEN
            PERFORM reject('email.headers', format('may not set %s', name));
        ELSIF jsonb_typeof(value) <> 'string' THEN
            PERFORM reject('email.headers', 'values must be strings');
        END IF;
    END LOOP;
    RETURN nullif(headers, '{}');
END $$;

-- The content comes back as base64 on one line.
CREATE FUNCTION checked_attachment(field text, attachment jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    content text;
    digest text;
BEGIN
    PERFORM reject_unless_object(
        field, attachment, '{filename,content,digest,content_type,content_id}'
    );
    digest := optional_string(field || '.digest', attachment -> 'digest');
    content := optional_string(field || '.content', attachment -> 'content');
    content := replace(replace(content, E'\n', ''), E'\r', '');
    IF (content IS NULL) = (digest IS NULL) THEN
        PERFORM reject(field, 'needs either content or digest');
    ELSIF digest !~ '^(sha256:)?[0-9a-fA-F]{64}$' THEN
        PERFORM reject(field || '.digest', 'must be a SHA-256 in hex');
    ELSIF octet_length(content) % 4 <> 0 OR content !~ '^[A-Za-z0-9+/]*={0,2}$' THEN
        PERFORM reject(field || '.content', 'must be base64');
    END IF;
    RETURN jsonb_build_object(
        'filename', required_string(field || '.filename', attachment -> 'filename'),
        'content', content,
        'digest', lower(right(digest, 64)),
        'content_type',
            nullif(optional_string(field || '.content_type', attachment -> 'content_type'), ''),
        'content_id',
            nullif(optional_string(field || '.content_id', attachment -> 'content_id'), '')
    );
END $$;

CREATE FUNCTION checked_attachments(attachments jsonb) RETURNS jsonb
LANGUAGE plpgsql STRICT AS $$
DECLARE
    checked jsonb;
    bytes bigint;
BEGIN
    IF jsonb_typeof(attachments) <> 'array' THEN
        PERFORM reject('email.attachments', 'must be a list');
    ELSIF jsonb_array_length(attachments) > 100 THEN
        PERFORM reject('email.attachments', 'must be at most 100');
    END IF;
    SELECT
        jsonb_agg(attachment ORDER BY number),
        sum(octet_length(decode(attachment ->> 'content', 'base64')))
    INTO checked, bytes
    FROM jsonb_array_elements(attachments) WITH ORDINALITY AS given (value, number),
        checked_attachment(format('email.attachments[%s]', number - 1), value) AS attachment;
    IF bytes > 5 * 1024 * 1024 THEN
        PERFORM reject('email.attachments', 'must be at most 5 MB in all');
    END IF;
    RETURN checked;
END $$;

-- The members of an email that has its own subject and body.
CREATE FUNCTION checked_body(email jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    plain CONSTANT text := optional_string('email.text', email -> 'text');
    html CONSTANT text := optional_string('email.html', email -> 'html');
BEGIN
    IF email -> 'data' <> 'null' THEN
        PERFORM reject('email.data', 'needs a template');
    ELSIF plain IS NULL AND html IS NULL THEN
        PERFORM reject('email', 'needs text or html');
    END IF;
    RETURN jsonb_strip_nulls(jsonb_build_object(
        'subject', required_string('email.subject', email -> 'subject'),
        -- A mail always keeps one body, even an empty one.
        'text', CASE WHEN html <> '' THEN nullif(plain, '') ELSE coalesce(plain, '') END,
        'html', nullif(html, '')
    ));
END $$;

-- The members of an email that takes them from a template.
CREATE FUNCTION checked_template_use(email jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    data CONSTANT jsonb := coalesce(nullif(email -> 'data', 'null'), '{}');
    name CONSTANT text := optional_string('email.template', email -> 'template');
BEGIN
    IF coalesce(email ->> 'subject', email ->> 'text', email ->> 'html') IS NOT NULL THEN
        PERFORM reject('email', 'with a template takes its subject, text and html from it');
    ELSIF jsonb_typeof(data) <> 'object' THEN
        PERFORM reject('email.data', 'must be a JSON object');
    ELSIF data @? 'strict $.**{33}' THEN
        PERFORM reject('email.data', 'must nest at most 32 levels deep');
    END IF;
    RETURN jsonb_build_object(
        'template', lower(checked_name('email.template', name, 128)), 'data', data
    );
END $$;

-- The email as it is stored: addresses in lists, and no optional member that is null or empty.
CREATE FUNCTION checked_email(email jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    members CONSTANT text[] :=
        '{from,to,cc,bcc,reply_to,subject,text,html,template,data,headers,attachments}';
BEGIN
    IF NOT is_object_of(email, members) THEN
        PERFORM reject_unless_object('email', email, members);
    END IF;
    RETURN jsonb_strip_nulls(jsonb_build_object(
        'from', required_string('email.from', email -> 'from'),
        'to', coalesce(
            mailbox_list('email.to', email -> 'to'), to_jsonb(reject('email.to', 'is required'))
        ),
        'cc', nullif(mailbox_list('email.cc', email -> 'cc'), '[""]'),
        'bcc', nullif(mailbox_list('email.bcc', email -> 'bcc'), '[""]'),
        'reply_to', nullif(mailbox_list('email.reply_to', email -> 'reply_to'), '[""]'),
        'headers', checked_headers(nullif(email -> 'headers', 'null')),
        'attachments', checked_attachments(nullif(email -> 'attachments', 'null'))
    )) || CASE
        WHEN email -> 'template' <> 'null' THEN checked_template_use(email)
        ELSE checked_body(email)
    END;
END $$;

-- A display name and its bare address, so that case and spaces around the address do not count.
CREATE FUNCTION comparable_mailbox(mailbox text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN btrim(left(mailbox, length(mailbox) - length(split_part(mailbox, '<', -1))), E' \t\r\n<')
    || '<' || bare_address(mailbox);

CREATE FUNCTION comparable_mailboxes(mailboxes jsonb) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    comparable text[];
BEGIN
    FOR number IN 1 .. jsonb_array_length(mailboxes) LOOP
        comparable[number] := comparable_mailbox(mailboxes ->> (number - 1));
    END LOOP;
    RETURN comparable;
END $$;

-- What decides whether a repeated key has the same content. Digests of it are kept for good, so
-- it can never change for an email that is valid today.
CREATE FUNCTION comparable_content(email jsonb, access jsonb) RETURNS text
LANGUAGE sql STABLE
RETURN jsonb_build_array(
    comparable_mailbox(email ->> 'from'),
    comparable_mailboxes(email -> 'to'),
    comparable_mailboxes(email -> 'cc'),
    comparable_mailboxes(email -> 'bcc'),
    comparable_mailboxes(email -> 'reply_to'),
    email - '{from,to,cc,bcc,reply_to,text,html}'::text[],
    access,
    -- The bodies follow as they are, since escaping them for JSON is slow.
    octet_length(email ->> 'text'),
    octet_length(email ->> 'html')
)::text || concat(email ->> 'text', email ->> 'html');

-- Checks the arguments of enqueue, and derives what is stored with them.

-- A key, tenant or group name as it is compared: NFC, without outer white space.
CREATE FUNCTION clean_name(name text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN btrim(
    -- ASCII is NFC already, and normalising is slow.
    CASE WHEN octet_length(name) = length(name) THEN name ELSE normalize(name, NFC) END,
    E' \t\n\u000b\f\r\u0085\u00a0\u1680\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a'
    '\u2028\u2029\u202f\u205f\u3000\ufeff'
);

CREATE FUNCTION checked_name(field text, name text, longest integer) RETURNS text
LANGUAGE plpgsql STRICT AS $$
BEGIN
    name := clean_name(name);
    IF length(name) NOT BETWEEN 1 AND longest THEN
        PERFORM reject(field, format('must have 1 to %s characters', longest));
    ELSIF name ~ '[\u0001-\u001f\u007f-\u009f]' THEN
        PERFORM reject(field, 'must not hold control characters');
    END IF;
    RETURN name;
END $$;

CREATE FUNCTION required_name(field text, name text, longest integer) RETURNS text
LANGUAGE sql
RETURN coalesce(checked_name(field, name, longest), reject(field, 'is required')::text);

CREATE FUNCTION checked_tenant(tenant text) RETURNS text
LANGUAGE sql
RETURN coalesce(
    nullif(coalesce(checked_name('tenant', tenant, 128), 'default'), '*'),
    reject('tenant', 'cannot be *, which stands for the defaults')::text
);

CREATE FUNCTION newest_policy(policy text) RETURNS policies
LANGUAGE plpgsql AS $$
DECLARE
    wanted text := coalesce(lower(clean_name(policy)), 'default');
    newest policies;
BEGIN
    SELECT * INTO newest FROM policies WHERE name = wanted ORDER BY version DESC LIMIT 1;
    IF NOT FOUND THEN
        PERFORM reject(
            'policy', 'is unknown; the policies are ' || string_agg(DISTINCT name, ', ')
        )
        FROM policies;
    END IF;
    RETURN newest;
END $$;

CREATE FUNCTION newest_template(template text) RETURNS templates
LANGUAGE plpgsql STRICT AS $$
DECLARE
    newest templates;
BEGIN
    SELECT id, name, version, size INTO newest.id, newest.name, newest.version, newest.size
    FROM templates
    WHERE name = template
    ORDER BY version DESC
    LIMIT 1;
    IF NOT FOUND THEN
        PERFORM reject('email.template', 'is unknown; add it with `sendonce template push`');
    END IF;
    RETURN newest;
END $$;

-- A time in JSON. Without a zone it would mean whatever the session's setting says.
CREATE FUNCTION checked_time(field text, value text) RETURNS timestamptz
LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF value ~* '^\s*\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]* ?(Z|UTC|[+-]\d[\d:]*)\s*$' THEN
        RETURN value::timestamptz;
    END IF;
    RAISE invalid_datetime_format;
EXCEPTION WHEN data_exception THEN
    PERFORM reject(field, 'must be a time with its zone, such as 2030-01-31T09:00:00Z');
END $$;

CREATE FUNCTION sender_domain_of(address text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN strpos(address, '@') = 0 OR right(address, 1) = '@' THEN 'invalid'
    ELSE left(split_part(address, '@', -1), 253)
END;

-- Only a worker can spell such an address the one way in which it is compared.
CREATE FUNCTION has_international_address(mailboxes jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN EXISTS (
    SELECT FROM jsonb_array_elements_text(mailboxes) AS one WHERE NOT is_ascii(bare_address(one))
);

-- One notification, checked and ready to store.
CREATE TYPE submission AS (
    id              uuid,
    content_digest  uuid,
    key             text,
    tenant          text,
    email           jsonb,
    size            integer,
    access          jsonb,
    policy          policies,
    template        templates,
    recipients      jsonb,
    needs_preparing boolean,
    send_at         timestamptz,
    expires_at      timestamptz,
    group_name      text,
    group_id        uuid,
    correlation_id  text,
    sender_domain   text
);

CREATE FUNCTION checked_submission(
    keys secret, key text, email jsonb, tenant text, policy policies, send_at timestamptz,
    expires_at timestamptz, group_name text, correlation_id text, access jsonb
) RETURNS submission
LANGUAGE plpgsql AS $$
DECLARE
    size integer;
    sender text;
    template templates;
    has_stored boolean;
    recipients jsonb;
BEGIN
    key := required_name('key', key, 256);
    tenant := checked_tenant(tenant);
    group_name := checked_name('group_name', group_name, 128);
    email := checked_email(email);
    -- Writing it out as text is slow, and only a large mail or numbers in `data` can need that.
    size := pg_column_size(email);
    IF size > 1000000 OR email ? 'data' THEN
        size := octet_length(email::text);
    END IF;
    sender := bare_address(email ->> 'from');
    access := nullif(access, 'null');
    IF size > 10 * 1024 * 1024 THEN
        PERFORM reject('email', 'must be at most 10 MB as JSON');
    ELSIF jsonb_typeof(access) <> 'object' OR octet_length(access::text) > 4096 THEN
        PERFORM reject('access', 'must be a JSON object of at most 4 kB');
    ELSIF NOT (isfinite(send_at) AND isfinite(expires_at)) THEN
        PERFORM reject('send_at and expires_at', 'must be finite, or null');
    END IF;
    template := newest_template(email ->> 'template');
    has_stored := email ? 'attachments' AND email @? '$.attachments[*].digest';
    recipients := email -> 'to' || coalesce(email -> 'cc', '[]') || coalesce(email -> 'bcc', '[]');
    -- The size of stored objects is a guess, which the worker corrects.
    size := size + coalesce(template.size, 0) + CASE WHEN has_stored THEN 1000000 ELSE 0 END;
    RETURN ROW(
        keyed_hash(keys, 'notification', tenant, key),
        keyed_hash(keys, 'content', tenant, comparable_content(email, access)),
        key, tenant, email, size, access, policy, template, recipients,
        access IS NOT NULL
            OR policy.recipient_limit IS NOT NULL
            OR template.id IS NOT NULL
            OR has_stored
            OR NOT is_ascii(recipients::text) AND has_international_address(recipients),
        send_at, expires_at, group_name,
        CASE WHEN group_name IS NOT NULL THEN keyed_hash(keys, 'group', tenant, group_name) END,
        checked_name('correlation_id', correlation_id, 128),
        sender_domain_of(sender)
    )::submission;
END $$;

-- What an application calls, inside its own transaction. It only inserts, and inserts no row that
-- another key shares, so it waits for nothing but an open enqueue of the same key.

-- Until the transaction ends, retention leaves these stored objects alone. It never waits: if
-- retention has the lock, the object is already past its time. 256 locks stand for all digests, so
-- that a large transaction cannot fill the server's lock table.
CREATE FUNCTION attachment_lock(digest text) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN 256 + get_byte(decode(left(digest, 2), 'hex'), 0);

CREATE FUNCTION bind_attachments(notification_id uuid, attachments jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO evidence (at, notification_id, event, detail)
    SELECT clock(), notification_id, 'attachment.bound', CASE
        WHEN content IS NULL THEN jsonb_build_object('digest', one -> 'digest', 'stored', true)
        ELSE jsonb_build_object('digest', encode(sha256(content), 'hex'), 'size', length(content))
    END
    FROM jsonb_array_elements(attachments) AS one, decode(one ->> 'content', 'base64') AS content;

    INSERT INTO attachment_uses
    SELECT DISTINCT notification_id, digest
    FROM jsonb_to_recordset(attachments) AS one (digest text),
        pg_try_advisory_xact_lock_shared(1936027236, attachment_lock(digest))
    WHERE digest IS NOT NULL;
END $$;

CREATE FUNCTION reads_committed() RETURNS boolean
LANGUAGE sql STABLE
RETURN current_setting('transaction_isolation') IN ('read committed', 'read uncommitted');

-- Returns the IDs that were new. `wanted` is sorted, so that two calls cannot deadlock.
CREATE FUNCTION take_identities(wanted identities[]) RETURNS uuid[]
LANGUAGE plpgsql AS $$
DECLARE
    taken uuid[];
    half integer := cardinality(wanted) / 2;
BEGIN
    IF reads_committed() THEN
        WITH inserted AS (
            INSERT INTO identities SELECT * FROM unnest(wanted) ON CONFLICT DO NOTHING RETURNING id
        )
        SELECT array_agg(id) INTO taken FROM inserted;
        RETURN taken;
    END IF;
    -- At stricter levels ON CONFLICT aborts the caller over a row newer than its snapshot.
    -- Halving finds the repeated keys without spending a subtransaction on every new one.
    BEGIN
        INSERT INTO identities SELECT * FROM unnest(wanted);
        RETURN ARRAY(SELECT id FROM unnest(wanted));
    EXCEPTION WHEN unique_violation THEN
        IF half = 0 THEN
            RETURN '{}';
        END IF;
    END;
    taken := take_identities(wanted[:half]);
    RETURN taken || take_identities(wanted[half + 1:]);
END $$;

-- The setting keeps a plan made on empty tables good for full ones.
CREATE FUNCTION note_conflict(repeated uuid, digest uuid) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    IF digest = (SELECT content_digest FROM identities WHERE id = repeated) THEN
        RETURN false;
    END IF;
    INSERT INTO evidence (at, notification_id, event, detail)
    SELECT clock(), id, 'message.conflict', '{}'
    FROM notifications
    WHERE id = repeated
        -- A caller that loops must not grow one timeline without end.
        AND 10 > (
            SELECT count(*) FROM evidence
            WHERE notification_id = repeated AND event = 'message.conflict'
        );
    RETURN true;
END $$;

-- `unnest(submissions) WITH ORDINALITY`, but that would copy every body, and spill them to disk.
CREATE FUNCTION numbered(submissions submission[]) RETURNS TABLE (one submission, number integer)
LANGUAGE sql IMMUTABLE
AS 'SELECT unnest(submissions), generate_subscripts(submissions, 1)';

-- Stores the submissions whose keys are new. No statement here joins two sets, so one cached plan
-- suits a call of any size.
CREATE FUNCTION store_submissions(keys secret, submissions submission[])
RETURNS TABLE (id uuid, created boolean, conflict boolean)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off SET work_mem = '32MB' AS $$
#variable_conflict use_column
DECLARE
    new_ids uuid[];
    is_new boolean[];
    accepted_at timestamptz;
BEGIN
    new_ids := take_identities(ARRAY(
        SELECT DISTINCT ON ((one).id) ((one).id, (one).content_digest)::identities
        FROM numbered(submissions)
        ORDER BY (one).id, number
    ));
    is_new := ARRAY(
        SELECT id IN (SELECT unnest(new_ids)) AND number = min(number) OVER (PARTITION BY id)
        FROM (SELECT (one).id, number FROM numbered(submissions) OFFSET 0) AS without_bodies
        ORDER BY number
    );
    accepted_at := clock();

    WITH fresh AS NOT MATERIALIZED (
        SELECT (one).* FROM numbered(submissions) WHERE is_new[number]
    ), notified AS (
        INSERT INTO notifications (
            id, created_at, due_at, send_at, expires_at, group_id, policy_id, priority, size,
            template_id, route, needs_preparing, tenant, correlation_id, sender_domain,
            recipient_hashes
        )
        SELECT
            id, accepted_at, accepted_at, send_at, expires_at, group_id, (policy).id,
            (policy).priority, size, (template).id, (policy).route, needs_preparing,
            tenant, correlation_id, sender_domain,
            ARRAY(
                SELECT DISTINCT recipient_hash(keys, mailbox)
                FROM jsonb_array_elements_text(recipients) AS mailbox
            )
        FROM fresh
        RETURNING id, recipient_hashes
    ), findable AS (
        INSERT INTO recipients SELECT unnest(recipient_hashes), id FROM notified
    ), kept AS (
        INSERT INTO contents (id, key, group_name, email, access)
        SELECT id, key, group_name, email, access FROM fresh
    ), announced AS (
        INSERT INTO outbox (created_at, topic, key, payload)
        SELECT
            accepted_at, 'notifications', id::text,
            jsonb_build_object('version', 1, 'id', id, 'tenant', tenant)
        FROM fresh
        WHERE (SELECT streaming FROM installation)
    )
    INSERT INTO evidence (at, notification_id, event, detail)
    SELECT accepted_at, id, 'message.accepted', jsonb_strip_nulls(jsonb_build_object(
        'tenant', tenant,
        'policy', (policy).name,
        'policy_version', (policy).version,
        'template', (template).name,
        'template_version', (template).version,
        'correlation_id', correlation_id,
        'send_at', send_at,
        'expires_at', expires_at,
        'group_id', group_id
    ))
    FROM fresh;

    PERFORM bind_attachments((one).id, (one).email -> 'attachments')
    FROM numbered(submissions)
    WHERE is_new[number] AND (one).email ? 'attachments';

    -- At stricter levels the first content may be out of sight, and a read of it could abort
    -- other transactions, so whether it differs stays unknown.
    RETURN QUERY
    SELECT (one).id, is_new[number], CASE
        WHEN is_new[number] THEN false
        WHEN reads_committed() THEN note_conflict((one).id, (one).content_digest)
    END
    FROM numbered(submissions);
END $$;

CREATE FUNCTION enqueue(
    key text,
    email jsonb,
    tenant text DEFAULT 'default',
    policy text DEFAULT 'default',
    send_at timestamptz DEFAULT NULL,
    expires_at timestamptz DEFAULT NULL,
    group_name text DEFAULT NULL,
    correlation_id text DEFAULT NULL,
    access jsonb DEFAULT NULL,
    OUT id uuid,
    OUT created boolean,
    OUT conflict boolean
)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = sendonce, pg_temp AS $$
DECLARE
    keys secret;
    checked submission;
BEGIN
    SELECT * INTO keys FROM secret;
    checked := checked_submission(
        keys, key, email, tenant, newest_policy(policy), send_at, expires_at, group_name,
        correlation_id, access
    );
    SELECT * INTO id, created, conflict FROM store_submissions(keys, ARRAY[checked]);
END $$;

-- Takes a list of objects with enqueue's parameters, and answers in the same order.
-- A plan made for one call's values would hold a copy of them.
CREATE FUNCTION enqueue_many(notifications jsonb)
RETURNS TABLE (id uuid, created boolean, conflict boolean)
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = sendonce, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    members CONSTANT text[] :=
        '{key,email,tenant,policy,send_at,expires_at,group_name,correlation_id,access}';
    keys secret;
    item jsonb;
    policy_name text;
    policy policies;
    checked submission[] := '{}';
BEGIN
    IF jsonb_typeof(notifications) IS DISTINCT FROM 'array' THEN
        PERFORM reject('notifications', 'must be a list');
    ELSIF jsonb_array_length(notifications) > 10000 THEN
        PERFORM reject('notifications', 'must be at most 10,000 in one call');
    END IF;
    SELECT * INTO keys FROM secret;
    -- A list that comes from a table would be unpacked again for each item, so this takes a copy.
    notifications := notifications || '[]';
    FOR number IN 0 .. jsonb_array_length(notifications) - 1 LOOP
        item := notifications -> number;
        IF NOT is_object_of(item, members) THEN
            PERFORM reject_unless_object(format('notifications[%s]', number), item, members);
        END IF;
        policy_name := coalesce(optional_string('policy', item -> 'policy'), 'default');
        IF policy_name IS DISTINCT FROM policy.name THEN
            policy := newest_policy(policy_name);
        END IF;
        checked := array_append(checked, checked_submission(
            keys,
            optional_string('key', item -> 'key'),
            item -> 'email',
            optional_string('tenant', item -> 'tenant'),
            policy,
            checked_time('send_at', item ->> 'send_at'),
            checked_time('expires_at', item ->> 'expires_at'),
            optional_string('group_name', item -> 'group_name'),
            optional_string('correlation_id', item -> 'correlation_id'),
            item -> 'access'
        ));
    END LOOP;
    notifications := NULL;  -- frees the copy before storing, which needs the most memory
    RETURN QUERY SELECT * FROM store_submissions(keys, checked);
END $$;

CREATE FUNCTION notification_id(key text, tenant text DEFAULT 'default') RETURNS uuid
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = sendonce, pg_temp
RETURN keyed_hash(
    (SELECT secret FROM secret), 'notification', checked_tenant(tenant),
    required_name('key', key, 256)
);

CREATE FUNCTION group_id(group_name text, tenant text DEFAULT 'default') RETURNS uuid
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = sendonce, pg_temp
RETURN keyed_hash(
    (SELECT secret FROM secret), 'group', checked_tenant(tenant),
    required_name('group_name', group_name, 128)
);

-- A cancellation is only a request. Updating the notification would block the workers.
CREATE FUNCTION cancel(key text, tenant text DEFAULT 'default') RETURNS uuid
LANGUAGE sql SECURITY DEFINER SET search_path = sendonce, pg_temp
BEGIN ATOMIC
    INSERT INTO cancellations (target, at) VALUES (notification_id(key, tenant), clock())
    RETURNING target;
END;

CREATE FUNCTION cancel_group(group_name text, tenant text DEFAULT 'default') RETURNS uuid
LANGUAGE sql SECURITY DEFINER SET search_path = sendonce, pg_temp
BEGIN ATOMIC
    INSERT INTO cancellations (target, at) VALUES (group_id(group_name, tenant), clock())
    RETURNING target;
END;

-- The end of a notification. Callers hold the locks on the rows that they close.

-- `key = value`, in a form that leaves the planner one way to join: look each value up. On a table
-- that is small at the time, it would otherwise cache a plan that walks the whole index.
CREATE FUNCTION by_key(key anyelement, value anyelement) RETURNS boolean
LANGUAGE sql IMMUTABLE
AS 'SELECT key = ANY (ARRAY[value])';

CREATE FUNCTION tally(measure text, labels text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    this_minute CONSTANT timestamptz := date_trunc('minute', clock());
BEGIN
    IF cardinality(labels) > 0 THEN
        INSERT INTO activity AS counted (measure, minute, label, backend, count)
        SELECT tally.measure, this_minute, label, pg_backend_pid(), count(*)
        FROM unnest(labels) AS label
        GROUP BY label
        ON CONFLICT ON CONSTRAINT activity_pkey
        DO UPDATE SET count = counted.count + excluded.count;
    END IF;
END $$;

-- Tells the application how these notifications stand now, where status events are switched on.
CREATE FUNCTION announce(kind text, ids uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    moment CONSTANT timestamptz := clock();
BEGIN
    INSERT INTO outbox (created_at, topic, key, payload)
    SELECT moment, 'events', n.id, jsonb_build_object(
        'version', 1,
        'type', kind,
        'id', n.id,
        'tenant', n.tenant,
        'state', n.state,
        'reason', n.reason,
        'in_doubt', n.in_doubt,
        'delivery', n.delivery,
        'correlation_id', n.correlation_id,
        'time', to_char(moment AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')
    )
    FROM unnest(ids) AS announced (id)
    JOIN notifications AS n ON by_key(n.id, announced.id)
    WHERE (SELECT streaming AND events FROM installation);
END $$;

CREATE TYPE closing AS (id uuid, state state, reason text, provider_message_id text);

CREATE FUNCTION as_cancelled(id uuid) RETURNS closing
LANGUAGE sql STABLE
RETURN (id, 'cancelled', 'cancelled_by_application', NULL)::closing;

CREATE FUNCTION as_expired(id uuid) RETURNS closing
LANGUAGE sql STABLE
RETURN (id, 'expired', 'deadline_passed', NULL)::closing;

-- `decision` names who decided, where that was not a worker.
CREATE FUNCTION close_mail(closings closing[], decision jsonb DEFAULT '{}') RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    moment CONSTANT timestamptz := clock();
    states text[];
    quarantine_reasons text[];
    to_announce uuid[];
BEGIN
    IF coalesce(cardinality(closings), 0) = 0 THEN
        RETURN;
    END IF;

    WITH closed AS (
        UPDATE notifications AS n
        SET state = closing.state,
            reason = closing.reason,
            closed_at = moment,
            provider_message_id = coalesce(n.provider_message_id, closing.provider_message_id),
            in_doubt = n.in_doubt AND closing.state <> 'accepted',
            risk_accepted = false,
            place = NULL,
            due_at = NULL,
            lane_id = NULL,
            claim_token = NULL,
            attempt_id = NULL
        FROM unnest(closings) AS closing
        WHERE by_key(n.id, closing.id)
        RETURNING n.id, n.tenant, n.state, n.reason, n.in_doubt, n.attempts
    ),
    explained AS (
        INSERT INTO evidence (at, notification_id, event, detail)
        SELECT moment, id, 'message.closed', decision || jsonb_strip_nulls(
            jsonb_build_object('state', state, 'reason', reason, 'in_doubt', in_doubt)
        )
        FROM closed
    ),
    dead_lettered AS (
        INSERT INTO outbox (created_at, topic, key, payload, reason, attempts, original_topic)
        SELECT
            moment,
            'dead-letters',
            id,
            jsonb_build_object(
                'version', 1, 'id', id, 'tenant', tenant,
                'reason', reason, 'attempts', attempts, 'in_doubt', in_doubt
            ),
            reason,
            attempts,
            installation.namespace || '.notifications'
        FROM installation, closed
        WHERE installation.streaming AND closed.state = 'quarantined'
    )
    SELECT
        array_agg(state::text),
        array_agg(reason) FILTER (WHERE state = 'quarantined'),
        array_agg(id) FILTER (WHERE (SELECT events FROM installation))
    INTO states, quarantine_reasons, to_announce
    FROM closed;

    IF to_announce IS NOT NULL THEN
        PERFORM announce('message.closed', to_announce);
    END IF;
    PERFORM tally('closed', states);
    PERFORM tally('quarantined', quarantine_reasons);
END $$;

CREATE FUNCTION has_provider(worker jsonb, name text, fingerprint text) RETURNS boolean
LANGUAGE sql STABLE
RETURN worker -> 'providers'
    @> jsonb_build_array(jsonb_build_object('name', name, 'fingerprint', fingerprint));

-- Closes what must not be attempted any more, and returns the rest in the order given.
-- Mail in doubt is routed by its provider's name, so that name must still have its fingerprint.
CREATE FUNCTION still_wanted(mail notifications[], worker jsonb) RETURNS notifications[]
LANGUAGE plpgsql AS $$
DECLARE
    moment CONSTANT timestamptz := clock();
    closings closing[];
    wanted notifications[];
BEGIN
    WITH judged AS MATERIALIZED (
        SELECT n, CASE
            WHEN EXISTS (SELECT FROM cancellations WHERE target IN (n.id, n.group_id))
                THEN as_cancelled(n.id)
            WHEN n.expires_at <= moment
                THEN as_expired(n.id)
            WHEN n.in_doubt AND NOT n.risk_accepted
                AND (
                    n.key_expires_at <= moment
                    OR NOT has_provider(worker, n.provider, n.fingerprint)
                )
                THEN (n.id, 'quarantined', 'outcome_unknown', NULL)::closing
            -- A replay stays with its provider too, and would otherwise wait for ever.
            WHEN n.in_doubt AND NOT worker -> 'providers'
                @> jsonb_build_array(jsonb_build_object('name', n.provider))
                THEN (n.id, 'quarantined', 'provider_removed', NULL)::closing
        END AS closing
        FROM unnest(mail) AS n
    )
    SELECT
        array_agg(closing) FILTER (WHERE (closing).id IS NOT NULL),
        array_agg(n) FILTER (WHERE (closing).id IS NULL)
    INTO closings, wanted
    FROM judged;

    PERFORM close_mail(closings);
    RETURN coalesce(wanted, '{}');
END $$;

-- A Kafka record that names no notification is dead-lettered by its coordinates, once.
CREATE FUNCTION set_aside_record(
    topic text, partition integer, record_offset bigint, digest text, problem text
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    INSERT INTO unreadable_records
    VALUES (topic, partition, record_offset, digest, problem, clock())
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RETURN;
    END IF;

    INSERT INTO outbox (
        created_at, topic, key, payload, reason, original_topic, original_partition, original_offset
    )
    VALUES (
        clock(),
        'dead-letters',
        digest,
        jsonb_build_object(
            'version', 1, 'reason', 'unreadable_record', 'problem', problem,
            'topic', topic, 'partition', partition, 'offset', record_offset, 'digest', digest
        ),
        'unreadable_record',
        topic,
        partition,
        record_offset
    );
    PERFORM tally('unreadable', ARRAY[problem]);
END $$;

-- Tenant and provider budgets: how much room each has now, and spending it.

-- A client that freezes inside its transaction must not keep the locks that workers wait for.
CREATE FUNCTION limit_idling() RETURNS text
LANGUAGE sql
RETURN set_config('idle_in_transaction_session_timeout', '2s', true);

-- One lock covers every meter and lane. Read them in a later statement than this one, so that
-- what committed during the wait is seen. Whoever holds it never waits for a notification's row.
CREATE FUNCTION lock_budgets() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM sendonce.limit_idling(), pg_advisory_xact_lock(1936027236, 1);
END $$;

CREATE TYPE step AS ENUM ('claim', 'start');

CREATE FUNCTION refilled(
    tokens float8, counted_at timestamptz, rate float8, capacity float8, moment timestamptz
) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN least(capacity, tokens + rate * date_part('epoch', moment - counted_at));

CREATE FUNCTION whole(tokens float8) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN floor(greatest(0, least(tokens, 1e6)));

-- When a bucket is next worth a visit. Letting it fill a little makes for fewer, larger claims.
CREATE FUNCTION worth_a_visit_at(tokens float8, rate float8, capacity float8, moment timestamptz)
RETURNS timestamptz
LANGUAGE sql STABLE
RETURN CASE
    WHEN tokens >= 1 THEN moment
    ELSE moment + make_interval(
        secs => (greatest(1, least(capacity / 2, rate / 10)) - tokens) / rate
    )
END;

-- The limits in force for a tenant, its own or else the defaults.
CREATE FUNCTION tenant_limits(tenant text)
RETURNS TABLE (rate float8, burst float8, daily_cap float8, paused boolean)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT
        coalesce(own.rate, defaults.rate),
        coalesce(
            own.burst,
            CASE WHEN own.rate IS NULL THEN defaults.burst END,
            ceil(coalesce(own.rate, defaults.rate) / 5)
        ),
        coalesce(own.daily_cap, defaults.daily_cap),
        defaults.paused OR coalesce(own.paused, false)
    FROM tenants AS defaults
    LEFT JOIN tenants AS own ON own.name = tenant
    WHERE defaults.name = '*';
END;

-- No row for a tenant that nothing limits, so its mail reads and writes no meter.
CREATE FUNCTION tenant_budget(tenant text, moment timestamptz)
RETURNS TABLE (
    claim_tokens float8,
    start_tokens float8,
    started_today bigint,
    claim_room integer,
    start_room integer,
    ready_at timestamptz
)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT
        level.claim_tokens,
        level.start_tokens,
        level.started_today,
        whole(least(level.claim_tokens, today.remaining)),
        whole(least(level.start_tokens, today.remaining)),
        CASE
            WHEN limits.paused THEN 'infinity'
            WHEN today.remaining < 1 THEN date_trunc('day', moment, 'UTC') + '24 hours'
            ELSE worth_a_visit_at(level.claim_tokens, bucket.rate, bucket.capacity, moment)
        END
    FROM tenant_limits(tenant) AS limits
    LEFT JOIN tenant_meters AS meter ON meter.tenant = tenant_budget.tenant
    -- 50 ms of the rate are kept out of the bucket, so that the stated burst also holds at the
    -- provider, after uneven trips over the network.
    CROSS JOIN LATERAL (
        SELECT
            least(limits.rate, 1e9) AS rate,
            greatest(
                1 + least(0.5, limits.rate / 20),
                CASE WHEN limits.rate < 1e9 THEN limits.burst - limits.rate / 20 ELSE 1e9 END
            ) AS capacity
    ) AS bucket
    CROSS JOIN LATERAL (
        SELECT
            refilled(meter.claim_tokens, meter.counted_at, bucket.rate, bucket.capacity, moment),
            refilled(meter.start_tokens, meter.counted_at, bucket.rate, bucket.capacity, moment),
            CASE
                WHEN meter.counted_at >= date_trunc('day', moment, 'UTC') THEN meter.started_today
                ELSE 0
            END
    ) AS level (claim_tokens, start_tokens, started_today)
    CROSS JOIN LATERAL (
        SELECT CASE WHEN limits.paused THEN 0 ELSE limits.daily_cap - level.started_today END
    ) AS today (remaining)
    WHERE limits.paused OR least(limits.rate, limits.daily_cap) < 'Infinity';
END;

-- {"acme": {"claim": 3, "start": 3}}, for those of the tenants that have a limit.
CREATE FUNCTION tenant_rooms(tenants text[], moment timestamptz) RETURNS jsonb
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT coalesce(
            jsonb_object_agg(tenant, jsonb_build_object('claim', claim_room, 'start', start_room)),
            '{}'
        )
        FROM (SELECT DISTINCT unnest(tenants)) AS named (tenant), tenant_budget(tenant, moment)
    );
END $$;

-- A worker's way to one provider, as it stands now.
CREATE TYPE gate AS (
    provider       text,
    fingerprint    text,
    key_window     interval,
    is_default     boolean,  -- takes the mail that has no route
    claim_tokens   float8,
    start_tokens   float8,
    ready_at       timestamptz,
    claimed        bigint,
    connections    integer,  -- that this worker has free; null if it opens as many as it needs
    closed_domains text[],   -- paused; '' stands for every domain
    probe_domains  text[],   -- paused, but due to be tried with one mail
    passed_over    text      -- set by usable_gate(): the route's first choice, if this is not it
);

-- A bucket of 1 + 3% of the limit, refilled at 94% of it, puts no more than the limit into any
-- second at the provider, even where trips over the network differ by 30 ms.
CREATE FUNCTION gates(worker jsonb, moment timestamptz) RETURNS gate[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT (
            offer.name,
            offer.fingerprint,
            make_interval(secs => offer.key_window_seconds),
            offer.is_default,
            level.claim_tokens,
            level.start_tokens,
            worth_a_visit_at(level.claim_tokens, bucket.rate, bucket.capacity, moment),
            coalesce(meter.claimed, 0),
            (worker -> 'free_connections' -> offer.name)::integer,
            CASE WHEN meter.paused THEN '{""}' ELSE coalesce(trouble.closed, '{}') END,
            coalesce(trouble.to_probe, '{}'),
            NULL
        )::gate
        FROM jsonb_to_recordset(worker -> 'providers') AS offer (
            name text, fingerprint text, rate float8, key_window_seconds float8, is_default boolean
        )
        LEFT JOIN providers AS meter ON meter.name = offer.name
        CROSS JOIN LATERAL (
            SELECT 0.94 * stated.rate, 1 + 0.03 * stated.rate
            FROM least(coalesce(meter.rate, offer.rate), 1e9) AS stated (rate)
        ) AS bucket (rate, capacity)
        CROSS JOIN LATERAL (
            SELECT
                refilled(meter.claim_tokens, meter.counted_at, bucket.rate, capacity, moment),
                refilled(meter.start_tokens, meter.counted_at, bucket.rate, capacity, moment)
        ) AS level (claim_tokens, start_tokens)
        CROSS JOIN LATERAL (
            SELECT
                array_agg(sender_domain) FILTER (WHERE probe_at > moment) AS closed,
                array_agg(sender_domain) FILTER (WHERE probe_at <= moment) AS to_probe
            FROM provider_troubles
            WHERE fingerprint = offer.fingerprint
        ) AS trouble
    );
END $$;

CREATE FUNCTION fingerprints(worker jsonb) RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN ARRAY(SELECT jsonb_array_elements(worker -> 'providers') ->> 'fingerprint');

-- One notification's share of the budgets.
CREATE TYPE permit AS (
    id          uuid,
    tenant      text,
    provider    text,
    passed_over text,
    probe       text,     -- the paused domain that this mail tries, if any
    seated      boolean,  -- the worker also has a free slot for it
    at_once     boolean,  -- it can start in the call that claims it
    via         text
);

CREATE FUNCTION spend(
    claims permit[], starts permit[], gates gate[], rooms jsonb, moment timestamptz
) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH uses AS (
        SELECT tenant, provider, 1 AS claimed, 0 AS started FROM unnest(claims)
        UNION ALL
        SELECT tenant, provider, 0, 1 FROM unnest(starts)
    ),
    tenants_charged AS (
        INSERT INTO tenant_meters (tenant, claim_tokens, start_tokens, counted_at, started_today)
        SELECT
            used.tenant,
            budget.claim_tokens - used.claimed,
            budget.start_tokens - used.started,
            moment,
            budget.started_today + used.started
        FROM (
            SELECT tenant, sum(claimed) AS claimed, sum(started) AS started
            FROM uses
            WHERE rooms ? tenant
            GROUP BY tenant
        ) AS used, tenant_budget(used.tenant, moment) AS budget
        ON CONFLICT (tenant) DO UPDATE
        SET claim_tokens = excluded.claim_tokens,
            start_tokens = excluded.start_tokens,
            counted_at = excluded.counted_at,
            started_today = excluded.started_today
    )
    INSERT INTO providers (name, claim_tokens, start_tokens, counted_at, claimed)
    SELECT
        gate.provider,
        gate.claim_tokens - used.claimed,
        gate.start_tokens - used.started,
        moment,
        gate.claimed + used.claimed
    FROM (
        SELECT provider, sum(claimed) AS claimed, sum(started) AS started
        FROM uses
        GROUP BY provider
    ) AS used
    JOIN unnest(gates) AS gate USING (provider)
    ON CONFLICT (name) DO UPDATE
    SET claim_tokens = excluded.claim_tokens,
        start_tokens = excluded.start_tokens,
        counted_at = excluded.counted_at,
        claimed = excluded.claimed;
END $$;

-- Claims that led to no request go back, or mail that cannot be prepared would use up the turns of
-- all other mail. `tenants` has one entry for each claim. No bucket rises above its start tokens,
-- so a provider that the claims were not for gains nothing that it could spend.
CREATE FUNCTION refund_claims(tenants text[], moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(tenants) = 0 THEN
        RETURN;
    END IF;
    PERFORM lock_budgets();

    UPDATE providers
    SET claim_tokens = least(claim_tokens + cardinality(tenants), start_tokens)
    WHERE claim_tokens < start_tokens;

    WITH refunded AS (
        UPDATE tenant_meters AS meter
        SET claim_tokens = least(claim_tokens + unused.count, start_tokens)
        FROM (SELECT tenant, count(*) FROM unnest(tenants) AS tenant GROUP BY tenant) AS unused
        WHERE by_key(meter.tenant, unused.tenant) AND claim_tokens < start_tokens
        RETURNING meter.tenant
    )
    UPDATE turns
    SET ready_at = moment
    FROM refunded
    WHERE by_key(turns.tenant, refunded.tenant) AND ready_at > moment;
END $$;

-- Which provider a notification goes to.

-- The providers that a notification may use, in order; empty for its tenant's.
-- Mail in doubt never moves, not even in a replay that accepts the risk of a second copy.
CREATE FUNCTION route_of(n notifications) RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN n.in_doubt THEN ARRAY[n.provider]
    ELSE coalesce(n.detour, n.route, '{}')
END;

-- Null where neither the mail, its tenant nor the defaults name a route.
CREATE FUNCTION route_in_force(own_route text[], tenant text) RETURNS TABLE (route text[])
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT coalesce(
        nullif(own_route, '{}'),
        (SELECT route FROM tenants WHERE name = tenant),
        (SELECT route FROM tenants WHERE name = '*')
    )
    OFFSET 0;  -- keeps the planner from repeating the lookups wherever the route is used
END;

-- The route in force, turned so that the provider of the last attempt comes last.
-- Null if it has no other.
CREATE FUNCTION detour_for(n notifications) RETURNS text[]
LANGUAGE sql STABLE
RETURN (
    SELECT route[turn + 1:] || route[:turn]
    FROM route_in_force(n.route, n.tenant), array_position(route, n.provider) AS turn
    WHERE cardinality(route) > 1
);

CREATE FUNCTION first_choice(own_route text[], tenant text) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT route[1] FROM route_in_force(own_route, tenant));

-- Apart, so that is_stranded() is inlined and costs other lanes nothing.
CREATE FUNCTION has_gate(gates gate[], name text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN EXISTS (SELECT FROM unnest(gates) WHERE provider = name);

-- Whether a lane holds mail in doubt for a provider that this worker does not have. Such a lane
-- gets its turn all the same, so that still_wanted() closes its mail.
CREATE FUNCTION is_stranded(gates gate[], own_route text[], in_doubt boolean) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN in_doubt AND NOT has_gate(gates, own_route[1]);

-- The first provider on the route that is not paused for this sender. No row if all are.
CREATE FUNCTION usable_gate(gates gate[], own_route text[], tenant text, sender_domain text)
RETURNS SETOF gate
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT
        provider, fingerprint, key_window, is_default, claim_tokens, start_tokens, ready_at,
        claimed, connections, closed_domains, probe_domains, nullif(in_force.route[1], provider)
    FROM route_in_force(own_route, tenant) AS in_force, unnest(gates) AS gate
    WHERE coalesce(gate.provider = ANY (in_force.route), gate.is_default)
        AND NOT gate.closed_domains && ARRAY['', sender_domain]
    ORDER BY array_position(in_force.route, gate.provider)
    LIMIT 1;
END;

-- The providers that waiting mail may be routed to now, judged by its routes alone.
CREATE FUNCTION providers_in_demand(gates gate[]) RETURNS text[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT chosen.provider
        FROM (
            (SELECT route FROM lanes WHERE route = '{}' LIMIT 1)
            UNION
            SELECT route FROM lanes WHERE route <> '{}'
            UNION
            SELECT route
            FROM tenants
            WHERE route IS NOT NULL AND EXISTS (SELECT FROM turns WHERE by_key(tenant, name))
        ) AS routes,
        (SELECT '' UNION SELECT unnest(closed_domains) FROM unnest(gates)) AS domains (name),
        usable_gate(gates, routes.route, '*', domains.name) AS chosen
    );
END $$;

-- The open gates, without an idle standby: a search for its lanes would read them all.
CREATE FUNCTION gates_in_demand(gates gate[]) RETURNS gate[]
LANGUAGE plpgsql AS $$
DECLARE
    wanted text[];
BEGIN
    IF cardinality(gates) > 1 THEN
        PERFORM FROM lanes WHERE route <> '{}' AND is_stranded(gates, route, in_doubt) LIMIT 1;
        wanted := CASE WHEN NOT FOUND THEN providers_in_demand(gates) END;
    END IF;
    RETURN ARRAY(
        SELECT gate
        FROM unnest(gates) AS gate
        WHERE '' <> ALL (closed_domains) AND (wanted IS NULL OR provider = ANY (wanted))
    );
END $$;

-- Who goes first when there is not room for all.

-- Small mail is bounded by a worker's slots. Larger mail also counts against its memory.
CREATE FUNCTION heavy_bytes(size integer) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN size > 65536 THEN size ELSE 0 END;

-- Returns a permit for each of `mail` that the budgets have room for. The order is: priority, then
-- waiting mail before new, then tenants in turn (the order of `mail`). Every tenth claim at a
-- provider goes to a lower priority, so that no priority starves.
CREATE FUNCTION share_out(
    mail notifications[],
    step step,
    gates gate[],
    rooms jsonb,
    slots integer,
    bytes bigint,
    moment timestamptz
) RETURNS permit[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        WITH routed AS (
            SELECT
                n.id,
                n.tenant,
                n.priority,
                n.due_at,
                n.ordinality AS turn,
                n.place = 'new' AS is_new,
                heavy_bytes(n.size) AS heavy_bytes,
                gate.provider,
                gate.passed_over,
                gate.claimed,
                whole(least(
                    CASE step WHEN 'claim' THEN claim_tokens ELSE start_tokens END, connections
                )) AS room,
                CASE
                    WHEN '' = ANY (gate.probe_domains) THEN ''
                    WHEN n.sender_domain = ANY (gate.probe_domains) THEN n.sender_domain
                END AS probe,
                -- Mail in doubt probes at no new risk. Other mail gets every fourth turn, since
                -- the provider may answer an old key with a stored error long after it is well.
                gate.probe_domains && ARRAY['', n.sender_domain]
                    AND n.in_doubt = (gate.claimed % 4 = 3) AS yields_probe,
                NOT n.needs_preparing
                    AND NOT EXISTS (
                        SELECT FROM suppressions
                        WHERE address_hash = ANY (n.recipient_hashes) AND by_key(tenant, n.tenant)
                    )
                    AND whole(gate.start_tokens) >= whole(gate.claim_tokens)
                    AND coalesce(rooms -> n.tenant -> 'start' >= rooms -> n.tenant -> 'claim', true)
                    AS at_once
            FROM unnest(mail) WITH ORDINALITY AS n,
                usable_gate(gates, route_of(mail[n.ordinality]), n.tenant, n.sender_domain) AS gate
            WHERE n.send_at IS NULL OR n.send_at <= moment
        ),
        by_tenant AS (
            SELECT
                *,
                row_number() OVER (
                    PARTITION BY tenant ORDER BY yields_probe, priority, is_new, due_at
                ) AS tenant_rank
            FROM routed
        ),
        by_probe AS (
            SELECT
                *,
                row_number() OVER (
                    PARTITION BY provider, probe
                    ORDER BY yields_probe, priority, is_new, tenant_rank, turn
                ) AS probe_rank,
                priority > min(priority) OVER (PARTITION BY provider) AS is_lower
            FROM by_tenant
            WHERE tenant_rank <= coalesce((rooms -> tenant -> step::text)::integer, tenant_rank)
        ),
        by_tenth AS (
            SELECT
                *,
                is_lower AND row_number() OVER (
                    PARTITION BY provider, is_lower ORDER BY is_new, tenant_rank, random()
                ) <= (claimed + least(room, slots)) / 10 - claimed / 10 AS has_the_tenth
            FROM by_probe
            WHERE probe IS NULL OR probe_rank = 1
        ),
        by_provider AS (
            SELECT
                *,
                row_number() OVER (
                    PARTITION BY provider
                    ORDER BY has_the_tenth DESC, priority, is_new, tenant_rank, turn
                ) AS provider_rank
            FROM by_tenth
        ),
        by_worker AS (
            SELECT
                *,
                row_number() OVER (PARTITION BY is_new ORDER BY provider_rank) AS slot_rank,
                sum(heavy_bytes) OVER (ORDER BY is_new, provider_rank, provider) AS bytes_so_far
            FROM by_provider
            WHERE provider_rank <= room
        )
        -- Waiting and new mail take the worker's slots alternately, so neither holds up the other.
        SELECT (
            id,
            tenant,
            provider,
            passed_over,
            probe,
            row_number() OVER (ORDER BY slot_rank, random()) <= slots,
            at_once,
            'sweep'
        )::permit
        FROM by_worker
        WHERE heavy_bytes = 0 OR bytes IS NULL OR bytes_so_far <= bytes
    );
END $$;

-- Refusals that may be about one mail, and may be about the account. A relay that denies one
-- recipient answers just like one that wants a login, so only other mail can tell them apart.

CREATE FUNCTION is_ambiguous(reason text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN coalesce(reason IN ('forbidden', 'relay_denied', 'sender_refused'), false);

-- Whether the provider has accepted other mail since it first refused this one. An attempt that
-- was under way by then proves nothing. A thousand acceptances bound the search.
CREATE FUNCTION is_singled_out(n notifications, domain_only boolean) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (
        SELECT
        FROM (
            SELECT fingerprint, sender_domain, attempt_started_at, reason
            FROM notifications
            WHERE state = 'accepted' AND closed_at > n.refused_at
            ORDER BY closed_at DESC
            LIMIT 1000
        ) AS other
        WHERE other.fingerprint = n.fingerprint
            AND (other.sender_domain = n.sender_domain OR NOT domain_only)
            AND other.attempt_started_at > n.refused_at
            AND other.reason IS NULL  -- not marked as sent by an operator
    );
END $$;

CREATE INDEX notifications_refused ON notifications (fingerprint)
    WHERE refused_at IS NOT NULL AND state IN ('queued', 'attempting');

-- A detour is a copy of the old route, and would keep mail waiting for providers that are gone.
CREATE FUNCTION end_detours(of_tenant text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE notifications
    SET detour = NULL, place = 'timer', lane_id = NULL
    WHERE id = ANY (ARRAY(
        SELECT id
        FROM notifications
        WHERE refused_at IS NOT NULL
            AND state IN ('queued', 'attempting')
            AND detour IS NOT NULL
            AND route IS NULL
            AND of_tenant IN (tenant, '*')
        ORDER BY id::text COLLATE "C"  -- as workers lock, but with no walk of the primary key
        FOR NO KEY UPDATE
    ));
END $$;

-- A probe by mail that was refused before says little. So all such mail sits out the next probe,
-- which any other mail can then take.
CREATE FUNCTION sit_out_next_probe(refused_again uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    pause provider_troubles;
BEGIN
    FOR pause IN
        SELECT DISTINCT trouble.*
        FROM notifications AS n
        JOIN provider_troubles AS trouble
            ON trouble.fingerprint = n.fingerprint
            AND trouble.sender_domain IN ('', n.sender_domain)
        WHERE n.id = ANY (refused_again) AND trouble.probe_at IS NOT NULL
    LOOP
        UPDATE notifications
        SET place = 'timer',
            lane_id = NULL,
            due_at = greatest(due_at, next_probe_at(pause.paused_at, pause.probe_at))
        WHERE id = ANY (ARRAY(
            SELECT id
            FROM notifications
            WHERE refused_at IS NOT NULL
                AND state = 'queued'
                AND fingerprint = pause.fingerprint
                AND pause.sender_domain IN ('', sender_domain)
            FOR NO KEY UPDATE SKIP LOCKED
        ));
    END LOOP;
END $$;

-- What results say about a provider: slow down, pause and probe, or go on.

-- A pause is probed after a second at first, and once a minute when it has lasted.
CREATE FUNCTION next_probe_at(paused_at timestamptz, moment timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE
RETURN moment + least(greatest((moment - paused_at) / 2, '1 second'), '1 minute');

CREATE TYPE sign AS (
    id            uuid,
    provider      text,
    fingerprint   text,
    sender_domain text,
    started_at    timestamptz,
    outcome       text,
    reason        text,
    domain_only   boolean,
    retry_after   interval
);

CREATE FUNCTION log_pause(event text, trouble provider_troubles) RETURNS jsonb
LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO changes (event, subject, actor, detail)
    VALUES (event, trouble.provider, 'worker', jsonb_strip_nulls(jsonb_build_object(
        'reason', trouble.reason,
        'fingerprint', trouble.fingerprint,
        'sender_domain', nullif(trouble.sender_domain, '')
    )))
    RETURNING jsonb_build_object('event', event, 'provider', subject) || detail;
END;

CREATE FUNCTION failures_before_pause() RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN 10;

-- A plain refusal of the account or the domain is enough for a pause. An ambiguous one counts once
-- for each mail. Neither that nor any other failure counts beside an acceptance.
CREATE FUNCTION count_failures(signs sign[], moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO provider_troubles AS known (
        fingerprint, sender_domain, provider, reason,
        failures, refused_mail, failing_since, failed_at
    )
    SELECT
        fingerprint,
        scope,
        min(provider),
        coalesce(min(reason) FILTER (WHERE outcome = 'blocked'), min(reason)),
        CASE
            WHEN bool_or(is_plain) THEN failures_before_pause()
            ELSE count(*) FILTER (WHERE outcome <> 'blocked')
        END,
        coalesce(array_agg(id) FILTER (WHERE is_ambiguous(reason)), '{}'),
        moment,
        moment
    FROM unnest(signs), LATERAL (
        SELECT
            CASE WHEN domain_only THEN sender_domain ELSE '' END,
            outcome = 'blocked' AND NOT is_ambiguous(reason)
    ) AS judged (scope, is_plain)
    WHERE is_plain
        OR outcome IN ('blocked', 'transient', 'unknown')
        AND (fingerprint, scope) NOT IN (
            SELECT success.fingerprint, unnest(ARRAY['', success.sender_domain])
            FROM unnest(signs) AS success
            WHERE success.outcome = 'accepted'
        )
    GROUP BY fingerprint, scope
    ON CONFLICT (fingerprint, sender_domain) DO UPDATE
    SET failures = known.failures + excluded.failures,
        refused_mail = ARRAY(
            SELECT DISTINCT unnest(known.refused_mail || excluded.refused_mail)
            LIMIT failures_before_pause()
        ),
        reason = excluded.reason,
        failed_at = moment;
END $$;

-- Returns the pauses that began or ended, for the worker's log.
CREATE FUNCTION heed(signs sign[]) RETURNS jsonb[]
LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz;
    trouble provider_troubles;
    news jsonb[] := '{}';
BEGIN
    IF NOT EXISTS (
        SELECT
        FROM (SELECT DISTINCT outcome, fingerprint, sender_domain FROM unnest(signs)) AS sign
        WHERE sign.outcome <> 'accepted' OR EXISTS (
            SELECT FROM provider_troubles
            WHERE fingerprint = sign.fingerprint AND sender_domain IN ('', sign.sender_domain)
        )
    ) THEN
        RETURN news;
    END IF;
    PERFORM lock_budgets();
    moment := clock();

    -- A 429 stops every worker for as long as it says, and they resume with an empty bucket.
    UPDATE providers
    SET counted_at = greatest(counted_at, moment + throttle.wait),
        claim_tokens = 1,
        start_tokens = 1
    FROM (
        SELECT provider, max(retry_after) AS wait
        FROM unnest(signs)
        WHERE outcome = 'throttled'
        GROUP BY provider
    ) AS throttle
    WHERE name = throttle.provider;

    PERFORM count_failures(signs, moment);

    UPDATE provider_troubles
    SET probe_at = next_probe_at(moment, moment)
    WHERE probe_at IS NULL AND (
        greatest(failures, cardinality(refused_mail)) >= failures_before_pause()
        -- Where little mail flows, ten failures would take too long to fail over.
        OR failures >= 3 AND failed_at - failing_since >= '10 seconds'
    );

    -- A few refused mails make a pause that is reported but has no probes, so other mail goes on.
    FOR trouble IN
        UPDATE provider_troubles
        SET paused_at = moment
        WHERE paused_at IS NULL AND (
            probe_at IS NOT NULL
            OR is_ambiguous(reason) AND failed_at - failing_since >= '10 seconds'
        )
        RETURNING *
    LOOP
        news := news || log_pause('provider.paused', trouble);
    END LOOP;

    -- A request that was already under way when the pause began says nothing about its end.
    FOR trouble IN
        DELETE FROM provider_troubles AS known
        USING (
            SELECT fingerprint, sender_domain, max(started_at) AS started_at
            FROM unnest(signs)
            WHERE outcome = 'accepted'
            GROUP BY fingerprint, sender_domain
        ) AS success
        WHERE known.fingerprint = success.fingerprint
            AND known.sender_domain IN ('', success.sender_domain)
            AND (known.paused_at IS NULL OR known.paused_at <= success.started_at)
        RETURNING known.*
    LOOP
        IF trouble.paused_at IS NOT NULL THEN
            news := news || log_pause('provider.resumed', trouble);
        END IF;
    END LOOP;
    RETURN news;
END $$;

-- Mail that is due but has no budget waits in lanes. Callers hold the budget lock.

-- Moves mail to its lane, or to a timer if its time has not come.
CREATE FUNCTION park(mail notifications[], moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    due CONSTANT notifications[] := ARRAY(
        SELECT n FROM unnest(mail) AS n WHERE n.send_at IS NULL OR n.send_at <= moment
    );
BEGIN
    IF cardinality(mail) = 0 THEN
        RETURN;
    END IF;

    INSERT INTO turns (ready_at, priority, tenant)
    SELECT coalesce(budget.ready_at, moment), wanted.*
    FROM (SELECT DISTINCT priority, tenant FROM unnest(due)) AS wanted
    LEFT JOIN tenant_budget(wanted.tenant, moment) AS budget ON true
    ON CONFLICT DO NOTHING;

    INSERT INTO lanes (turn_id, visited_at, priority, tenant, sender_domain, route, in_doubt)
    SELECT turns.id, moment, wanted.*
    FROM (
        SELECT DISTINCT n.priority, n.tenant, n.sender_domain, route_of(n), n.in_doubt
        FROM unnest(due) AS n
    ) AS wanted
    JOIN turns
        ON by_key(turns.tenant, wanted.tenant) AND turns.priority::text = wanted.priority::text
    ON CONFLICT DO NOTHING;

    UPDATE notifications AS n
    SET place = CASE WHEN lanes.id IS NULL THEN 'timer' ELSE 'lane' END::place,
        lane_id = lanes.id,
        due_at = CASE
            WHEN lanes.id IS NULL THEN n.send_at
            WHEN n.in_doubt THEN n.created_at  -- to the front: its key window is running
            ELSE n.due_at
        END
    FROM unnest(mail) AS parked
    LEFT JOIN lanes
        ON by_key(lanes.tenant, parked.tenant)
        AND (lanes.sender_domain, lanes.priority, lanes.route, lanes.in_doubt)
            = (parked.sender_domain, parked.priority, route_of(parked), parked.in_doubt)
        AND (parked.send_at IS NULL OR parked.send_at <= moment)
    WHERE by_key(n.id, parked.id);
END $$;

-- The lanes of a turn whose provider has room, those not visited for longest first.
CREATE FUNCTION open_lanes(turn bigint, gates gate[], most integer) RETURNS SETOF lanes
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT *
    FROM lanes
    WHERE turn_id = turn
        AND (is_stranded(gates, route, in_doubt) OR (
            SELECT least(claim_tokens, connections) >= 1
            FROM usable_gate(gates, route, tenant, sender_domain)
        ))
    ORDER BY visited_at
    LIMIT most;
END;

-- Up to `most` turns of each priority that have come, and that have an open lane.
CREATE FUNCTION ready_turns(gates gate[], most integer, moment timestamptz) RETURNS turns[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT next.turn
        FROM unnest(enum_range(NULL::priority)) AS level, LATERAL (
            SELECT turns AS turn
            FROM turns
            WHERE priority = level
                AND ready_at <= moment
                AND EXISTS (SELECT FROM open_lanes(turns.id, gates, 1))
            ORDER BY ready_at
            LIMIT most
        ) AS next
    );
END $$;

-- Adds the turns of every limited tenant that is about to spend, so that nothing jumps the mail
-- which waits for that tenant's budget.
CREATE FUNCTION with_limited_tenants(ready turns[], rooms jsonb) RETURNS turns[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT turn
        FROM (
            SELECT turn FROM unnest(ready) AS turn
            UNION
            SELECT turns
            FROM jsonb_object_keys(rooms) AS limited (tenant)
            JOIN turns ON by_key(turns.tenant, limited.tenant)
            WHERE (rooms -> limited.tenant -> 'claim')::integer > 0
        ) AS taken
        ORDER BY (turn).ready_at
    );
END $$;

CREATE TYPE visit AS (lane_id bigint, turn_id bigint, share integer);

-- Shares about `most` mails for each priority evenly among the turns, and each turn's part among
-- its lanes. So a tenant with many sender domains gets no more, and costs a claim no more.
CREATE FUNCTION plan_visits(taken turns[], gates gate[], rooms jsonb, most integer) RETURNS visit[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT (
            lane.id,
            turn.id,
            least(ceil(turn.share / count(*) OVER (PARTITION BY turn.id)), turn.room)
        )::visit
        FROM (
            SELECT
                id,
                ordinality,
                ceil(most::float8 / count(*) OVER (PARTITION BY priority)) AS share,
                (rooms -> tenant -> 'claim')::integer AS room
            FROM unnest(taken) WITH ORDINALITY
        ) AS turn, open_lanes(turn.id, gates, least(turn.share, turn.room)::integer) AS lane
        ORDER BY turn.ordinality
    );
END $$;

-- Locks the mail at the front of each lane.
CREATE FUNCTION lane_fronts(visits visit[]) RETURNS notifications[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT front.n
        FROM unnest(visits) WITH ORDINALITY AS visit, LATERAL (
            SELECT n
            FROM notifications AS n
            WHERE n.place = 'lane' AND n.lane_id = visit.lane_id
            ORDER BY n.due_at
            LIMIT visit.share
            FOR NO KEY UPDATE SKIP LOCKED
        ) AS front
        ORDER BY visit.ordinality
    );
END $$;

-- After a claim: what is empty goes, and the rest moves to the back. `served` holds lane IDs.
-- What was served goes a little further back than what was not.
CREATE FUNCTION end_turns(taken turns[], visits visit[], served bigint[], moment timestamptz)
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    just_after CONSTANT timestamptz := moment + interval '1 microsecond';
    served_turns CONSTANT bigint[] := ARRAY(
        SELECT DISTINCT turn_id FROM unnest(visits) WHERE lane_id = ANY (served)
    );
BEGIN
    DELETE FROM lanes
    USING unnest(visits) AS visit
    WHERE by_key(lanes.id, visit.lane_id)
        AND NOT EXISTS (SELECT FROM notifications WHERE place = 'lane' AND lane_id = visit.lane_id);

    UPDATE lanes
    SET visited_at = CASE WHEN lanes.id = ANY (served) THEN just_after ELSE moment END
    FROM unnest(visits) AS visit
    WHERE by_key(lanes.id, visit.lane_id)
        AND EXISTS (
            SELECT FROM lanes AS other WHERE turn_id = visit.turn_id AND id <> visit.lane_id
        );

    DELETE FROM turns
    USING unnest(taken) AS turn
    WHERE by_key(turns.id, turn.id) AND NOT EXISTS (SELECT FROM lanes WHERE turn_id = turn.id);

    UPDATE turns
    SET ready_at = greatest(budget.ready_at, just_after)
    FROM unnest(taken) AS turn
    LEFT JOIN tenant_budget(turn.tenant, moment) AS budget ON true
    WHERE by_key(turns.id, turn.id) AND (turn.id = ANY (served_turns) OR budget.claim_room = 0);
END $$;

-- Seconds until a lane can be served through these gates. Null if none waits for them.
CREATE FUNCTION seconds_to_next_turn(gates gate[], moment timestamptz) RETURNS float8
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT date_part('epoch', min(greatest(next.ready_at, gate.ready_at, moment)) - moment)
        FROM unnest(gates_in_demand(gates)) AS gate
        CROSS JOIN unnest(enum_range(NULL::priority)) AS level
        CROSS JOIN LATERAL (
            SELECT ready_at
            FROM turns
            WHERE priority = level AND ready_at < 'infinity' AND EXISTS (
                SELECT
                FROM lanes
                WHERE turn_id = turns.id
                    AND (is_stranded(gates, route, in_doubt) OR gate.provider = (
                        SELECT provider FROM usable_gate(gates, route, tenant, sender_domain)
                    ))
                OFFSET 0  -- so that the turns are walked in order
            )
            ORDER BY ready_at
            LIMIT 1
        ) AS next
        WHERE gate.connections IS DISTINCT FROM 0
    );
END $$;

-- Starting an attempt: from its commit on, the provider may have the mail.

-- Large mail gets longer to travel: a second more for each 250 kB.
CREATE FUNCTION extra_seconds(size integer) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN size / 250000;

CREATE FUNCTION lease_end(worker jsonb, size integer, moment timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE
RETURN moment + make_interval(secs => (worker -> 'lease_seconds')::float8 + extra_seconds(size));

-- What a worker is told about mail that it now holds. No attempt_id means claimed, not started.
CREATE TYPE handout AS (
    id            uuid,
    tenant        text,
    attempt_id    uuid,
    provider      text,
    via           text,
    template_id   integer,
    size          integer,
    heavy_bytes   integer,
    extra_seconds float8
);

-- The caller has checked the mail and spends the budgets. A null token keeps the one it has.
CREATE FUNCTION start_attempts(
    permits permit[], worker jsonb, token uuid, gates gate[], moment timestamptz
) RETURNS handout[]
LANGUAGE plpgsql AS $$
DECLARE
    handouts handout[];
    passed_over_providers text[];
BEGIN
    IF cardinality(permits) = 0 THEN
        RETURN '{}';
    END IF;
    -- A start that a crash forgot would leave no doubt, and the mail could go out again.
    IF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;

    WITH started AS (
        UPDATE notifications AS n
        SET state = 'attempting',
            place = 'timer',
            due_at = lease_end(worker, n.size, moment),
            lane_id = NULL,
            claim_token = coalesce(token, n.claim_token),
            attempt_id = gen_random_uuid(),
            attempt_started_at = moment,
            attempts = n.attempts + 1,
            provider = gate.provider,
            fingerprint = gate.fingerprint,
            first_started_at = coalesce(n.first_started_at, moment),
            -- After a restore, the window may have begun with an attempt that is not on record.
            key_expires_at = least(
                coalesce(n.first_started_at, moment) + gate.key_window,
                CASE WHEN n.in_doubt THEN n.key_expires_at END
            )
        FROM unnest(permits) AS permit
        JOIN unnest(gates) AS gate USING (provider)
        WHERE by_key(n.id, permit.id)
        RETURNING
            n.id, n.tenant, n.attempt_id, n.attempts, n.provider, n.fingerprint, n.size, permit.via,
            CASE
                WHEN n.detour IS NULL OR n.in_doubt THEN permit.passed_over
                ELSE nullif(first_choice(n.route, n.tenant), n.provider)
            END AS passed_over
    ),
    explained AS (
        INSERT INTO evidence (at, notification_id, event, detail)
        SELECT moment, id, 'provider.failover', jsonb_build_object(
            'from', passed_over, 'to', provider
        )
        FROM started
        WHERE passed_over IS NOT NULL
        UNION ALL
        SELECT moment, id, 'attempt.started', jsonb_build_object(
            'attempt_id', attempt_id, 'number', attempts, 'via', via,
            'provider', provider, 'fingerprint', fingerprint
        )
        FROM started
    ),
    probed AS (
        UPDATE provider_troubles AS trouble
        SET probe_at = next_probe_at(trouble.paused_at, moment)
        FROM unnest(permits) AS permit
        JOIN unnest(gates) AS gate USING (provider)
        WHERE permit.probe IS NOT NULL
            AND (trouble.fingerprint, trouble.sender_domain) = (gate.fingerprint, permit.probe)
    )
    SELECT
        array_agg((
            id, tenant, attempt_id, provider, via, NULL,
            size, heavy_bytes(size), extra_seconds(size)
        )::handout),
        array_agg(passed_over) FILTER (WHERE passed_over IS NOT NULL)
    INTO handouts, passed_over_providers
    FROM started;

    PERFORM tally('failover', passed_over_providers);
    PERFORM tally('started', ARRAY(SELECT via FROM unnest(permits)));
    RETURN handouts;
END $$;

-- Starts mail that was claimed earlier, once a worker has prepared it.
-- `prepared` is {id: {token, via, recipients, to_count, rendered, authorised}}, here and below.
-- `recipients` begins with the `to_count` addresses of `to`.

-- Counts a notification against its policy's limit for each recipient, unless one has reached it.
CREATE FUNCTION passes_recipient_limit(
    tenant text, policy policies, recipients jsonb, moment timestamptz
) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    scopes CONSTANT uuid[] := ARRAY(
        SELECT DISTINCT keyed_hash(secret, 'limit:' || policy.name, tenant, bare_address(address))
        FROM secret, jsonb_array_elements_text(recipients) AS address
    );
BEGIN
    IF EXISTS (
        SELECT
        FROM recipient_uses
        WHERE scope = ANY (scopes) AND expires_at > moment
        GROUP BY scope
        HAVING count(*) >= policy.recipient_limit
    ) THEN
        RETURN false;
    END IF;

    INSERT INTO recipient_uses SELECT unnest(scopes), moment + policy.recipient_window;
    RETURN true;
END $$;

-- Closes first attempts that a recipient limit refuses, one by one, and returns their IDs.
CREATE FUNCTION close_over_limit(
    first_attempts notifications[], prepared jsonb, withheld jsonb, moment timestamptz
) RETURNS uuid[]
LANGUAGE plpgsql AS $$
DECLARE
    limited record;
    refused uuid[] := '{}';
BEGIN
    FOR limited IN
        SELECT
            n.id,
            n.tenant,
            policy,
            (prepared -> n.id::text -> 'recipients')
                - ARRAY(SELECT jsonb_array_elements_text(withheld -> n.id::text)) AS recipients
        FROM unnest(first_attempts) AS n
        JOIN policies AS policy ON by_key(policy.id, n.policy_id)
        WHERE policy.recipient_limit IS NOT NULL
        ORDER BY n.created_at
    LOOP
        IF NOT passes_recipient_limit(limited.tenant, limited.policy, limited.recipients, moment)
        THEN
            refused := refused || limited.id;
        END IF;
    END LOOP;
    PERFORM close_mail(ARRAY(SELECT (unnest(refused), 'failed', 'recipient_limit', NULL)::closing));
    RETURN refused;
END $$;

-- An international address has many spellings. This adds the hash of the worker's exact one.
CREATE FUNCTION index_exact_addresses(mail notifications[], prepared jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    keys CONSTANT secret := (SELECT secret FROM secret);
BEGIN
    WITH added AS (
        INSERT INTO recipients
        SELECT recipient_hash(keys, address), n.id
        FROM unnest(mail) AS n,
            jsonb_array_elements_text(prepared -> n.id::text -> 'recipients') AS address
        WHERE recipient_hash(keys, address) <> ALL (n.recipient_hashes)
        ON CONFLICT DO NOTHING
        RETURNING *
    )
    UPDATE notifications AS n
    SET recipient_hashes = n.recipient_hashes || exact.hashes
    FROM (SELECT notification_id, array_agg(address_hash) AS hashes FROM added GROUP BY 1) AS exact
    WHERE by_key(n.id, exact.notification_id);
END $$;

-- Closes mail that has nobody left in `to`, and returns {id: [address]} with the suppressed
-- recipients to leave out. Recipients never change under a key that was used, so that is only
-- for first attempts.
CREATE FUNCTION apply_suppressions(
    mail notifications[], prepared jsonb, OUT closed uuid[], OUT withheld jsonb
)
LANGUAGE plpgsql AS $$
DECLARE
    keys CONSTANT secret := (SELECT secret FROM secret);
BEGIN
    WITH affected AS (
        SELECT
            n.id,
            bool_and(n.first_started_at IS NULL) AS is_first,
            jsonb_agg(address) AS addresses,
            count(*) FILTER (WHERE number <= to_count) = min(to_count) AS has_nobody_left
        FROM unnest(mail) AS n,
            jsonb_to_record(prepared -> n.id::text) AS found (recipients text[], to_count integer),
            unnest(recipients) WITH ORDINALITY AS recipient (address, number)
        WHERE EXISTS (
            SELECT FROM suppressions
            WHERE by_key(address_hash, recipient_hash(keys, address)) AND tenant = n.tenant
        )
        GROUP BY n.id
    )
    SELECT
        coalesce(array_agg(id) FILTER (WHERE has_nobody_left), '{}'),
        coalesce(jsonb_object_agg(id, addresses) FILTER (WHERE is_first), '{}')
    INTO closed, withheld
    FROM affected;

    PERFORM close_mail(ARRAY(SELECT (unnest(closed), 'failed', 'suppressed', NULL)::closing));
END $$;

-- Fixes, for every later attempt, what this one sends.
CREATE FUNCTION settle_contents(
    starts permit[], prepared jsonb, withheld jsonb, moment timestamptz
) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE contents
    SET settled = jsonb_strip_nulls(jsonb_build_object('withheld', withheld -> started.id::text))
        || coalesce(prepared -> started.id::text -> 'rendered', '{}')
    FROM unnest(starts) AS started
    WHERE by_key(contents.id, started.id)
        AND (prepared -> started.id::text ? 'rendered' OR withheld ? started.id::text);

    INSERT INTO evidence (at, notification_id, event, detail)
    SELECT moment, id, 'access.granted', '{}'::jsonb
    FROM unnest(starts)
    WHERE prepared -> id::text ? 'authorised'
    UNION ALL
    SELECT moment, id, 'recipients.withheld', jsonb_build_object(
        'reason', 'suppressed', 'count', jsonb_array_length(withheld -> id::text)
    )
    FROM unnest(starts)
    WHERE withheld ? id::text;
END $$;

-- Returns the attempts that started, the addresses that they must leave out, and the IDs that must
-- wait a moment for budget. Any other mail is no longer the worker's.
CREATE FUNCTION start_prepared(worker jsonb, prepared jsonb) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    mail notifications[];
    moment timestamptz;
    gates gate[];
    rooms jsonb;
    permits permit[];
    refused uuid[];
    withheld jsonb;
    starts permit[];
    handouts handout[];
BEGIN
    mail := ARRAY(
        SELECT n
        FROM notifications AS n
        WHERE id = ANY (ARRAY(SELECT jsonb_object_keys(prepared)::uuid))
            AND claim_token = (prepared -> id::text ->> 'token')::uuid
            AND attempt_id IS NULL
        ORDER BY id
        FOR NO KEY UPDATE
    );
    PERFORM index_exact_addresses(mail, prepared);

    PERFORM lock_budgets();
    moment := clock();
    mail := still_wanted(ARRAY(SELECT n FROM unnest(mail) AS n WHERE due_at > moment), worker);
    SELECT * INTO refused, withheld FROM apply_suppressions(mail, prepared);
    mail := ARRAY(SELECT n FROM unnest(mail) AS n WHERE id <> ALL (refused));
    gates := gates(worker, moment);
    rooms := tenant_rooms(ARRAY(SELECT tenant FROM unnest(mail)), moment);
    permits := share_out(mail, 'start', gates, rooms, cardinality(mail), NULL, moment);

    refused := close_over_limit(
        ARRAY(
            SELECT n
            FROM unnest(mail) AS n
            WHERE first_started_at IS NULL AND id IN (SELECT id FROM unnest(permits)) IS TRUE
        ),
        prepared,
        withheld,
        moment
    );
    starts := ARRAY(
        SELECT (
            id, tenant, provider, passed_over, probe, seated, at_once,
            prepared -> id::text ->> 'via'
        )::permit
        FROM unnest(permits)
        WHERE id <> ALL (refused)
    );

    PERFORM settle_contents(starts, prepared, withheld, moment);
    handouts := start_attempts(starts, worker, NULL, gates, moment);
    PERFORM spend('{}', starts, gates, rooms, moment);
    RETURN jsonb_build_object(
        'started', handouts,
        'withheld', withheld,
        'waiting', ARRAY(SELECT id FROM unnest(mail) EXCEPT SELECT id FROM unnest(permits))
    );
END $$;

-- One claim serves the stream, the sweep and the lanes together, so they share one order.

-- Tenants whose oldest new mail the stream should have brought by now. The walk visits one index
-- entry per tenant, from a random start, so one tenant's backlog hides nobody else's mail.
CREATE FUNCTION tenants_overdue(worker jsonb)
RETURNS TABLE (level priority, tenant_hash integer, cutoff timestamptz)
LANGUAGE plpgsql AS $$
DECLARE
    most_visits CONSTANT integer := 256;
    recovery CONSTANT interval := make_interval(secs => (worker -> 'recovery_seconds')::float8);
    first_hash CONSTANT integer := floor(random() * 4294967295) - 2147483648;
    after_hash bigint;
    last_hash bigint;
    oldest timestamptz;
BEGIN
    FOREACH level IN ARRAY enum_range(NULL::priority) LOOP
        -- Urgent mail can sit behind a burst in the log, so it is recovered ten times sooner.
        cutoff := clock() - CASE level WHEN 'high' THEN recovery / 10 ELSE recovery END;
        after_hash := first_hash;
        last_hash := 2147483647;
        FOR visit IN 1..most_visits LOOP
            SELECT hashtext(tenant), due_at INTO tenant_hash, oldest
            FROM notifications
            WHERE place = 'new'
                AND priority = level
                AND hashtext(tenant) > after_hash
                AND hashtext(tenant) <= last_hash
            ORDER BY hashtext(tenant), due_at
            LIMIT 1;

            IF FOUND THEN
                after_hash := tenant_hash;
                IF oldest <= cutoff THEN
                    RETURN NEXT;
                END IF;
            ELSIF last_hash = first_hash THEN
                EXIT;
            ELSE
                after_hash := -2147483649;
                last_hash := first_hash;
            END IF;
        END LOOP;
    END LOOP;
END $$;

-- Locks about `most` overdue notifications of each priority, shared evenly among tenants.
CREATE FUNCTION overdue_mail(worker jsonb, most integer, offered uuid[]) RETURNS notifications[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT oldest.n
        FROM (
            SELECT
                *,
                row_number() OVER (PARTITION BY level) AS turn,
                ceil(most::float8 / count(*) OVER (PARTITION BY level)) AS share
            FROM tenants_overdue(worker)
        ) AS overdue, LATERAL (
            SELECT n
            FROM notifications AS n
            WHERE n.place = 'new'
                AND n.priority = overdue.level
                AND hashtext(n.tenant) = overdue.tenant_hash
                AND n.due_at <= overdue.cutoff
                AND n.id NOT IN (SELECT unnest(offered))
            ORDER BY n.due_at
            LIMIT overdue.share
            FOR NO KEY UPDATE SKIP LOCKED
        ) AS oldest
        WHERE overdue.turn <= most
    );
END $$;

-- Takes a lease on mail that has to be prepared before it starts.
CREATE FUNCTION lease(permits permit[], worker jsonb, token uuid, moment timestamptz)
RETURNS handout[]
LANGUAGE plpgsql AS $$
DECLARE
    handouts handout[];
BEGIN
    IF cardinality(permits) > 0 THEN
        WITH leased AS (
            UPDATE notifications AS n
            SET state = 'attempting',
                place = 'timer',
                due_at = lease_end(worker, n.size, moment),
                lane_id = NULL,
                claim_token = token
            FROM unnest(permits) AS permit
            WHERE by_key(n.id, permit.id)
            RETURNING n.id, n.tenant, n.size, n.template_id, permit.via
        )
        SELECT array_agg((
            id, tenant, NULL, NULL, via, template_id, size, heavy_bytes(size), extra_seconds(size)
        )::handout)
        INTO handouts
        FROM leased;
    END IF;
    RETURN handouts;
END $$;

-- Fills up to `slots` from the IDs that the stream offers, from the lanes and, if `recover`, from
-- overdue new mail. New mail with no budget is parked. Returns:
--   handouts   what the worker now holds under `token`
--   again      offered IDs with no durable outcome yet: no slot, or locked by another claim
--   missing    offered IDs that this database has never seen
--   recovered  whether there was overdue mail, and so may be more
--   next_turn  seconds until a lane can be served, or null
CREATE FUNCTION claim(
    worker jsonb, token uuid, offered uuid[], recover boolean, slots integer, bytes bigint
) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    streamed notifications[];
    overdue notifications[] := '{}';
    mail notifications[];
    moment timestamptz;
    gates gate[];
    most integer;
    taken turns[];
    visits visit[];
    rooms jsonb;
    permits permit[];
    claims permit[];
    starts permit[];
    handouts handout[];
    again uuid[];
    missing uuid[];
BEGIN
    -- The cast keeps the planner on the primary key and off the index of all new mail.
    streamed := ARRAY(
        SELECT n
        FROM notifications AS n
        WHERE id = ANY (offered) AND place::text = 'new'
        FOR NO KEY UPDATE SKIP LOCKED
    );
    IF cardinality(streamed) < cardinality(offered) THEN
        SELECT
            array_agg(other.id) FILTER (WHERE n.place = 'new'),
            array_agg(other.id) FILTER (
                WHERE n.id IS NULL
                    AND NOT EXISTS (SELECT FROM identities WHERE by_key(id, other.id))
            )
        INTO again, missing
        FROM (SELECT unnest(offered) EXCEPT SELECT id FROM unnest(streamed)) AS other (id)
        LEFT JOIN notifications AS n ON by_key(n.id, other.id);
    END IF;
    IF recover THEN
        most := greatest(slots - cardinality(streamed), (slots + 3) / 4);
        overdue := overdue_mail(worker, most, offered);
    END IF;
    mail := overdue || streamed;

    PERFORM lock_budgets();
    moment := clock();
    gates := gates(worker, moment);
    SELECT least(slots, coalesce(sum(whole(least(claim_tokens, connections))), 0)) INTO most
    FROM unnest(gates_in_demand(gates));
    taken := ready_turns(gates, most, moment);
    rooms := tenant_rooms(
        ARRAY(SELECT tenant FROM unnest(mail) UNION SELECT tenant FROM unnest(taken)), moment
    );
    IF rooms <> '{}' THEN
        taken := with_limited_tenants(taken, rooms);
    END IF;
    IF cardinality(taken) > 0 THEN
        visits := plan_visits(taken, gates, rooms, most);
        mail := lane_fronts(visits) || mail;
    END IF;

    mail := still_wanted(mail, worker);
    permits := share_out(mail, 'claim', gates, rooms, slots, bytes, moment);
    claims := ARRAY(
        SELECT (
            id, tenant, provider, passed_over, probe, seated, at_once,
            CASE WHEN id IN (SELECT id FROM unnest(streamed)) THEN 'stream' ELSE via END
        )::permit
        FROM unnest(permits)
        WHERE seated
    );
    starts := ARRAY(SELECT permit FROM unnest(claims) AS permit WHERE at_once);
    handouts := start_attempts(starts, worker, token, gates, moment) || lease(
        ARRAY(SELECT permit FROM unnest(claims) AS permit WHERE NOT at_once), worker, token, moment
    );
    IF cardinality(claims) > 0 THEN
        PERFORM spend(claims, starts, gates, rooms, moment);
    END IF;

    IF cardinality(claims) < cardinality(mail) THEN
        again := again || ARRAY(
            SELECT id FROM unnest(permits) WHERE NOT seated
            INTERSECT
            SELECT id FROM unnest(streamed)
        );
        PERFORM park(
            ARRAY(
                SELECT n
                FROM unnest(mail) AS n
                WHERE n.place = 'new' AND n.id NOT IN (SELECT id FROM unnest(permits))
            ),
            moment
        );
    END IF;
    IF cardinality(taken) > 0 THEN
        PERFORM end_turns(
            taken,
            visits,
            ARRAY(
                SELECT DISTINCT lane_id
                FROM unnest(mail)
                WHERE lane_id IS NOT NULL AND id IN (SELECT id FROM unnest(claims)) IS TRUE
            ),
            moment
        );
    END IF;
    IF cardinality(overdue) > 0 THEN
        PERFORM tally('recovered', ARRAY(
            SELECT priority::text
            FROM unnest(overdue)
            WHERE id NOT IN (SELECT id FROM unnest(permits) WHERE NOT seated)
        ));
    END IF;

    RETURN jsonb_build_object(
        'handouts', handouts,
        'again', coalesce(again, '{}'),
        'missing', coalesce(missing, '{}'),
        'recovered', cardinality(overdue) > 0,
        'next_turn', CASE
            WHEN EXISTS (SELECT FROM lanes) THEN seconds_to_next_turn(gates(worker, moment), moment)
        END
    );
END $$;

-- Changes to the addresses that a tenant must not mail. start_prepared.sql enforces them.
-- Each takes the budget lock, so a removal and a bounce never overlap.

-- A hard bounce or a complaint. It happened at `known_since` or later.
CREATE TYPE ground AS (
    address_hash    uuid,
    tenant          text,
    hint            text,
    reason          text,
    notification_id uuid,
    known_since     timestamptz
);

-- An operator's removal stands against all that happened before it.
CREATE FUNCTION suppress_on(grounds ground[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_budgets();

    INSERT INTO suppressions AS entry (address_hash, tenant, hint, reason, created_at)
    SELECT DISTINCT ON (address_hash, tenant)
        address_hash,
        tenant,
        CASE WHEN NOT EXISTS (
            SELECT FROM evidence
            WHERE by_key(notification_id, ground.notification_id) AND event = 'message.erased'
        ) THEN hint END,
        reason,
        clock()
    FROM unnest(grounds) AS ground
    WHERE NOT EXISTS (
        SELECT FROM lifted_suppressions AS lifted
        WHERE by_key(lifted.address_hash, ground.address_hash)
            AND lifted.tenant = ground.tenant
            AND (lifted.at < ground.known_since) IS NOT TRUE
    )
    ORDER BY address_hash, tenant, reason = 'complained' DESC
    ON CONFLICT ON CONSTRAINT suppressions_pkey
    DO UPDATE SET reason = excluded.reason WHERE excluded.reason = 'complained';
END $$;

-- Returns false if the address was suppressed already.
CREATE FUNCTION add_suppression(of_tenant text, hash uuid, hint text, actor text, note text)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    of_tenant := checked_tenant(required_name('tenant', of_tenant, 128));
    PERFORM lock_budgets();

    INSERT INTO suppressions VALUES (hash, of_tenant, hint, 'manual', clock())
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RETURN false;
    END IF;

    INSERT INTO changes (event, subject, actor, note, detail)
    VALUES ('suppression.added', hash, actor, note, jsonb_build_object('tenant', of_tenant));
    RETURN true;
END $$;

-- Returns the reason of the entry, or null if there was none.
CREATE FUNCTION remove_suppression(of_tenant text, hash uuid, actor text, note text) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    was text;
BEGIN
    of_tenant := clean_name(of_tenant);
    PERFORM lock_budgets();

    DELETE FROM suppressions WHERE (address_hash, tenant) = (hash, of_tenant)
    RETURNING reason INTO was;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;

    INSERT INTO lifted_suppressions VALUES (hash, of_tenant, clock())
    ON CONFLICT ON CONSTRAINT lifted_suppressions_pkey DO UPDATE SET at = excluded.at;

    INSERT INTO changes (event, subject, actor, note, detail)
    VALUES (
        'suppression.removed', hash, actor, note,
        jsonb_build_object('tenant', of_tenant, 'reason', was)
    );
    RETURN was;
END $$;

-- What became of accepted mail, for each recipient. A status only ever rises in rank, so neither
-- the order of reports nor their repetition changes the result.

-- `address` is in a worker's spelling, and null where the provider names no single recipient.
CREATE TYPE report AS (
    id                  uuid,
    provider            text,
    status              delivery_status,
    address             text,
    hint                text,
    webhook_id          text,
    provider_message_id text,
    occurred_at         timestamptz  -- by the provider's clock
);

-- Stands for the recipient of a report that cannot be pinned on one.
CREATE FUNCTION somebody() RETURNS uuid
LANGUAGE sql IMMUTABLE
RETURN '00000000-0000-0000-0000-000000000000'::uuid;

-- Names a recipient without its address, as in `to.0` or `cc.2`. Null where that is not certain.
CREATE FUNCTION entry_of(keys secret, mail notifications, hash uuid, address text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF hash = somebody() THEN
        RETURN NULL;
    ELSIF cardinality(mail.recipient_hashes) = 1 THEN
        RETURN 'to.0';
    END IF;

    -- SQL cannot spell an international domain as a worker does, so there the local part decides.
    RETURN (
        SELECT CASE WHEN bool_or(is_exact) OR count(DISTINCT written) = 1
            THEN (array_agg(field || '.' || (place - 1) ORDER BY is_exact DESC, rank, place))[1]
        END
        FROM contents,
            unnest('{to,cc,bcc}'::text[]) WITH ORDINALITY AS fields (field, rank),
            jsonb_array_elements_text(email -> field) WITH ORDINALITY AS listed (mailbox, place),
            bare_address(mailbox) AS written,
            LATERAL (SELECT recipient_hash(keys, mailbox) = hash) AS compared (is_exact)
        WHERE id = mail.id AND (
            is_exact
            OR NOT is_ascii(written) AND split_part(written, '@', 1) = split_part(address, '@', 1)
        )
    );
END $$;

-- The caller holds the locks on the notifications.
CREATE FUNCTION apply_reports(reports report[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    keys CONSTANT secret := (SELECT secret FROM secret);
    moment CONSTANT timestamptz := clock();
    changed uuid[];
    statuses text[];
    grounds ground[];
BEGIN
    WITH hashed AS MATERIALIZED (
        SELECT report.*, n AS mail, CASE
            WHEN recipient_hash(keys, report.address) = ANY (n.recipient_hashes)
                THEN recipient_hash(keys, report.address)
            ELSE somebody()
        END AS hash
        FROM unnest(reports) AS report
        JOIN notifications AS n ON by_key(n.id, report.id)
    ),
    highest AS (
        SELECT DISTINCT ON (id, hash) * FROM hashed ORDER BY id, hash, status DESC
    ),
    risen AS MATERIALIZED (
        SELECT *, entry_of(keys, mail, hash, address) AS recipient
        FROM highest
        WHERE NOT EXISTS (
            SELECT FROM deliveries AS known
            WHERE by_key(known.notification_id, highest.id)
                AND known.address_hash = highest.hash
                AND known.status >= highest.status
        )
    ),
    stored AS (
        INSERT INTO deliveries (notification_id, address_hash, status, recipient)
        SELECT id, hash, status, recipient FROM risen
        ON CONFLICT ON CONSTRAINT deliveries_pkey DO UPDATE SET status = excluded.status
    ),
    explained AS (
        INSERT INTO evidence (at, notification_id, event, detail)
        SELECT moment, id, 'delivery.reported', jsonb_strip_nulls(jsonb_build_object(
            'recipient', recipient, 'status', status, 'provider', provider, 'webhook_id', webhook_id
        ))
        FROM risen
    )
    SELECT
        array_agg(DISTINCT id),
        array_agg(status::text),
        array_agg(
            (hash, (mail).tenant, hint, status::text, id,
                greatest(occurred_at, (mail).first_started_at))::ground
        ) FILTER (WHERE status IN ('bounced', 'complained') AND hash <> somebody())
    INTO changed, statuses, grounds
    FROM risen;

    UPDATE notifications AS n
    SET delivery = (SELECT max(status) FROM deliveries WHERE notification_id = n.id)
    WHERE id = ANY (changed);

    IF grounds IS NOT NULL THEN
        PERFORM suppress_on(grounds);
    END IF;
    PERFORM announce('delivery.reported', changed);
    PERFORM tally('delivery', statuses);
END $$;

-- Takes verified events. Safe to repeat. Those about mail that is not stored here leave no trace.
CREATE FUNCTION receive_webhooks(events report[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    event report;
    is_proven boolean;
    fresh report[];
BEGIN
    -- In the order in which workers lock, so that the two never deadlock.
    FOR event IN SELECT * FROM unnest(events) ORDER BY id LOOP
        SELECT state = 'accepted' AND provider_message_id IS NOT NULL INTO is_proven
        FROM notifications
        WHERE id = event.id
        FOR NO KEY UPDATE;
        CONTINUE WHEN NOT FOUND;

        INSERT INTO webhook_ids VALUES (event.provider, event.webhook_id, clock())
        ON CONFLICT DO NOTHING;
        CONTINUE WHEN NOT FOUND;

        IF NOT is_proven THEN
            PERFORM accept_on_proof(event.id, event.provider, event.provider_message_id);
        END IF;
        fresh := fresh || event;
    END LOOP;

    IF fresh IS NOT NULL THEN
        PERFORM apply_reports(fresh);
    END IF;
END $$;

-- Shaped like the calls in worker_calls.sql, for the same reasons.
CREATE PROCEDURE server_receive_webhooks(events json)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    PERFORM sendonce.receive_webhooks(
        ARRAY(SELECT event FROM json_populate_recordset(NULL::sendonce.report, events) AS event)
    );
    COMMIT;
END $$;

-- Recording results, and the retry policy: what follows from each outcome.

-- An outcome is one of a provider's six (accepted, transient, throttled, blocked, permanent,
-- unknown), or the worker's own: 'released' (nothing was sent; try again soon), 'deferred' (a
-- service that preparing needs did not answer), 'denied' (the application withdrew access) or
-- 'refused' (a setting forbids this mail).
CREATE TYPE result AS (
    id                  uuid,
    token               uuid,
    attempt_id          uuid,
    provider            text,
    outcome             text,
    reason              text,
    provider_message_id text,
    retry_after_seconds float8,
    domain_only         boolean,
    needs_decision      boolean,
    note                text,
    size                integer,  -- where the worker found the mail larger than enqueue guessed
    refused             text[]    -- recipients turned down for good, while the rest were accepted
);

CREATE FUNCTION costs_an_attempt(outcome text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN outcome IN ('transient', 'permanent', 'unknown');

CREATE FUNCTION told_to_wait(result result) RETURNS interval
LANGUAGE sql IMMUTABLE
RETURN make_interval(
    secs => coalesce(result.retry_after_seconds, CASE result.outcome WHEN 'throttled' THEN 1 END)
);

CREATE FUNCTION retry_delay(result result, n notifications, policy policies, moment timestamptz)
RETURNS interval
LANGUAGE sql VOLATILE
RETURN CASE
    -- Doubling, with jitter over the upper half, and never sooner than the provider asked.
    WHEN costs_an_attempt(result.outcome) THEN greatest(
        told_to_wait(result),
        (0.5 + random() / 2) * least(
            policy.max_backoff,
            policy.backoff * 2 ^ least(n.attempts - n.attempts_at_replay - 1, 20)
        )
    )
    WHEN result.outcome = 'throttled' THEN told_to_wait(result)
    -- Mail in doubt goes to the front of its lane. Rest it, or it would be every probe.
    WHEN result.outcome = 'blocked' AND n.in_doubt THEN '2 minutes'
    -- Mail that is blocked again may itself be the cause, and must not undo every resumption.
    -- A statement that fails again may always fail.
    WHEN result.outcome = 'deferred'
        OR result.reason = 'database_interrupted' AND n.reason = result.reason
        OR result.outcome = 'blocked' AND (n.reason = result.reason OR n.refused_at IS NOT NULL)
        THEN (0.5 + random() / 2) * least(greatest((moment - n.created_at) / 10, '1 s'), '1 min')
    ELSE '0'
END;

-- Requeues mail whose lease holder reports anything but acceptance, then closes what is over.
CREATE FUNCTION settle_failures(failures result[], moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    closings closing[];
    retrying_tenants text[];
    unused_claims text[];
BEGIN
    -- A deferral is explained when it begins, not at every poll.
    INSERT INTO evidence (at, notification_id, event, detail)
    SELECT
        moment,
        n.id,
        CASE result.outcome WHEN 'denied' THEN 'access.denied' ELSE 'message.deferred' END,
        jsonb_build_object('reason', result.reason)
    FROM unnest(failures) AS result
    JOIN notifications AS n ON by_key(n.id, result.id)
    WHERE result.outcome = 'denied'
        OR result.outcome = 'deferred' AND n.reason IS DISTINCT FROM result.reason;

    UPDATE contents
    SET provider_note = result.note
    FROM unnest(failures) AS result
    WHERE by_key(contents.id, result.id) AND result.note IS NOT NULL;

    WITH requeued AS (
        UPDATE notifications AS n
        SET state = 'queued',
            due_at = moment + retry_delay(result, n, policy, moment),
            claim_token = NULL,
            attempt_id = NULL,
            reason = result.reason,
            refused_at = coalesce(
                n.refused_at, CASE WHEN is_ambiguous(result.reason) THEN moment END
            ),
            detour = CASE WHEN is_ambiguous(result.reason) THEN detour_for(n) ELSE n.detour END,
            size = coalesce(result.size, n.size),
            attempts = n.attempts
                - (n.attempt_id IS NOT NULL AND NOT costs_an_attempt(result.outcome))::integer,
            first_counted_at = coalesce(
                n.first_counted_at,
                CASE WHEN costs_an_attempt(result.outcome) THEN n.attempt_started_at END
            ),
            in_doubt = n.in_doubt OR result.outcome = 'unknown',
            risk_accepted = n.risk_accepted AND result.outcome <> 'unknown'
        FROM unnest(failures) AS result, policies AS policy
        WHERE by_key(n.id, result.id) AND policy.id = n.policy_id
        RETURNING n.id, n.tenant, result.outcome, result.attempt_id, CASE
            WHEN result.outcome IN ('denied', 'refused', 'permanent') THEN result.reason
            WHEN NOT costs_an_attempt(result.outcome) THEN NULL
            WHEN result.outcome = 'unknown'
                AND (result.needs_decision OR n.key_expires_at <= n.due_at)
                THEN 'outcome_unknown'
            WHEN n.attempts - n.attempts_at_replay >= policy.max_attempts THEN 'attempts_exhausted'
            WHEN moment - n.first_counted_at >= policy.max_age THEN 'age_exhausted'
        END AS final_reason
    )
    SELECT
        array_agg((
            id,
            CASE outcome WHEN 'denied' THEN 'expired' WHEN 'refused' THEN 'failed'
                ELSE 'quarantined' END,
            final_reason,
            NULL
        )::closing) FILTER (WHERE final_reason IS NOT NULL),
        array_agg(tenant) FILTER (WHERE final_reason IS NULL AND costs_an_attempt(outcome)),
        coalesce(array_agg(tenant) FILTER (WHERE attempt_id IS NULL AND outcome <> 'unknown'), '{}')
    INTO closings, retrying_tenants, unused_claims
    FROM requeued;

    PERFORM close_mail(closings);
    PERFORM tally('retried', retrying_tenants);
    PERFORM refund_claims(unused_claims, moment);
END $$;

-- Mail that a provider refuses again, while it accepts other mail, is itself the cause. That
-- refusal is settled like a transient failure, so the mail's policy ends it. Returns their IDs.
CREATE FUNCTION weigh_failures(failures result[], moment timestamptz) RETURNS uuid[]
LANGUAGE plpgsql AS $$
DECLARE
    refused_again uuid[];
    singled_out uuid[];
BEGIN
    SELECT array_agg(n.id), array_agg(n.id) FILTER (WHERE is_singled_out(n, result.domain_only))
    INTO refused_again, singled_out
    FROM unnest(failures) AS result
    JOIN notifications AS n ON by_key(n.id, result.id)
    WHERE is_ambiguous(result.reason) AND n.refused_at IS NOT NULL;

    PERFORM settle_failures(
        ARRAY(
            SELECT CASE
                WHEN id = ANY (singled_out)
                    THEN jsonb_populate_record(result, '{"outcome": "transient"}')
                ELSE result
            END
            FROM unnest(failures) AS result
        ),
        moment
    );
    PERFORM sit_out_next_probe(refused_again);
    RETURN coalesce(singled_out, '{}');
END $$;

-- A result that no longer holds the lease is appended as a correction, once, whatever it says.
CREATE FUNCTION explain_late_results(results result[], moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO evidence (at, notification_id, event, detail)
    SELECT moment, result.id, 'attempt.finished', jsonb_strip_nulls(jsonb_build_object(
        'attempt_id', result.attempt_id,
        'outcome', result.outcome,
        'reason', result.reason,
        'provider_message_id', result.provider_message_id,
        'late', true,
        'supersedes', earlier.sequence
    ))
    FROM unnest(results) AS result, LATERAL (
        SELECT
            max(sequence) AS sequence,
            bool_or(
                (detail ->> 'outcome', detail ->> 'reason')
                IS NOT DISTINCT FROM (result.outcome, result.reason)
            ) AS said_the_same
        FROM evidence
        WHERE notification_id = result.id
            AND event = 'attempt.finished'
            AND detail ->> 'attempt_id' = result.attempt_id::text
    ) AS earlier
    WHERE earlier.said_the_same IS NOT TRUE;
END $$;

CREATE FUNCTION is_unfinished(mail_id uuid, attempt uuid) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN NOT EXISTS (
        SELECT FROM evidence
        WHERE notification_id = mail_id
            AND event = 'attempt.finished'
            AND detail ->> 'attempt_id' = attempt::text
    );
END $$;

-- Safe to repeat. Failures count only under the claim token; acceptance counts from anyone.
-- Returns the provider pauses that began or ended.
CREATE FUNCTION record_results(results result[]) RETURNS jsonb[]
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    moment CONSTANT timestamptz := clock();
    late result[];
    failures result[];
    acceptances closing[];
    outcomes text[];
    signs sign[];
    singled_out uuid[];
    partly_refused result[];
BEGIN
    WITH locked AS MATERIALIZED (
        SELECT result, held.*, held.claim_token IS NOT DISTINCT FROM sorted.token AS holds_lease
        FROM (SELECT * FROM unnest(results) ORDER BY id) AS sorted
        CROSS JOIN LATERAL (SELECT sorted::result) AS typed (result)
        CROSS JOIN LATERAL (
            SELECT
                state, claim_token, attempt_id, attempt_started_at,
                fingerprint, sender_domain, in_doubt
            FROM notifications
            WHERE id = sorted.id
            FOR NO KEY UPDATE
        ) AS held
    ),
    -- A webhook can be quicker than the provider's reply. The result is then on time all the same,
    -- and no failure of its request counts against the provider.
    judged AS MATERIALIZED (
        SELECT *, CASE
            WHEN holds_lease OR state <> 'accepted' OR (result).attempt_id IS NULL THEN false
            ELSE is_unfinished((result).id, (result).attempt_id)
        END AS overtaken
        FROM locked
    ),
    explained AS (
        INSERT INTO evidence (at, notification_id, event, detail)
        SELECT moment, (result).id, 'attempt.finished', jsonb_strip_nulls(jsonb_build_object(
            'attempt_id', coalesce(attempt_id, (result).attempt_id),
            'outcome', (result).outcome,
            'reason', (result).reason,
            'provider_message_id', (result).provider_message_id
        ))
        FROM judged
        WHERE holds_lease AND attempt_id IS NOT NULL OR overtaken
    )
    SELECT
        array_agg(result) FILTER (WHERE (result).refused IS NOT NULL),
        array_agg(result) FILTER (WHERE NOT holds_lease AND (result).attempt_id IS NOT NULL),
        array_agg(result) FILTER (WHERE holds_lease AND (result).outcome <> 'accepted'),
        array_agg(((result).id, 'accepted', NULL, (result).provider_message_id)::closing)
            FILTER (WHERE holds_lease AND (result).outcome = 'accepted'),
        array_agg((result).outcome) FILTER (
            WHERE holds_lease AND attempt_id IS NOT NULL
                OR overtaken AND (result).outcome = 'accepted'
        ),
        array_agg((
            (result).id, (result).provider, fingerprint, sender_domain, attempt_started_at,
            (result).outcome, (result).reason, (result).domain_only, told_to_wait(result)
        )::sign) FILTER (
            WHERE (holds_lease OR overtaken AND (result).outcome = 'accepted')
                AND (result).provider IS NOT NULL AND NOT (result).needs_decision
                -- The provider may be repeating an error that it stored under this key.
                AND NOT (in_doubt AND (result).outcome = 'unknown')
        )
    INTO partly_refused, late, failures, acceptances, outcomes, signs
    FROM judged;

    PERFORM close_mail(acceptances);
    IF failures IS NOT NULL THEN
        singled_out := weigh_failures(failures, moment);
        signs := ARRAY(SELECT sign FROM unnest(signs) AS sign WHERE id <> ALL (singled_out));
    END IF;
    IF late IS NOT NULL THEN
        PERFORM explain_late_results(late, moment);
        PERFORM accept_on_proof(id, provider, provider_message_id)
        FROM unnest(late)
        WHERE outcome = 'accepted';
    END IF;
    IF partly_refused IS NOT NULL THEN
        PERFORM apply_reports(ARRAY(
            SELECT (id, provider, 'refused', address, NULL, NULL, NULL, NULL)::report
            FROM unnest(partly_refused), unnest(refused) AS address
        ));
    END IF;
    PERFORM tally('finished', outcomes);
    RETURN heed(signs);
END $$;

-- Proof of acceptance that arrives outside a lease. It never replaces a stored provider ID.
CREATE FUNCTION accept_on_proof(notification_id uuid, accepted_by text, message_id text)
RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE notifications
    SET provider = accepted_by, provider_message_id = message_id
    WHERE id = notification_id AND provider_message_id IS NULL;

    PERFORM close_mail(ARRAY[(id, 'accepted', NULL, message_id)::closing])
    FROM notifications
    WHERE id = notification_id AND state <> 'accepted';
END $$;

-- For a claim whose reply was lost: the worker knows that it sent nothing, so no doubt arises.
CREATE FUNCTION release_claim(lost_token uuid) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    PERFORM record_results(ARRAY(
        SELECT jsonb_populate_record(NULL::result, jsonb_build_object(
            'id', id, 'token', lost_token, 'outcome', 'released', 'reason', 'database_interrupted'
        ))
        FROM notifications
        WHERE place = 'timer' AND due_at < clock() + '1 hour' AND claim_token = lost_token
    ));
END $$;

-- What time and cancellations bring about, whether or not any mail can be sent.
-- Each step takes a bounded batch and skips locked rows, so all workers run it at once.

-- The timer queue after this one, going round.
CREATE FUNCTION next_timer_queue(after integer) RETURNS integer
LANGUAGE plpgsql STRICT AS $$
DECLARE
    start bigint;
    found_queue integer;
BEGIN
    FOREACH start IN ARRAY ARRAY[after, -2147483649] LOOP
        SELECT timer_queue(tenant, policy_id) INTO found_queue
        FROM notifications
        WHERE state = 'queued' AND place NOT IN ('new', 'lane')
            AND timer_queue(tenant, policy_id) > start
        ORDER BY timer_queue(tenant, policy_id)
        LIMIT 1;
        EXIT WHEN FOUND;
    END LOOP;
    RETURN found_queue;
END $$;

-- Locks the mail whose timers ran out first. When that is more than a batch, it adds a little from
-- each tenant and policy, so that a million mails due at nine o'clock hold up nobody else's.
CREATE FUNCTION due_mail(batch integer, moment timestamptz) RETURNS notifications[]
LANGUAGE plpgsql AS $$
DECLARE
    oldest CONSTANT notifications[] := ARRAY(
        SELECT n
        FROM notifications AS n
        WHERE place = 'timer' AND due_at <= moment
        ORDER BY due_at
        LIMIT batch
        FOR NO KEY UPDATE SKIP LOCKED
    );
BEGIN
    IF cardinality(oldest) < batch THEN
        RETURN oldest;
    END IF;

    RETURN oldest || ARRAY(
        WITH RECURSIVE round (queue) AS (
            SELECT next_timer_queue((floor(random() * 4294967295) - 2147483648)::integer)
            UNION
            SELECT next_timer_queue(queue) FROM round
        )
        SELECT front.n
        FROM (SELECT queue FROM round LIMIT 256) AS visited, LATERAL (
            SELECT n
            FROM notifications AS n
            WHERE state = 'queued' AND place NOT IN ('new', 'lane')
                AND timer_queue(tenant, policy_id) = visited.queue
                AND due_at <= moment
                AND id NOT IN (SELECT id FROM unnest(oldest))
            ORDER BY due_at
            LIMIT 50
            FOR NO KEY UPDATE SKIP LOCKED
        ) AS front
        LIMIT batch
    );
END $$;

-- A lease that ran out is a result like any other: unknown if its attempt had started.
-- Everything else that fell due joins its lane.
CREATE FUNCTION sweep_timers(worker jsonb, batch integer, moment timestamptz) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    due CONSTANT notifications[] := due_mail(batch, moment);
BEGIN
    IF cardinality(due) = 0 THEN
        RETURN 0;
    END IF;

    PERFORM record_results(ARRAY(
        SELECT jsonb_populate_record(NULL::result, jsonb_build_object(
            'id', id,
            'token', claim_token,
            'outcome', CASE WHEN attempt_id IS NULL THEN 'released' ELSE 'unknown' END,
            'reason', 'lease_expired'
        ))
        FROM unnest(due)
        WHERE state = 'attempting'
    ));

    PERFORM lock_budgets();
    PERFORM park(
        still_wanted(ARRAY(SELECT n FROM unnest(due) AS n WHERE state = 'queued'), worker), moment
    );
    RETURN cardinality(due);
END $$;

CREATE FUNCTION sweep_deadlines(worker jsonb, batch integer, moment timestamptz) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    overtaken CONSTANT notifications[] := ARRAY(
        SELECT n
        FROM notifications AS n
        WHERE state = 'queued'
            AND (expires_at IS NOT NULL OR in_doubt)
            AND deadline(expires_at, in_doubt, risk_accepted, key_expires_at) <= moment
        ORDER BY deadline(expires_at, in_doubt, risk_accepted, key_expires_at)
        LIMIT batch
        FOR NO KEY UPDATE SKIP LOCKED
    );
BEGIN
    IF cardinality(overtaken) > 0 THEN
        PERFORM still_wanted(overtaken, worker);
    END IF;
    RETURN cardinality(overtaken);
END $$;

-- The mail that a cancellation of this notification or group still has to close.
CREATE FUNCTION unsettled(target uuid) RETURNS TABLE (id uuid)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT id FROM notifications
    WHERE id = target AND state::text IN ('queued', 'attempting', 'quarantined')
    UNION ALL
    SELECT id FROM notifications
    WHERE group_id = target AND state IN ('queued', 'attempting', 'quarantined');
END;

-- A cancellation is swept once nothing that it names is open. Mail that commits later is new,
-- and every claim checks new mail against all cancellations.
CREATE FUNCTION sweep_cancellations(batch integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    request record;
    withdrawn closing[];
    handled integer := 0;
BEGIN
    FOR request IN
        SELECT ctid, target FROM cancellations WHERE NOT swept ORDER BY at LIMIT batch
        FOR UPDATE SKIP LOCKED
    LOOP
        withdrawn := ARRAY(
            SELECT as_cancelled(n.id)
            FROM unsettled(request.target) AS open
            JOIN notifications AS n ON by_key(n.id, open.id)
            WHERE n.state::text IN ('queued', 'quarantined')
            LIMIT batch - handled
            FOR NO KEY UPDATE OF n SKIP LOCKED
        );
        PERFORM close_mail(withdrawn);
        UPDATE cancellations
        SET swept = true
        WHERE ctid = request.ctid AND NOT EXISTS (SELECT FROM unsettled(request.target));

        handled := handled + greatest(cardinality(withdrawn), FOUND::integer);
        EXIT WHEN handled >= batch;
    END LOOP;
    RETURN handled;
END $$;

CREATE FUNCTION report_for_duty(worker jsonb, moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (
        SELECT FROM workers WHERE name = worker ->> 'name' AND swept_at > moment - '2 s'::interval
    ) THEN
        RETURN;
    END IF;

    INSERT INTO workers VALUES (worker ->> 'name', moment, fingerprints(worker))
    ON CONFLICT (name) DO UPDATE SET swept_at = moment, fingerprints = excluded.fingerprints;

    DELETE FROM workers
    WHERE name IN (
        SELECT name FROM workers WHERE swept_at < moment - '1 hour'::interval FOR UPDATE SKIP LOCKED
    );
    -- No mail has needed a probe for a while, so the next one may as well find out afresh.
    DELETE FROM provider_troubles
    WHERE ctid = ANY (ARRAY(
        SELECT ctid
        FROM provider_troubles
        WHERE greatest(failed_at, probe_at) < moment - '10 minutes'::interval
        FOR UPDATE SKIP LOCKED
    ));
END $$;

-- Returns whether a step filled its batch (`more`), and what a claim would find now.
CREATE FUNCTION sweep(worker jsonb) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    batch CONSTANT integer := 500;
    moment CONSTANT timestamptz := clock();
    -- First, because it can be slow, and sweep_timers() keeps the budget lock until the commit.
    overdue CONSTANT boolean := EXISTS (SELECT FROM tenants_overdue(worker));
    scan_seconds CONSTANT float8 := date_part('epoch', clock() - moment);
    most integer;
BEGIN
    most := greatest(sweep_cancellations(batch), sweep_deadlines(worker, batch, moment));
    most := greatest(most, sweep_timers(worker, batch, moment));
    PERFORM report_for_duty(worker, moment);
    RETURN jsonb_build_object(
        'more', most >= batch,
        'overdue', overdue,
        'scan_seconds', scan_seconds,
        'next_turn', CASE
            WHEN EXISTS (SELECT FROM lanes) THEN seconds_to_next_turn(gates(worker, moment), moment)
        END
    );
END $$;

-- What a worker calls. Each is one autocommitted statement that commits before it answers, so a
-- worker that freezes mid-reply holds no lock. Each also sets its own isolation level, since the
-- application's database may default to a stricter one and PgBouncer keeps no session settings.

-- Bodies travel as plain text, since escaping them for JSON would cost more than all else.
CREATE FUNCTION contents_of(ids uuid[])
RETURNS TABLE (id text, envelope text, text text, html text, data text, access text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT
        whole.id::text,
        (email - '{text,html,data}'::text[])::text,
        email ->> 'text',
        email ->> 'html',
        email ->> 'data',
        whole.access::text
    FROM (
        SELECT id, email || coalesce(settled, '{}') AS email, access
        FROM contents
        WHERE id = ANY (ids)
        OFFSET 0  -- so that each email is unpacked once
    ) AS whole;
END;

-- Only small mail comes with its claim. Postgres copies a procedure's answer a dozen times, so the
-- worker reads the rest with a plain query.
CREATE FUNCTION small_contents(handouts jsonb) RETURNS text[]
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    RETURN ARRAY(
        SELECT ARRAY[id, envelope, text, html, data, access]
        FROM contents_of(ARRAY(
            SELECT id
            FROM jsonb_to_recordset(handouts) AS handout (id uuid, size integer)
            WHERE size <= 8192
        ))
    );
END $$;

CREATE PROCEDURE worker_claim(
    worker jsonb,
    token uuid,
    offered uuid[],
    recover boolean,
    slots integer,
    bytes bigint,
    OUT claim jsonb,
    OUT contents text[]
)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    claim := sendonce.claim(worker, token, offered, recover, slots, bytes);
    COMMIT;
    -- Even a read, if serializable, can abort an application's transaction that enqueues.
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    contents := sendonce.small_contents(claim -> 'handouts');
END $$;

CREATE PROCEDURE worker_start(worker jsonb, prepared jsonb, OUT answer jsonb)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    answer := sendonce.start_prepared(worker, prepared);
    COMMIT;
END $$;

CREATE PROCEDURE worker_record(results json, OUT answer jsonb)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    answer := to_jsonb(sendonce.record_results(
        ARRAY(SELECT result FROM json_populate_recordset(NULL::sendonce.result, results) AS result)
    ));
    COMMIT;
END $$;

CREATE PROCEDURE worker_release(token uuid)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    PERFORM sendonce.release_claim(token);
END $$;

CREATE PROCEDURE worker_sweep(worker jsonb, OUT answer jsonb)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    answer := sendonce.sweep(worker);
    COMMIT;
END $$;

-- Operators' changes to tenants, providers and policies. Each applies at once, on the record.

-- `settings` holds the columns to change; a JSON null goes back to the default.
CREATE FUNCTION set_tenant(tenant text, settings jsonb, actor text, note text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    tenant := required_name('tenant', tenant, 128);
    -- This may wait for rows, so it comes before the budget lock.
    IF settings ? 'route' THEN
        PERFORM end_detours(tenant);
    END IF;
    PERFORM lock_budgets();

    INSERT INTO tenants (name) SELECT tenant WHERE tenant <> '*' ON CONFLICT DO NOTHING;
    UPDATE tenants
    SET (rate, burst, daily_cap, route, paused, submission_rate) = (
        SELECT rate, burst, daily_cap, route, paused, submission_rate
        FROM jsonb_populate_record(tenants, settings)
    )
    WHERE name = tenant;

    -- Waiting mail was scheduled by the old limits.
    UPDATE turns
    SET ready_at = clock()
    WHERE set_tenant.tenant IN (turns.tenant, '*') AND ready_at > clock();

    INSERT INTO changes (event, subject, actor, note, detail)
    VALUES ('tenant.changed', tenant, actor, note, settings);
END $$;

-- `settings` holds `rate`, `paused` or both. Resuming also probes any pause of the workers' own.
CREATE FUNCTION set_provider(provider text, settings jsonb, actor text, note text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    PERFORM lock_budgets();

    INSERT INTO providers (name) VALUES (provider) ON CONFLICT DO NOTHING;
    UPDATE providers
    SET (rate, paused) = (SELECT rate, paused FROM jsonb_populate_record(providers, settings))
    WHERE name = provider;

    UPDATE provider_troubles AS trouble
    SET probe_at = clock()
    WHERE settings @> '{"paused": false}'
        AND trouble.provider = set_provider.provider
        AND trouble.probe_at IS NOT NULL;

    INSERT INTO changes (event, subject, actor, note, detail)
    VALUES ('provider.changed', provider, actor, note, settings);
END $$;

-- Adds a version: the newest one, or for a new name that of `based_on`, with `settings` applied.
-- Adds none if nothing would differ, so a deployment can repeat it.
CREATE FUNCTION set_policy(policy text, based_on text, settings jsonb, actor text, note text)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    newest policies;
    wanted policies;
BEGIN
    policy := lower(required_name('policy', policy, 64));
    PERFORM lock_budgets();

    SELECT * INTO newest FROM policies WHERE name = policy ORDER BY version DESC LIMIT 1;
    wanted := jsonb_populate_record(
        CASE WHEN FOUND AND based_on IS NULL THEN newest ELSE newest_policy(based_on) END, settings
    );
    IF to_jsonb(wanted) - '{id,name,version,created_at}'::text[]
        = to_jsonb(newest) - '{id,name,version,created_at}'::text[]
    THEN
        RETURN;
    END IF;

    wanted.id := nextval(pg_get_serial_sequence('policies', 'id'));
    wanted.name := policy;
    wanted.version := coalesce(newest.version, 0) + 1;
    wanted.created_at := clock();
    INSERT INTO policies OVERRIDING SYSTEM VALUE SELECT wanted.*;

    INSERT INTO changes (event, subject, actor, note, detail)
    VALUES ('policy.changed', policy, actor, note, to_jsonb(wanted) - '{id,created_at}'::text[]);
END $$;

-- What an operator decides about dead letters. Nothing here runs by itself.

CREATE TYPE verdict AS (id uuid, verdict text);

-- Locks the dead letters among `ids` and says what `action` would do with each.
-- One that was quarantined after `as_of` is not the one that the operator looked at: somebody else
-- has replayed it meanwhile, and it has failed again.
CREATE FUNCTION judge_dead_letters(
    action text, ids uuid[], as_of timestamptz, accept_duplicate_risk boolean
) RETURNS verdict[]
LANGUAGE plpgsql AS $$
DECLARE
    letters CONSTANT notifications[] := ARRAY(
        SELECT n FROM notifications AS n WHERE id = ANY (ids) ORDER BY id FOR NO KEY UPDATE
    );
BEGIN
    PERFORM limit_idling();
    RETURN ARRAY(
        SELECT (n.id, CASE
            WHEN action <> 'replay' THEN 'done'
            WHEN EXISTS (SELECT FROM cancellations WHERE target IN (n.id, n.group_id))
                THEN 'cancelled'
            WHEN n.expires_at <= clock() THEN 'expired'
            WHEN n.in_doubt AND NOT accept_duplicate_risk THEN 'skipped_in_doubt'
            WHEN n.in_doubt THEN 'done_in_doubt'
            ELSE 'done'
        END)::verdict
        FROM unnest(letters) AS n
        WHERE n.state = 'quarantined' AND n.closed_at <= as_of
    );
END $$;

-- The ID, the bytes, the expiry, the doubt and the key window stay. Attempts and age start afresh.
CREATE FUNCTION replay_mail(ids uuid[], decision jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    moment CONSTANT timestamptz := clock();
BEGIN
    INSERT INTO evidence (at, notification_id, event, detail)
    SELECT moment, id, 'message.replayed', decision || jsonb_build_object(
        'quarantined_for', reason, 'accepted_duplicate_risk', in_doubt
    )
    FROM notifications
    WHERE id = ANY (ids);

    UPDATE notifications
    SET state = 'queued',
        place = 'timer',
        due_at = moment,
        closed_at = NULL,
        reason = NULL,
        attempts_at_replay = attempts,
        first_counted_at = NULL,
        refused_at = NULL,
        detour = NULL,
        risk_accepted = in_doubt
    WHERE id = ANY (ids);
END $$;

-- `action` is 'replay', 'discard' or 'mark_sent'. Returns a count for each verdict.
CREATE FUNCTION decide_dead_letters(
    action text,
    ids uuid[],
    as_of timestamptz,
    accept_duplicate_risk boolean,
    dry_run boolean,
    actor text,
    note text
) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    decision CONSTANT jsonb := jsonb_build_object('actor', actor, 'note', note);
    verdicts CONSTANT verdict[] := judge_dead_letters(action, ids, as_of, accept_duplicate_risk);
    chosen CONSTANT uuid[] := ARRAY(
        SELECT id FROM unnest(verdicts) WHERE verdict IN ('done', 'done_in_doubt')
    );
BEGIN
    IF NOT dry_run THEN
        CASE action
        WHEN 'replay' THEN
            PERFORM replay_mail(chosen, decision);
            PERFORM close_mail(ARRAY(
                SELECT CASE verdict WHEN 'expired' THEN as_expired(id) ELSE as_cancelled(id) END
                FROM unnest(verdicts)
                WHERE verdict IN ('expired', 'cancelled')
            ), decision);
        WHEN 'discard' THEN
            PERFORM close_mail(
                ARRAY(SELECT (unnest(chosen), 'failed', 'discarded', NULL)::closing), decision
            );
        WHEN 'mark_sent' THEN
            PERFORM close_mail(
                ARRAY(SELECT (unnest(chosen), 'accepted', 'marked_sent', NULL)::closing), decision
            );
        END CASE;
    END IF;

    RETURN (
        SELECT coalesce(jsonb_object_agg(verdict, count), '{}')
        FROM (SELECT verdict, count(*) FROM unnest(verdicts) GROUP BY verdict) AS counted
    );
END $$;

-- Operators' changes to templates, and to the version that a dead letter uses.

-- Adds a version, unless the newest has these very sources, so a deployment can repeat it.
CREATE FUNCTION push_template(
    template text, subject text, plain text, html text, actor text, note text
) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    newest templates;
    is_new boolean;
BEGIN
    template := lower(required_name('template', template, 128));
    -- Two pushes take turns. Enqueues and workers only read, and do not wait.
    LOCK TABLE templates IN SHARE ROW EXCLUSIVE MODE;

    SELECT * INTO newest FROM templates WHERE name = template ORDER BY version DESC LIMIT 1;
    is_new := (newest.subject, newest.text, newest.html) IS DISTINCT FROM (subject, plain, html);
    IF is_new THEN
        INSERT INTO templates (name, version, subject, text, html)
        VALUES (template, coalesce(newest.version, 0) + 1, subject, plain, html)
        RETURNING * INTO newest;

        INSERT INTO changes (event, subject, actor, note, detail)
        VALUES (
            'template.pushed', template, actor, note, jsonb_build_object('version', newest.version)
        );
    END IF;
    RETURN jsonb_build_object('name', template, 'version', newest.version, 'created', is_new);
END $$;

-- `template_id` is the newest version. `verdict` is 'moved', 'on_newest' or 'cannot_move'.
CREATE TYPE template_move AS (id uuid, template_id integer, is_rendered boolean, verdict text);

-- Call it in the transaction of a replay, just before: it judges and locks the same dead letters.
-- Once an attempt has started, the provider may hold the old bytes under the mail's key.
CREATE FUNCTION move_to_newest_template(
    ids uuid[],
    as_of timestamptz,
    accept_duplicate_risk boolean,
    dry_run boolean,
    actor text,
    note text
) RETURNS SETOF template_move
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    verdicts CONSTANT verdict[] := judge_dead_letters('replay', ids, as_of, accept_duplicate_risk);
    moves CONSTANT template_move[] := ARRAY(
        SELECT (n.id, newest.id, n.first_started_at IS NOT NULL OR n.in_doubt, CASE
            WHEN newest.id = n.template_id THEN 'on_newest'
            WHEN n.first_started_at IS NULL AND NOT n.in_doubt THEN 'moved'
            ELSE 'cannot_move'
        END)::template_move
        FROM unnest(verdicts) AS judged
        JOIN notifications AS n ON by_key(n.id, judged.id)
        JOIN templates AS pinned ON by_key(pinned.id, n.template_id)
        CROSS JOIN newest_template(pinned.name) AS newest
        WHERE judged.verdict IN ('done', 'done_in_doubt')
    );
BEGIN
    IF NOT dry_run THEN
        WITH moved AS (
            UPDATE notifications AS n
            SET template_id = newest.id, size = n.size - pinned.size + newest.size
            FROM unnest(moves) AS move, templates AS pinned, templates AS newest
            WHERE move.verdict = 'moved'
                AND by_key(n.id, move.id)
                AND by_key(pinned.id, n.template_id)
                AND by_key(newest.id, move.template_id)
            RETURNING n.id, newest.name, pinned.version AS was, newest.version
        )
        INSERT INTO evidence (at, notification_id, event, detail)
        SELECT clock(), id, 'template.moved', jsonb_build_object(
            'template', name, 'from_version', was, 'to_version', version,
            'actor', actor, 'note', note
        )
        FROM moved;
    END IF;
    RETURN QUERY SELECT * FROM unnest(moves);
END $$;

-- Retention by data class. A call removes one small batch of one class, and passes over what
-- another worker is doing. A new class is a function here, a line in retain(), and a line in
-- `RetentionSettings.periods`.

-- Up to about `batch` notifications that ended before `cutoff` and that this class has not seen.
-- The mark moves past them, so the cost follows the new mail and not the history.
CREATE FUNCTION next_ended_mail(class text, cutoff timestamptz, batch integer) RETURNS uuid[]
LANGUAGE plpgsql AS $$
DECLARE
    mark retention_marks;
    ended uuid[] := '{}';
    ids uuid[];
    reached timestamptz;
BEGIN
    -- A closing commits a moment after its time, and must not land behind the mark.
    cutoff := least(cutoff, clock() - '1 minute'::interval);
    FOR mark IN
        SELECT * FROM retention_marks WHERE data_class = class FOR NO KEY UPDATE SKIP LOCKED
    LOOP
        SELECT array_agg(id), max(closed_at) INTO ids, reached
        FROM (
            SELECT id, closed_at
            FROM notifications
            WHERE state = mark.state AND closed_at > mark.passed AND closed_at <= cutoff
            ORDER BY closed_at
            FETCH FIRST (batch) ROWS WITH TIES
        ) AS oldest;
        CONTINUE WHEN ids IS NULL;

        UPDATE retention_marks SET passed = reached WHERE data_class = class AND state = mark.state;
        ended := ended || ids;
    END LOOP;
    RETURN ended;
END $$;

CREATE FUNCTION remove_contents(ids uuid[]) RETURNS integer
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM contents WHERE id = ANY (ids);
    RETURN cardinality(ids);
END $$;

CREATE FUNCTION release_attachments(ids uuid[]) RETURNS integer
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM attachment_uses WHERE notification_id = ANY (ids);
    RETURN cardinality(ids);
END $$;

-- Leaves only the identity. Every table that goes with the evidence has a line at the end.
CREATE FUNCTION purge_mail(ids uuid[], cutoff timestamptz) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    purged uuid[];
BEGIN
    -- A late proof of acceptance may have closed one of them anew.
    WITH gone AS (
        DELETE FROM notifications
        WHERE id = ANY (ids) AND (closed_at <= cutoff) IS TRUE
        RETURNING id, recipient_hashes
    ), unfindable AS (
        -- A subquery for each pair, as a join may walk the whole index for each notification.
        DELETE FROM recipients
        WHERE ctid = ANY (ARRAY(
            SELECT (SELECT ctid FROM recipients WHERE (address_hash, notification_id) = (hash, id))
            FROM gone, unnest(recipient_hashes) AS hash
        ))
    )
    SELECT coalesce(array_agg(id), '{}') INTO purged FROM gone;

    PERFORM remove_contents(purged), release_attachments(purged);
    DELETE FROM evidence WHERE notification_id = ANY (purged);
    DELETE FROM deliveries WHERE notification_id = ANY (purged);
    RETURN cardinality(ids);
END $$;

-- The row lock settles a race with a replay: whichever comes second finds no dead letter.
CREATE FUNCTION give_up_quarantined(cutoff timestamptz, batch integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    closings CONSTANT closing[] := ARRAY(
        SELECT (id, 'failed', 'quarantine_expired', NULL)::closing
        FROM notifications
        WHERE state = 'quarantined' AND closed_at <= cutoff
        ORDER BY closed_at
        LIMIT batch
        FOR NO KEY UPDATE SKIP LOCKED
    );
BEGIN
    PERFORM close_mail(closings, '{"actor": "retention"}');
    RETURN cardinality(closings);
END $$;

-- Debezium reads the WAL, so it needs no row, however far behind it is.
CREATE FUNCTION prune_outbox(cutoff timestamptz, batch integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    removed integer;
BEGIN
    DELETE FROM outbox
    WHERE id = ANY (ARRAY(
        SELECT id
        FROM outbox
        WHERE id = ANY (ARRAY(SELECT id FROM outbox ORDER BY id LIMIT batch))
            AND created_at <= cutoff
        FOR UPDATE SKIP LOCKED
    ));
    GET DIAGNOSTICS removed = ROW_COUNT;
    RETURN removed;
END $$;

CREATE FUNCTION prune(rows regclass, time_column name, cutoff timestamptz, batch integer)
RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    removed integer;
BEGIN
    EXECUTE format(
        'DELETE FROM %1$s
        WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM %1$s WHERE %2$I <= $1 LIMIT $2 FOR UPDATE SKIP LOCKED
        ))',
        rows, time_column
    ) USING cutoff, batch;
    GET DIAGNOSTICS removed = ROW_COUNT;
    RETURN removed;
END $$;

CREATE FUNCTION prune_activity(cutoff timestamptz, batch integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    -- These have a row for every tenant, and reports read only their last 15 minutes.
    by_tenant CONSTANT text[] := '{retried}';
    pruned text := '';
    before timestamptz;
    removed integer;
    total integer := 0;
BEGIN
    LOOP
        SELECT measure INTO pruned FROM activity WHERE measure > pruned ORDER BY measure LIMIT 1;
        EXIT WHEN NOT FOUND;
        before := CASE WHEN pruned = ANY (by_tenant) THEN clock() - '2 h'::interval ELSE cutoff END;
        DELETE FROM activity
        WHERE ctid = ANY (ARRAY(
            SELECT ctid
            FROM activity
            WHERE measure = pruned AND minute < before
            LIMIT batch
            FOR UPDATE SKIP LOCKED
        ));
        GET DIAGNOSTICS removed = ROW_COUNT;
        total := total + removed;
    END LOOP;
    RETURN total;
END $$;

-- Returns how many it dealt with. `batch` or more means that others may be waiting.
CREATE FUNCTION retain(class text, seconds float8, batch integer) RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    cutoff CONSTANT timestamptz := clock() - make_interval(secs => seconds);
BEGIN
    CASE class
    WHEN 'quarantine' THEN RETURN give_up_quarantined(cutoff, batch);
    WHEN 'content' THEN RETURN remove_contents(next_ended_mail(class, cutoff, batch));
    WHEN 'attachments' THEN RETURN release_attachments(next_ended_mail(class, cutoff, batch));
    WHEN 'evidence' THEN RETURN purge_mail(next_ended_mail(class, cutoff, batch), cutoff);
    WHEN 'outbox' THEN RETURN prune_outbox(cutoff, batch);
    WHEN 'unreadable_records' THEN RETURN prune('unreadable_records', 'at', cutoff, batch);
    WHEN 'recipient_uses' THEN RETURN prune('recipient_uses', 'expires_at', cutoff, batch);
    WHEN 'webhook_ids' THEN RETURN prune('webhook_ids', 'at', cutoff, batch);
    WHEN 'activity' THEN RETURN prune_activity(cutoff, batch);
    END CASE;
END $$;

-- Shaped like the calls in worker_calls.sql, for the same reasons.
CREATE PROCEDURE worker_retain(class text, seconds float8, batch integer, OUT answer integer)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    answer := sendonce.retain(class, seconds, batch);
    COMMIT;
END $$;

-- What the database knows about stored objects: who needs them, and since when they are leaving.
-- A path is `<hash of the tenant>/<digest>`, as object_path() in outbox/attachments.py makes it.

CREATE FUNCTION object_path(tenant text, digest text) RETURNS text
LANGUAGE sql STABLE
RETURN left(encode(sha256(convert_to(tenant, 'UTF8')), 'hex'), 32) || '/' || digest;

-- Open, quarantined and recently closed mail all have their rows in `attachment_uses`.
CREATE FUNCTION is_object_used(path text, apart_from uuid[] DEFAULT '{}') RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (
        SELECT
        FROM attachment_uses AS use
        JOIN notifications AS n ON by_key(n.id, use.notification_id)
        WHERE use.digest = split_part(path, '/', 2)
            AND use.notification_id NOT IN (SELECT unnest(apart_from))
            AND object_path(n.tenant, use.digest) = path
    );
END $$;

-- The lock shows enqueues that have not committed, and the look after it those that just have.
-- The caller commits before it turns to the store.
CREATE FUNCTION may_delete_object(path text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    IF is_object_used(path) THEN
        RETURN false;
    ELSIF NOT pg_try_advisory_xact_lock(1936027236, attachment_lock(split_part(path, '/', 2))) THEN
        RETURN false;
    END IF;
    RETURN NOT is_object_used(path);
END $$;

-- One step of a worker's round through the store. Each keeps other workers away for an hour.
--   begin    the time, if a round is due, and otherwise null
--   leave    those of `paths` that nothing uses. Their grace begins
--   expire   those of `paths` that may be deleted now
--   forget   `paths` are deleted
--   end
CREATE FUNCTION object_round(step text, paths text[]) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    grace CONSTANT interval := '1 hour';
    moment CONSTANT timestamptz := clock();
BEGIN
    UPDATE object_rounds
    SET next_at = moment + '1 hour'
    WHERE only_row AND (step <> 'begin' OR next_at <= moment);

    CASE step
    WHEN 'begin' THEN
        RETURN CASE WHEN FOUND THEN to_jsonb(date_part('epoch', moment)) END;
    WHEN 'leave' THEN
        paths := ARRAY(SELECT path FROM unnest(paths) AS path WHERE NOT is_object_used(path));
        INSERT INTO leaving_objects SELECT unnest(paths), moment
        ON CONFLICT (path) DO UPDATE SET since = moment;
    WHEN 'expire' THEN
        INSERT INTO leaving_objects SELECT unnest(paths), moment ON CONFLICT DO NOTHING;
        paths := ARRAY(
            SELECT path FROM leaving_objects WHERE path = ANY (paths) AND since <= moment - grace
        );
        paths := ARRAY(SELECT path FROM unnest(paths) AS path WHERE may_delete_object(path));
    WHEN 'forget' THEN
        DELETE FROM leaving_objects WHERE path = ANY (paths);
    WHEN 'end' THEN
        -- Mostly objects that went some other way. One that is still there gets a new grace.
        DELETE FROM leaving_objects WHERE since < moment - '30 days'::interval;
    END CASE;
    RETURN to_jsonb(paths);
END $$;

CREATE PROCEDURE worker_object_round(step text, paths text[], OUT answer jsonb)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    answer := sendonce.object_round(step, paths);
    COMMIT;
END $$;

-- Finding a recipient's mail, and erasing what it said.

CREATE FUNCTION address_hashes(spellings text[]) RETURNS uuid[]
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    RETURN ARRAY(
        SELECT recipient_hash(secret, spelling)
        FROM secret, unnest(spellings) WITH ORDINALITY AS given (spelling, number)
        GROUP BY 1
        ORDER BY min(number)
    );
END $$;

-- Returns how many were pending and how many still had content. Safe to repeat.
CREATE FUNCTION erase_mail(
    ids uuid[], dry_run boolean, actor text, note text, OUT cancelled integer, OUT emptied integer
)
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    decision CONSTANT jsonb := jsonb_build_object('actor', actor, 'note', note);
    mail CONSTANT notifications[] := ARRAY(
        SELECT n FROM notifications AS n WHERE id = ANY (ids) ORDER BY id FOR NO KEY UPDATE
    );
    pending CONSTANT closing[] := ARRAY(
        SELECT (id, 'cancelled', 'recipient_erased', NULL)::closing
        FROM unnest(mail)
        WHERE state IN ('queued', 'attempting', 'quarantined')
    );
BEGIN
    PERFORM limit_idling();
    cancelled := cardinality(pending);
    emptied := count(*) FROM contents WHERE id = ANY (ids);
    IF dry_run THEN
        RETURN;
    END IF;

    -- A request may be on the wire. Closing takes its worker's lease, so there is no retry and no
    -- provider's prose is stored, and an acceptance still counts.
    UPDATE notifications
    SET in_doubt = true
    WHERE id = ANY (ARRAY(SELECT id FROM unnest(mail) WHERE attempt_id IS NOT NULL));
    PERFORM close_mail(pending, decision);
    PERFORM remove_contents(ids), release_attachments(ids);

    INSERT INTO evidence (at, notification_id, event, detail)
    SELECT clock(), n.id, 'message.erased', decision
    FROM unnest(mail) AS n
    WHERE NOT EXISTS (
        SELECT FROM evidence WHERE by_key(notification_id, n.id) AND event = 'message.erased'
    );
END $$;

-- The stored objects of this mail, and whether other mail uses them. The evidence names them, so
-- a second erasure finds what the first could not delete.
CREATE FUNCTION objects_of(ids uuid[]) RETURNS TABLE (path text, shared boolean)
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    RETURN QUERY
    SELECT bound.path, is_object_used(bound.path, apart_from => ids)
    FROM (
        SELECT DISTINCT object_path(n.tenant, detail ->> 'digest')
        FROM notifications AS n
        JOIN evidence ON by_key(notification_id, n.id)
        WHERE n.id = ANY (ids) AND event = 'attachment.bound' AND detail ? 'stored'
    ) AS bound (path);
END $$;

-- A suppression stays in force, by its hash alone. `of_tenant` is null for all tenants.
CREATE FUNCTION record_erasure(
    hashes uuid[], of_tenant text, mails integer, actor text, note text
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    of_tenant := clean_name(of_tenant);
    UPDATE suppressions
    SET hint = NULL
    WHERE address_hash = ANY (hashes) AND (of_tenant IS NULL OR tenant = of_tenant);

    INSERT INTO changes (event, subject, actor, note, detail)
    VALUES ('recipient.erased', hashes[1], actor, note, jsonb_strip_nulls(
        jsonb_build_object('tenant', of_tenant, 'notifications', mails)
    ));
END $$;

-- Tokens for the HTTP API and the console. Only their hashes are stored.

-- `grants` holds the columns that say what the token may do.
CREATE FUNCTION create_token(token text, hash bytea, grants jsonb, actor text, note text)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    wanted tokens := jsonb_populate_record(NULL::tokens, grants);
BEGIN
    wanted.name := required_name('name', token, 128);
    wanted.tenant := CASE WHEN wanted.kind = 'tenant' THEN checked_tenant(wanted.tenant) END;
    wanted.hash := hash;
    wanted.created_at := clock();
    INSERT INTO tokens SELECT wanted.* ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        PERFORM reject('That name', 'is taken. Revoke its token first, or choose another name.');
    END IF;

    INSERT INTO changes (event, subject, actor, note, detail)
    VALUES ('token.created', wanted.name, actor, note, jsonb_strip_nulls(grants));
END $$;

-- False if no token in use has this name.
CREATE FUNCTION revoke_token(token text, actor text, note text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    token := clean_name(token);
    UPDATE tokens SET revoked_at = clock() WHERE name = token AND revoked_at IS NULL;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    INSERT INTO changes (event, subject, actor, note) VALUES ('token.revoked', token, actor, note);
    RETURN true;
END $$;

-- A procedure for the reasons given in worker_calls.sql.
CREATE PROCEDURE server_find_token(wanted bytea, OUT answer jsonb)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SELECT to_jsonb(tokens) - '{hash,created_at,revoked_at}'::text[] INTO answer
    FROM sendonce.tokens
    WHERE hash = wanted AND revoked_at IS NULL;
END $$;

CREATE FUNCTION begin_session(token bytea, session bytea, lifetime interval) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    INSERT INTO sessions (hash, token_hash, ends_at)
    SELECT session, hash, clock() + lifetime
    FROM tokens
    WHERE hash = token AND kind = 'operator' AND revoked_at IS NULL;
    IF FOUND THEN
        DELETE FROM sessions WHERE ends_at <= clock();
    END IF;
END $$;

CREATE FUNCTION end_session(session bytea) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    DELETE FROM sessions WHERE hash = session;
END $$;

-- What the HTTP API calls. Many callers share one transaction, so each submission gets a verdict
-- of its own, and none can fail or hold up the others.

-- Submissions a second. Infinity is no limit.
CREATE FUNCTION submission_rate(tenant text) RETURNS float8
LANGUAGE sql STABLE
RETURN coalesce(
    (SELECT submission_rate FROM tenants WHERE name = tenant),
    (SELECT submission_rate FROM tenants WHERE name = '*'),
    'Infinity'
);

-- Locks and refills the meters of those tenants that have a limit: {"acme": 2.5}.
-- A bucket holds one second of the rate, and at least one submission.
CREATE FUNCTION lock_submission_meters(named text[]) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    balances jsonb;
BEGIN
    WITH locked AS (
        INSERT INTO submission_meters AS meter (tenant, balance, counted_at)
        SELECT tenant, greatest(1, rate), clock()
        FROM (SELECT DISTINCT unnest(named)) AS one (tenant), submission_rate(tenant) AS rate
        WHERE rate < 'Infinity'
        ORDER BY tenant
        ON CONFLICT (tenant) DO UPDATE
        SET balance = refilled(
                meter.balance, meter.counted_at, submission_rate(meter.tenant), excluded.balance,
                greatest(meter.counted_at, excluded.counted_at)
            ),
            counted_at = greatest(meter.counted_at, excluded.counted_at)
        RETURNING tenant, balance
    )
    SELECT jsonb_object_agg(tenant, balance) INTO balances FROM locked;
    RETURN coalesce(balances, '{}');
END $$;

-- One verdict for each submission. Halving finds a key that an open transaction holds, or a mail
-- that cannot be stored, with few subtransactions.
CREATE FUNCTION store_each(keys secret, submissions submission[]) RETURNS jsonb[]
LANGUAGE plpgsql SET lock_timeout = '2ms' AS $$
DECLARE
    half integer := cardinality(submissions) / 2;
    first_half jsonb[];
BEGIN
    BEGIN
        RETURN ARRAY(
            SELECT jsonb_build_object('id', id, 'verdict', CASE
                WHEN created THEN 'created' WHEN conflict THEN 'conflict' ELSE 'repeat'
            END)
            FROM store_submissions(keys, submissions)
        );
    EXCEPTION
        WHEN lock_not_available OR deadlock_detected THEN
            IF half = 0 THEN
                RETURN ARRAY['{"verdict": "held"}'::jsonb];
            END IF;
        WHEN data_exception OR program_limit_exceeded THEN
            IF half = 0 THEN
                RETURN ARRAY['{"verdict": "invalid"}'::jsonb];
            END IF;
    END;
    first_half := store_each(keys, submissions[:half]);
    RETURN first_half || store_each(keys, submissions[half + 1:]);
END $$;

-- `documents` are items as for enqueue_many. One with `repeat_only` is refused if its key is new.
-- A repeat spends no budget.
CREATE FUNCTION submit(named_tenants text[], documents text[]) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    keys secret;
    balances jsonb;
    balance float8;
    item jsonb;
    checked submission;
    admitted submission[] := '{}';
    admitted_ids uuid[] := '{}';
    places integer[] := '{}';
    stored jsonb[];
    verdicts jsonb[] := array_fill(NULL::jsonb, ARRAY[cardinality(documents)]);
BEGIN
    SELECT * INTO keys FROM secret;
    balances := lock_submission_meters(named_tenants);

    FOR place IN 1 .. cardinality(documents) LOOP
        BEGIN
            item := documents[place]::jsonb;
            checked := checked_submission(
                keys, item ->> 'key', item -> 'email', named_tenants[place],
                newest_policy(item ->> 'policy'),
                (item ->> 'send_at')::timestamptz, (item ->> 'expires_at')::timestamptz,
                item ->> 'group_name', item ->> 'correlation_id', item -> 'access'
            );
        EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
            -- Only our own messages are known not to quote the mail.
            verdicts[place] := jsonb_build_object(
                'verdict', 'invalid', 'problem', substring(SQLERRM FROM '^sendonce: (.*)')
            );
            CONTINUE;
        END;

        balance := balances ->> checked.tenant;
        IF balance IS NOT NULL OR item ? 'repeat_only' THEN
            IF checked.id = ANY (admitted_ids)
                OR EXISTS (SELECT FROM identities WHERE id = checked.id)
            THEN
                NULL;
            ELSIF item ? 'repeat_only' THEN
                verdicts[place] := '{"verdict": "no_repeat"}';
            ELSIF balance < 1 THEN
                verdicts[place] := jsonb_build_object(
                    'verdict', 'over_budget',
                    'wait_seconds', (1 - balance) / submission_rate(checked.tenant)
                );
            ELSE
                balances := balances || jsonb_build_object(checked.tenant, balance - 1);
            END IF;
        END IF;
        CONTINUE WHEN verdicts[place] IS NOT NULL;
        admitted := array_append(admitted, checked);
        admitted_ids := array_append(admitted_ids, checked.id);
        places := array_append(places, place);
    END LOOP;

    IF cardinality(admitted) > 0 THEN
        stored := store_each(keys, admitted);
        FOR number IN 1 .. cardinality(places) LOOP
            verdicts[places[number]] := stored[number];
        END LOOP;
    END IF;

    UPDATE submission_meters AS meter
    SET balance = meter.balance - (
        SELECT count(*)
        FROM unnest(named_tenants, verdicts) AS one (tenant, verdict)
        WHERE one.tenant = meter.tenant AND verdict ->> 'verdict' = 'created'
    )
    WHERE meter.tenant = ANY (ARRAY(SELECT jsonb_object_keys(balances)));
    RETURN to_jsonb(verdicts);
END $$;

CREATE FUNCTION cancel_by_id(wanted uuid, of_tenant text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM notifications WHERE id = wanted AND tenant = of_tenant) THEN
        RETURN false;
    END IF;
    INSERT INTO cancellations (target, at)
    SELECT wanted, clock()
    WHERE NOT EXISTS (SELECT FROM cancellations WHERE target = wanted);
    RETURN true;
END $$;

-- The rest are procedures for the reasons given in worker_calls.sql.

CREATE PROCEDURE server_submit(tenants text[], documents text[], OUT answer jsonb)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    answer := sendonce.submit(tenants, documents);
    COMMIT;
END $$;

CREATE PROCEDURE server_cancel(wanted uuid, of_tenant text, OUT answer boolean)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    answer := sendonce.cancel_by_id(wanted, of_tenant);
    COMMIT;
END $$;

CREATE PROCEDURE server_describe(wanted uuid, of_tenant text, OUT answer jsonb)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET LOCAL timezone = 'UTC';
    SELECT to_jsonb(status) || jsonb_build_object('timeline', ARRAY(
        SELECT to_jsonb(timeline) FROM sendonce.timeline
        WHERE notification_id = wanted
        ORDER BY sequence
    ), 'deliveries', ARRAY(
        SELECT jsonb_build_object('recipient', recipient, 'status', deliveries.status)
        FROM sendonce.deliveries
        WHERE notification_id = wanted
        ORDER BY recipient
    ))
    INTO answer
    FROM sendonce.status
    WHERE id = wanted AND tenant = of_tenant;
END $$;

-- After a restore from backup: whatever was unsettled then may have gone out since.

-- Every worker that ran when the backup was taken held this credential. During a rotation some
-- did not, and mail may have gone out under either key.
CREATE FUNCTION credential_is_known(fingerprint text) RETURNS boolean
LANGUAGE sql STABLE
RETURN (
    SELECT coalesce(bool_and(fingerprint = ANY (fingerprints)), false)
    FROM workers
    WHERE swept_at >= (SELECT max(swept_at) FROM workers) - interval '15 seconds'
);

-- Where a notification may have gone, and until when repeating it there is safe.
CREATE TYPE suspicion AS (
    id uuid, provider text, fingerprint text, key_expires_at timestamptz, unsafe_because text
);

CREATE FUNCTION suspect(mail notifications[], worker jsonb, moment timestamptz) RETURNS suspicion[]
LANGUAGE plpgsql AS $$
DECLARE
    gates CONSTANT gate[] := gates(worker, moment);
    known CONSTANT text[] := ARRAY(
        SELECT fingerprint FROM unnest(gates) WHERE credential_is_known(fingerprint)
    );
    default_route CONSTANT text[] := ARRAY(SELECT provider FROM unnest(gates) WHERE is_default);
BEGIN
    RETURN ARRAY(
        SELECT (
            n.id,
            way.route[1],
            CASE WHEN n.in_doubt THEN n.fingerprint ELSE gate.fingerprint END,
            CASE
                WHEN unsafe.because IS NULL THEN n.created_at + gate.key_window
                ELSE least(n.created_at, moment)
            END,
            unsafe.because
        )::suspicion
        FROM unnest(mail) AS n
        CROSS JOIN route_in_force(route_of(n), n.tenant) AS in_force
        CROSS JOIN coalesce(in_force.route, default_route) AS way (route)
        LEFT JOIN unnest(gates) AS gate ON gate.provider = way.route[1]
        CROSS JOIN LATERAL (
            SELECT CASE
                WHEN cardinality(way.route) > 1 THEN 'several_providers'
                WHEN gate.key_window = '0' THEN 'provider_without_keys'
                WHEN gate.fingerprint IS NULL
                    OR gate.fingerprint <> ALL (known)
                    OR n.in_doubt AND n.fingerprint <> gate.fingerprint
                    THEN 'unknown_credential'
            END
        ) AS unsafe (because)
    );
END $$;

-- Puts one batch in doubt, and closes what cannot be repeated safely. A repeat changes nothing.
-- Returns how many are left to `retry`, were `closed` now, and were `dead_letters` already.
CREATE FUNCTION doubt_restored_mail(ids uuid[], worker jsonb, actor text) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    moment CONSTANT timestamptz := clock();
    mail CONSTANT notifications[] := ARRAY(
        SELECT n
        FROM notifications AS n
        WHERE id = ANY (ids)
            AND state::text IN ('queued', 'attempting', 'quarantined')
            AND (send_at IS NULL OR send_at <= moment)
        ORDER BY id
        FOR NO KEY UPDATE
    );
    suspicions CONSTANT suspicion[] := suspect(mail, worker, moment);
    open_mail notifications[];
    retried integer;
BEGIN
    INSERT INTO evidence (at, notification_id, event, detail)
    SELECT moment, id, 'attempt.finished', jsonb_build_object(
        'attempt_id', attempt_id, 'outcome', 'unknown', 'reason', 'database_restored'
    )
    FROM unnest(mail)
    WHERE attempt_id IS NOT NULL;

    WITH marked AS (
        UPDATE notifications AS n
        SET in_doubt = true,
            risk_accepted = false,
            provider = suspicion.provider,
            fingerprint = suspicion.fingerprint,
            key_expires_at = least(
                suspicion.key_expires_at, CASE WHEN n.in_doubt THEN n.key_expires_at END
            ),
            state = CASE n.state WHEN 'attempting' THEN 'queued' ELSE n.state END,
            place = CASE n.place WHEN 'lane' THEN 'timer' ELSE n.place END,
            due_at = CASE n.state WHEN 'attempting' THEN moment ELSE n.due_at END,
            lane_id = NULL,
            claim_token = NULL,
            attempt_id = NULL
        FROM unnest(suspicions) AS suspicion
        WHERE by_key(n.id, suspicion.id) AND (
            NOT n.in_doubt
            OR n.risk_accepted
            OR n.key_expires_at > suspicion.key_expires_at
            OR n.claim_token IS NOT NULL
            OR n.lane_id IS NOT NULL
        )
        RETURNING n.id, n.provider, n.fingerprint, n.key_expires_at, suspicion.unsafe_because
    )
    INSERT INTO evidence (at, notification_id, event, detail)
    SELECT moment, id, 'message.restored', jsonb_strip_nulls(jsonb_build_object(
        'actor', actor,
        'in_doubt', true,
        'provider', provider,
        'fingerprint', fingerprint,
        'key_expires_at', key_expires_at,
        'unsafe_because', unsafe_because
    ))
    FROM marked;

    open_mail := ARRAY(
        SELECT n
        FROM unnest(suspicions) AS suspicion
        JOIN notifications AS n ON by_key(n.id, suspicion.id)
        WHERE n.state::text = 'queued'
    );
    retried := cardinality(still_wanted(open_mail, worker));
    RETURN jsonb_build_object(
        'retry', retried,
        'closed', cardinality(open_mail) - retried,
        'dead_letters', cardinality(mail) - cardinality(open_mail)
    );
END $$;

-- Operators' pauses stay, and so does `workers`, by which a repeat judges credentials.
CREATE FUNCTION finish_restore(counts jsonb, actor text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    PERFORM lock_budgets();
    DELETE FROM lanes
    WHERE NOT EXISTS (SELECT FROM notifications WHERE place = 'lane' AND lane_id = lanes.id);
    DELETE FROM turns WHERE NOT EXISTS (SELECT FROM lanes WHERE turn_id = turns.id);
    DELETE FROM provider_troubles;

    INSERT INTO changes (event, subject, actor, detail)
    SELECT 'database.restored', namespace, finish_restore.actor, counts FROM installation;
END $$;

-- A record that is no mail, to prove the way from the outbox to Kafka. It lands in the heartbeat
-- topic, which no worker reads. Debezium reads the insert from the WAL, so the row need not stay.
CREATE FUNCTION probe_stream(token uuid) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    row_id bigint;
BEGIN
    INSERT INTO outbox (created_at, topic, key, payload)
    VALUES (clock(), 'heartbeat', token::text, '{"version": 1, "probe": true}')
    RETURNING id INTO row_id;
    DELETE FROM outbox WHERE id = row_id;
END $$;

-- Settings for every function that runs with its owner's rights, and so for all that it calls.
--
-- The fixed search path keeps a caller's objects out. The rest fixes the plans: a queue goes from
-- empty to millions of rows between two ANALYZE runs, and a scan that was cheap when it was
-- planned would then stall every claim. All of these functions reach their rows by index.
DO $$
DECLARE
    routine regprocedure;
BEGIN
    FOR routine IN
        SELECT oid FROM pg_proc
        WHERE pronamespace = 'sendonce'::regnamespace AND prosecdef AND proconfig IS NULL
    LOOP
        EXECUTE format(
            'ALTER FUNCTION %s
                SET search_path = sendonce, pg_temp
                SET plan_cache_mode = force_generic_plan
                SET enable_seqscan = off
                SET enable_bitmapscan = off
                SET enable_hashjoin = off
                SET enable_mergejoin = off
                SET enable_material = off
                SET jit = off',
            routine
        );
    END LOOP;
END $$;

REVOKE ALL ON ALL ROUTINES IN SCHEMA sendonce FROM PUBLIC;
