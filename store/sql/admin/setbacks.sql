-- A setback: the database may have gone back in time. It begins when the database's identity has
-- changed, or a worker misses its own commits. It ends when the workers that ran before it have
-- recorded again all that they did, or else when every suspect has been dealt with.

-- No failover or restore leaves this as it was.
CREATE FUNCTION server_run() RETURNS text
LANGUAGE sql
RETURN database_identity() || ' ' || extract(epoch FROM pg_postmaster_start_time());

-- Where the identity has changed, mail that was enqueued since is told apart, and goes on.
CREATE FUNCTION begin_setback(suspects_all_mail boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    moment CONSTANT timestamptz := clock();
    this_database CONSTANT integer := database_identity();
BEGIN
    UPDATE continuity SET identity = this_database, noticed_on = server_run() WHERE only_row;

    -- Each branch has an index, so the history is not read.
    INSERT INTO suspects (ref)
    SELECT ref
    FROM (
        SELECT * FROM notifications WHERE place = 'new'
        UNION ALL
        SELECT * FROM notifications WHERE place = 'lease'
        UNION ALL
        SELECT * FROM notifications WHERE place = 'queue'
        UNION ALL
        SELECT * FROM notifications WHERE state = 'quarantined' AND closed_at IS NOT NULL
    ) AS unsettled
    WHERE (suspects_all_mail OR born_in IS DISTINCT FROM this_database)
        AND (send_at IS NULL OR send_at <= moment OR EXISTS (
            SELECT FROM pending_reschedulings(unsettled::notifications) AS request
            WHERE request.send_at <= moment
        ))
    ON CONFLICT DO NOTHING;
    IF NOT EXISTS (SELECT FROM suspects) THEN
        RETURN;
    END IF;

    WITH running AS (
        SELECT * FROM workers WHERE swept_at >= (SELECT max(swept_at) FROM workers) - interval '15s'
    )
    INSERT INTO setback (noticed_at, awaited, worker_count, accountable, fingerprints)
    SELECT
        moment,
        ARRAY(SELECT name FROM running),
        worker_count,
        EXISTS (SELECT FROM running),
        ARRAY(
            SELECT fingerprint
            FROM running, unnest(fingerprints) AS fingerprint
            GROUP BY fingerprint
            HAVING count(DISTINCT name) = (SELECT count(*) FROM running)
        )
    FROM continuity
    -- The witnesses of a second setback cannot speak for the first.
    ON CONFLICT (only_row) DO UPDATE SET accountable = false;
END $$;

CREATE FUNCTION notice_change() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    IF (SELECT identity FROM continuity FOR NO KEY UPDATE) <> database_identity() THEN
        PERFORM begin_setback(suspects_all_mail => false);
    END IF;
END $$;

-- The sweep then lets the held mail go. False if there was no setback.
CREATE FUNCTION end_setback(event text, actor text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    DELETE FROM setback WHERE only_row;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    DELETE FROM suspects WHERE ref IS NOT NULL;
    INSERT INTO changes (event, subject, actor)
    SELECT end_setback.event, namespace, end_setback.actor FROM installation;
    RETURN true;
END $$;

-- One batch of examine_suspects(), after the last of which the setback ends.
CREATE FUNCTION work_off_setback(worker jsonb, batch integer) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    known CONSTANT setback := (SELECT setback FROM setback FOR UPDATE);
    counts CONSTANT jsonb := examine_suspects(known, worker, batch);
BEGIN
    IF NOT EXISTS (SELECT FROM suspects) THEN
        PERFORM end_setback('database.restored', coalesce(known.loss_seen_by, 'worker'));
    END IF;
    RETURN counts;
END $$;

-- An operator's word that commits are missing. Pauses for failures go too, as they are long past.
CREATE FUNCTION declare_loss(actor text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    PERFORM notice_change();
    PERFORM begin_setback(suspects_all_mail => NOT EXISTS (SELECT FROM setback));
    UPDATE setback SET loss_seen_by = actor, accountable = false, awaited = '{}' WHERE only_row;

    DELETE FROM pauses WHERE provider IS NOT NULL;
END $$;

-- The sweep's step. Returns how much mail it dealt with.
CREATE FUNCTION sweep_setback(worker jsonb, batch integer, moment timestamptz) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    -- A worker takes up to 15 seconds to notice that its connections are dead.
    patience CONSTANT interval := '20 seconds';
    known setback;
BEGIN
    IF NOT EXISTS (SELECT FROM setback) THEN
        RETURN release_held_mail(batch);
    END IF;
    SELECT * INTO known FROM setback FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN 0;
    END IF;

    IF worker ->> 'name' = ANY (known.awaited) AND NOT (worker -> 'recalling')::boolean THEN
        UPDATE setback SET awaited = array_remove(awaited, worker ->> 'name') WHERE only_row
        RETURNING * INTO known;
    END IF;

    IF known.awaited = '{}' AND known.accountable THEN
        PERFORM end_setback('database.accounted_for', 'worker');
        RETURN release_held_mail(batch);
    ELSIF EXISTS (
        SELECT FROM workers
        WHERE name = ANY (known.awaited)
            AND greatest(swept_at, known.noticed_at) + patience > moment
    ) THEN
        RETURN 0;
    END IF;
    RETURN work_off_setback(worker, batch) -> 'examined';
END $$;
