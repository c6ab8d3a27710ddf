-- Starting an attempt: from its commit on, the provider may have the mail.

-- Large mail gets longer to travel: a second more for each 250 kB.
CREATE FUNCTION extra_seconds(size integer) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN size / 250000;

CREATE FUNCTION lease_end(worker jsonb, size integer, moment timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE
RETURN moment + make_interval(secs => (worker -> 'lease_seconds')::float8 + extra_seconds(size));

-- What a worker is told about mail that it now holds. No attempt_id means claimed, not started.
CREATE TYPE lease AS (
    id            uuid,
    tenant        text,
    attempt_id    uuid,
    provider      text,
    waited        boolean,
    template_id   integer,
    size          integer,
    lost_leases   smallint,
    extra_seconds float8
);

CREATE FUNCTION lease_of(n notifications, waited boolean) RETURNS lease
LANGUAGE sql STABLE
RETURN ROW(
    n.id, n.tenant, n.attempt_id, CASE WHEN n.attempt_id IS NOT NULL THEN n.provider END, waited,
    n.template_id, n.size, n.lost_leases, extra_seconds(n.size)
)::lease;

-- The one place where attempts start. The caller has checked the mail, and charges the budgets.
-- A null token keeps the one that the mail has.
CREATE FUNCTION start_attempts(
    chosen candidate[], streamed uuid[], token uuid, worker jsonb, moment timestamptz
) RETURNS lease[]
LANGUAGE plpgsql AS $$
DECLARE
    leases lease[];
    arrivals text[];
    passed_over_providers text[];
BEGIN
    IF NOT EXISTS (SELECT FROM unnest(chosen) WHERE starts) THEN
        RETURN '{}';
    END IF;
    -- A start that a crash forgot would leave no doubt, and the mail could go out again.
    IF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;

    WITH own AS MATERIALIZED (SELECT * FROM providers_of(worker)),
    started AS (
        UPDATE notifications AS n
        SET state = 'attempting',
            place = 'lease',
            due_at = lease_end(worker, n.size, moment),
            queue_id = NULL,
            claim_token = coalesce(token, n.claim_token),
            via = coalesce(n.via, arrival(n.id IN (SELECT unnest(streamed)))),
            attempt_id = gen_random_uuid(),
            attempt_started_at = moment,
            attempts = n.attempts + 1,
            provider = own.name,
            fingerprint = own.fingerprint,
            first_started_at = coalesce(n.first_started_at, moment),
            -- After a restore, the window may have begun with an attempt that is not on record.
            key_expires_at = least(
                coalesce(n.first_started_at, moment) + own.key_window,
                CASE WHEN n.in_doubt THEN n.key_expires_at END
            )
        FROM unnest(chosen) AS one
        JOIN own ON own.name = one.provider
        WHERE by_key(n.id, one.id) AND one.starts
        RETURNING
            n.id, n.attempt_id, n.attempts, n.provider, n.fingerprint,
            -- No stream brings a retry.
            CASE n.first_started_at WHEN moment THEN n.via ELSE 'sweep' END AS via,
            one.waited, one.passed_over, lease_of(n, one.waited) AS lease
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
            'attempt_id', attempt_id, 'number', attempts, 'via', via, 'waited', waited,
            'provider', provider, 'fingerprint', fingerprint
        )
        FROM started
    )
    SELECT
        array_agg(lease),
        array_agg(via),
        array_agg(passed_over) FILTER (WHERE passed_over IS NOT NULL)
    INTO leases, arrivals, passed_over_providers
    FROM started;

    PERFORM note_probe(n, one.probe, moment)
    FROM unnest(chosen) AS one
    JOIN notifications AS n ON by_key(n.id, one.id)
    WHERE one.probe IS NOT NULL AND one.starts;
    PERFORM tally('failover', passed_over_providers), tally('started', arrivals);
    RETURN leases;
END $$;

-- Starts mail that was claimed earlier, once a worker has prepared it. recipients.sql describes
-- `prepared`. Returns the attempts that `started`, the addresses that are `withheld` from them, the
-- IDs that are `waiting` a moment for budget, and the reasons of mail that was `closed` instead.
CREATE FUNCTION start_prepared(worker jsonb, prepared jsonb) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    ids CONSTANT uuid[] := ARRAY(SELECT jsonb_object_keys(prepared)::uuid);
    mail notifications[];
    moment timestamptz;
    providers provider_state[];
    budgets jsonb;
    refused uuid[];
    withheld jsonb;
    line candidate[];
    chosen candidate[];
    waiting candidate[];
    leases lease[];
    closed notifications[];
BEGIN
    PERFORM require_own_release(worker), require_joined(worker);
    mail := ARRAY(
        SELECT n
        FROM notifications AS n
        WHERE id = ANY (ids)
            AND claim_token = (prepared -> id::text ->> 'token')::uuid
            AND attempt_id IS NULL
        ORDER BY id
        FOR NO KEY UPDATE
    );
    PERFORM index_exact_addresses(mail, prepared);

    PERFORM lock_providers(worker);
    moment := clock();
    providers := provider_states(worker, moment);
    budgets := lock_tenants(ARRAY(SELECT tenant FROM unnest(mail)), moment);
    mail := still_wanted(ARRAY(SELECT n FROM unnest(mail) AS n WHERE due_at > moment));
    mail := without_needless_copies(mail);
    SELECT * INTO refused, withheld FROM apply_suppressions(mail, prepared);
    mail := ARRAY(SELECT n FROM unnest(mail) AS n WHERE id <> ALL (refused));

    line := in_order(mail, 'start', worker, providers, budgets, moment);
    chosen := those_that_fit(line, cardinality(line));
    waiting := ARRAY(
        SELECT one FROM unnest(line) AS one WHERE id NOT IN (SELECT id FROM unnest(chosen))
    );
    refused := close_over_limit(
        ARRAY(
            SELECT n
            FROM unnest(mail) AS n
            WHERE first_started_at IS NULL AND id IN (SELECT id FROM unnest(chosen)) IS TRUE
        ),
        prepared, withheld, moment
    );
    chosen := ARRAY(
        SELECT (
            id, tenant, provider, passed_over, probe, size,
            prepared -> id::text -> 'waited', starts, needs
        )::candidate
        FROM unnest(chosen)
        WHERE id <> ALL (refused)
    );

    PERFORM settle_contents(chosen, prepared, withheld, moment);
    leases := start_attempts(chosen, '{}', NULL, worker, moment);
    PERFORM charge('start', chosen, waiting, providers, budgets, moment);
    IF cardinality(chosen || waiting) < cardinality(ids) THEN
        closed := ARRAY(
            SELECT n FROM notifications AS n WHERE id = ANY (ids) AND place::text IS NULL
        );
        PERFORM give_back(worker, ARRAY(SELECT tenant FROM unnest(closed)), NULL);
    END IF;
    RETURN jsonb_build_object(
        'started', leases,
        'withheld', withheld,
        'waiting', ARRAY(SELECT id FROM unnest(mail) WHERE id <> ALL (refused)),
        'closed', (SELECT jsonb_object_agg(id, coalesce(reason, state::text)) FROM unnest(closed))
    );
END $$;
