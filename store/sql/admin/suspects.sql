-- What becomes of mail that may have gone out in a past that the database has lost.

-- Where a notification may have gone, and until when repeating it there is safe.
CREATE TYPE suspicion AS (
    ref uuid, provider text, fingerprint text, key_expires_at timestamptz, unsafe_because text
);

-- `known` are the credentials that every worker held. During a rotation some did not, and mail may
-- have gone out under either key.
CREATE FUNCTION suspicions(mail notifications[], worker jsonb, known text[]) RETURNS suspicion[]
LANGUAGE plpgsql AS $$
DECLARE
    default_route CONSTANT text[] := ARRAY(SELECT name FROM providers_of(worker) WHERE is_default);
    batching CONSTANT text[] := ARRAY(
        SELECT fingerprint FROM providers_of(worker) WHERE batch_size > 1
        UNION
        SELECT setup.fingerprint
        FROM workers AS earlier, providers_of(to_jsonb(earlier)) AS setup
        WHERE batch_size > 1
    );
BEGIN
    RETURN ARRAY(
        SELECT (
            n.ref,
            way.route[1],
            CASE WHEN n.in_doubt THEN n.fingerprint ELSE own.fingerprint END,
            CASE
                WHEN unsafe.because IS NULL THEN n.created_at + own.key_window
                ELSE long_ago()
            END,
            unsafe.because
        )::suspicion
        FROM unnest(mail) AS n
        CROSS JOIN route_in_force(n.route, n.tenant) AS in_force
        CROSS JOIN coalesce(
            CASE WHEN n.in_doubt THEN ARRAY[n.provider] END, in_force.route, default_route
        ) AS way (route)
        LEFT JOIN providers_of(worker) AS own ON own.name = way.route[1]
        CROSS JOIN LATERAL (
            SELECT CASE
                WHEN cardinality(way.route) > 1 THEN 'several_providers'
                -- The backup may be from a release in which the policy's route won.
                WHEN n.route <> way.route AND NOT n.in_doubt THEN 'several_providers'
                WHEN own.key_window = '0' THEN 'provider_without_keys'
                WHEN own.fingerprint IS NULL
                    OR own.fingerprint <> ALL (known)
                    OR n.in_doubt AND n.fingerprint <> own.fingerprint
                    THEN 'unknown_credential'
                -- The key of a batch is lost with its record. Mail in doubt alone is never batched.
                WHEN n.batch_id IS NOT NULL OR own.fingerprint = ANY (batching) AND NOT n.in_doubt
                    THEN 'batches'
            END
        ) AS unsafe (because)
    );
END $$;

-- Ends any lease, and puts open mail in its queue. The caller holds the locks.
CREATE FUNCTION put_in_doubt(suspicions suspicion[], actor text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    moment CONSTANT timestamptz := clock();
BEGIN
    INSERT INTO evidence (at, ref, event, detail)
    SELECT moment, n.ref, 'attempt.finished', jsonb_build_object(
        'attempt_id', n.attempt_id, 'outcome', 'unknown', 'reason', 'database_restored'
    )
    FROM unnest(suspicions) AS suspicion
    JOIN notifications AS n ON by_key(n.ref, suspicion.ref)
    WHERE n.attempt_id IS NOT NULL;

    WITH marked AS (
        UPDATE notifications AS n
        SET in_doubt = true,
            risk_accepted = false,
            batch_id = NULL,
            provider = suspicion.provider,
            fingerprint = suspicion.fingerprint,
            key_expires_at = least(
                suspicion.key_expires_at, CASE WHEN n.in_doubt THEN n.key_expires_at END
            ),
            state = CASE n.state WHEN 'attempting' THEN 'queued' ELSE n.state END,
            due_at = CASE n.state WHEN 'attempting' THEN moment ELSE n.due_at END,
            claim_token = NULL,
            attempt_id = NULL
        FROM unnest(suspicions) AS suspicion
        WHERE by_key(n.ref, suspicion.ref) AND n.state <> 'accepted' AND (
            NOT n.in_doubt
            OR n.risk_accepted
            OR n.batch_id IS NOT NULL
            OR n.key_expires_at > suspicion.key_expires_at
            OR n.closed_at IS NULL AND n.queue_id IS NULL
        )
        RETURNING n.ref, n.provider, n.fingerprint, n.key_expires_at, suspicion.unsafe_because
    )
    INSERT INTO evidence (at, ref, event, detail)
    SELECT moment, ref, 'message.restored', jsonb_strip_nulls(jsonb_build_object(
        'actor', actor,
        'in_doubt', true,
        'provider', provider,
        'fingerprint', fingerprint,
        'key_expires_at', nullif(key_expires_at, long_ago()),
        'unsafe_because', unsafe_because
    ))
    FROM marked;
    PERFORM put_in_queue(ARRAY(SELECT ref FROM unnest(suspicions)));
END $$;

-- Held mail is due and in no queue, so no claim comes across it.
CREATE FUNCTION hold(refs uuid[], why text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE notifications
    SET state = 'queued',
        place = 'queue',
        queue_id = NULL,
        claim_token = NULL,
        due_at = least(due_at, clock()),
        reason = coalesce(why, reason)
    WHERE ref = ANY (refs) AND closed_at IS NULL AND attempt_id IS NULL;
END $$;

CREATE FUNCTION release_held_mail(batch integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    refs CONSTANT uuid[] := ARRAY(
        SELECT ref FROM notifications WHERE place = 'queue' AND queue_id IS NULL
        ORDER BY queue_id, due_at
        LIMIT batch
        FOR NO KEY UPDATE SKIP LOCKED
    );
BEGIN
    UPDATE notifications SET reason = nullif(reason, 'database_changed') WHERE ref = ANY (refs);
    PERFORM put_in_queue(refs);
    RETURN cardinality(refs);
END $$;

-- Sets aside whatever a setback keeps from being attempted as it is, and returns the rest.
CREATE FUNCTION without_suspects(mail notifications[]) RETURNS notifications[]
LANGUAGE plpgsql AS $$
DECLARE
    refs uuid[];
    suspected uuid[];
    forgotten suspicion[];
BEGIN
    IF NOT EXISTS (SELECT FROM setback) AND NOT EXISTS (SELECT FROM forgotten_mail) THEN
        RETURN mail;
    END IF;
    refs := ARRAY(SELECT ref FROM unnest(mail));

    WITH remembered AS (
        DELETE FROM forgotten_mail
        WHERE id = ANY (ARRAY(SELECT id_of(n) FROM unnest(mail) AS n))
        RETURNING *
    )
    SELECT array_agg((ref_of(id), provider, fingerprint, key_expires_at, NULL)::suspicion)
    INTO forgotten
    FROM remembered;
    PERFORM put_in_doubt(forgotten, 'worker');

    suspected := ARRAY(SELECT ref FROM suspects WHERE ref = ANY (refs));
    PERFORM hold(suspected, NULL);
    RETURN ARRAY(
        SELECT n
        FROM unnest(mail) AS n
        WHERE ref <> ALL (suspected || ARRAY(SELECT ref FROM unnest(forgotten)))
    );
END $$;

-- Judges one batch. Mail that its key protects is put in doubt, and goes on. The rest is held, or,
-- once a loss is certain, put in doubt too, which makes dead letters of it.
-- Returns how many were `examined`, are left to `retry`, were `closed`, and were `dead_letters`.
CREATE FUNCTION examine_suspects(known setback, worker jsonb, batch integer) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    is_lost CONSTANT boolean := known.loss_seen_by IS NOT NULL;
    refs CONSTANT uuid[] := ARRAY(SELECT ref FROM suspects WHERE held <= is_lost LIMIT batch);
    mail CONSTANT notifications[] := ARRAY(
        SELECT n
        FROM notifications AS n
        WHERE ref = ANY (refs) AND state::text IN ('queued', 'attempting', 'quarantined')
        ORDER BY ref
        FOR NO KEY UPDATE
    );
    doubted CONSTANT suspicion[] := ARRAY(
        SELECT suspicion
        FROM unnest(suspicions(mail, worker, known.fingerprints)) AS suspicion
        WHERE is_lost OR (
            key_expires_at > clock()
            AND ref IN (SELECT ref FROM unnest(mail) WHERE closed_at IS NULL)
        )
    );
    unsafe CONSTANT uuid[] := ARRAY(
        SELECT ref FROM unnest(mail) EXCEPT SELECT ref FROM unnest(doubted)
    );
    open_mail notifications[];
    retried integer;
BEGIN
    UPDATE suspects SET held = true WHERE ref = ANY (unsafe);
    PERFORM hold(unsafe, 'database_changed');
    DELETE FROM suspects WHERE ref = ANY (refs) AND ref <> ALL (unsafe);

    PERFORM put_in_doubt(doubted, coalesce(known.loss_seen_by, 'worker'));
    open_mail := ARRAY(
        SELECT n
        FROM unnest(doubted) AS suspicion
        JOIN notifications AS n ON by_key(n.ref, suspicion.ref)
        WHERE n.state::text = 'queued'
    );
    retried := cardinality(last_check(open_mail));
    RETURN jsonb_build_object(
        'examined', cardinality(refs),
        'retry', retried,
        'closed', cardinality(open_mail) - retried,
        'dead_letters', cardinality(doubted) - cardinality(open_mail)
    );
END $$;
