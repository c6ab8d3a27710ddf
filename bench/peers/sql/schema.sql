CREATE TABLE mails (
    id          bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    email       jsonb NOT NULL,
    state       text NOT NULL DEFAULT 'queued',
    provider_id text,
    sent_at     timestamptz
);

CREATE TABLE orders (id bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY);
