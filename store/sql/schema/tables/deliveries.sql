-- What became of accepted mail, and who must not get more.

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
