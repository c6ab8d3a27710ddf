-- Moving mail to another time. As with a cancellation, the application only inserts a request.

-- Those that were made after the mail's enqueue, and after the last one that was carried out.
-- The view `status` asks the same.
CREATE FUNCTION pending_reschedulings(n notifications) RETURNS SETOF reschedulings
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM reschedulings
    WHERE target = coalesce((n).public_id, (n).ref) AND request > coalesce(
        (n).rescheduled_by,
        CASE WHEN (n).public_id IS NOT NULL THEN (n).ref END,  -- format 1's refs tell no order
        '00000000-0000-0000-0000-000000000000'
    );
END;

CREATE FUNCTION in_utc(moment timestamptz) RETURNS text
LANGUAGE sql STABLE
RETURN (to_jsonb(moment AT TIME ZONE 'UTC') #>> '{}') || '+00:00';

-- The caller holds the mail's locks. Only a wait for the old time ends: a retry keeps its delay.
CREATE FUNCTION apply_reschedulings(mail notifications[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    moment CONSTANT timestamptz := clock();
    queued uuid[];
BEGIN
    WITH requests AS MATERIALIZED (
        SELECT
            n.ref, pending.*,
            lag(pending.send_at, 1, n.send_at) OVER in_order AS old_send_at,
            lead(pending.request) OVER in_order IS NULL AS is_last
        FROM unnest(mail) AS n, pending_reschedulings(n) AS pending
        WINDOW in_order AS (PARTITION BY n.ref ORDER BY pending.request)
    ),
    explained AS (
        INSERT INTO evidence (at, ref, event, detail)
        SELECT moment, ref, 'message.rescheduled', jsonb_strip_nulls(jsonb_build_object(
            'from', in_utc(old_send_at), 'to', in_utc(send_at), 'requested_at', in_utc(at)
        ))
        FROM requests
        ORDER BY request
    ),
    moved AS (
        UPDATE notifications AS n
        SET send_at = last.send_at,
            rescheduled_by = last.request,
            due_at = CASE
                WHEN n.place = 'queue' AND n.due_at = n.send_at THEN least(n.due_at, moment)
                ELSE n.due_at
            END,
            -- Like a pause, this wait does not age the mail.
            first_counted_at = CASE WHEN last.send_at <= moment THEN n.first_counted_at END
        FROM requests AS last
        WHERE by_key(n.ref, last.ref) AND last.is_last
        RETURNING n.ref, n.place
    )
    SELECT array_agg(ref) INTO queued FROM moved WHERE place = 'queue';
    PERFORM put_in_queue(queued);
END $$;

-- A request is swept unless its mail is leased or locked. Mail that is not in a queue, or not yet
-- committed, meets the request at its next claim.
CREATE FUNCTION sweep_reschedulings(batch integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    requests CONSTANT reschedulings[] := ARRAY(
        SELECT reschedulings FROM reschedulings WHERE NOT swept ORDER BY at LIMIT batch
        FOR UPDATE SKIP LOCKED
    );
    targets uuid[];
    finished integer;
BEGIN
    IF cardinality(requests) = 0 THEN
        RETURN 0;
    END IF;
    targets := refs_of(ARRAY(SELECT target FROM unnest(requests)));
    PERFORM apply_reschedulings(ARRAY(
        SELECT n
        FROM notifications AS n
        WHERE ref = ANY (targets) AND state::text = 'queued'
        FOR NO KEY UPDATE SKIP LOCKED
    ));

    UPDATE reschedulings
    SET swept = true
    FROM unnest(requests) AS one
    WHERE by_key(reschedulings.target, one.target) AND reschedulings.request = one.request
        AND NOT EXISTS (
            SELECT FROM notifications AS n, pending_reschedulings(n)
            WHERE n.ref = ref_of(one.target) AND n.place::text <> 'search'
        );
    GET DIAGNOSTICS finished = ROW_COUNT;
    RETURN finished;
END $$;

-- Late, since the transaction of its enqueue may still be open.
CREATE FUNCTION forget_reschedulings(moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM reschedulings
    WHERE ctid = ANY (ARRAY(
        SELECT ctid
        FROM reschedulings AS old
        WHERE swept AND at < moment - '7 days'::interval AND NOT EXISTS (
            SELECT FROM notifications AS n, pending_reschedulings(n)
            WHERE n.ref = ref_of(old.target) AND NOT is_settled(n)
        )
        LIMIT 5000
        FOR UPDATE SKIP LOCKED
    ));
END $$;
