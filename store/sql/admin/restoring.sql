-- After a restore from backup: whatever was unsettled then may have gone out since.

-- Every worker that ran when the backup was taken held this credential. During a rotation some
-- did not, and mail may have gone out under either key.
CREATE FUNCTION credential_is_known(fingerprint text) RETURNS boolean
LANGUAGE sql STABLE
RETURN (
    SELECT coalesce(bool_and(fingerprint = ANY (fingerprints)), false)
    FROM workers
    WHERE swept_at >= (SELECT max(swept_at) FROM workers) - interval '15 seconds'
);

-- Where a notification may have gone, and until when repeating it there is safe.
CREATE TYPE suspicion AS (
    id uuid, provider text, fingerprint text, key_expires_at timestamptz, unsafe_because text
);

CREATE FUNCTION suspect(mail notifications[], worker jsonb, moment timestamptz) RETURNS suspicion[]
LANGUAGE plpgsql AS $$
DECLARE
    gates CONSTANT gate[] := gates(worker, moment);
    known CONSTANT text[] := ARRAY(
        SELECT fingerprint FROM unnest(gates) WHERE credential_is_known(fingerprint)
    );
    default_route CONSTANT text[] := ARRAY(SELECT provider FROM unnest(gates) WHERE is_default);
BEGIN
    RETURN ARRAY(
        SELECT (
            n.id,
            way.route[1],
            CASE WHEN n.in_doubt THEN n.fingerprint ELSE gate.fingerprint END,
            CASE
                WHEN unsafe.because IS NULL THEN n.created_at + gate.key_window
                ELSE least(n.created_at, moment)
            END,
            unsafe.because
        )::suspicion
        FROM unnest(mail) AS n
        CROSS JOIN route_in_force(route_of(n), n.tenant) AS in_force
        CROSS JOIN coalesce(in_force.route, default_route) AS way (route)
        LEFT JOIN unnest(gates) AS gate ON gate.provider = way.route[1]
        CROSS JOIN LATERAL (
            SELECT CASE
                WHEN cardinality(way.route) > 1 THEN 'several_providers'
                WHEN gate.key_window = '0' THEN 'provider_without_keys'
                WHEN gate.fingerprint IS NULL
                    OR gate.fingerprint <> ALL (known)
                    OR n.in_doubt AND n.fingerprint <> gate.fingerprint
                    THEN 'unknown_credential'
            END
        ) AS unsafe (because)
    );
END $$;

-- Puts one batch in doubt, and closes what cannot be repeated safely. A repeat changes nothing.
-- Returns how many are left to `retry`, were `closed` now, and were `dead_letters` already.
CREATE FUNCTION doubt_restored_mail(ids uuid[], worker jsonb, actor text) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    moment CONSTANT timestamptz := clock();
    mail CONSTANT notifications[] := ARRAY(
        SELECT n
        FROM notifications AS n
        WHERE id = ANY (ids)
            AND state::text IN ('queued', 'attempting', 'quarantined')
            AND (send_at IS NULL OR send_at <= moment)
        ORDER BY id
        FOR NO KEY UPDATE
    );
    suspicions CONSTANT suspicion[] := suspect(mail, worker, moment);
    open_mail notifications[];
    retried integer;
BEGIN
    INSERT INTO evidence (at, notification_id, event, detail)
    SELECT moment, id, 'attempt.finished', jsonb_build_object(
        'attempt_id', attempt_id, 'outcome', 'unknown', 'reason', 'database_restored'
    )
    FROM unnest(mail)
    WHERE attempt_id IS NOT NULL;

    WITH marked AS (
        UPDATE notifications AS n
        SET in_doubt = true,
            risk_accepted = false,
            provider = suspicion.provider,
            fingerprint = suspicion.fingerprint,
            key_expires_at = least(
                suspicion.key_expires_at, CASE WHEN n.in_doubt THEN n.key_expires_at END
            ),
            state = CASE n.state WHEN 'attempting' THEN 'queued' ELSE n.state END,
            place = CASE n.place WHEN 'lane' THEN 'timer' ELSE n.place END,
            due_at = CASE n.state WHEN 'attempting' THEN moment ELSE n.due_at END,
            lane_id = NULL,
            claim_token = NULL,
            attempt_id = NULL
        FROM unnest(suspicions) AS suspicion
        WHERE by_key(n.id, suspicion.id) AND (
            NOT n.in_doubt
            OR n.risk_accepted
            OR n.key_expires_at > suspicion.key_expires_at
            OR n.claim_token IS NOT NULL
            OR n.lane_id IS NOT NULL
        )
        RETURNING n.id, n.provider, n.fingerprint, n.key_expires_at, suspicion.unsafe_because
    )
    INSERT INTO evidence (at, notification_id, event, detail)
    SELECT moment, id, 'message.restored', jsonb_strip_nulls(jsonb_build_object(
        'actor', actor,
        'in_doubt', true,
        'provider', provider,
        'fingerprint', fingerprint,
        'key_expires_at', key_expires_at,
        'unsafe_because', unsafe_because
    ))
    FROM marked;

    open_mail := ARRAY(
        SELECT n
        FROM unnest(suspicions) AS suspicion
        JOIN notifications AS n ON by_key(n.id, suspicion.id)
        WHERE n.state::text = 'queued'
    );
    retried := cardinality(still_wanted(open_mail, worker));
    RETURN jsonb_build_object(
        'retry', retried,
        'closed', cardinality(open_mail) - retried,
        'dead_letters', cardinality(mail) - cardinality(open_mail)
    );
END $$;

-- Operators' pauses stay, and so does `workers`, by which a repeat judges credentials.
CREATE FUNCTION finish_restore(counts jsonb, actor text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    PERFORM lock_budgets();
    DELETE FROM lanes
    WHERE NOT EXISTS (SELECT FROM notifications WHERE place = 'lane' AND lane_id = lanes.id);
    DELETE FROM turns WHERE NOT EXISTS (SELECT FROM lanes WHERE turn_id = turns.id);
    DELETE FROM provider_troubles;

    INSERT INTO changes (event, subject, actor, detail)
    SELECT 'database.restored', namespace, finish_restore.actor, counts FROM installation;
END $$;
