-- Pauses: what failures say about a provider. Callers hold its meter's lock.

-- The pauses that hold a tenant's mail from this sender.
CREATE FUNCTION pauses_over(of_fingerprint text, tenant text, domain text) RETURNS SETOF pauses
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM pauses
    WHERE fingerprint = of_fingerprint
        AND sender_domain IN ('', domain)
        AND paused_at IS NOT NULL
        -- Until five tenants have failed, or a check has, the cause may be theirs alone.
        AND (
            is_down OR tenant = ANY (tenants)
            OR cardinality(tenants) >= 5 AND tenant <> ALL (spared)
        );
END;

-- Whether mail that has failed under this credential is still open. '' is any sender domain.
CREATE FUNCTION has_failed_mail(of_fingerprint text, domain text) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (
    SELECT FROM notifications
    WHERE fingerprint = of_fingerprint
        AND failed_at IS NOT NULL
        AND state IN ('queued', 'attempting')
        AND domain IN ('', sender_domain)
);

-- After a second at first, and once a minute when the trouble has lasted.
CREATE FUNCTION next_try_at(since timestamptz, moment timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE
RETURN moment + least(greatest((moment - since) / 2, '1 second'), '1 minute');

-- A weight of 10 begins a pause. A mail has weight when it first fails, or is newly blocked.
-- A batch weighs as one mail, unless it is blocked.
CREATE FUNCTION count_failures(worker jsonb, failures result[], moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO pauses AS known (
        fingerprint, sender_domain, worker_name, provider, outcome, reason, weight, tenants,
        failing_since, failed_at, probe_at, retry_at, check_at
    )
    SELECT
        n.fingerprint,
        CASE scope WHEN 'domain' THEN n.sender_domain ELSE '' END,
        CASE scope WHEN 'worker' THEN worker ->> 'name' ELSE '' END,
        min(n.provider),
        min(outcome),
        (array_agg(result.reason ORDER BY outcome))[1],
        sum(CASE
            WHEN outcome = 'blocked' AND (n.failed_at IS NULL OR n.reason <> result.reason)
                -- A relay that denies one recipient answers just like one that wants a login.
                AND (result.reason IN ('forbidden', 'relay_denied', 'sender_refused')) IS NOT TRUE
                THEN 10
            WHEN n.failed_at IS NOT NULL OR scope = 'worker' THEN 0
            WHEN number > 1 AND outcome <> 'blocked' THEN 0
            WHEN outcome = 'throttled' THEN 4
            ELSE 1
        END),
        array_agg(DISTINCT n.tenant),
        moment,
        moment,
        max(moment + wait) FILTER (WHERE n.failed_at IS NULL),
        max(moment + wait) FILTER (WHERE n.failed_at IS NOT NULL),
        min(CASE
            WHEN scope = 'worker' THEN moment
            WHEN scope = 'credential' AND outcome <> 'throttled' THEN moment + '1 second'
        END)
    FROM (
        SELECT *, throttled_for(one) AS wait, row_number() OVER (PARTITION BY attempt_id) AS number
        FROM unnest(failures) AS one
    ) AS result
    JOIN notifications AS n ON by_key(n.ref, result.ref)
    WHERE scope <> 'mail'
    GROUP BY 1, 2, 3
    ON CONFLICT ON CONSTRAINT pauses_pkey DO UPDATE
    -- Where little mail flows, ten would take hours. So mail that fails much later weighs more.
    SET weight = least(10, known.weight + excluded.weight * CASE
            WHEN known.weight > 0 AND known.failing_since < moment - '10 minutes'::interval THEN 5
            ELSE 1
        END),
        tenants = ARRAY(SELECT DISTINCT unnest(known.tenants || excluded.tenants) LIMIT 5),
        spared = ARRAY(SELECT unnest(known.spared) EXCEPT SELECT unnest(excluded.tenants)),
        failing_since = CASE known.weight WHEN 0 THEN moment ELSE known.failing_since END,
        outcome = excluded.outcome,
        reason = excluded.reason,
        failed_at = moment,
        probe_at = greatest(known.probe_at, excluded.probe_at),
        retry_at = greatest(known.retry_at, excluded.retry_at),
        check_at = coalesce(known.check_at, excluded.check_at);
END $$;

-- Begins the pauses that are due. Returns what is now worth a log line.
CREATE FUNCTION begin_pauses(worker jsonb, moment timestamptz) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    pause pauses;
BEGIN
    FOR pause IN
        UPDATE pauses
        SET paused_at = moment,
            probe_at = coalesce(probe_at, moment + '1 second'),
            retry_at = coalesce(retry_at, moment + '1 second'),
            -- Tenants whose mail was the last to be accepted go on until some of theirs fails too.
            spared = ARRAY(
                SELECT DISTINCT tenant
                FROM (
                    SELECT tenant FROM notifications
                    WHERE state = 'accepted' AND closed_at IS NOT NULL
                    ORDER BY closed_at DESC
                    LIMIT 100
                ) AS latest
                WHERE outcome <> 'throttled'
            )
        WHERE fingerprint = ANY (fingerprints(worker)) AND paused_at IS NULL AND weight >= 10
        RETURNING *
    LOOP
        -- Mail that was given up on the way here was refused for the account's sake.
        PERFORM replay_mail(ARRAY(
            SELECT ref FROM notifications
            WHERE state = 'quarantined' AND closed_at >= pause.failing_since
                AND (fingerprint, reason) = (pause.fingerprint, pause.reason)
                AND failed_at IS NOT NULL AND NOT in_doubt
            FOR NO KEY UPDATE SKIP LOCKED
        ), '{"actor": "worker"}', accepts_risk => false, forgets_failures => false);
    END LOOP;
    RETURN QUERY SELECT report_new_pauses(worker, moment);
END $$;

-- A request that was already under way when a pause began says nothing about its end.
CREATE FUNCTION end_pauses(accepted uuid[]) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    WITH ended AS (
        DELETE FROM pauses AS pause
        USING notifications AS n
        WHERE n.ref = ANY (accepted)
            AND pause.fingerprint = n.fingerprint
            AND pause.sender_domain IN ('', n.sender_domain)
            AND worker_name = ''
            AND (paused_at IS NULL OR paused_at <= n.attempt_started_at)
        RETURNING pause
    )
    SELECT report_pause('provider.resumed', pause) FROM ended WHERE (pause).is_reported;
END $$;
