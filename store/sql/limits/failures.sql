-- What a failure means for its mail: whether it counts, when it is tried again, and when it ends.

CREATE FUNCTION retry_delay(
    result result, counts boolean, n notifications, policy policies, moment timestamptz
) RETURNS interval
LANGUAGE sql VOLATILE
RETURN greatest('0', told_to_wait(result), (0.5 + random() / 2) * CASE
    WHEN result.reason = 'batch_refused' THEN NULL
    -- Doubling, with jitter over the upper half.
    WHEN counts OR result.outcome IN ('transient', 'unknown') AND result.scope <> 'worker'
        THEN least(
            policy.max_backoff,
            policy.backoff * 2 ^ least(n.attempts - n.attempts_at_replay - 1, 20)
        )
    -- What costs nothing is tried again at once, and after that at up to a minute's distance.
    WHEN result.outcome = 'deferred'
        OR is_turned_away(result) AND (n.failed_at IS NOT NULL OR n.turned_away > 0)
        OR result.reason = 'database_interrupted' AND n.reason = result.reason
        THEN least(greatest((moment - n.created_at) / 10, '1 second'), '1 minute')
END);

-- Why the mail ends here, or null. A pause does not age mail: its age starts again afterwards.
CREATE FUNCTION final_reason(
    result result, counts boolean, is_shared boolean, n notifications, policy policies,
    moment timestamptz
) RETURNS text
LANGUAGE sql STABLE
RETURN CASE
    WHEN result.outcome IN ('denied', 'refused') OR result.outcome = 'permanent' AND counts
        OR result.reason = 'not_recordable' THEN result.reason
    WHEN result.outcome = 'unknown' AND n.key_expires_at <= n.due_at THEN 'outcome_unknown'
    WHEN n.lost_leases >= 4 THEN 'workers_lost'
    WHEN NOT counts THEN NULL
    -- It takes four failures of a batch to be sure that no other member is at fault.
    WHEN n.attempts - n.attempts_at_replay >= greatest(policy.max_attempts, 4 * is_shared::integer)
        THEN 'attempts_exhausted'
    WHEN moment - policy.max_age >= greatest(
        n.first_counted_at,
        (SELECT resumed_at FROM providers WHERE name = n.provider),
        (SELECT max(resumed_at) FROM tenants WHERE name IN (n.tenant, '*'))
    ) THEN 'age_exhausted'
END;

-- Puts mail back in its queue, or closes it. The failures have been counted against the provider.
CREATE FUNCTION settle_failures(worker jsonb, failures result[], moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    closings closing[];
    retrying text[];
    unstarted text[];
    unspent text[];
BEGIN
    WITH judged AS MATERIALIZED (
        SELECT
            result, is_paused, n.attempt_id IS NOT NULL AS had_started,
            n.in_doubt OR leaves_doubt(result) AS is_in_doubt,
            n.batch_id IS NOT NULL AND count(*) OVER (PARTITION BY n.attempt_id) > 1 AS is_shared,
            CASE
                WHEN is_paused OR result.reason = 'batch_refused' THEN false
                WHEN is_turned_away(result) THEN n.turned_away >= 10
                ELSE outcome IN ('transient', 'permanent', 'unknown')
            END AS counts
        FROM unnest(failures) AS result
        JOIN notifications AS n ON by_key(n.ref, result.ref)
        CROSS JOIN LATERAL (
            SELECT scope <> 'mail'
                AND EXISTS (SELECT FROM pauses_over(n.fingerprint, n.tenant, n.sender_domain))
        ) AS found (is_paused)
    ),
    settled AS (
        UPDATE notifications AS n
        SET state = 'queued',
            due_at = moment + retry_delay(result, counts, n, policy, moment),
            claim_token = NULL,
            attempt_id = NULL,
            reason = (result).reason,
            size = coalesce((result).size, n.size),
            in_doubt = is_in_doubt,
            risk_accepted = n.risk_accepted AND NOT leaves_doubt(result),
            batch_id = CASE WHEN is_in_doubt THEN n.batch_id END,
            -- A batch is split when it is refused for its content, or fails for the second time.
            splits = CASE
                WHEN (result).reason = 'batch_refused' OR is_shared AND NOT is_in_doubt
                    AND NOT is_paused AND n.failed_at IS NOT NULL AND (result).scope <> 'worker'
                THEN least(coalesce(n.splits, 0) + 1, 3) ELSE n.splits
            END,
            key_expires_at = CASE
                WHEN (result).needs_decision THEN long_ago() ELSE key_expires_at
            END,
            attempts = n.attempts - (had_started AND NOT counts)::integer,
            turned_away = least(10, turned_away + (is_turned_away(result) AND NOT is_paused)::int),
            lost_leases = CASE
                WHEN (result).reason = 'lease_expired' THEN n.lost_leases + 1
                WHEN had_started THEN 0
                ELSE n.lost_leases
            END,
            first_counted_at = coalesce(
                n.first_counted_at, CASE WHEN counts THEN n.attempt_started_at END
            ),
            failed_at = coalesce(
                n.failed_at, CASE WHEN (result).scope IN ('domain', 'credential') THEN moment END
            ),
            refused_by = CASE
                WHEN (result).scope IN ('domain', 'credential') AND (result).outcome <> 'throttled'
                    AND (is_paused OR (result).outcome = 'blocked' OR n.attempts >= 3)
                THEN n.provider ELSE n.refused_by
            END
        FROM judged, policies AS policy
        WHERE by_key(n.ref, (result).ref) AND policy.id = n.policy_id
        RETURNING
            n.ref, n.tenant, judged.*,
            final_reason(result, counts, is_shared, n, policy, moment) AS ending
    )
    SELECT
        array_agg((ref, CASE (result).outcome
            WHEN 'denied' THEN 'expired' WHEN 'refused' THEN 'failed' ELSE 'quarantined'
        END, ending, NULL)::closing) FILTER (WHERE ending IS NOT NULL),
        array_agg(tenant) FILTER (WHERE ending IS NULL AND counts),
        array_agg(tenant) FILTER (WHERE NOT had_started AND (result).outcome <> 'released'),
        array_agg(tenant) FILTER (WHERE had_started AND (NOT counts OR is_turned_away(result)))
    INTO closings, retrying, unstarted, unspent
    FROM settled;

    PERFORM close_mail(closings), tally('retried', retrying);
    PERFORM give_back(worker, unstarted, unspent);
    PERFORM put_in_queue(ARRAY(SELECT ref FROM unnest(failures)));
END $$;
