-- What every claim and every start asks before mail may go. Callers hold the mail's locks.

-- Whether a recipient may be suppressed. Such mail is prepared, and its start looks closer.
-- A table that is empty is asked once for all the mail.
CREATE FUNCTION suppression_listing(n notifications) RETURNS TABLE (is_listed boolean)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT EXISTS (SELECT FROM suppressions) AND EXISTS (
        SELECT FROM suppressions
        WHERE address_hash = ANY ((n).recipient_hashes) AND by_key(tenant, (n).tenant)
    ) OR EXISTS (SELECT FROM suppression_requests) AND EXISTS (
        SELECT FROM suppression_requests
        WHERE address_hash = ANY ((n).recipient_hashes) AND by_key(tenant, (n).tenant)
    );
END;

-- Closes what must not be attempted any more, and returns the rest in the order given, with the
-- `send_at` that the application last asked for.
CREATE FUNCTION last_check(mail notifications[]) RETURNS notifications[]
LANGUAGE plpgsql AS $$
DECLARE
    moment CONSTANT timestamptz := clock();
    closings closing[];
    moved uuid[];
BEGIN
    WITH judged AS MATERIALIZED (
        SELECT n.ref, is_moved, CASE
            WHEN withdrawn.reason IS NOT NULL
                THEN (n.ref, 'cancelled', withdrawn.reason, NULL)::closing
            WHEN n.expires_at <= moment
                THEN as_expired(n.ref)
            WHEN n.in_doubt AND NOT n.risk_accepted AND n.key_expires_at <= moment
                THEN (n.ref, 'quarantined', 'outcome_unknown', NULL)::closing
        END AS closing
        FROM unnest(mail) AS n
        CROSS JOIN withdrawal(id_of(n), n.group_id, n.replace_id, n.ref) AS withdrawn
        CROSS JOIN LATERAL (
            -- Mostly there are none at all, and then no mail needs looking up.
            SELECT EXISTS (SELECT FROM reschedulings)
                AND EXISTS (SELECT FROM pending_reschedulings(n) OFFSET 0)
        ) AS asked (is_moved)
    )
    SELECT
        array_agg(closing) FILTER (WHERE (closing).ref IS NOT NULL),
        array_agg(ref) FILTER (WHERE (closing).ref IS NULL AND is_moved)
    INTO closings, moved
    FROM judged;

    IF closings IS NOT NULL THEN
        PERFORM close_mail(closings);
        mail := ARRAY(
            SELECT n FROM unnest(mail) AS n WHERE ref NOT IN (SELECT ref FROM unnest(closings))
        );
    END IF;
    IF moved IS NOT NULL THEN
        PERFORM apply_reschedulings(ARRAY(SELECT n FROM unnest(mail) AS n WHERE ref = ANY (moved)));
        mail := ARRAY(
            SELECT (SELECT n FROM notifications AS n WHERE ref = one.ref) FROM unnest(mail) AS one
        );
    END IF;
    RETURN without_suspects(coalesce(mail, '{}'));
END $$;

-- Ends the lease of mail that was prepared, and turns out not to be due.
CREATE FUNCTION put_off(mail_ref uuid, why text, until timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE notifications SET state = 'queued', reason = why, due_at = until, claim_token = NULL
    WHERE ref = mail_ref;
    PERFORM put_in_queue(ARRAY[mail_ref]);
END $$;
