-- Routes: which provider a queue's mail goes to.

-- One of a worker's providers, as it stands now.
CREATE TYPE provider_state AS (
    name        text,
    fingerprint text,
    per_person  boolean,  -- its rate counts recipients
    batch_size  integer,
    with_files  boolean,  -- a batch may hold attachments
    is_default  boolean,  -- takes the mail that has no route
    is_paused   boolean,  -- by an operator
    has_pauses  boolean,
    is_cut_off  boolean,  -- this worker cannot connect to it
    connections integer,  -- that this worker has free; null if it opens as many as it needs
    budget      budget
);

CREATE FUNCTION provider_states(worker jsonb, moment timestamptz) RETURNS provider_state[]
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    RETURN ARRAY(
        SELECT (
            own.name, own.fingerprint, own.counts_recipients, own.batch_size, own.batches_files,
            own.is_default,
            coalesce(setting.paused, false),
            has_pauses,
            is_cut_off,
            worker -> 'connections' ->> own.name,
            budget
        )::provider_state
        FROM providers_of(worker) AS own
        LEFT JOIN providers AS setting ON by_key(setting.name, own.name)
        CROSS JOIN provider_budget(own.name, least(coalesce(setting.rate, own.rate), 1e9), moment)
            AS budget
        CROSS JOIN LATERAL (
            SELECT count(*) > 0, bool_or(worker_name = worker ->> 'name') IS TRUE
            FROM pauses WHERE fingerprint = own.fingerprint
        ) AS trouble (has_pauses, is_cut_off)
    );
END $$;

-- A tenant's own route wins, then the policy's, then that of the defaults. Null if none has one.
CREATE FUNCTION route_in_force(policy_route text[], tenant text) RETURNS TABLE (route text[])
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT coalesce(
        (SELECT route FROM tenants WHERE name = tenant),
        policy_route,
        (SELECT route FROM tenants WHERE name = '*')
    )
    OFFSET 0;  -- keeps the planner from repeating the lookups wherever the route is used
END;

-- The providers that a queue may use, the best first, and what pauses mean for it at each.
-- `probe` is the sender domain of a pause that one mail may now try, or '' for the credential's.
CREATE FUNCTION route_of(queue queues, providers provider_state[], moment timestamptz)
RETURNS TABLE (
    provider provider_state, passed_over text, is_paused boolean, is_held boolean, probe text
)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT
        provider,
        CASE WHEN (queue).bound_to IS NULL THEN nullif(in_force.route[1], provider.name) END,
        provider.is_paused OR coalesce(pause.is_failing, false),
        provider.is_paused OR provider.is_cut_off OR coalesce(pause.is_held, false),
        pause.probe
    FROM route_in_force((queue).route, (queue).tenant) AS in_force
    CROSS JOIN unnest(providers) AS provider
    CROSS JOIN LATERAL (
        SELECT
            bool_or(outcome <> 'throttled') AS is_failing,
            bool_or(CASE WHEN (queue).has_failed
                THEN moment < retry_at AND is_shut_out((queue).tenant, retried_by)
                ELSE moment < probe_at AND is_shut_out((queue).tenant, probed_by)
            END) AS is_held,
            min(sender_domain) AS probe
        FROM pauses_over(provider.fingerprint, (queue).tenant, (queue).sender_domain)
        WHERE provider.has_pauses
    ) AS pause
    WHERE coalesce(
        (queue).bound_to IN (provider.fingerprint, provider.name),
        provider.name = ANY (in_force.route),
        provider.is_default
    )
    ORDER BY
        provider.is_paused OR (is_failing AND (pause.is_held OR provider.is_cut_off)) IS TRUE,
        -- Mail that one provider refused goes on to the next, and in the end round again.
        array_position(in_force.route, provider.name)
            <= array_position(in_force.route, (queue).refused_by),
        array_position(in_force.route, provider.name);
END;
