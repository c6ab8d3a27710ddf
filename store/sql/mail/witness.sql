-- Workers are witnesses: each remembers what it committed, and finds out whether that is still so.

-- After any restart, failover or restore, a worker does nothing until it has joined again.
CREATE FUNCTION require_joined(worker jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF worker ->> 'server_run' IS DISTINCT FROM server_run() THEN
        RAISE EXCEPTION 'sendonce: this worker has not joined this run of the server'
            USING ERRCODE = 'SO002';
    END IF;
END $$;

-- What a worker remembers of the database. Null in its first call.
CREATE TYPE memory AS (
    seen_at      timestamptz,
    worker_count bigint,
    recorded     bigint,  -- the number of its last group of results
    forgotten    bigint   -- the last that it could not record again
);

CREATE FUNCTION sighting() RETURNS jsonb
LANGUAGE plpgsql AS $$
BEGIN
    RETURN jsonb_build_object('seen_at', clock(), 'worker_count', worker_count) FROM continuity;
END $$;

-- Returns the number of the worker's last group of results that the database has.
CREATE FUNCTION join_database(worker jsonb, remembered jsonb) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    memory CONSTANT memory := jsonb_populate_record(NULL::memory, remembered);
    stored workers;
    is_loss boolean;
BEGIN
    PERFORM require_own_release(worker);
    PERFORM notice_change();
    SELECT * INTO stored FROM workers WHERE name = worker ->> 'name';
    stored.recorded := coalesce(stored.recorded, 0);

    IF memory.seen_at IS NOT NULL THEN
        is_loss := stored.recorded < memory.recorded
            OR coalesce(stored.swept_at, '-infinity') < memory.seen_at - interval '10 seconds';
        -- A copy of the disk goes back in time under the same identity.
        IF is_loss AND (SELECT noticed_on FROM continuity) IS DISTINCT FROM server_run() THEN
            PERFORM begin_setback(suspects_all_mail => true);
        END IF;
        UPDATE setback
        SET loss_seen_by = coalesce(loss_seen_by, CASE WHEN is_loss THEN 'worker' END),
            -- Nobody awaits a worker whose very start was lost.
            accountable = accountable
                AND memory.worker_count <= worker_count
                AND memory.forgotten <= stored.recorded,
            -- It may have changed a key in the time that was lost.
            fingerprints = ARRAY(
                SELECT unnest(fingerprints) INTERSECT SELECT unnest(fingerprints(worker))
            )
        WHERE only_row;
    END IF;

    UPDATE continuity SET worker_count = worker_count + 1 WHERE stored.name IS NULL;
    PERFORM note_worker(worker, clock());
    RETURN jsonb_build_object(
        'server_run', server_run(),
        'recorded', stored.recorded,
        'lost_since', coalesce(stored.swept_at, '1970-01-01Z'),
        'is_loss', coalesce(is_loss, false),
        'sighting', sighting()
    );
END $$;

-- Puts back the starts that the database has lost, where the provider may have the mail. Returns
-- the results to record: not those of mail that was lost too, even if its key has been used again.
CREATE FUNCTION recall_attempts(worker jsonb, results result[]) RETURNS result[]
LANGUAGE plpgsql AS $$
DECLARE
    moment CONSTANT timestamptz := clock();
    last_seen_before CONSTANT timestamptz := worker ->> 'seen_before';
    lost_since CONSTANT timestamptz := worker ->> 'lost_since';
    lost result;
    used provider_setup;
    n notifications;
    gone uuid[] := '{}';
BEGIN
    PERFORM FROM notifications WHERE ref = ANY (ARRAY(SELECT ref FROM unnest(results)))
    ORDER BY ref
    FOR NO KEY UPDATE;

    FOR lost IN
        SELECT *
        FROM unnest(results) AS result
        WHERE (outcome = 'accepted' OR leaves_doubt(result)) AND NOT EXISTS (
            SELECT FROM history
            WHERE ref = result.ref
                AND event = 'attempt.started'
                AND detail ->> 'attempt_id' = result.attempt_id::text
        )
    LOOP
        SELECT * INTO used FROM providers_of(worker) WHERE name = lost.provider;
        SELECT * INTO n FROM notifications WHERE ref = lost.ref;
        -- Who else was in a batch is not on record, so its members are never repeated.
        IF coalesce(lost.batch_id, n.batch_id) IS NOT NULL THEN
            used.key_window := '0';
        END IF;
        IF n.ref IS NULL OR n.born_in = database_identity() AND n.created_at > last_seen_before THEN
            gone := gone || lost.ref;
            INSERT INTO forgotten_mail
            VALUES (lost.id, used.name, used.fingerprint, key_end(lost_since, used.key_window))
            ON CONFLICT DO NOTHING;
            CONTINUE;
        END IF;

        INSERT INTO evidence (at, ref, event, detail)
        VALUES (moment, n.ref, 'attempt.started', jsonb_strip_nulls(jsonb_build_object(
            'attempt_id', lost.attempt_id, 'number', n.attempts + 1, 'via', 'recall',
            'provider', used.name, 'fingerprint', used.fingerprint, 'batch', lost.batch_id
        )));
        UPDATE notifications
        SET attempts = attempts + 1, first_started_at = coalesce(first_started_at, created_at)
        WHERE ref = n.ref;
        -- An acceptance settles this doubt in the same transaction.
        PERFORM put_in_doubt(
            ARRAY[(
                n.ref, used.name, used.fingerprint, key_end(n.created_at, used.key_window), NULL
            )::suspicion],
            'worker'
        );
    END LOOP;
    RETURN ARRAY(SELECT result FROM unnest(results) AS result WHERE ref <> ALL (gone));
END $$;

CREATE FUNCTION record_group(worker jsonb, number bigint, results result[]) RETURNS jsonb[]
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    news jsonb[];
BEGIN
    PERFORM require_joined(worker);
    IF (worker -> 'recalling')::boolean THEN
        results := recall_attempts(worker, results);
    END IF;
    news := record_results(worker, results);
    UPDATE workers SET recorded = number WHERE name = worker ->> 'name';
    RETURN news;
END $$;
