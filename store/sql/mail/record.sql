-- Recording results. limits/failures.sql and limits/pauses.sql say what follows from a failure.

-- Keeps what a worker says about mail that it did not send. Only a change of reason is an event.
CREATE FUNCTION explain_failures(failures result[], moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO evidence (at, ref, event, detail)
    SELECT moment, n.ref, event, jsonb_build_object('reason', result.reason)
    FROM unnest(failures) AS result
    JOIN notifications AS n ON by_key(n.ref, result.ref)
    CROSS JOIN LATERAL (
        SELECT CASE
            WHEN outcome = 'denied' THEN 'access.denied'
            WHEN outcome = 'deferred' AND n.reason IS DISTINCT FROM result.reason
                THEN 'message.deferred'
            WHEN outcome = 'released' AND result.reason = 'lease_expired' THEN 'lease.expired'
        END
    ) AS named (event)
    WHERE event IS NOT NULL;

    UPDATE contents
    SET provider_note = result.note
    FROM unnest(failures) AS result
    WHERE by_key(contents.ref, result.ref) AND result.note IS NOT NULL;
END $$;

-- A result that no longer holds the lease is appended as a correction, once, whatever it says.
CREATE FUNCTION explain_late_results(results result[], moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO evidence (at, ref, event, detail)
    SELECT moment, result.ref, 'attempt.finished', jsonb_strip_nulls(jsonb_build_object(
        'attempt_id', result.attempt_id,
        'outcome', result.outcome,
        'reason', result.reason,
        'provider_message_id', result.provider_message_id,
        'late', true,
        'supersedes', earlier.sequence
    ))
    FROM unnest(results) AS result, LATERAL (
        SELECT
            max(sequence) AS sequence,
            bool_or(
                (detail ->> 'outcome', detail ->> 'reason')
                IS NOT DISTINCT FROM (result.outcome, result.reason)
            ) AS said_the_same
        FROM history
        WHERE ref = result.ref
            AND event = 'attempt.finished'
            AND detail ->> 'attempt_id' = result.attempt_id::text
    ) AS earlier
    WHERE earlier.said_the_same IS NOT TRUE;
END $$;

CREATE FUNCTION is_unfinished(mail_ref uuid, attempt uuid) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN NOT EXISTS (
        SELECT FROM history
        WHERE ref = mail_ref
            AND event = 'attempt.finished'
            AND detail ->> 'attempt_id' = attempt::text
    );
END $$;

-- Safe to repeat. Failures count only under the claim token; acceptance counts from anyone.
-- Returns the provider pauses that began or ended.
CREATE FUNCTION record_results(worker jsonb, results result[]) RETURNS jsonb[]
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    moment CONSTANT timestamptz := clock();
    late result[];
    failures result[];
    acceptances closing[];
    outcomes text[];
    successes uuid[];
    repeats result[];
    domains text[];
    partly_refused result[];
    news jsonb[] := '{}';
BEGIN
    WITH locked AS MATERIALIZED (
        SELECT result, held.*, held.claim_token IS NOT DISTINCT FROM sorted.token AS holds_lease
        FROM (SELECT * FROM unnest(results) ORDER BY ref) AS sorted
        CROSS JOIN LATERAL (SELECT sorted::result) AS typed (result)
        CROSS JOIN LATERAL (
            SELECT state, claim_token, attempt_id, sender_domain
            FROM notifications
            WHERE ref = sorted.ref
            FOR NO KEY UPDATE
        ) AS held
    ),
    -- A webhook can be quicker than the provider's reply. The result is then on time all the same,
    -- and no failure of its request counts against the provider.
    judged AS MATERIALIZED (
        SELECT *, CASE
            WHEN holds_lease OR state <> 'accepted' OR (result).attempt_id IS NULL THEN false
            ELSE is_unfinished((result).ref, (result).attempt_id)
        END AS overtaken
        FROM locked
    ),
    explained AS (
        -- Without a detail it is the short form, which stands for the closing too.
        INSERT INTO evidence (at, ref, event, attempt_id, provider_message_id, detail)
        SELECT
            moment, (result).ref, 'attempt.finished',
            coalesce(attempt_id, (result).attempt_id), (result).provider_message_id,
            CASE WHEN overtaken OR (result).outcome <> 'accepted' THEN
                jsonb_strip_nulls(jsonb_build_object(
                    'attempt_id', coalesce(attempt_id, (result).attempt_id),
                    'outcome', (result).outcome,
                    'reason', (result).reason,
                    'no_request', (result).no_request,
                    'provider_message_id', (result).provider_message_id
                ))
            END
        FROM judged
        WHERE holds_lease AND attempt_id IS NOT NULL OR overtaken
    )
    SELECT
        array_agg(result) FILTER (WHERE (result).refusals IS NOT NULL),
        array_agg(result) FILTER (WHERE NOT holds_lease AND (result).attempt_id IS NOT NULL),
        array_agg(result) FILTER (WHERE holds_lease AND (result).outcome <> 'accepted'),
        array_agg(((result).ref, 'accepted', NULL, (result).provider_message_id)::closing)
            FILTER (WHERE holds_lease AND (result).outcome = 'accepted'),
        array_agg((result).outcome) FILTER (
            WHERE holds_lease AND attempt_id IS NOT NULL
                OR overtaken AND (result).outcome = 'accepted'
        ),
        array_agg((result).ref) FILTER (
            WHERE (holds_lease OR overtaken) AND (result).outcome = 'accepted'
        ),
        array_agg(result) FILTER (
            WHERE (holds_lease OR overtaken) AND (result).outcome = 'accepted'
                AND (result).batch_id <> (result).attempt_id
        ),
        array_agg(DISTINCT sender_domain)
    INTO partly_refused, late, failures, acceptances, outcomes, successes, repeats, domains
    FROM judged;

    PERFORM close_mail(acceptances, decision => NULL);
    IF repeats IS NOT NULL THEN
        PERFORM settle_accepted_batches(repeats, moment);
    END IF;
    IF late IS NOT NULL THEN
        PERFORM explain_late_results(late, moment);
        PERFORM accept_on_proof(ref, provider, provider_message_id, '{"proof": "late_reply"}')
        FROM unnest(late)
        WHERE outcome = 'accepted';
    END IF;
    IF partly_refused IS NOT NULL THEN
        PERFORM apply_reports(ARRAY(
            SELECT jsonb_populate_record(
                NULL::report, jsonb_build_object('ref', ref, 'provider', provider) || refusal
            )
            FROM unnest(partly_refused), jsonb_array_elements(refusals) AS refusal
        ));
    END IF;
    PERFORM tally('finished', outcomes);

    -- In this order, failures beside an acceptance begin no pause, and the last before one is free.
    IF EXISTS (SELECT FROM unnest(failures) WHERE scope <> 'mail') OR EXISTS (
        SELECT FROM pauses
        WHERE fingerprint = ANY (fingerprints(worker))
            AND sender_domain = ANY (array_append(domains, ''))
            AND worker_name = ''
            AND (successes IS NOT NULL OR probed_by <> '{}')
    ) THEN
        PERFORM lock_providers(worker);
        PERFORM count_failures(worker, failures, moment), return_tries(worker, failures);
        news := ARRAY(SELECT end_pauses(successes));
        news := news || ARRAY(SELECT begin_pauses(worker, moment));
    END IF;
    IF failures IS NOT NULL THEN
        PERFORM explain_failures(failures, moment);
        PERFORM settle_failures(worker, settle_failed_batches(failures, moment), moment);
    END IF;
    RETURN news;
END $$;

-- Proof of acceptance that arrives outside a lease. It never replaces a stored provider ID.
CREATE FUNCTION accept_on_proof(mail_ref uuid, accepted_by text, message_id text, proof jsonb)
RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE notifications
    SET provider = accepted_by, provider_message_id = message_id
    WHERE ref = mail_ref AND provider_message_id IS NULL;

    PERFORM close_mail(ARRAY[(ref, 'accepted', NULL, message_id)::closing], proof)
    FROM notifications
    WHERE ref = mail_ref AND state <> 'accepted';
END $$;

-- A provider whose replies are lost still takes mail. Call this after the last lock on mail.
CREATE FUNCTION end_pauses_on_proof(refs uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    troubled CONSTANT text[] := ARRAY(
        SELECT DISTINCT pause.provider
        FROM notifications AS n
        JOIN pauses AS pause ON by_key(pause.fingerprint, n.fingerprint)
        WHERE n.ref = ANY (refs) AND pause.outcome = 'unknown'
    );
BEGIN
    IF troubled <> '{}' THEN
        PERFORM lock_providers(troubled);
        PERFORM end_pauses(refs);
    END IF;
END $$;

-- Records the results of lost leases, and returns how many. A group that fails for its rows is
-- split, and a mail whose result cannot be stored at all is quarantined without it.
CREATE FUNCTION record_or_quarantine(worker jsonb, results result[]) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    half CONSTANT integer := cardinality(results) / 2;
BEGIN
    IF cardinality(results) > 0 THEN
        PERFORM record_results(worker, results);
    END IF;
    RETURN cardinality(results);
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR plpgsql_error THEN
    IF half > 0 THEN
        RETURN record_or_quarantine(worker, results[:half])
            + record_or_quarantine(worker, results[half + 1:]);
    END IF;
    BEGIN
        UPDATE notifications SET in_doubt = in_doubt OR attempt_id IS NOT NULL
        WHERE ref = (results[1]).ref;
        PERFORM close_mail(
            ARRAY[((results[1]).ref, 'quarantined', 'not_recordable', NULL)::closing]
        );
        RETURN 1;
    EXCEPTION WHEN data_exception OR integrity_constraint_violation OR plpgsql_error THEN
        RETURN 0;  -- It stays an overdue lease, which reports count as late mail.
    END;
END $$;
