-- Starting an attempt: from its commit on, the provider may have the mail.

-- Large mail gets longer to travel: a second more for each 250 kB.
CREATE FUNCTION extra_seconds(size integer) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN size / 250000;

CREATE FUNCTION lease_end(worker jsonb, size integer, moment timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE
RETURN moment + make_interval(secs => (worker -> 'lease_seconds')::float8 + extra_seconds(size));

-- What a worker is told about mail that it now holds. No attempt_id means claimed, not started.
CREATE TYPE handout AS (
    id            uuid,
    tenant        text,
    attempt_id    uuid,
    provider      text,
    via           text,
    heavy_bytes   integer,
    extra_seconds float8
);

-- The caller has checked the mail and spends the budgets. A null token keeps the one it has.
CREATE FUNCTION start_attempts(
    permits permit[], worker jsonb, token uuid, gates gate[], moment timestamptz
) RETURNS handout[]
LANGUAGE plpgsql AS $$
DECLARE
    handouts handout[];
BEGIN
    IF cardinality(permits) = 0 THEN
        RETURN '{}';
    END IF;

    WITH started AS (
        UPDATE notifications AS n
        SET state = 'attempting',
            place = 'timer',
            due_at = lease_end(worker, n.size, moment),
            lane_id = NULL,
            claim_token = coalesce(token, n.claim_token),
            attempt_id = gen_random_uuid(),
            attempt_started_at = moment,
            attempts = n.attempts + 1,
            provider = gate.provider,
            fingerprint = gate.fingerprint,
            first_started_at = coalesce(n.first_started_at, moment),
            key_expires_at = coalesce(n.first_started_at, moment) + gate.key_window
        FROM unnest(permits) AS permit
        JOIN unnest(gates) AS gate USING (provider)
        WHERE by_key(n.id, permit.id)
        RETURNING
            n.id, n.tenant, n.attempt_id, n.attempts, n.provider, n.fingerprint, n.size, permit.via
    ),
    explained AS (
        INSERT INTO evidence (at, notification_id, event, detail)
        SELECT moment, id, 'attempt.started', jsonb_build_object(
            'attempt_id', attempt_id, 'number', attempts, 'via', via,
            'provider', provider, 'fingerprint', fingerprint
        )
        FROM started
    ),
    probed AS (
        UPDATE provider_troubles AS trouble
        SET probe_at = next_probe_at(trouble.paused_at, moment)
        FROM unnest(permits) AS permit
        JOIN unnest(gates) AS gate USING (provider)
        WHERE permit.probe IS NOT NULL
            AND (trouble.fingerprint, trouble.sender_domain) = (gate.fingerprint, permit.probe)
    )
    SELECT array_agg(
        (id, tenant, attempt_id, provider, via, heavy_bytes(size), extra_seconds(size))::handout
    )
    INTO handouts
    FROM started;

    PERFORM tally('started', ARRAY(SELECT via FROM unnest(permits)));
    RETURN handouts;
END $$;

-- Counts a notification against its policy's limit for each recipient, unless one has reached it.
CREATE FUNCTION passes_recipient_limit(notification_id uuid, recipients jsonb) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    moment CONSTANT timestamptz := clock();
    n notifications;
    policy policies;
    scopes uuid[];
BEGIN
    SELECT * INTO n FROM notifications WHERE id = notification_id;
    SELECT * INTO policy FROM policies WHERE id = n.policy_id;
    IF policy.recipient_limit IS NULL OR n.first_started_at IS NOT NULL THEN
        RETURN true;
    END IF;

    scopes := ARRAY(
        SELECT DISTINCT keyed_hash(secret, 'limit:' || policy.name, n.tenant, bare_address(address))
        FROM secret, jsonb_array_elements_text(recipients) AS address
    );
    IF EXISTS (
        SELECT
        FROM recipient_uses
        WHERE scope = ANY (scopes) AND expires_at > moment
        GROUP BY scope
        HAVING count(*) >= policy.recipient_limit
    ) THEN
        RETURN false;
    END IF;

    INSERT INTO recipient_uses SELECT unnest(scopes), moment + policy.recipient_window;
    RETURN true;
END $$;

-- Starts mail that was claimed earlier and is now prepared.
-- `prepared` is {id: {token, via, recipients, authorised}}. Returns the attempts that started and
-- the IDs that must wait a moment for budget. Whatever is in neither is no longer the worker's.
CREATE FUNCTION start_prepared(worker jsonb, prepared jsonb) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    mail notifications[];
    moment timestamptz;
    gates gate[];
    rooms jsonb;
    permit permit;
    answered uuid[] := '{}';
    starts permit[] := '{}';
    handouts handout[];
BEGIN
    mail := ARRAY(
        SELECT n
        FROM notifications AS n
        WHERE id = ANY (ARRAY(SELECT jsonb_object_keys(prepared)::uuid))
        ORDER BY id
        FOR NO KEY UPDATE
    );
    PERFORM lock_budgets();
    moment := clock();
    mail := still_wanted(
        ARRAY(
            SELECT n
            FROM unnest(mail) AS n
            WHERE n.claim_token = (prepared -> n.id::text ->> 'token')::uuid
                AND n.attempt_id IS NULL
                AND n.due_at > moment
        ),
        worker
    );
    gates := gates(worker, moment);
    rooms := tenant_rooms(ARRAY(SELECT tenant FROM unnest(mail)), moment);

    FOREACH permit IN ARRAY share_out(mail, 'start', gates, rooms, cardinality(mail), NULL, moment)
    LOOP
        answered := answered || permit.id;
        permit.via := prepared -> permit.id::text ->> 'via';
        IF passes_recipient_limit(permit.id, prepared -> permit.id::text -> 'recipients') THEN
            starts := starts || permit;
        ELSE
            PERFORM close_mail(ARRAY[(permit.id, 'failed', 'recipient_limit', NULL)::closing]);
        END IF;
    END LOOP;

    INSERT INTO evidence (at, notification_id, event, detail)
    SELECT moment, id, 'access.granted', '{}'
    FROM unnest(starts)
    WHERE prepared -> id::text -> 'authorised' = 'true';

    handouts := start_attempts(starts, worker, NULL, gates, moment);
    PERFORM spend('{}', starts, gates, rooms, moment);
    RETURN jsonb_build_object(
        'started', handouts,
        'waiting', ARRAY(SELECT id FROM unnest(mail) EXCEPT SELECT unnest(answered))
    );
END $$;
