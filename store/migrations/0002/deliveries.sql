ALTER TABLE deliveries RENAME notification_id TO ref;
ALTER TABLE deliveries ADD reason text;

CREATE TABLE withheld_recipients (
    ref             uuid NOT NULL,
    address_hash    uuid NOT NULL,
    recipient       text,
    PRIMARY KEY (ref, address_hash)
);

CREATE TABLE provider_failures (
    ref             uuid NOT NULL,
    address_hash    uuid NOT NULL,
    status          delivery_status NOT NULL,
    reason          text,
    at              timestamptz NOT NULL,
    PRIMARY KEY (ref, address_hash)
);

CREATE INDEX provider_failures_by_age ON provider_failures (at);

CREATE TABLE resends (
    original_id  uuid NOT NULL,
    address_hash uuid NOT NULL,
    copy_id      uuid NOT NULL,
    lineage      uuid[] NOT NULL,
    PRIMARY KEY (original_id, address_hash)
);

CREATE INDEX resends_by_copy ON resends (copy_id);

CREATE TABLE searches (
    ref       uuid PRIMARY KEY,
    provider  text NOT NULL,
    reason    text NOT NULL,
    ends_at   timestamptz NOT NULL,
    began_at  timestamptz NOT NULL,
    lookup_at timestamptz,
    by_events boolean NOT NULL,
    lookups   integer NOT NULL DEFAULT 0,
    problem   text
);

CREATE INDEX searches_by_lookup ON searches (provider, lookup_at);
CREATE INDEX searches_by_end ON searches (ends_at);

ALTER TABLE suppressions ADD renewed bigint NOT NULL DEFAULT 0;

CREATE TABLE suppression_requests (
    number       bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    address_hash uuid NOT NULL,
    tenant       text NOT NULL,
    hint         text,
    is_lift      boolean NOT NULL,
    at           timestamptz NOT NULL
);

CREATE INDEX suppression_requests_by_address ON suppression_requests (address_hash, tenant);

-- In format 1 a complaint replaced an operator's entry, which must go on stopping all mail.
UPDATE suppressions
SET reason = 'manual'
FROM (
    SELECT DISTINCT ON (subject, detail ->> 'tenant') subject, detail ->> 'tenant' AS tenant, event
    FROM changes
    WHERE event IN ('suppression.added', 'suppression.removed')
    ORDER BY subject, detail ->> 'tenant', sequence DESC
) AS last_change
WHERE (address_hash, suppressions.tenant) = (subject::uuid, last_change.tenant)
    AND event = 'suppression.added'
    AND reason = 'complained';
