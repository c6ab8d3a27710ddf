-- A policy's limit on mail to one address: applied at a start, and foreseen at an enqueue.

CREATE FUNCTION limit_scope(keys secret, tenant text, policy policies, mailbox text) RETURNS uuid
LANGUAGE sql STABLE
RETURN keyed_hash(keys, 'limit:' || policy.name, tenant, bare_address(mailbox));

-- When each use that counts at `moment` ends. Mail that was tried in vain and then replaced has
-- reached nobody, and must not use up the room of the mail that replaces it.
CREATE FUNCTION counted_uses(of_scope uuid, moment timestamptz) RETURNS SETOF timestamptz
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT expires_at
    FROM recipient_uses AS used
    WHERE scope = of_scope AND expires_at > moment AND (used.ref IS NULL OR NOT EXISTS (
        SELECT FROM notifications AS n
        WHERE by_key(n.ref, used.ref) AND NOT n.in_doubt
            AND n.state::text IN ('queued', 'quarantined', 'cancelled')
            AND withdrawal_of(n) = 'replaced'
    ));
END;

-- Counts a mail against the limit of each recipient, and returns null. If one has reached it,
-- counts nothing and returns when there is room again.
CREATE FUNCTION take_recipient_room(
    n notifications, policy policies, recipients jsonb, moment timestamptz
) RETURNS timestamptz
LANGUAGE plpgsql AS $$
DECLARE
    scopes CONSTANT uuid[] := ARRAY(
        SELECT DISTINCT limit_scope(secret, n.tenant, policy, address)
        FROM secret, jsonb_array_elements_text(recipients) AS address
    );
    room_at timestamptz;
BEGIN
    -- Workers with different providers share no meter's lock.
    PERFORM pg_advisory_xact_lock(hashtextextended('recipient limits of ' || n.tenant, 0));
    SELECT max(ends_at) INTO room_at
    FROM unnest(scopes) AS scope, LATERAL (
        SELECT * FROM counted_uses(scope, moment) AS ends_at
        ORDER BY 1 DESC
        OFFSET policy.recipient_limit - 1
        LIMIT 1
    ) AS filling;

    INSERT INTO recipient_uses
    SELECT
        unnest(scopes), moment + policy.recipient_window,
        CASE WHEN n.replace_id IS NOT NULL THEN n.ref END
    WHERE room_at IS NULL;
    RETURN room_at;
END $$;

-- Takes first attempts one by one, and returns the refs of those that a limit refuses. They fail,
-- but mail with a replace_key is the only one that still holds, so it waits for room. It waits
-- once, or many keys could keep an address at its limit for good.
CREATE FUNCTION apply_recipient_limits(
    first_attempts notifications[], prepared jsonb, withheld jsonb, moment timestamptz
) RETURNS uuid[]
LANGUAGE plpgsql AS $$
DECLARE
    deferral CONSTANT jsonb := '{"reason": "recipient_limit"}';
    limited record;
    room_at timestamptz;
    refused uuid[] := '{}';
    closings closing[];
BEGIN
    FOR limited IN
        SELECT
            n, n.ref, n.replace_id, n.expires_at, policy,
            (prepared -> n.ref::text -> 'recipients')
                - ARRAY(SELECT jsonb_array_elements_text(withheld -> n.ref::text)) AS recipients
        FROM unnest(first_attempts) AS n
        JOIN policies AS policy ON by_key(policy.id, n.policy_id)
        WHERE policy.recipient_limit IS NOT NULL
        ORDER BY n.tenant, n.created_at, n.ref
    LOOP
        room_at := take_recipient_room(limited.n, limited.policy, limited.recipients, moment);
        CONTINUE WHEN room_at IS NULL;
        refused := refused || limited.ref;
        IF limited.replace_id IS NULL OR limited.expires_at <= room_at
            OR EXISTS (SELECT FROM evidence WHERE ref = limited.ref AND detail @> deferral)
        THEN
            closings := closings || (limited.ref, 'failed', 'recipient_limit', NULL)::closing;
        ELSE
            INSERT INTO evidence (at, ref, event, detail)
            VALUES (
                moment, limited.ref, 'message.deferred',
                deferral || jsonb_build_object('until', in_utc(room_at))
            );
            PERFORM put_off(limited.ref, 'recipient_limit', room_at);
        END IF;
    END LOOP;
    PERFORM close_mail(closings);
    RETURN refused;
END $$;

-- How much mail to this address is yet to start, and would count when `mail` is due, up to the
-- limit. It reads only the last hundred mails, so that a busy address costs an enqueue no more.
CREATE FUNCTION limited_mail_ahead(
    mail notifications, policy policies, address_hash uuid, due timestamptz
) RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    RETURN count(*) FROM (
        SELECT
        FROM notifications AS n
        WHERE n.ref = ANY (ARRAY(
                SELECT ref FROM recipients
                WHERE address_key = address_key(address_hash, mail.ref, mail.public_id)
                    AND ref < mail.ref
                ORDER BY ref DESC
                LIMIT 100
            ))
            AND n.place::text IS NOT NULL AND n.first_started_at IS NULL AND n.tenant = mail.tenant
            AND n.policy_id = ANY (ARRAY(SELECT id FROM policies WHERE name = policy.name))
            AND greatest(n.send_at, mail.created_at) BETWEEN due - policy.recipient_window AND due
            AND (n.expires_at <= mail.created_at) IS NOT TRUE
            AND (n.replace_id = mail.replace_id) IS NOT TRUE AND withdrawal_of(n) IS NULL
        LIMIT policy.recipient_limit
    ) AS ahead;
END $$;

-- Whether a mail that has just been stored will find no room. It takes no lock, so it does not see
-- open transactions. Null where only a worker can spell an address as it is counted.
CREATE FUNCTION foresee_over_limit(keys secret, mail_ref uuid, policy policies, recipients jsonb)
RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    mail CONSTANT notifications := (SELECT n FROM notifications AS n WHERE ref = mail_ref);
    due CONSTANT timestamptz := greatest(mail.send_at, mail.created_at);
BEGIN
    IF EXISTS (
        SELECT
        FROM jsonb_array_elements_text(recipients) AS mailbox,
            limit_scope(keys, mail.tenant, policy, mailbox) AS scope
        WHERE policy.recipient_limit <= (SELECT count(*) FROM counted_uses(scope, due))
            + limited_mail_ahead(mail, policy, recipient_hash(keys, mailbox), due)
    ) THEN
        RETURN true;
    END IF;
    RETURN nullif(NOT is_ascii(recipients::text) AND has_international_address(recipients), true);
END $$;
