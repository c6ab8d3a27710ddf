ALTER TABLE schema_version ADD release text, ADD checksum text;
ALTER TABLE installation ADD webhooks boolean NOT NULL DEFAULT false;
ALTER TABLE tokens ADD policies text[] NOT NULL DEFAULT '{}';

DROP INDEX tenants_with_a_route;
ALTER TABLE tenants ADD resumed_at timestamptz;

ALTER TABLE providers
    DROP claim_tokens,
    DROP start_tokens,
    DROP counted_at,
    DROP claimed,
    ADD resumed_at timestamptz,
    RESET (fillfactor);

CREATE TABLE decisions (
    id    uuid PRIMARY KEY,
    at    timestamptz NOT NULL,
    kind  text NOT NULL,
    actor text NOT NULL,
    facts jsonb
);

CREATE INDEX decisions_by_age ON decisions (at);
