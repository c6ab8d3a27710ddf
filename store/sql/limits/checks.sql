-- Checks: requests without mail, which tell a provider that is down from mail that is bad.

-- The providers that this worker should check now.
CREATE FUNCTION take_checks(worker jsonb, moment timestamptz) RETURNS SETOF text
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    UPDATE pauses
    SET check_at = next_try_at(failing_since, moment)
    FROM providers_of(worker) AS own
    WHERE own.fingerprint = pauses.fingerprint AND ctid = ANY (ARRAY(
        SELECT ctid FROM pauses
        WHERE fingerprint = ANY (fingerprints(worker))
            AND worker_name IN ('', worker ->> 'name')
            AND check_at <= moment
        FOR NO KEY UPDATE SKIP LOCKED
    ))
    RETURNING own.name;
END $$;

-- `result` has no outcome if the check passed.
CREATE FUNCTION record_check(worker jsonb, result result) RETURNS SETOF jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    moment timestamptz;
    checked record;
    fails boolean;
BEGIN
    PERFORM lock_providers(worker);
    moment := clock();
    SELECT * INTO checked FROM providers_of(worker) WHERE name = result.provider;

    IF result.scope = 'worker' THEN
        INSERT INTO pauses (
            fingerprint, worker_name, provider, outcome, reason, failing_since, failed_at, check_at
        )
        VALUES (
            checked.fingerprint, worker ->> 'name', checked.name, result.outcome, result.reason,
            moment, moment, moment + '1 second'
        )
        ON CONFLICT ON CONSTRAINT pauses_pkey DO UPDATE SET failed_at = moment;
        -- It is this worker's own trouble until all the others have it too.
        PERFORM FROM live_workers(moment) AS other
        WHERE checked.fingerprint = ANY (other.fingerprints)
            AND (checked.fingerprint, name) NOT IN (SELECT fingerprint, worker_name FROM pauses);
        IF FOUND THEN
            RETURN;
        END IF;
    ELSE
        UPDATE meters SET tokens = tokens - 1 WHERE name = 'provider ' || checked.name;
        DELETE FROM pauses
        WHERE (fingerprint, worker_name) = (checked.fingerprint, worker ->> 'name');
    END IF;

    -- A proxy or a narrow key may refuse the check alone, so mail must have got the same refusal.
    fails := result.outcome IN ('transient', 'unknown') OR result.outcome = 'blocked' AND EXISTS (
        SELECT FROM pauses WHERE (fingerprint, reason) = (checked.fingerprint, result.reason)
    );
    IF fails IS NOT TRUE THEN
        -- With no mail to probe with, a check that passes again is all the proof there will be.
        RETURN QUERY
        WITH ended AS (
            DELETE FROM pauses AS pause
            WHERE (fingerprint, sender_domain, worker_name) = (checked.fingerprint, '', '')
                AND CASE WHEN is_down AND result.outcome IS NULL THEN
                    NOT has_failed_mail(fingerprint, '') AND NOT EXISTS (
                        SELECT FROM notifications WHERE place = 'queue' AND due_at <= moment
                    )
                END
            RETURNING pause
        )
        SELECT report_pause('provider.resumed', pause) FROM ended WHERE (pause).is_reported;
        UPDATE pauses
        SET is_down = false,
            check_at = NULL,
            probe_at = CASE WHEN is_down THEN moment ELSE probe_at END,
            retry_at = CASE WHEN is_down THEN moment ELSE retry_at END
        WHERE (fingerprint, sender_domain, worker_name) = (checked.fingerprint, '', '');
        RETURN;
    END IF;

    -- Mail is still tried now and then, in case it is the check that is broken.
    INSERT INTO pauses AS known (
        fingerprint, provider, outcome, reason, weight, is_down,
        failing_since, failed_at, probe_at, retry_at, check_at
    )
    VALUES (
        checked.fingerprint, checked.name, result.outcome, result.reason, 10, true,
        moment, moment, moment + '10 minutes', moment + '10 minutes', moment + '1 second'
    )
    ON CONFLICT ON CONSTRAINT pauses_pkey DO UPDATE
    SET weight = 10,
        is_down = true,
        failed_at = moment,
        probe_at = CASE WHEN known.is_down THEN known.probe_at ELSE excluded.probe_at END,
        retry_at = excluded.retry_at,
        -- A check that began later may have passed already, and ended the checking.
        check_at = coalesce(known.check_at, excluded.check_at);
    RETURN QUERY SELECT begin_pauses(worker, moment);
END $$;
