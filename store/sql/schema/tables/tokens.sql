-- Who may use the HTTP API and the console.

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
    policies       text[] NOT NULL DEFAULT '{}',  -- empty for any
    CONSTRAINT only_a_tenants_token_has_a_tenant CHECK ((kind = 'tenant') = (tenant IS NOT NULL))
);

CREATE UNIQUE INDEX tokens_in_use ON tokens (name) WHERE revoked_at IS NULL;

-- Operators who are signed in to the console, by the hash of their cookie.
CREATE TABLE sessions (
    hash       bytea PRIMARY KEY,
    token_hash bytea NOT NULL REFERENCES tokens,
    ends_at    timestamptz NOT NULL
);
