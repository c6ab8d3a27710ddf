-- Budgets: how much mail a tenant or a provider may start now. Each is a token bucket, a meter.

CREATE TYPE budget AS (
    meter         text,
    rate          float8,
    capacity      float8,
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
        meter, rate, capacity, now.tokens, now.started_today, coalesce(claimed, 0),
        CASE WHEN reserved_for > 0 THEN 0 ELSE whole(least(claimable, left_today)) END,
        whole(least(now.tokens, left_today)),
        CASE
            WHEN left_today < 1 THEN today + '24 hours'
            WHEN reserved_for > 0 THEN reserved_until
            WHEN reserved_for > -0.05 AND claimable >= 1 THEN moment
            -- Letting the bucket fill a little makes for fewer, larger claims. One token is not
            -- enough to go on: at a high rate, one comes while the last claim commits.
            ELSE moment + make_interval(
                secs => greatest(0, greatest(1, least(capacity / 2, rate / 10)) - now.tokens) / rate
            )
        END
    FROM (SELECT date_trunc('day', moment, 'UTC')) AS calendar (today)
    LEFT JOIN meters AS was ON was.name = meter
    -- A reading from the future, left by a clock that was then set back, gives one token at most.
    -- The start that takes it dates the meter anew.
    CROSS JOIN LATERAL (
        SELECT
            least(
                capacity, was.tokens + rate * abs(date_part('epoch', moment - counted_at)),
                CASE WHEN counted_at > moment THEN greatest(was.tokens, 1) END
            ),
            CASE date_trunc('day', counted_at, 'UTC') WHEN today THEN was.started_today ELSE 0 END,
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
