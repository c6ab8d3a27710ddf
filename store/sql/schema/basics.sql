-- Functions that tables and their indexes depend on. They come first, and are replaced in place.

-- The one source of time. Tests replace it to cross a day in an instant.
CREATE OR REPLACE FUNCTION clock() RETURNS timestamptz
LANGUAGE sql VOLATILE
RETURN clock_timestamp();

-- When waiting any longer is pointless: it expires, or its doubt can no longer be settled.
CREATE OR REPLACE FUNCTION deadline(
    expires_at timestamptz, in_doubt boolean, risk_accepted boolean, key_expires_at timestamptz
) RETURNS timestamptz
LANGUAGE sql IMMUTABLE
RETURN least(expires_at, CASE WHEN in_doubt AND NOT risk_accepted THEN key_expires_at END);

-- Changes when a replica is promoted, or a backup is restored. It is stored with each mail, so
-- it can never be worked out in another way.
CREATE OR REPLACE FUNCTION database_identity() RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    -- A dump that is loaded makes its tables anew.
    parts text := (SELECT oid FROM pg_database WHERE datname = current_database())
        || ' ' || 'sendonce.installation'::regclass::oid;
BEGIN
    BEGIN
        parts := parts || ' ' || (pg_control_system()).system_identifier;
        parts := parts || ' ' || left(pg_walfile_name(pg_current_wal_lsn()), 8);  -- the timeline
    EXCEPTION
        -- A managed Postgres may withhold either, and that must not fail an enqueue.
        WHEN insufficient_privilege OR feature_not_supported OR object_not_in_prerequisite_state
        THEN NULL;
    END;
    RETURN ('x' || left(encode(sha256(parts::bytea), 'hex'), 8))::bit(32)::integer;
END $$;
