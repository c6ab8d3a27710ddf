-- Probes: single mails that find out whether a pause can end. They go in rounds. Mail that has
-- failed before has rounds of its own, so bad mail never uses up the chance of fresh mail.

-- Two tenants get one try each in a round, so one whose mail always fails cannot keep the other
-- out. Before the first round `probers` is null, and nobody may try.
CREATE FUNCTION is_shut_out(tenant text, probers text[]) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN (tenant = ANY (probers) OR cardinality(probers) >= 2) IS NOT FALSE;

-- Uses up the tenant's try, in a new round if one is due. Rounds that would put fresh mail in doubt
-- soon become rare.
CREATE FUNCTION note_probe(n notifications, domain text, moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF (queue_of(n)).has_failed THEN
        UPDATE pauses
        SET retried_by = array_append(CASE WHEN moment < retry_at THEN retried_by END, n.tenant),
            retry_at = CASE
                WHEN moment < retry_at THEN retry_at ELSE next_try_at(paused_at, moment)
            END
        WHERE (fingerprint, sender_domain, worker_name) = (n.fingerprint, domain, '');
    ELSE
        UPDATE pauses
        SET probed_by = array_append(CASE WHEN moment < probe_at THEN probed_by END, n.tenant),
            probe_at = CASE
                WHEN moment < probe_at THEN probe_at
                WHEN is_down THEN moment + (moment - paused_at)
                ELSE moment + least(4 ^ rounds, CASE outcome WHEN 'unknown' THEN 240 ELSE 60 END)
                    * interval '1 second'
            END,
            rounds = least(rounds + (probe_at <= moment)::integer, 10)
        WHERE (fingerprint, sender_domain, worker_name) = (n.fingerprint, domain, '');
    END IF;
END $$;

-- A fresh probe that failed through its own fault, or its worker's, has tested nothing and risked
-- nothing. Its tenant may try again.
CREATE FUNCTION return_tries(worker jsonb, failures result[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pauses AS pause
    SET probed_by = ARRAY(
        SELECT unnest(probed_by)
        EXCEPT
        SELECT tenant FROM unnest(failures) AS result
        JOIN notifications AS n ON by_key(n.ref, result.ref)
        WHERE n.fingerprint = pause.fingerprint AND pause.sender_domain IN ('', n.sender_domain)
            AND n.attempt_id IS NOT NULL AND n.attempt_started_at >= paused_at
            AND NOT (queue_of(n)).has_failed
            AND scope IN ('mail', 'worker') AND NOT leaves_doubt(result)
    )
    WHERE fingerprint = ANY (fingerprints(worker)) AND probed_by <> '{}';
END $$;
