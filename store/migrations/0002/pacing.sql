DROP TABLE lanes, turns;

CREATE TABLE meters (
    name           text PRIMARY KEY,
    tokens         float8,
    counted_at     timestamptz,
    reserved_until timestamptz,
    started_today  bigint NOT NULL DEFAULT 0,
    claimed        bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 30);

CREATE TABLE queues (
    id            bigint,
    tenant        text NOT NULL,
    priority      priority NOT NULL,
    sender_domain text NOT NULL,
    route         text[],
    bound_to      text,
    refused_by    text,
    has_failed    boolean NOT NULL,
    is_large      boolean NOT NULL,
    lost_leases   integer NOT NULL,
    served_at     timestamptz,
    due_at        timestamptz
);

CREATE INDEX queues_by_id ON queues (id);
CREATE INDEX queues_in_line ON queues (hashtext(tenant), priority, due_at);
CREATE INDEX queues_that_failed ON queues (tenant) WHERE has_failed;
CREATE INDEX queues_in_doubt ON queues (due_at) WHERE bound_to IS NOT NULL;
ALTER TABLE queues REPLICA IDENTITY FULL;

CREATE TABLE turns (
    tenant    text NOT NULL,
    priority  priority NOT NULL,
    served_at timestamptz,
    due_at    timestamptz
);

CREATE INDEX turns_by_tenant ON turns (hashtext(tenant));
CREATE INDEX turns_in_line ON turns (priority, due_at) WHERE due_at IS NOT NULL;
ALTER TABLE turns REPLICA IDENTITY FULL;

CREATE TABLE pauses (
    fingerprint   text NOT NULL,
    sender_domain text NOT NULL DEFAULT '',
    worker_name   text NOT NULL DEFAULT '',
    provider      text NOT NULL,
    outcome       text NOT NULL,
    reason        text NOT NULL,
    weight        integer NOT NULL DEFAULT 0,
    tenants       text[],
    spared        text[] NOT NULL DEFAULT '{}',
    failing_since timestamptz NOT NULL,
    failed_at     timestamptz NOT NULL,
    paused_at     timestamptz,
    probe_at      timestamptz,
    probed_by     text[],
    rounds        integer NOT NULL DEFAULT 0,
    retry_at      timestamptz,
    retried_by    text[],
    check_at      timestamptz,
    is_down       boolean NOT NULL DEFAULT false,
    is_reported   boolean NOT NULL DEFAULT false,
    PRIMARY KEY (fingerprint, sender_domain, worker_name)
);

CREATE TABLE abandoned_claims (
    token uuid PRIMARY KEY,
    at    timestamptz NOT NULL
);

CREATE TABLE batches (
    id         uuid PRIMARY KEY,
    members    uuid[] NOT NULL,
    failures   integer NOT NULL,
    sends_one  boolean NOT NULL,
    expires_at timestamptz NOT NULL
);

ALTER TABLE recipient_uses ADD ref uuid;

-- settings.sql runs after this file, and drops the columns of `providers` that are read here.
INSERT INTO meters (name, tokens, counted_at, started_today)
SELECT 'tenant ' || tenant, start_tokens, counted_at, started_today FROM tenant_meters
UNION ALL
SELECT 'provider ' || name, start_tokens, least(counted_at, clock()), 0 FROM providers;

-- These pauses held every tenant, as one does once five have failed.
INSERT INTO pauses (
    fingerprint, sender_domain, provider, outcome, reason, weight, tenants,
    failing_since, failed_at, paused_at, probe_at, retry_at, is_reported
)
SELECT
    fingerprint, sender_domain, provider, 'blocked', reason, 10, '{1,2,3,4,5}',
    failing_since, failed_at, paused_at, probe_at, probe_at, true
FROM provider_troubles
WHERE probe_at IS NOT NULL;

DROP TABLE tenant_meters, provider_troubles;
