-- Budgets: how much mail a tenant or a provider may start now. Each is a token bucket in `meters`.

CREATE TYPE budget AS (
    meter         text,
    rate          float8,
    tokens        float8,
    started_today bigint,
    claimed       bigint,
    claim_room    integer,
    start_room    integer,
    ready_at      timestamptz  -- when it is next worth a claim
);

CREATE FUNCTION whole(tokens float8) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN floor(greatest(0, least(tokens, 1e6)));

CREATE FUNCTION read_meter(
    meter text, rate float8, capacity float8, daily_cap float8, moment timestamptz
) RETURNS SETOF budget
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT
        meter, rate, now.tokens, now.started_today, coalesce(claimed, 0),
        CASE WHEN reserved_for > 0 THEN 0 ELSE whole(least(claimable, left_today)) END,
        whole(least(now.tokens, left_today)),
        CASE
            WHEN left_today < 1 THEN today + '24 hours'
            WHEN reserved_for > 0 THEN reserved_until
            WHEN claimable >= 1 THEN moment
            -- Letting the bucket fill a little makes for fewer, larger claims.
            ELSE moment + make_interval(
                secs => (greatest(1, least(capacity / 2, rate / 10)) - now.tokens) / rate
            )
        END
    FROM (SELECT date_trunc('day', moment, 'UTC')) AS calendar (today)
    LEFT JOIN meters AS was ON was.name = meter
    -- A reading from the future, left by a clock that has since been put right, holds up nothing.
    CROSS JOIN LATERAL (
        SELECT
            least(capacity, was.tokens + rate * abs(date_part('epoch', moment - counted_at))),
            CASE WHEN date_trunc('day', counted_at, 'UTC') = today THEN was.started_today ELSE 0 END,
            CASE WHEN counted_at <= moment THEN date_part('epoch', reserved_until - moment) END
    ) AS now (tokens, started_today, reserved_for)
    CROSS JOIN LATERAL (
        SELECT
            daily_cap - now.started_today,
            -- As a reservation ends, one mail may be prepared while its token is on the way.
            CASE
                WHEN reserved_for > -0.05 AND now.tokens + rate / 10 >= 1
                THEN greatest(now.tokens, 1) ELSE now.tokens
            END
    ) AS derived (left_today, claimable);
END;

-- The limits in force for a tenant, its own or else the defaults.
CREATE FUNCTION tenant_limits(tenant text)
RETURNS TABLE (rate float8, burst float8, daily_cap float8, paused boolean)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT
        coalesce(own.rate, defaults.rate),
        coalesce(
            own.burst,
            CASE WHEN own.rate IS NULL THEN defaults.burst END,
            ceil(coalesce(own.rate, defaults.rate) / 5)
        ),
        coalesce(own.daily_cap, defaults.daily_cap),
        defaults.paused OR coalesce(own.paused, false)
    FROM tenants AS defaults
    LEFT JOIN tenants AS own ON own.name = tenant
    WHERE defaults.name = '*';
END;

-- No row for a tenant that nothing limits, so its mail needs no meter. 50 ms of the rate are kept
-- out of the bucket, so that the burst also holds at the provider, after uneven trips there.
CREATE FUNCTION tenant_budget(tenant text, moment timestamptz) RETURNS SETOF budget
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT budget.*
    FROM tenant_limits(tenant) AS limits, read_meter(
        'tenant ' || tenant,
        least(limits.rate, 1e9),
        greatest(
            1 + least(0.5, limits.rate / 20),
            CASE WHEN limits.rate < 1e9 THEN limits.burst - limits.rate / 20 ELSE 1e9 END
        ),
        CASE WHEN limits.paused THEN 0 ELSE limits.daily_cap END,
        moment
    ) AS budget
    WHERE limits.paused OR least(limits.rate, limits.daily_cap) < 'Infinity';
END;

-- A bucket of 1 + 3% of the limit, refilled at 94% of it, puts no more than the limit into any
-- second at the provider, even where trips over the network differ by 30 ms.
CREATE FUNCTION provider_budget(provider text, rate float8, moment timestamptz)
RETURNS SETOF budget
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT *
    FROM read_meter('provider ' || provider, 0.94 * rate, 1 + 0.03 * rate, 'Infinity', moment);
END;

CREATE FUNCTION add_meters(names text[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO meters (name)
    SELECT wanted FROM unnest(names) AS wanted
    WHERE NOT EXISTS (SELECT FROM meters WHERE by_key(name, wanted))
    ORDER BY wanted
    ON CONFLICT DO NOTHING;
END $$;

-- Locks the meters of a worker's providers, and with them their pauses. Read both in a later
-- statement, to see what committed meanwhile. Whoever holds one never waits for a notification.
CREATE FUNCTION lock_providers(worker jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    names CONSTANT text[] := ARRAY(SELECT 'provider ' || name FROM providers_of(worker));
BEGIN
    PERFORM add_meters(names);
    PERFORM FROM meters WHERE name = ANY (names) ORDER BY name FOR NO KEY UPDATE;
END $$;

-- Locks the meters of those tenants that have a limit, and returns {tenant: budget}.
-- It waits for none: a tenant whose meter is held gets an empty object, which has no room.
CREATE FUNCTION lock_tenants(tenants text[], moment timestamptz) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    names CONSTANT text[] := ARRAY(
        SELECT meter FROM (SELECT DISTINCT unnest(tenants)) AS one, tenant_budget(unnest, moment)
    );
    locked text[];
BEGIN
    IF names = '{}' THEN
        RETURN '{}';
    END IF;
    PERFORM add_meters(names);
    locked := ARRAY(SELECT name FROM meters WHERE name = ANY (names) FOR NO KEY UPDATE SKIP LOCKED);
    RETURN (
        SELECT coalesce(jsonb_object_agg(
            tenant, CASE WHEN meter = ANY (locked) THEN to_jsonb(budget) ELSE '{}' END
        ), '{}')
        FROM (SELECT DISTINCT unnest(tenants)) AS one (tenant), tenant_budget(tenant, moment) budget
    );
END $$;

-- Only a start takes a token. Mail that is `leased` to be prepared, or is prepared and `waiting`,
-- reserves the next ones for a moment, or mail that starts at once would always get them first.
CREATE FUNCTION charge(
    budget budget, started bigint, claimed bigint, leased bigint, waiting bigint, moment timestamptz
) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE meters
    SET tokens = budget.tokens - started,
        counted_at = moment,
        started_today = budget.started_today + started,
        claimed = budget.claimed + charge.claimed,
        reserved_until = greatest(
            CASE WHEN counted_at <= moment THEN reserved_until END,
            CASE WHEN leased > 0 THEN moment + make_interval(secs => leased / budget.rate) END,
            CASE WHEN waiting > 0 AND budget.tokens - started < 1 THEN moment + '25 ms' END
        )
    WHERE name = budget.meter;
END $$;

-- Mail that will not start frees what it reserved, and a request that was turned away uses no
-- daily cap. Each list has a tenant for each such mail.
CREATE FUNCTION give_back(worker jsonb, unstarted text[], unspent text[], moment timestamptz)
RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(unstarted || unspent) > 0 THEN
        PERFORM lock_providers(worker);
        UPDATE meters
        SET reserved_until = CASE WHEN cardinality(unstarted) > 0 THEN NULL ELSE reserved_until END,
            started_today = greatest(0, started_today - (
                SELECT count(*) FROM unnest(unspent) WHERE name = 'tenant ' || unnest
            ))
        WHERE name = ANY (ARRAY(
            SELECT name FROM meters
            WHERE name = ANY (ARRAY(
                SELECT 'tenant ' || unnest(unstarted || unspent)
                UNION
                SELECT 'provider ' || name FROM providers_of(worker)
            ))
            FOR NO KEY UPDATE SKIP LOCKED
        ));
    END IF;
END $$;
