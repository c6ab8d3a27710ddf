-- Where budgets stand, and who waits for them.

-- A token bucket: 'tenant NAME' or 'provider NAME'. Until its first use it is full.
CREATE TABLE meters (
    name           text PRIMARY KEY,
    tokens         float8,
    counted_at     timestamptz,
    reserved_until timestamptz,                -- no claim before this
    started_today  bigint NOT NULL DEFAULT 0,  -- on the UTC day of counted_at
    claimed        bigint NOT NULL DEFAULT 0   -- ever
) WITH (fillfactor = 30);

-- Mail that waits for the same things. limits/queues.sql says why no row is unique.
CREATE TABLE queues (
    id            bigint,
    tenant        text NOT NULL,
    priority      priority NOT NULL,
    sender_domain text NOT NULL,
    route         text[],  -- its policy's; see route_in_force()
    bound_to      text,    -- in doubt: the only fingerprint, or after a replay provider, it may use
    refused_by    text,
    has_failed    boolean NOT NULL,
    is_large      boolean NOT NULL,
    lost_leases   integer NOT NULL,
    served_at     timestamptz,
    due_at        timestamptz  -- when its first mail is due, or it was last served if that is later
);

CREATE INDEX queues_by_id ON queues (id);
-- To use this index or turns_by_tenant, a query must compare the hash, as same_turn() does.
CREATE INDEX queues_in_line ON queues (hashtext(tenant), priority, due_at);
CREATE INDEX queues_that_failed ON queues (tenant) WHERE has_failed;
CREATE INDEX queues_in_doubt ON queues (due_at) WHERE bound_to IS NOT NULL;
ALTER TABLE queues REPLICA IDENTITY FULL;

-- A tenant's place in line, for as long as it has a queue of this priority.
CREATE TABLE turns (
    tenant    text NOT NULL,
    priority  priority NOT NULL,
    served_at timestamptz,
    due_at    timestamptz  -- when its first queue is due and it has budget
);

CREATE INDEX turns_by_tenant ON turns (hashtext(tenant));
-- Every committed turn has a due time. The condition keeps a search by tenant off this index.
CREATE INDEX turns_in_line ON turns (priority, due_at) WHERE due_at IS NOT NULL;
ALTER TABLE turns REPLICA IDENTITY FULL;

-- Failures with no acceptance since: of a credential, of one sender domain there, or of one
-- worker's connections to it. They hold mail from `paused_at` on.
CREATE TABLE pauses (
    fingerprint   text NOT NULL,
    sender_domain text NOT NULL DEFAULT '',
    worker_name   text NOT NULL DEFAULT '',
    provider      text NOT NULL,
    outcome       text NOT NULL,  -- of the latest failure, as is the reason
    reason        text NOT NULL,
    weight        integer NOT NULL DEFAULT 0,
    tenants       text[],         -- the first five whose mail failed
    spared        text[] NOT NULL DEFAULT '{}',
    failing_since timestamptz NOT NULL,
    failed_at     timestamptz NOT NULL,
    paused_at     timestamptz,
    probe_at      timestamptz,    -- when fresh mail has its next round of probes
    probed_by     text[],         -- the tenants that have tried in its last round
    rounds        integer NOT NULL DEFAULT 0,
    retry_at      timestamptz,    -- like probe_at, for mail that has failed before
    retried_by    text[],         -- like probed_by, for that mail
    check_at      timestamptz,    -- when to ask without mail
    is_down       boolean NOT NULL DEFAULT false,  -- that failed too
    is_reported   boolean NOT NULL DEFAULT false,
    PRIMARY KEY (fingerprint, sender_domain, worker_name)
);

-- Batches in doubt.
CREATE TABLE batches (
    id         uuid PRIMARY KEY,
    members    uuid[] NOT NULL,
    failures   integer NOT NULL,
    sends_one  boolean NOT NULL,  -- next time, to find out whether the provider has the rest
    expires_at timestamptz NOT NULL
);

-- Claims that a worker gave up on without an answer.
CREATE TABLE abandoned_claims (
    token uuid PRIMARY KEY,
    at    timestamptz NOT NULL
);

CREATE TABLE submission_meters (
    tenant     text PRIMARY KEY,
    balance    float8 NOT NULL,
    counted_at timestamptz NOT NULL
) WITH (fillfactor = 50);

-- Mail that passed a policy's recipient limit, until the window has moved past it.
CREATE TABLE recipient_uses (
    scope      uuid NOT NULL,  -- a hash of tenant, policy name and address
    expires_at timestamptz NOT NULL,
    ref        uuid            -- of mail with a replace_key
);

CREATE INDEX recipient_uses_by_scope ON recipient_uses (scope, expires_at);
CREATE INDEX recipient_uses_by_expiry ON recipient_uses (expires_at);
