-- Tenant and provider budgets: how much room each has now, and spending it.

-- A client that freezes inside its transaction must not keep the locks that workers wait for.
CREATE FUNCTION limit_idling() RETURNS text
LANGUAGE sql
RETURN set_config('idle_in_transaction_session_timeout', '2s', true);

-- One lock covers every meter and lane. Read them in a later statement than this one, so that
-- what committed during the wait is seen. Whoever holds it never waits for a notification's row.
CREATE FUNCTION lock_budgets() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM sendonce.limit_idling(), pg_advisory_xact_lock(1936027236, 1);
END $$;

CREATE TYPE step AS ENUM ('claim', 'start');

CREATE FUNCTION refilled(
    tokens float8, counted_at timestamptz, rate float8, capacity float8, moment timestamptz
) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN least(capacity, tokens + rate * date_part('epoch', moment - counted_at));

CREATE FUNCTION whole(tokens float8) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN floor(greatest(0, least(tokens, 1e6)));

-- When a bucket is next worth a visit. Letting it fill a little makes for fewer, larger claims.
CREATE FUNCTION worth_a_visit_at(tokens float8, rate float8, capacity float8, moment timestamptz)
RETURNS timestamptz
LANGUAGE sql STABLE
RETURN CASE
    WHEN tokens >= 1 THEN moment
    ELSE moment + make_interval(
        secs => (greatest(1, least(capacity / 2, rate / 10)) - tokens) / rate
    )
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

-- No row for a tenant that nothing limits, so its mail reads and writes no meter.
CREATE FUNCTION tenant_budget(tenant text, moment timestamptz)
RETURNS TABLE (
    claim_tokens float8,
    start_tokens float8,
    started_today bigint,
    claim_room integer,
    start_room integer,
    ready_at timestamptz
)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT
        level.claim_tokens,
        level.start_tokens,
        level.started_today,
        whole(least(level.claim_tokens, today.remaining)),
        whole(least(level.start_tokens, today.remaining)),
        CASE
            WHEN limits.paused THEN 'infinity'
            WHEN today.remaining < 1 THEN date_trunc('day', moment, 'UTC') + '24 hours'
            ELSE worth_a_visit_at(level.claim_tokens, bucket.rate, bucket.capacity, moment)
        END
    FROM tenant_limits(tenant) AS limits
    LEFT JOIN tenant_meters AS meter ON meter.tenant = tenant_budget.tenant
    -- 50 ms of the rate are kept out of the bucket, so that the stated burst also holds at the
    -- provider, after uneven trips over the network.
    CROSS JOIN LATERAL (
        SELECT
            least(limits.rate, 1e9) AS rate,
            greatest(
                1 + least(0.5, limits.rate / 20),
                CASE WHEN limits.rate < 1e9 THEN limits.burst - limits.rate / 20 ELSE 1e9 END
            ) AS capacity
    ) AS bucket
    CROSS JOIN LATERAL (
        SELECT
            refilled(meter.claim_tokens, meter.counted_at, bucket.rate, bucket.capacity, moment),
            refilled(meter.start_tokens, meter.counted_at, bucket.rate, bucket.capacity, moment),
            CASE
                WHEN meter.counted_at >= date_trunc('day', moment, 'UTC') THEN meter.started_today
                ELSE 0
            END
    ) AS level (claim_tokens, start_tokens, started_today)
    CROSS JOIN LATERAL (
        SELECT CASE WHEN limits.paused THEN 0 ELSE limits.daily_cap - level.started_today END
    ) AS today (remaining)
    WHERE limits.paused OR least(limits.rate, limits.daily_cap) < 'Infinity';
END;

-- {"acme": {"claim": 3, "start": 3}}, for those of the tenants that have a limit.
CREATE FUNCTION tenant_rooms(tenants text[], moment timestamptz) RETURNS jsonb
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT coalesce(
            jsonb_object_agg(tenant, jsonb_build_object('claim', claim_room, 'start', start_room)),
            '{}'
        )
        FROM (SELECT DISTINCT unnest(tenants)) AS named (tenant), tenant_budget(tenant, moment)
    );
END $$;

-- A worker's way to one provider, as it stands now.
CREATE TYPE gate AS (
    provider       text,
    fingerprint    text,
    key_window     interval,
    is_default     boolean,  -- takes the mail that has no route
    claim_tokens   float8,
    start_tokens   float8,
    ready_at       timestamptz,
    claimed        bigint,
    connections    integer,  -- that this worker has free; null if it opens as many as it needs
    closed_domains text[],   -- paused; '' stands for every domain
    probe_domains  text[],   -- paused, but due to be tried with one mail
    passed_over    text      -- set by usable_gate(): the route's first choice, if this is not it
);

-- A bucket of 1 + 3% of the limit, refilled at 94% of it, puts no more than the limit into any
-- second at the provider, even where trips over the network differ by 30 ms.
CREATE FUNCTION gates(worker jsonb, moment timestamptz) RETURNS gate[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT (
            offer.name,
            offer.fingerprint,
            make_interval(secs => offer.key_window_seconds),
            offer.is_default,
            level.claim_tokens,
            level.start_tokens,
            worth_a_visit_at(level.claim_tokens, bucket.rate, bucket.capacity, moment),
            coalesce(meter.claimed, 0),
            (worker -> 'free_connections' -> offer.name)::integer,
            CASE WHEN meter.paused THEN '{""}' ELSE coalesce(trouble.closed, '{}') END,
            coalesce(trouble.to_probe, '{}'),
            NULL
        )::gate
        FROM jsonb_to_recordset(worker -> 'providers') AS offer (
            name text, fingerprint text, rate float8, key_window_seconds float8, is_default boolean
        )
        LEFT JOIN providers AS meter ON meter.name = offer.name
        CROSS JOIN LATERAL (
            SELECT 0.94 * stated.rate, 1 + 0.03 * stated.rate
            FROM least(coalesce(meter.rate, offer.rate), 1e9) AS stated (rate)
        ) AS bucket (rate, capacity)
        CROSS JOIN LATERAL (
            SELECT
                refilled(meter.claim_tokens, meter.counted_at, bucket.rate, capacity, moment),
                refilled(meter.start_tokens, meter.counted_at, bucket.rate, capacity, moment)
        ) AS level (claim_tokens, start_tokens)
        CROSS JOIN LATERAL (
            SELECT
                array_agg(sender_domain) FILTER (WHERE probe_at > moment) AS closed,
                array_agg(sender_domain) FILTER (WHERE probe_at <= moment) AS to_probe
            FROM provider_troubles
            WHERE fingerprint = offer.fingerprint
        ) AS trouble
    );
END $$;

CREATE FUNCTION fingerprints(worker jsonb) RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN ARRAY(SELECT jsonb_array_elements(worker -> 'providers') ->> 'fingerprint');

-- One notification's share of the budgets.
CREATE TYPE permit AS (
    id          uuid,
    tenant      text,
    provider    text,
    passed_over text,
    probe       text,     -- the paused domain that this mail tries, if any
    seated      boolean,  -- the worker also has a free slot for it
    at_once     boolean,  -- it can start in the call that claims it
    via         text
);

CREATE FUNCTION spend(
    claims permit[], starts permit[], gates gate[], rooms jsonb, moment timestamptz
) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH uses AS (
        SELECT tenant, provider, 1 AS claimed, 0 AS started FROM unnest(claims)
        UNION ALL
        SELECT tenant, provider, 0, 1 FROM unnest(starts)
    ),
    tenants_charged AS (
        INSERT INTO tenant_meters (tenant, claim_tokens, start_tokens, counted_at, started_today)
        SELECT
            used.tenant,
            budget.claim_tokens - used.claimed,
            budget.start_tokens - used.started,
            moment,
            budget.started_today + used.started
        FROM (
            SELECT tenant, sum(claimed) AS claimed, sum(started) AS started
            FROM uses
            WHERE rooms ? tenant
            GROUP BY tenant
        ) AS used, tenant_budget(used.tenant, moment) AS budget
        ON CONFLICT (tenant) DO UPDATE
        SET claim_tokens = excluded.claim_tokens,
            start_tokens = excluded.start_tokens,
            counted_at = excluded.counted_at,
            started_today = excluded.started_today
    )
    INSERT INTO providers (name, claim_tokens, start_tokens, counted_at, claimed)
    SELECT
        gate.provider,
        gate.claim_tokens - used.claimed,
        gate.start_tokens - used.started,
        moment,
        gate.claimed + used.claimed
    FROM (
        SELECT provider, sum(claimed) AS claimed, sum(started) AS started
        FROM uses
        GROUP BY provider
    ) AS used
    JOIN unnest(gates) AS gate USING (provider)
    ON CONFLICT (name) DO UPDATE
    SET claim_tokens = excluded.claim_tokens,
        start_tokens = excluded.start_tokens,
        counted_at = excluded.counted_at,
        claimed = excluded.claimed;
END $$;

-- Claims that led to no request go back, or mail that cannot be prepared would use up the turns of
-- all other mail. `tenants` has one entry for each claim. No bucket rises above its start tokens,
-- so a provider that the claims were not for gains nothing that it could spend.
CREATE FUNCTION refund_claims(tenants text[], moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(tenants) = 0 THEN
        RETURN;
    END IF;
    PERFORM lock_budgets();

    UPDATE providers
    SET claim_tokens = least(claim_tokens + cardinality(tenants), start_tokens)
    WHERE claim_tokens < start_tokens;

    WITH refunded AS (
        UPDATE tenant_meters AS meter
        SET claim_tokens = least(claim_tokens + unused.count, start_tokens)
        FROM (SELECT tenant, count(*) FROM unnest(tenants) AS tenant GROUP BY tenant) AS unused
        WHERE by_key(meter.tenant, unused.tenant) AND claim_tokens < start_tokens
        RETURNING meter.tenant
    )
    UPDATE turns
    SET ready_at = moment
    FROM refunded
    WHERE by_key(turns.tenant, refunded.tenant) AND ready_at > moment;
END $$;
