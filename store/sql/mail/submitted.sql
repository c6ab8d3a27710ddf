-- What the HTTP API reads and changes of mail that is stored.

-- Null if the tenant has no such mail.
CREATE FUNCTION own_state(wanted uuid, of_tenant text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    own_ref CONSTANT uuid := ref_of(wanted);
BEGIN
    RETURN foreseen_state(n) FROM notifications AS n WHERE ref = own_ref AND tenant = of_tenant;
END $$;

-- These two write only where that can change something, so a caller that loops fills no table.
CREATE FUNCTION cancel_by_id(wanted uuid, of_tenant text) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    was CONSTANT text := own_state(wanted, of_tenant);
BEGIN
    IF was IN ('queued', 'attempting', 'quarantined') THEN
        PERFORM request_cancellation(wanted)
        WHERE NOT EXISTS (SELECT FROM cancellations WHERE target = wanted);
    END IF;
    RETURN CASE WHEN was IS NOT NULL THEN jsonb_build_object('id', wanted, 'state', was) END;
END $$;

CREATE FUNCTION reschedule_by_id(wanted uuid, of_tenant text, send_at timestamptz) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    was CONSTANT text := own_state(wanted, of_tenant);
BEGIN
    IF was IN ('queued', 'attempting') THEN
        RETURN (SELECT to_jsonb(moved) FROM request_rescheduling(wanted, send_at) AS moved);
    END IF;
    RETURN CASE WHEN was IS NOT NULL THEN jsonb_build_object('id', wanted, 'state', was) END;
END $$;

-- A mail's state and times, with its content while that is kept.
CREATE FUNCTION mail_with_content(wanted uuid, of_tenant text, with_bodies boolean) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    n notifications;
    content jsonb;
    goes_at timestamptz;
BEGIN
    SELECT * INTO n FROM notifications WHERE ref = wanted AND tenant = of_tenant;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    SELECT coalesce(email || settled, email #> '{}') INTO content FROM contents WHERE ref = wanted;
    SELECT send_at INTO goes_at FROM status WHERE id = id_of(n);
    RETURN jsonb_build_object(
        'id', id_of(n),
        'state', foreseen_state(n),
        'reason', n.reason,
        'delivery', n.delivery,
        'created_at', n.created_at,
        'send_at', within_calendar(goes_at),
        'is_early', goes_at > clock(),
        'from', content -> 'from',
        'to', content -> 'to',
        'cc', content -> 'cc',
        'bcc', content -> 'bcc',
        'reply_to', content -> 'reply_to',
        'subject', content -> 'subject'
    ) || CASE WHEN with_bodies
        THEN jsonb_build_object(
            'text', content -> 'text', 'html', content -> 'html', 'tags', content -> 'tags'
        )
        ELSE '{}'
    END;
END $$;

CREATE FUNCTION read_mail(wanted uuid, of_tenant text) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    RETURN mail_with_content(ref_of(wanted), of_tenant, with_bodies => true);
END $$;

-- The mail next to `beside`, the nearest first, or else the newest. Null if `beside` is unknown.
CREATE FUNCTION list_mail(of_tenant text, beside uuid, newer boolean, most integer) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    edge uuid := 'ffffffff-ffff-ffff-ffff-ffffffffffff';
    refs uuid[];
BEGIN
    IF beside IS NOT NULL THEN
        SELECT ref INTO edge FROM listed_mail WHERE (tenant, ref) = (of_tenant, ref_of(beside));
        IF NOT FOUND THEN
            RETURN NULL;
        END IF;
    END IF;
    IF newer THEN
        refs := ARRAY(
            SELECT ref FROM listed_mail
            WHERE tenant = of_tenant AND ref > edge
            ORDER BY ref
            LIMIT most
        );
    ELSE
        refs := ARRAY(
            SELECT ref FROM listed_mail
            WHERE tenant = of_tenant AND ref < edge
            ORDER BY ref DESC
            LIMIT most
        );
    END IF;
    -- Retention may remove one meanwhile.
    RETURN to_jsonb(array_remove(ARRAY(
        SELECT mail_with_content(ref, of_tenant, with_bodies => false) FROM unnest(refs) AS ref
    ), NULL));
END $$;

-- The rest are procedures for the reasons given in worker_calls.sql.

CREATE PROCEDURE server_cancel(wanted uuid, of_tenant text, OUT answer jsonb)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    answer := sendonce.cancel_by_id(wanted, of_tenant);
    COMMIT;
END $$;

CREATE PROCEDURE server_reschedule(
    wanted uuid, of_tenant text, send_at timestamptz, OUT answer jsonb
)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    answer := sendonce.reschedule_by_id(wanted, of_tenant, send_at);
    COMMIT;
END $$;

CREATE PROCEDURE server_describe(wanted uuid, of_tenant text, OUT answer jsonb)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET LOCAL timezone = 'UTC';
    SELECT to_jsonb(status) || jsonb_build_object(
        'send_at', sendonce.within_calendar(send_at),
        'expires_at', sendonce.within_calendar(expires_at)
    ) || jsonb_build_object('timeline', ARRAY(
        SELECT to_jsonb(timeline) FROM sendonce.timeline
        WHERE notification_id = wanted
        ORDER BY sequence
    ), 'deliveries', ARRAY(
        SELECT jsonb_build_object(
            'recipient', recipient, 'status', result.status, 'reason', result.reason
        )
        FROM sendonce.recipient_results(wanted) AS result
        WHERE result.status IS NOT NULL
        ORDER BY recipient
    ))
    INTO answer
    FROM sendonce.status
    WHERE id = wanted AND tenant = of_tenant;
END $$;

CREATE PROCEDURE server_read(wanted uuid, of_tenant text, OUT answer jsonb)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET LOCAL timezone = 'UTC';
    answer := sendonce.read_mail(wanted, of_tenant);
END $$;

CREATE PROCEDURE server_list(
    of_tenant text, beside uuid, newer boolean, most integer, OUT answer jsonb
)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET LOCAL timezone = 'UTC';
    answer := sendonce.list_mail(of_tenant, beside, newer, most);
END $$;
