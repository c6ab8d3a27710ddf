-- Starting an attempt: from its commit on, the provider may have the mail.

-- Large mail gets longer to travel: a second more for each 250 kB.
CREATE FUNCTION extra_seconds(size integer) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN size / 250000;

CREATE FUNCTION lease_end(worker jsonb, size integer, moment timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE
RETURN moment + make_interval(secs => (worker -> 'lease_seconds')::float8 + extra_seconds(size));

-- What a worker is told about mail that it now holds. No attempt_id means claimed, not started.
CREATE TYPE handout AS (
    id            uuid,
    tenant        text,
    attempt_id    uuid,
    provider      text,
    via           text,
    template_id   integer,
    size          integer,
    heavy_bytes   integer,
    extra_seconds float8
);

-- The caller has checked the mail and spends the budgets. A null token keeps the one it has.
CREATE FUNCTION start_attempts(
    permits permit[], worker jsonb, token uuid, gates gate[], moment timestamptz
) RETURNS handout[]
LANGUAGE plpgsql AS $$
DECLARE
    handouts handout[];
    passed_over_providers text[];
BEGIN
    IF cardinality(permits) = 0 THEN
        RETURN '{}';
    END IF;
    -- A start that a crash forgot would leave no doubt, and the mail could go out again.
    IF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;

    WITH started AS (
        UPDATE notifications AS n
        SET state = 'attempting',
            place = 'timer',
            due_at = lease_end(worker, n.size, moment),
            lane_id = NULL,
            claim_token = coalesce(token, n.claim_token),
            attempt_id = gen_random_uuid(),
            attempt_started_at = moment,
            attempts = n.attempts + 1,
            provider = gate.provider,
            fingerprint = gate.fingerprint,
            first_started_at = coalesce(n.first_started_at, moment),
            -- After a restore, the window may have begun with an attempt that is not on record.
            key_expires_at = least(
                coalesce(n.first_started_at, moment) + gate.key_window,
                CASE WHEN n.in_doubt THEN n.key_expires_at END
            )
        FROM unnest(permits) AS permit
        JOIN unnest(gates) AS gate USING (provider)
        WHERE by_key(n.id, permit.id)
        RETURNING
            n.id, n.tenant, n.attempt_id, n.attempts, n.provider, n.fingerprint, n.size, permit.via,
            CASE
                WHEN n.detour IS NULL OR n.in_doubt THEN permit.passed_over
                ELSE nullif(first_choice(n.route, n.tenant), n.provider)
            END AS passed_over
    ),
    explained AS (
        INSERT INTO evidence (at, notification_id, event, detail)
        SELECT moment, id, 'provider.failover', jsonb_build_object(
            'from', passed_over, 'to', provider
        )
        FROM started
        WHERE passed_over IS NOT NULL
        UNION ALL
        SELECT moment, id, 'attempt.started', jsonb_build_object(
            'attempt_id', attempt_id, 'number', attempts, 'via', via,
            'provider', provider, 'fingerprint', fingerprint
        )
        FROM started
    ),
    probed AS (
        UPDATE provider_troubles AS trouble
        SET probe_at = next_probe_at(trouble.paused_at, moment)
        FROM unnest(permits) AS permit
        JOIN unnest(gates) AS gate USING (provider)
        WHERE permit.probe IS NOT NULL
            AND (trouble.fingerprint, trouble.sender_domain) = (gate.fingerprint, permit.probe)
    )
    SELECT
        array_agg((
            id, tenant, attempt_id, provider, via, NULL,
            size, heavy_bytes(size), extra_seconds(size)
        )::handout),
        array_agg(passed_over) FILTER (WHERE passed_over IS NOT NULL)
    INTO handouts, passed_over_providers
    FROM started;

    PERFORM tally('failover', passed_over_providers);
    PERFORM tally('started', ARRAY(SELECT via FROM unnest(permits)));
    RETURN handouts;
END $$;
