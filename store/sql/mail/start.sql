-- Starting an attempt: from its commit on, the provider may have the mail.

-- Large mail gets longer to travel: a second more for each 250 kB.
CREATE FUNCTION extra_seconds(size integer) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN size / 250000;

CREATE FUNCTION lease_end(worker jsonb, size integer, moment timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE
RETURN moment + make_interval(secs => (worker -> 'lease_seconds')::float8 + extra_seconds(size));

-- How a mail first reached a worker, for its `via`.
CREATE FUNCTION arrival(is_streamed boolean) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN is_streamed THEN 'stream' ELSE 'sweep' END;

-- What a worker is told about mail that it now holds. No attempt_id means claimed, not started.
CREATE TYPE lease AS (
    ref           uuid,
    id            uuid,
    tenant        text,
    attempt_id    uuid,
    batch_id      uuid,
    batch_size    bigint,  -- how many share its request, or are likely to
    provider      text,
    waited        boolean,
    pin           integer[],  -- the three IDs, for mail with a template
    size          integer,
    lost_leases   smallint,
    extra_seconds float8
);

CREATE FUNCTION lease_of(n notifications, waited boolean, batch_size bigint) RETURNS lease
LANGUAGE sql STABLE
RETURN ROW(
    n.ref, id_of(n), n.tenant, n.attempt_id, n.batch_id, batch_size,
    CASE WHEN n.attempt_id IS NOT NULL THEN n.provider END, waited,
    CASE WHEN n.template_id IS NOT NULL
        THEN ARRAY[n.template_id, n.shared_parts_id, n.own_parts_id]
    END,
    n.size, n.lost_leases, extra_seconds(n.size)
)::lease;

-- Only what is written down of each candidate, since an update copies every row that it joins.
CREATE FUNCTION in_requests(chosen candidate[]) RETURNS TABLE (
    ref uuid, attempt_id uuid, starts boolean, provider text, passed_over text, waited boolean,
    members bigint
)
LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT
        ref, attempt_id, starts, provider, passed_over, queue_id IS NOT NULL,
        count(*) OVER (PARTITION BY attempt_id)
    FROM unnest(chosen);
END;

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
            via = coalesce(n.via, arrival(n.ref IN (SELECT unnest(streamed)))),
            attempt_id = one.attempt_id,
            batch_id = coalesce(n.batch_id, CASE WHEN members > 1 THEN one.attempt_id END),
            attempt_started_at = moment,
            attempts = n.attempts + 1,
            provider = own.name,
            fingerprint = own.fingerprint,
            first_started_at = coalesce(n.first_started_at, moment),
            key_expires_at = CASE
                WHEN n.batch_id IS NOT NULL THEN n.key_expires_at
                WHEN members > 1 THEN key_end(moment, own.key_window)
                -- After a restore, the window may have begun with an attempt that is not on record.
                ELSE least(
                    key_end(coalesce(n.first_started_at, moment), own.key_window),
                    CASE WHEN n.in_doubt THEN n.key_expires_at END
                )
            END
        FROM in_requests(chosen) AS one
        JOIN own ON own.name = one.provider
        WHERE by_key(n.ref, one.ref) AND one.starts
        RETURNING
            n.ref, n.attempt_id, n.attempts, n.provider, n.fingerprint, n.batch_id,
            -- No stream brings a retry.
            CASE n.first_started_at WHEN moment THEN n.via ELSE 'sweep' END AS via,
            one.waited, one.passed_over,
            lease_of(n, one.waited, members) AS lease
    ),
    explained AS (
        INSERT INTO evidence (
            at, ref, event, detail, attempt_id, number, waited, is_batch, repeated_batch, via,
            provider, fingerprint
        )
        SELECT
            moment, ref, 'provider.failover',
            jsonb_build_object('from', passed_over, 'to', provider),
            NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL
        FROM started
        WHERE passed_over IS NOT NULL
        UNION ALL
        SELECT
            moment, ref, 'attempt.started', NULL, attempt_id, attempts, waited,
            batch_id IS NOT NULL, nullif(batch_id, attempt_id), via, provider, fingerprint
        FROM started
    )
    SELECT
        array_agg(lease),
        array_agg(via),
        array_agg(passed_over) FILTER (WHERE passed_over IS NOT NULL)
    INTO leases, arrivals, passed_over_providers
    FROM started;

    PERFORM note_probe(n, one.probe, moment)
    FROM (
        SELECT DISTINCT ON (attempt_id) * FROM unnest(chosen) WHERE probe IS NOT NULL AND starts
    ) AS one
    JOIN notifications AS n ON by_key(n.ref, one.ref);
    PERFORM tally('failover', passed_over_providers), tally('started', arrivals);
    RETURN leases;
END $$;

-- Starts mail that was claimed earlier, once a worker has prepared it. recipients.sql describes
-- `prepared`. Returns the attempts that `started`, the addresses that are `withheld` from them, the
-- refs that are `waiting` a moment for budget, and why other mail was `closed` or put off.
CREATE FUNCTION start_prepared(worker jsonb, prepared jsonb, rendered jsonb) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    refs CONSTANT uuid[] := ARRAY(SELECT jsonb_object_keys(prepared)::uuid);
    mail notifications[];
    moment timestamptz;
    providers provider_state[];
    budgets jsonb;
    held uuid[];
    refused uuid[];
    withheld jsonb;
    one candidate;
    line candidate[] := '{}';
    chosen candidate[];
    waiting candidate[];
    leases lease[];
    closed notifications[];
BEGIN
    PERFORM require_own_release(worker), require_joined(worker);
    mail := ARRAY(
        SELECT n
        FROM notifications AS n
        WHERE ref = ANY (refs)
            AND claim_token = (prepared -> ref::text ->> 'token')::uuid
            AND attempt_id IS NULL
        ORDER BY ref
        FOR NO KEY UPDATE
    );
    held := ARRAY(SELECT ref FROM unnest(mail));
    IF index_exact_addresses(mail, prepared) THEN
        mail := ARRAY(SELECT n FROM notifications AS n WHERE ref = ANY (held));
    END IF;

    PERFORM lock_providers(worker);
    moment := clock();
    providers := provider_states(worker, moment);
    budgets := lock_tenants(ARRAY(SELECT tenant FROM unnest(mail)), moment);
    mail := last_check(ARRAY(SELECT n FROM unnest(mail) AS n WHERE due_at > moment));
    PERFORM put_off(ref, 'rescheduled', send_at) FROM unnest(mail) WHERE send_at > moment;
    mail := without_needless_copies(
        ARRAY(SELECT n FROM unnest(mail) AS n WHERE (send_at > moment) IS NOT TRUE)
    );
    SELECT * INTO refused, withheld FROM apply_suppressions(mail, prepared);
    mail := ARRAY(SELECT n FROM unnest(mail) AS n WHERE ref <> ALL (refused));

    FOREACH one IN ARRAY in_order(mail, 'start', worker, providers, budgets, moment) LOOP
        one.queue_id := CASE WHEN (prepared -> one.ref::text -> 'waited')::boolean THEN 0 END;
        one.size := one.size + coalesce((prepared -> one.ref::text -> 'more_bytes')::integer, 0);
        line := array_append(line, one);
    END LOOP;
    chosen := those_that_fit(line, cardinality(line));
    -- The members of a batch in doubt wait for each other, for as long as their worker is patient.
    chosen := ARRAY(
        SELECT member FROM unnest(chosen) AS member
        WHERE repeats IS NULL OR NOT EXISTS (
            SELECT FROM unnest(line) AS other
            WHERE other.repeats = member.repeats
                AND other.ref NOT IN (SELECT ref FROM unnest(chosen))
                AND prepared -> other.ref::text ? 'is_patient'
        )
    );
    waiting := ARRAY(
        SELECT other FROM unnest(line) AS other WHERE ref NOT IN (SELECT ref FROM unnest(chosen))
    );
    refused := apply_recipient_limits(
        ARRAY(
            SELECT n
            FROM unnest(mail) AS n
            WHERE first_started_at IS NULL AND ref IN (SELECT ref FROM unnest(chosen)) IS TRUE
        ),
        prepared, withheld, moment
    );
    chosen := ARRAY(SELECT member FROM unnest(chosen) AS member WHERE ref <> ALL (refused));

    PERFORM settle_contents(chosen, prepared, rendered, withheld, moment);
    leases := start_attempts(chosen, '{}', NULL, worker, moment);
    PERFORM charge('start', chosen, waiting, providers, budgets, moment);
    IF cardinality(chosen || waiting) < cardinality(refs) THEN
        closed := ARRAY(
            SELECT n FROM notifications AS n
            WHERE ref = ANY (refs)
                AND (place::text IS NULL OR place::text = 'queue' AND ref = ANY (held))
        );
        PERFORM give_back(worker, ARRAY(SELECT tenant FROM unnest(closed)), NULL);
    END IF;
    RETURN jsonb_build_object(
        'started', leases,
        'withheld', withheld,
        'waiting', ARRAY(SELECT ref FROM unnest(mail) WHERE ref <> ALL (refused)),
        'closed', (SELECT jsonb_object_agg(ref, coalesce(reason, state::text)) FROM unnest(closed))
    );
END $$;
