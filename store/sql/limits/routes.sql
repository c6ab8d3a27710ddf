-- Which provider a notification goes to.

-- The providers that a notification may use, in order; empty for its tenant's.
-- Mail in doubt never moves, not even in a replay that accepts the risk of a second copy.
CREATE FUNCTION route_of(n notifications) RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN n.in_doubt THEN ARRAY[n.provider]
    ELSE coalesce(n.detour, n.route, '{}')
END;

-- Null where neither the mail, its tenant nor the defaults name a route.
CREATE FUNCTION route_in_force(own_route text[], tenant text) RETURNS TABLE (route text[])
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT coalesce(
        nullif(own_route, '{}'),
        (SELECT route FROM tenants WHERE name = tenant),
        (SELECT route FROM tenants WHERE name = '*')
    )
    OFFSET 0;  -- keeps the planner from repeating the lookups wherever the route is used
END;

-- The route in force, turned so that the provider of the last attempt comes last.
-- Null if it has no other.
CREATE FUNCTION detour_for(n notifications) RETURNS text[]
LANGUAGE sql STABLE
RETURN (
    SELECT route[turn + 1:] || route[:turn]
    FROM route_in_force(n.route, n.tenant), array_position(route, n.provider) AS turn
    WHERE cardinality(route) > 1
);

CREATE FUNCTION first_choice(own_route text[], tenant text) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT route[1] FROM route_in_force(own_route, tenant));

-- Apart, so that is_stranded() is inlined and costs other lanes nothing.
CREATE FUNCTION has_gate(gates gate[], name text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN EXISTS (SELECT FROM unnest(gates) WHERE provider = name);

-- Whether a lane holds mail in doubt for a provider that this worker does not have. Such a lane
-- gets its turn all the same, so that still_wanted() closes its mail.
CREATE FUNCTION is_stranded(gates gate[], own_route text[], in_doubt boolean) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN in_doubt AND NOT has_gate(gates, own_route[1]);

-- The first provider on the route that is not paused for this sender. No row if all are.
CREATE FUNCTION usable_gate(gates gate[], own_route text[], tenant text, sender_domain text)
RETURNS SETOF gate
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT
        provider, fingerprint, key_window, is_default, claim_tokens, start_tokens, ready_at,
        claimed, connections, closed_domains, probe_domains, nullif(in_force.route[1], provider)
    FROM route_in_force(own_route, tenant) AS in_force, unnest(gates) AS gate
    WHERE coalesce(gate.provider = ANY (in_force.route), gate.is_default)
        AND NOT gate.closed_domains && ARRAY['', sender_domain]
    ORDER BY array_position(in_force.route, gate.provider)
    LIMIT 1;
END;

-- The providers that waiting mail may be routed to now, judged by its routes alone.
CREATE FUNCTION providers_in_demand(gates gate[]) RETURNS text[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT chosen.provider
        FROM (
            (SELECT route FROM lanes WHERE route = '{}' LIMIT 1)
            UNION
            SELECT route FROM lanes WHERE route <> '{}'
            UNION
            SELECT route
            FROM tenants
            WHERE route IS NOT NULL AND EXISTS (SELECT FROM turns WHERE by_key(tenant, name))
        ) AS routes,
        (SELECT '' UNION SELECT unnest(closed_domains) FROM unnest(gates)) AS domains (name),
        usable_gate(gates, routes.route, '*', domains.name) AS chosen
    );
END $$;

-- The open gates, without an idle standby: a search for its lanes would read them all.
CREATE FUNCTION gates_in_demand(gates gate[]) RETURNS gate[]
LANGUAGE plpgsql AS $$
DECLARE
    wanted text[];
BEGIN
    IF cardinality(gates) > 1 THEN
        PERFORM FROM lanes WHERE route <> '{}' AND is_stranded(gates, route, in_doubt) LIMIT 1;
        wanted := CASE WHEN NOT FOUND THEN providers_in_demand(gates) END;
    END IF;
    RETURN ARRAY(
        SELECT gate
        FROM unnest(gates) AS gate
        WHERE '' <> ALL (closed_domains) AND (wanted IS NULL OR provider = ANY (wanted))
    );
END $$;
