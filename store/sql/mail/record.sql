-- Recording results, and the retry policy: what follows from each outcome.

-- An outcome is one of a provider's six (accepted, transient, throttled, blocked, permanent,
-- unknown), or the worker's own: 'released' (nothing was sent; try again soon), 'deferred' (a
-- service that preparing needs did not answer), 'denied' (the application withdrew access) or
-- 'refused' (a setting forbids this mail).
CREATE TYPE result AS (
    id                  uuid,
    token               uuid,
    attempt_id          uuid,
    provider            text,
    outcome             text,
    reason              text,
    provider_message_id text,
    retry_after_seconds float8,
    domain_only         boolean,
    needs_decision      boolean,
    note                text,
    size                integer,  -- where the worker found the mail larger than enqueue guessed
    refused             text[]    -- recipients turned down for good, while the rest were accepted
);

CREATE FUNCTION costs_an_attempt(outcome text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN outcome IN ('transient', 'permanent', 'unknown');

CREATE FUNCTION told_to_wait(result result) RETURNS interval
LANGUAGE sql IMMUTABLE
RETURN make_interval(
    secs => coalesce(result.retry_after_seconds, CASE result.outcome WHEN 'throttled' THEN 1 END)
);

CREATE FUNCTION retry_delay(result result, n notifications, policy policies, moment timestamptz)
RETURNS interval
LANGUAGE sql VOLATILE
RETURN CASE
    -- Doubling, with jitter over the upper half, and never sooner than the provider asked.
    WHEN costs_an_attempt(result.outcome) THEN greatest(
        told_to_wait(result),
        (0.5 + random() / 2) * least(
            policy.max_backoff,
            policy.backoff * 2 ^ least(n.attempts - n.attempts_at_replay - 1, 20)
        )
    )
    WHEN result.outcome = 'throttled' THEN told_to_wait(result)
    -- Mail in doubt goes to the front of its lane. Rest it, or it would be every probe.
    WHEN result.outcome = 'blocked' AND n.in_doubt THEN '2 minutes'
    -- Mail that is blocked again may itself be the cause, and must not undo every resumption.
    -- A statement that fails again may always fail.
    WHEN result.outcome = 'deferred'
        OR result.reason = 'database_interrupted' AND n.reason = result.reason
        OR result.outcome = 'blocked' AND (n.reason = result.reason OR n.refused_at IS NOT NULL)
        THEN (0.5 + random() / 2) * least(greatest((moment - n.created_at) / 10, '1 s'), '1 min')
    ELSE '0'
END;

-- Requeues mail whose lease holder reports anything but acceptance, then closes what is over.
CREATE FUNCTION settle_failures(failures result[], moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    closings closing[];
    retrying_tenants text[];
    unused_claims text[];
BEGIN
    -- A deferral is explained when it begins, not at every poll.
    INSERT INTO evidence (at, notification_id, event, detail)
    SELECT
        moment,
        n.id,
        CASE result.outcome WHEN 'denied' THEN 'access.denied' ELSE 'message.deferred' END,
        jsonb_build_object('reason', result.reason)
    FROM unnest(failures) AS result
    JOIN notifications AS n ON by_key(n.id, result.id)
    WHERE result.outcome = 'denied'
        OR result.outcome = 'deferred' AND n.reason IS DISTINCT FROM result.reason;

    UPDATE contents
    SET provider_note = result.note
    FROM unnest(failures) AS result
    WHERE by_key(contents.id, result.id) AND result.note IS NOT NULL;

    WITH requeued AS (
        UPDATE notifications AS n
        SET state = 'queued',
            due_at = moment + retry_delay(result, n, policy, moment),
            claim_token = NULL,
            attempt_id = NULL,
            reason = result.reason,
            refused_at = coalesce(
                n.refused_at, CASE WHEN is_ambiguous(result.reason) THEN moment END
            ),
            detour = CASE WHEN is_ambiguous(result.reason) THEN detour_for(n) ELSE n.detour END,
            size = coalesce(result.size, n.size),
            attempts = n.attempts
                - (n.attempt_id IS NOT NULL AND NOT costs_an_attempt(result.outcome))::integer,
            first_counted_at = coalesce(
                n.first_counted_at,
                CASE WHEN costs_an_attempt(result.outcome) THEN n.attempt_started_at END
            ),
            in_doubt = n.in_doubt OR result.outcome = 'unknown',
            risk_accepted = n.risk_accepted AND result.outcome <> 'unknown'
        FROM unnest(failures) AS result, policies AS policy
        WHERE by_key(n.id, result.id) AND policy.id = n.policy_id
        RETURNING n.id, n.tenant, result.outcome, result.attempt_id, CASE
            WHEN result.outcome IN ('denied', 'refused', 'permanent') THEN result.reason
            WHEN NOT costs_an_attempt(result.outcome) THEN NULL
            WHEN result.outcome = 'unknown'
                AND (result.needs_decision OR n.key_expires_at <= n.due_at)
                THEN 'outcome_unknown'
            WHEN n.attempts - n.attempts_at_replay >= policy.max_attempts THEN 'attempts_exhausted'
            WHEN moment - n.first_counted_at >= policy.max_age THEN 'age_exhausted'
        END AS final_reason
    )
    SELECT
        array_agg((
            id,
            CASE outcome WHEN 'denied' THEN 'expired' WHEN 'refused' THEN 'failed'
                ELSE 'quarantined' END,
            final_reason,
            NULL
        )::closing) FILTER (WHERE final_reason IS NOT NULL),
        array_agg(tenant) FILTER (WHERE final_reason IS NULL AND costs_an_attempt(outcome)),
        coalesce(array_agg(tenant) FILTER (WHERE attempt_id IS NULL AND outcome <> 'unknown'), '{}')
    INTO closings, retrying_tenants, unused_claims
    FROM requeued;

    PERFORM close_mail(closings);
    PERFORM tally('retried', retrying_tenants);
    PERFORM refund_claims(unused_claims, moment);
END $$;

-- Mail that a provider refuses again, while it accepts other mail, is itself the cause. That
-- refusal is settled like a transient failure, so the mail's policy ends it. Returns their IDs.
CREATE FUNCTION weigh_failures(failures result[], moment timestamptz) RETURNS uuid[]
LANGUAGE plpgsql AS $$
DECLARE
    refused_again uuid[];
    singled_out uuid[];
BEGIN
    SELECT array_agg(n.id), array_agg(n.id) FILTER (WHERE is_singled_out(n, result.domain_only))
    INTO refused_again, singled_out
    FROM unnest(failures) AS result
    JOIN notifications AS n ON by_key(n.id, result.id)
    WHERE is_ambiguous(result.reason) AND n.refused_at IS NOT NULL;

    PERFORM settle_failures(
        ARRAY(
            SELECT CASE
                WHEN id = ANY (singled_out)
                    THEN jsonb_populate_record(result, '{"outcome": "transient"}')
                ELSE result
            END
            FROM unnest(failures) AS result
        ),
        moment
    );
    PERFORM sit_out_next_probe(refused_again);
    RETURN coalesce(singled_out, '{}');
END $$;

-- A result that no longer holds the lease is appended as a correction, once, whatever it says.
CREATE FUNCTION explain_late_results(results result[], moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO evidence (at, notification_id, event, detail)
    SELECT moment, result.id, 'attempt.finished', jsonb_strip_nulls(jsonb_build_object(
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
        FROM evidence
        WHERE notification_id = result.id
            AND event = 'attempt.finished'
            AND detail ->> 'attempt_id' = result.attempt_id::text
    ) AS earlier
    WHERE earlier.said_the_same IS NOT TRUE;
END $$;

CREATE FUNCTION is_unfinished(mail_id uuid, attempt uuid) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN NOT EXISTS (
        SELECT FROM evidence
        WHERE notification_id = mail_id
            AND event = 'attempt.finished'
            AND detail ->> 'attempt_id' = attempt::text
    );
END $$;

-- Safe to repeat. Failures count only under the claim token; acceptance counts from anyone.
-- Returns the provider pauses that began or ended.
CREATE FUNCTION record_results(results result[]) RETURNS jsonb[]
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    moment CONSTANT timestamptz := clock();
    late result[];
    failures result[];
    acceptances closing[];
    outcomes text[];
    signs sign[];
    singled_out uuid[];
    partly_refused result[];
BEGIN
    WITH locked AS MATERIALIZED (
        SELECT result, held.*, held.claim_token IS NOT DISTINCT FROM sorted.token AS holds_lease
        FROM (SELECT * FROM unnest(results) ORDER BY id) AS sorted
        CROSS JOIN LATERAL (SELECT sorted::result) AS typed (result)
        CROSS JOIN LATERAL (
            SELECT
                state, claim_token, attempt_id, attempt_started_at,
                fingerprint, sender_domain, in_doubt
            FROM notifications
            WHERE id = sorted.id
            FOR NO KEY UPDATE
        ) AS held
    ),
    -- A webhook can be quicker than the provider's reply. The result is then on time all the same,
    -- and no failure of its request counts against the provider.
    judged AS MATERIALIZED (
        SELECT *, CASE
            WHEN holds_lease OR state <> 'accepted' OR (result).attempt_id IS NULL THEN false
            ELSE is_unfinished((result).id, (result).attempt_id)
        END AS overtaken
        FROM locked
    ),
    explained AS (
        INSERT INTO evidence (at, notification_id, event, detail)
        SELECT moment, (result).id, 'attempt.finished', jsonb_strip_nulls(jsonb_build_object(
            'attempt_id', coalesce(attempt_id, (result).attempt_id),
            'outcome', (result).outcome,
            'reason', (result).reason,
            'provider_message_id', (result).provider_message_id
        ))
        FROM judged
        WHERE holds_lease AND attempt_id IS NOT NULL OR overtaken
    )
    SELECT
        array_agg(result) FILTER (WHERE (result).refused IS NOT NULL),
        array_agg(result) FILTER (WHERE NOT holds_lease AND (result).attempt_id IS NOT NULL),
        array_agg(result) FILTER (WHERE holds_lease AND (result).outcome <> 'accepted'),
        array_agg(((result).id, 'accepted', NULL, (result).provider_message_id)::closing)
            FILTER (WHERE holds_lease AND (result).outcome = 'accepted'),
        array_agg((result).outcome) FILTER (
            WHERE holds_lease AND attempt_id IS NOT NULL
                OR overtaken AND (result).outcome = 'accepted'
        ),
        array_agg((
            (result).id, (result).provider, fingerprint, sender_domain, attempt_started_at,
            (result).outcome, (result).reason, (result).domain_only, told_to_wait(result)
        )::sign) FILTER (
            WHERE (holds_lease OR overtaken AND (result).outcome = 'accepted')
                AND (result).provider IS NOT NULL AND NOT (result).needs_decision
                -- The provider may be repeating an error that it stored under this key.
                AND NOT (in_doubt AND (result).outcome = 'unknown')
        )
    INTO partly_refused, late, failures, acceptances, outcomes, signs
    FROM judged;

    PERFORM close_mail(acceptances);
    IF failures IS NOT NULL THEN
        singled_out := weigh_failures(failures, moment);
        signs := ARRAY(SELECT sign FROM unnest(signs) AS sign WHERE id <> ALL (singled_out));
    END IF;
    IF late IS NOT NULL THEN
        PERFORM explain_late_results(late, moment);
        PERFORM accept_on_proof(id, provider, provider_message_id)
        FROM unnest(late)
        WHERE outcome = 'accepted';
    END IF;
    IF partly_refused IS NOT NULL THEN
        PERFORM apply_reports(ARRAY(
            SELECT (id, provider, 'refused', refused, NULL, NULL, NULL, NULL, NULL, NULL)::report
            FROM unnest(partly_refused)
            WHERE refused <> '{}'
        ));
    END IF;
    PERFORM tally('finished', outcomes);
    RETURN heed(signs);
END $$;

-- Proof of acceptance that arrives outside a lease. It never replaces a stored provider ID.
CREATE FUNCTION accept_on_proof(notification_id uuid, accepted_by text, message_id text)
RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE notifications
    SET provider = accepted_by, provider_message_id = message_id
    WHERE id = notification_id AND provider_message_id IS NULL;

    PERFORM close_mail(ARRAY[(id, 'accepted', NULL, message_id)::closing])
    FROM notifications
    WHERE id = notification_id AND state <> 'accepted';
END $$;

-- For a claim whose reply was lost: the worker knows that it sent nothing, so no doubt arises.
CREATE FUNCTION release_claim(lost_token uuid) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    PERFORM record_results(ARRAY(
        SELECT jsonb_populate_record(NULL::result, jsonb_build_object(
            'id', id, 'token', lost_token, 'outcome', 'released', 'reason', 'database_interrupted'
        ))
        FROM notifications
        WHERE place = 'timer' AND due_at < clock() + '1 hour' AND claim_token = lost_token
    ));
END $$;
