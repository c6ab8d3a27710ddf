-- What results say about a provider: slow down, pause and probe, or go on.

-- A pause is probed after a second at first, and once a minute when it has lasted.
CREATE FUNCTION next_probe_at(paused_at timestamptz, moment timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE
RETURN moment + least(greatest((moment - paused_at) / 2, '1 second'), '1 minute');

CREATE TYPE sign AS (
    id            uuid,
    provider      text,
    fingerprint   text,
    sender_domain text,
    started_at    timestamptz,
    outcome       text,
    reason        text,
    domain_only   boolean,
    retry_after   interval
);

CREATE FUNCTION log_pause(event text, trouble provider_troubles) RETURNS jsonb
LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO changes (event, subject, actor, detail)
    VALUES (event, trouble.provider, 'worker', jsonb_strip_nulls(jsonb_build_object(
        'reason', trouble.reason,
        'fingerprint', trouble.fingerprint,
        'sender_domain', nullif(trouble.sender_domain, '')
    )))
    RETURNING jsonb_build_object('event', event, 'provider', subject) || detail;
END;

CREATE FUNCTION failures_before_pause() RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN 10;

-- A plain refusal of the account or the domain is enough for a pause. An ambiguous one counts once
-- for each mail. Neither that nor any other failure counts beside an acceptance.
CREATE FUNCTION count_failures(signs sign[], moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO provider_troubles AS known (
        fingerprint, sender_domain, provider, reason,
        failures, refused_mail, failing_since, failed_at
    )
    SELECT
        fingerprint,
        scope,
        min(provider),
        coalesce(min(reason) FILTER (WHERE outcome = 'blocked'), min(reason)),
        CASE
            WHEN bool_or(is_plain) THEN failures_before_pause()
            ELSE count(*) FILTER (WHERE outcome <> 'blocked')
        END,
        coalesce(array_agg(id) FILTER (WHERE is_ambiguous(reason)), '{}'),
        moment,
        moment
    FROM unnest(signs), LATERAL (
        SELECT
            CASE WHEN domain_only THEN sender_domain ELSE '' END,
            outcome = 'blocked' AND NOT is_ambiguous(reason)
    ) AS judged (scope, is_plain)
    WHERE is_plain
        OR outcome IN ('blocked', 'transient', 'unknown')
        AND (fingerprint, scope) NOT IN (
            SELECT success.fingerprint, unnest(ARRAY['', success.sender_domain])
            FROM unnest(signs) AS success
            WHERE success.outcome = 'accepted'
        )
    GROUP BY fingerprint, scope
    ON CONFLICT (fingerprint, sender_domain) DO UPDATE
    SET failures = known.failures + excluded.failures,
        refused_mail = ARRAY(
            SELECT DISTINCT unnest(known.refused_mail || excluded.refused_mail)
            LIMIT failures_before_pause()
        ),
        reason = excluded.reason,
        failed_at = moment;
END $$;

-- Returns the pauses that began or ended, for the worker's log.
CREATE FUNCTION heed(signs sign[]) RETURNS jsonb[]
LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz;
    trouble provider_troubles;
    news jsonb[] := '{}';
BEGIN
    IF NOT EXISTS (
        SELECT
        FROM (SELECT DISTINCT outcome, fingerprint, sender_domain FROM unnest(signs)) AS sign
        WHERE sign.outcome <> 'accepted' OR EXISTS (
            SELECT FROM provider_troubles
            WHERE fingerprint = sign.fingerprint AND sender_domain IN ('', sign.sender_domain)
        )
    ) THEN
        RETURN news;
    END IF;
    PERFORM lock_budgets();
    moment := clock();

    -- A 429 stops every worker for as long as it says, and they resume with an empty bucket.
    UPDATE providers
    SET counted_at = greatest(counted_at, moment + throttle.wait),
        claim_tokens = 1,
        start_tokens = 1
    FROM (
        SELECT provider, max(retry_after) AS wait
        FROM unnest(signs)
        WHERE outcome = 'throttled'
        GROUP BY provider
    ) AS throttle
    WHERE name = throttle.provider;

    PERFORM count_failures(signs, moment);

    UPDATE provider_troubles
    SET probe_at = next_probe_at(moment, moment)
    WHERE probe_at IS NULL AND (
        greatest(failures, cardinality(refused_mail)) >= failures_before_pause()
        -- Where little mail flows, ten failures would take too long to fail over.
        OR failures >= 3 AND failed_at - failing_since >= '10 seconds'
    );

    -- A few refused mails make a pause that is reported but has no probes, so other mail goes on.
    FOR trouble IN
        UPDATE provider_troubles
        SET paused_at = moment
        WHERE paused_at IS NULL AND (
            probe_at IS NOT NULL
            OR is_ambiguous(reason) AND failed_at - failing_since >= '10 seconds'
        )
        RETURNING *
    LOOP
        news := news || log_pause('provider.paused', trouble);
    END LOOP;

    -- A request that was already under way when the pause began says nothing about its end.
    FOR trouble IN
        DELETE FROM provider_troubles AS known
        USING (
            SELECT fingerprint, sender_domain, max(started_at) AS started_at
            FROM unnest(signs)
            WHERE outcome = 'accepted'
            GROUP BY fingerprint, sender_domain
        ) AS success
        WHERE known.fingerprint = success.fingerprint
            AND known.sender_domain IN ('', success.sender_domain)
            AND (known.paused_at IS NULL OR known.paused_at <= success.started_at)
        RETURNING known.*
    LOOP
        IF trouble.paused_at IS NOT NULL THEN
            news := news || log_pause('provider.resumed', trouble);
        END IF;
    END LOOP;
    RETURN news;
END $$;
