-- Workers as the database knows them. consumers/claims.py writes the `worker` of each call.

CREATE TYPE provider_setup AS (
    name              text,
    fingerprint       text,
    rate              float8,
    counts_recipients boolean,  -- against the rate, and not requests
    batch_size        integer,
    batches_files     boolean,
    key_window        interval,
    is_default        boolean,
    proof_time        interval,
    has_events        boolean,
    can_look_up       boolean
);

-- The end of a key that protects nothing. Were that "now", a clock set back would allow a repeat.
CREATE FUNCTION long_ago() RETURNS timestamptz
LANGUAGE sql IMMUTABLE
RETURN timestamptz 'epoch';

CREATE FUNCTION key_end(first_use timestamptz, key_window interval) RETURNS timestamptz
LANGUAGE sql STABLE
RETURN CASE WHEN key_window = '0' THEN long_ago() ELSE first_use + key_window END;

CREATE FUNCTION providers_of(worker jsonb) RETURNS SETOF provider_setup
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM jsonb_populate_recordset(NULL::provider_setup, worker -> 'providers');
END;

CREATE FUNCTION fingerprints(worker jsonb) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT fingerprint FROM providers_of(worker));
END $$;

-- False for a tenant that already has its share of this worker's slots.
CREATE FUNCTION has_slots_for(worker jsonb, tenant text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (worker -> 'full_tenants' ? tenant) IS NOT TRUE;

CREATE FUNCTION live_workers(moment timestamptz) RETURNS SETOF workers
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM workers WHERE swept_at > moment - interval '15 seconds';
END;

-- Returns false if the worker has done so in the last two seconds, with the same providers.
CREATE FUNCTION note_worker(worker jsonb, moment timestamptz) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM workers
    WHERE name = worker ->> 'name' AND swept_at BETWEEN moment - interval '2 seconds' AND moment
        AND providers = worker -> 'providers';
    IF FOUND THEN
        RETURN false;
    END IF;

    INSERT INTO workers AS known (
        name, swept_at, fingerprints, providers, live_since, has_refused_settings
    )
    VALUES (
        worker ->> 'name', moment, fingerprints(worker), worker -> 'providers', moment,
        worker @> '{"has_refused_settings": true}'
    )
    ON CONFLICT (name) DO UPDATE
    SET swept_at = moment,
        fingerprints = excluded.fingerprints,
        providers = excluded.providers,
        has_refused_settings = excluded.has_refused_settings,
        live_since = CASE
            WHEN known.swept_at BETWEEN moment - interval '15 seconds' AND moment
            THEN known.live_since ELSE moment
        END;
    RETURN true;
END $$;

-- A claim whose connection broke may yet run, or be running. The lock lets that end first, and the
-- row stops one that has not begun.
CREATE FUNCTION is_abandoned(claim uuid) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(uuid_hash_extended(claim, 0));
    RETURN EXISTS (SELECT FROM abandoned_claims WHERE token = claim);
END $$;

-- For a claim whose reply was lost: the worker knows that it sent nothing, so no doubt arises.
CREATE FUNCTION release_claim(worker jsonb, lost_token uuid) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    IF NOT is_abandoned(lost_token) THEN
        INSERT INTO abandoned_claims VALUES (lost_token, clock());
    END IF;
    PERFORM record_results(worker, ARRAY(
        SELECT own_result(n, 'released', 'database_interrupted')
        FROM notifications AS n
        WHERE place = 'lease' AND claim_token = lost_token
    ));
END $$;
