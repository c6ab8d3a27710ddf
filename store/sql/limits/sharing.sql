-- Who goes first when there is not room for all.

-- Small mail is bounded by a worker's slots. Larger mail also counts against its memory.
CREATE FUNCTION heavy_bytes(size integer) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN size > 65536 THEN size ELSE 0 END;

-- Returns a permit for each of `mail` that the budgets have room for. The order is: priority, then
-- waiting mail before new, then tenants in turn (the order of `mail`). Every tenth claim at a
-- provider goes to a lower priority, so that no priority starves.
CREATE FUNCTION share_out(
    mail notifications[],
    step step,
    gates gate[],
    rooms jsonb,
    slots integer,
    bytes bigint,
    moment timestamptz
) RETURNS permit[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        WITH routed AS (
            SELECT
                n.id,
                n.tenant,
                n.priority,
                n.due_at,
                n.ordinality AS turn,
                n.place = 'new' AS is_new,
                heavy_bytes(n.size) AS heavy_bytes,
                gate.provider,
                gate.passed_over,
                gate.claimed,
                whole(least(
                    CASE step WHEN 'claim' THEN claim_tokens ELSE start_tokens END, connections
                )) AS room,
                CASE
                    WHEN '' = ANY (gate.probe_domains) THEN ''
                    WHEN n.sender_domain = ANY (gate.probe_domains) THEN n.sender_domain
                END AS probe,
                -- Mail in doubt probes at no new risk. Other mail gets every fourth turn, since
                -- the provider may answer an old key with a stored error long after it is well.
                gate.probe_domains && ARRAY['', n.sender_domain]
                    AND n.in_doubt = (gate.claimed % 4 = 3) AS yields_probe,
                NOT n.needs_preparing
                    AND NOT EXISTS (
                        SELECT FROM suppressions
                        WHERE address_hash = ANY (n.recipient_hashes) AND by_key(tenant, n.tenant)
                    )
                    AND whole(gate.start_tokens) >= whole(gate.claim_tokens)
                    AND coalesce(rooms -> n.tenant -> 'start' >= rooms -> n.tenant -> 'claim', true)
                    AS at_once
            FROM unnest(mail) WITH ORDINALITY AS n,
                usable_gate(gates, route_of(mail[n.ordinality]), n.tenant, n.sender_domain) AS gate
            WHERE n.send_at IS NULL OR n.send_at <= moment
        ),
        by_tenant AS (
            SELECT
                *,
                row_number() OVER (
                    PARTITION BY tenant ORDER BY yields_probe, priority, is_new, due_at
                ) AS tenant_rank
            FROM routed
        ),
        by_probe AS (
            SELECT
                *,
                row_number() OVER (
                    PARTITION BY provider, probe
                    ORDER BY yields_probe, priority, is_new, tenant_rank, turn
                ) AS probe_rank,
                priority > min(priority) OVER (PARTITION BY provider) AS is_lower
            FROM by_tenant
            WHERE tenant_rank <= coalesce((rooms -> tenant -> step::text)::integer, tenant_rank)
        ),
        by_tenth AS (
            SELECT
                *,
                is_lower AND row_number() OVER (
                    PARTITION BY provider, is_lower ORDER BY is_new, tenant_rank, random()
                ) <= (claimed + least(room, slots)) / 10 - claimed / 10 AS has_the_tenth
            FROM by_probe
            WHERE probe IS NULL OR probe_rank = 1
        ),
        by_provider AS (
            SELECT
                *,
                row_number() OVER (
                    PARTITION BY provider
                    ORDER BY has_the_tenth DESC, priority, is_new, tenant_rank, turn
                ) AS provider_rank
            FROM by_tenth
        ),
        by_worker AS (
            SELECT
                *,
                row_number() OVER (PARTITION BY is_new ORDER BY provider_rank) AS slot_rank,
                sum(heavy_bytes) OVER (ORDER BY is_new, provider_rank, provider) AS bytes_so_far
            FROM by_provider
            WHERE provider_rank <= room
        )
        -- Waiting and new mail take the worker's slots alternately, so neither holds up the other.
        SELECT (
            id,
            tenant,
            provider,
            passed_over,
            probe,
            row_number() OVER (ORDER BY slot_rank, random()) <= slots,
            at_once,
            'sweep'
        )::permit
        FROM by_worker
        WHERE heavy_bytes = 0 OR bytes IS NULL OR bytes_so_far <= bytes
    );
END $$;
