-- The end of a notification. Callers hold the locks on the rows that they close.

-- A client that freezes inside its transaction must not keep the locks that workers wait for.
CREATE FUNCTION limit_idling() RETURNS text
LANGUAGE sql
RETURN set_config('idle_in_transaction_session_timeout', '2s', true);

CREATE FUNCTION tally(measure text, labels text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    this_minute CONSTANT timestamptz := date_trunc('minute', clock());
BEGIN
    IF cardinality(labels) > 0 THEN
        INSERT INTO activity AS counted (measure, minute, label, backend, count)
        SELECT tally.measure, this_minute, label, pg_backend_pid(), count(*)
        FROM unnest(labels) AS label
        GROUP BY label
        ON CONFLICT ON CONSTRAINT activity_pkey
        DO UPDATE SET count = counted.count + excluded.count;
    END IF;
END $$;

-- Tells the application how these notifications stand now, where status events are switched on.
-- `additions` has more fields for the event of each, in the same order.
CREATE FUNCTION announce(kind text, refs uuid[], additions jsonb[] DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    moment CONSTANT timestamptz := clock();
BEGIN
    WITH events AS MATERIALIZED (
        SELECT id_of(n) AS id, coalesce(addition, '{}') || jsonb_build_object(
            'version', 1,
            'type', kind,
            'id', id_of(n),
            'tenant', n.tenant,
            'state', n.state,
            'reason', n.reason,
            'in_doubt', n.in_doubt,
            'delivery', n.delivery,
            'correlation_id', n.correlation_id,
            'time', to_char(moment AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')
        ) AS payload
        FROM unnest(refs, additions) AS announced (ref, addition)
        JOIN notifications AS n ON by_key(n.ref, announced.ref)
    ),
    for_the_endpoint AS (
        INSERT INTO pending_events (created_at, due_at, payload)
        SELECT moment, moment, payload FROM events WHERE (SELECT webhooks FROM installation)
    )
    INSERT INTO outbox (created_at, topic, key, payload)
    SELECT moment, 'events', id, payload
    FROM events
    WHERE (SELECT streaming AND installation.events FROM installation);
END $$;

CREATE TYPE closing AS (ref uuid, state state, reason text, provider_message_id text);

CREATE FUNCTION as_cancelled(ref uuid) RETURNS closing
LANGUAGE sql STABLE
RETURN (ref, 'cancelled', 'cancelled_by_application', NULL)::closing;

CREATE FUNCTION as_expired(ref uuid) RETURNS closing
LANGUAGE sql STABLE
RETURN (ref, 'expired', 'deadline_passed', NULL)::closing;

-- `decision` names who decided, where that was not a worker, or what the proof was. It is null
-- where the evidence has the closing already.
CREATE FUNCTION close_mail(closings closing[], decision jsonb DEFAULT '{}') RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    moment CONSTANT timestamptz := clock();
    states text[];
    quarantine_reasons text[];
    to_announce uuid[];
BEGIN
    IF coalesce(cardinality(closings), 0) = 0 THEN
        RETURN;
    ELSIF EXISTS (SELECT FROM unnest(closings) WHERE state <> 'accepted') THEN
        closings := begin_searches(closings, moment);
    END IF;

    WITH closed AS (
        UPDATE notifications AS n
        SET state = closing.state,
            reason = closing.reason,
            closed_at = moment,
            provider_message_id = coalesce(n.provider_message_id, closing.provider_message_id),
            in_doubt = n.in_doubt AND closing.state <> 'accepted',
            batch_id = CASE WHEN n.in_doubt AND closing.state <> 'accepted' THEN n.batch_id END,
            key_expires_at = CASE WHEN closing.state <> 'accepted' THEN n.key_expires_at END,
            risk_accepted = false,
            place = NULL,
            due_at = NULL,
            queue_id = NULL,
            claim_token = NULL,
            attempt_id = NULL
        FROM unnest(closings) AS closing
        WHERE by_key(n.ref, closing.ref)
        RETURNING n.ref, id_of(n) AS id, n.tenant, n.state, n.reason, n.in_doubt, n.attempts
    ),
    explained AS (
        INSERT INTO evidence (at, ref, event, detail)
        SELECT moment, ref, 'message.closed', decision || jsonb_strip_nulls(
            jsonb_build_object('state', state, 'reason', reason, 'in_doubt', in_doubt)
        )
        FROM closed
        WHERE decision IS NOT NULL
    ),
    dead_lettered AS (
        INSERT INTO outbox (created_at, topic, key, payload, reason, attempts, original_topic)
        SELECT
            moment,
            'dead-letters',
            id,
            jsonb_build_object(
                'version', 1, 'id', id, 'tenant', tenant,
                'reason', reason, 'attempts', attempts, 'in_doubt', in_doubt
            ),
            reason,
            attempts,
            installation.namespace || '.notifications'
        FROM installation, closed
        WHERE installation.streaming AND closed.state = 'quarantined'
    )
    SELECT
        array_agg(state::text),
        array_agg(reason) FILTER (WHERE state = 'quarantined'),
        array_agg(ref) FILTER (WHERE (SELECT events OR webhooks FROM installation))
    INTO states, quarantine_reasons, to_announce
    FROM closed;

    IF to_announce IS NOT NULL THEN
        PERFORM announce('message.closed', to_announce);
    END IF;
    PERFORM tally('closed', states);
    PERFORM tally('quarantined', quarantine_reasons);
END $$;

-- A Kafka record that names no notification is dead-lettered by its coordinates, once.
CREATE FUNCTION set_aside_record(
    topic text, partition integer, record_offset bigint, digest text, problem text
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    INSERT INTO unreadable_records
    VALUES (topic, partition, record_offset, digest, problem, clock())
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RETURN;
    END IF;

    INSERT INTO outbox (
        created_at, topic, key, payload, reason, original_topic, original_partition, original_offset
    )
    VALUES (
        clock(),
        'dead-letters',
        digest,
        jsonb_build_object(
            'version', 1, 'reason', 'unreadable_record', 'problem', problem,
            'topic', topic, 'partition', partition, 'offset', record_offset, 'digest', digest
        ),
        'unreadable_record',
        topic,
        partition,
        record_offset
    );
    PERFORM tally('unreadable', ARRAY[problem]);
END $$;
