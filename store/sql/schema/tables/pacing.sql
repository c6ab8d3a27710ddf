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
