-- Locking and writing the meters. limits/budgets.sql says what their readings allow.

CREATE FUNCTION add_meters(names text[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO meters (name)
    SELECT wanted FROM unnest(names) AS wanted
    WHERE NOT EXISTS (SELECT FROM meters WHERE by_key(name, wanted))
    ORDER BY wanted
    ON CONFLICT DO NOTHING;
END $$;

-- Locks the meters of providers, and with them their pauses. Read both in a later statement, to
-- see what committed meanwhile. Whoever holds one never waits for a notification.
CREATE FUNCTION lock_providers(providers text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    names CONSTANT text[] := ARRAY(SELECT 'provider ' || unnest(providers));
BEGIN
    PERFORM add_meters(names);
    PERFORM FROM meters WHERE name = ANY (names) ORDER BY name FOR NO KEY UPDATE;
END $$;

CREATE FUNCTION lock_providers(worker jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_providers(ARRAY(SELECT name FROM providers_of(worker)));
END $$;

-- Returns those that nobody else holds.
CREATE FUNCTION lock_free_meters(names text[]) RETURNS text[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT name FROM meters WHERE name = ANY (names) FOR NO KEY UPDATE SKIP LOCKED);
END $$;

-- Locks the meters of those tenants that have a limit, and returns {tenant: budget}.
-- It waits for none: a tenant whose meter is held has no room.
CREATE FUNCTION lock_tenants(wanted text[], moment timestamptz) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    named text[];
    needed text[];
    locked text[];
BEGIN
    -- Tenants without settings of their own have the limits of '*', so one look does for them all.
    PERFORM FROM tenants AS known, tenant_budget(known.name, moment)
    WHERE known.name = ANY (wanted || '{*}') LIMIT 1;
    IF NOT FOUND THEN
        RETURN '{}';
    END IF;
    named := ARRAY(SELECT DISTINCT unnest(wanted));
    needed := ARRAY(SELECT meter FROM unnest(named) AS one, tenant_budget(one, moment));
    locked := lock_free_meters(needed);
    IF cardinality(locked) < cardinality(needed) THEN
        PERFORM add_meters(needed);
        locked := lock_free_meters(needed);
    END IF;
    RETURN (
        SELECT coalesce(jsonb_object_agg(tenant, CASE
            WHEN meter IN (SELECT unnest(locked)) THEN to_jsonb(reading)
            ELSE '{"claim_room": 0, "start_room": 0}'
        END), '{}')
        FROM unnest(named) AS tenant, LATERAL (
            SELECT meter, rate, capacity, tokens, started_today, claim_room, start_room
            FROM tenant_budget(tenant, moment)
        ) AS reading
    );
END $$;

-- Only a start takes a token. Mail that is claimed to be prepared, or is prepared and `waiting`,
-- reserves the next ones for a moment, or mail that starts at once would always get them first.
CREATE FUNCTION charge(
    step text, chosen candidate[], waiting candidate[], providers provider_state[], budgets jsonb,
    moment timestamptz
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    -- The requests leave only now. Charged as of `moment`, those of a slow step would bunch up.
    late CONSTANT interval := greatest(clock() - moment, '0');
    mail CONSTANT candidate[] := chosen || waiting;
BEGIN
    UPDATE meters
    SET tokens = least(
            (budget).capacity, (budget).tokens + (budget).rate * date_part('epoch', late)
        ) - started,
        counted_at = moment + late,
        started_today = (budget).started_today + started,
        claimed = claimed + CASE step WHEN 'claim' THEN started + leased ELSE 0 END,
        reserved_until = greatest(
            CASE WHEN counted_at <= moment THEN reserved_until END,
            CASE WHEN leased > 0 THEN moment + make_interval(secs => leased / (budget).rate) END,
            CASE WHEN is_awaited AND (budget).tokens - started < 1 THEN moment + '25 ms' END
        )
    FROM (
        SELECT
            budget,
            coalesce(sum(cost) FILTER (WHERE starts AND is_chosen), 0) AS started,
            coalesce(sum(cost) FILTER (WHERE NOT starts), 0) AS leased,
            NOT bool_and(is_chosen) AS is_awaited
        FROM (
            SELECT budget, starts, is_chosen, cost
            FROM (
                SELECT provider, starts, attempt_id IS NOT NULL AS is_chosen, sum(cost) AS cost
                FROM (SELECT DISTINCT attempt_id, provider, starts, cost FROM unnest(mail)) AS one
                GROUP BY 1, 2, 3
            ) AS requests
            JOIN unnest(providers) ON name = requests.provider
            UNION ALL
            SELECT
                jsonb_populate_record(NULL::budget, budgets -> tenant),
                starts, attempt_id IS NOT NULL, count(*)
            FROM unnest(mail)
            WHERE budgets ? tenant
            GROUP BY tenant, starts, attempt_id IS NOT NULL
        ) AS charged
        GROUP BY budget
    ) AS used
    WHERE by_key(name, (budget).meter);
END $$;

-- Mail that will not start frees what it reserved, and a request that was turned away uses no
-- daily cap. Each list has a tenant for each such mail.
CREATE FUNCTION give_back(worker jsonb, unstarted text[], unspent text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    locked text[];
BEGIN
    IF cardinality(unstarted || unspent) > 0 THEN
        PERFORM lock_providers(worker);
        locked := lock_free_meters(ARRAY(
            SELECT 'tenant ' || unnest(unstarted || unspent)
            UNION
            SELECT 'provider ' || name FROM providers_of(worker)
        ));
        UPDATE meters
        SET reserved_until = CASE WHEN unstarted IS NULL THEN reserved_until END,
            started_today = greatest(0, started_today - (
                SELECT count(*) FROM unnest(unspent) AS tenant WHERE name = 'tenant ' || tenant
            ))
        WHERE name = ANY (locked);
    END IF;
END $$;
