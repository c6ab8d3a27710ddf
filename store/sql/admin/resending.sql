-- Sends mail again to the recipients who are known not to have got it. The provider holds the
-- original's ID as a used key, so the copy is a new notification. Nothing here runs by itself.

-- Those with a copy already are among them. A null `statuses` or `wanted_reason` takes any.
CREATE FUNCTION unreached(mail notifications, statuses text[], wanted_reason text)
RETURNS mailbox_result[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT one
        FROM mailbox_results(id_of(mail)) AS one
        WHERE CASE
            WHEN mail.state = 'failed' THEN NOT mail.in_doubt
            WHEN mail.state <> 'accepted' OR (result).may_have_it THEN false
            WHEN (result).status = 'withheld' THEN true
            ELSE is_failure((result).status::delivery_status)
        END
            AND (statuses IS NULL OR (result).status = ANY (statuses))
            AND (wanted_reason IS NULL OR (result).reason = wanted_reason)
    );
END $$;

-- The mails that this one is a copy of, the first one first, and then itself.
CREATE FUNCTION lineage_of(mail_id uuid) RETURNS uuid[]
LANGUAGE sql STABLE
RETURN (SELECT lineage FROM resends WHERE copy_id = mail_id LIMIT 1) || mail_id;

-- Why no copy may be sent of these mails, or null.
CREATE FUNCTION lineage_withdrawal(lineage uuid[]) RETURNS text
LANGUAGE sql STABLE
RETURN coalesce(
    (SELECT 'cancelled_by_application' FROM cancellations WHERE target = ANY (lineage) LIMIT 1),
    (SELECT min(withdrawal_of(n)) FROM notifications AS n WHERE ref = ANY (refs_of(lineage)))
);

-- `ORDER-42#sendonce-copy-1`, or the next number that is free.
CREATE FUNCTION key_for_copy(keys secret, mail notifications, key text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    stem text := regexp_replace(key, '#sendonce-copy-\d+$', '');
    number integer := 0;
BEGIN
    IF length(stem) > 230 THEN
        stem := id_of(mail);
    END IF;
    LOOP
        number := number + 1;
        key := stem || '#sendonce-copy-' || number;
        EXIT WHEN NOT EXISTS (
            SELECT FROM identities WHERE id = keyed_hash(keys, 'notification', mail.tenant, key)
        );
    END LOOP;
    RETURN key;
END $$;

-- A mail needs somebody in `to`. Without one, `cc` moves there, or else a lone `bcc`.
CREATE FUNCTION addressed_to(people mailbox_result[]) RETURNS jsonb
LANGUAGE sql STABLE
RETURN (
    SELECT jsonb_object_agg(CASE field WHEN people[1].field THEN 'to' ELSE field END, mailboxes)
    FROM (SELECT field, jsonb_agg(mailbox) AS mailboxes FROM unnest(people) GROUP BY field) AS lists
);

-- Enqueues the original's content and terms for these people, and returns the copy's ID.
CREATE FUNCTION enqueue_copy(
    mail notifications, content contents, people mailbox_result[], decision jsonb
) RETURNS uuid
LANGUAGE plpgsql AS $$
DECLARE
    keys CONSTANT secret := (SELECT secret FROM secret);
    copy submission;
BEGIN
    copy.tenant := mail.tenant;
    copy.email := (content.email - '{to,cc,bcc}'::text[]) || addressed_to(people);
    copy.recipients := to_jsonb(ARRAY(SELECT mailbox FROM unnest(people)));
    copy.size := mail.size;
    copy.policy := newest_policy((SELECT name FROM policies WHERE id = mail.policy_id));
    copy.pin := pin_of(mail);
    copy.needs_preparing := true;  -- so that it passes without_needless_copies()
    copy.expires_at := mail.expires_at;
    copy.group_id := mail.group_id;
    copy.correlation_id := mail.correlation_id;
    copy.sender_domain := mail.sender_domain;
    -- Two copies of one mail may be sent again at once, and reach for the same key.
    LOOP
        copy.key := key_for_copy(keys, mail, content.key);
        copy.id := keyed_hash(keys, 'notification', mail.tenant, copy.key);
        copy.content_digest := copy.id;  -- equal to nothing that an application enqueues
        EXIT WHEN (SELECT created FROM store_submissions(keys, ARRAY[copy]));
    END LOOP;

    -- The whole row, so that the copy has the same access, data and rendering.
    content.ref := ref_of(copy.id);
    content.key := copy.key;
    content.email := copy.email;
    content.settled := content.settled - 'withheld';
    content.provider_note := NULL;
    DELETE FROM contents WHERE ref = content.ref;
    INSERT INTO contents SELECT content.*;

    INSERT INTO resends
    SELECT DISTINCT id_of(mail), (result).address_hash, copy.id, lineage_of(id_of(mail))
    FROM unnest(people)
    ON CONFLICT ON CONSTRAINT resends_pkey DO UPDATE SET copy_id = excluded.copy_id;
    DELETE FROM provider_failures
    WHERE ref = mail.ref
        AND address_hash = ANY (ARRAY(SELECT (result).address_hash FROM unnest(people)));
    INSERT INTO evidence (at, ref, event, detail)
    VALUES
        (clock(), mail.ref, 'message.resent', decision || jsonb_build_object(
            'copy_id', copy.id, 'recipients', ARRAY(SELECT recipient FROM unnest(people))
        )),
        (clock(), content.ref, 'message.copied', decision || jsonb_build_object(
            'original_id', id_of(mail)
        ));
    RETURN copy.id;
END $$;

-- One row for each mail. `mailboxes` are those that get a copy, and `suppressed` counts those who
-- would, but for the tenant's list. The row lock makes a repeat find `already_resent`.
CREATE FUNCTION resend_mail(
    ids uuid[], statuses text[], wanted_reason text, dry_run boolean, actor text, note text
) RETURNS TABLE (
    id uuid, tenant text, verdict text, mailboxes text[], suppressed integer, copies uuid[]
)
LANGUAGE plpgsql SECURITY DEFINER AS $$
#variable_conflict use_column
DECLARE
    decision CONSTANT jsonb := jsonb_build_object('actor', actor, 'note', note);
    named CONSTANT uuid[] := refs_of(ids);
    mails CONSTANT notifications[] := ARRAY(
        SELECT n FROM notifications AS n WHERE ref = ANY (named) ORDER BY ref FOR NO KEY UPDATE
    );
    mail notifications;
    content contents;
    missed mailbox_result[];
    owed mailbox_result[];
    people mailbox_result[];
BEGIN
    PERFORM limit_idling();
    FOREACH mail IN ARRAY mails LOOP
        SELECT * INTO content FROM contents WHERE ref = mail.ref;
        missed := unreached(mail, statuses, wanted_reason);
        owed := ARRAY(SELECT one FROM unnest(missed) AS one WHERE (result).resent_as IS NULL);
        people := ARRAY(
            SELECT one FROM unnest(owed) AS one
            WHERE NOT is_suppressed(mail.tenant, (result).address_hash, mail.priority)
        );
        verdict := CASE
            WHEN content.ref IS NULL THEN 'content_removed'
            WHEN cardinality(missed) = 0 THEN 'nobody_missed_it'
            WHEN cardinality(people) = 0 AND cardinality(owed) < cardinality(missed)
                THEN 'already_resent'
            WHEN lineage_withdrawal(lineage_of(id_of(mail))) IS NOT NULL THEN 'cancelled'
            WHEN mail.expires_at <= clock() THEN 'expired'
            WHEN cardinality(people) = 0 THEN 'suppressed'
            -- As at its first start, `cc` and `bcc` get nothing while all of `to` is suppressed.
            WHEN mail.state = 'failed' AND NOT EXISTS (
                SELECT FROM unnest(missed)
                WHERE field = 'to'
                    AND NOT is_suppressed(mail.tenant, (result).address_hash, mail.priority)
            ) THEN 'suppressed'
            ELSE 'resent'
        END;
        id := id_of(mail);
        tenant := mail.tenant;
        suppressed := cardinality(owed) - cardinality(people);
        mailboxes := ARRAY(SELECT mailbox FROM unnest(people) WHERE verdict = 'resent');
        IF dry_run OR verdict <> 'resent' THEN
            copies := '{}';
        ELSIF people[1].field = 'bcc' THEN
            -- They must not see each other.
            copies := ARRAY(
                SELECT enqueue_copy(mail, content, ARRAY[one], decision) FROM unnest(people) AS one
            );
        ELSE
            copies := ARRAY[enqueue_copy(mail, content, people, decision)];
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;

-- Part of the last check before an attempt. Closes copies whose original has been cancelled, or
-- has reached one of their recipients after all, and returns the rest in the order given.
CREATE FUNCTION without_needless_copies(mail notifications[]) RETURNS notifications[]
LANGUAGE plpgsql AS $$
DECLARE
    closings closing[];
BEGIN
    closings := ARRAY(
        SELECT DISTINCT ON (n.ref)
            (n.ref, 'cancelled', coalesce(withdrawn, 'original_delivered'), NULL)::closing
        FROM unnest(mail) AS n
        JOIN resends ON by_key(resends.copy_id, id_of(n))
        CROSS JOIN lineage_withdrawal(lineage) AS withdrawn
        WHERE withdrawn IS NOT NULL OR EXISTS (
            SELECT FROM unnest(lineage) AS earlier, recipient_results(earlier) AS result
            WHERE result.address_hash = resends.address_hash AND result.may_have_it
        )
    );
    IF cardinality(closings) = 0 THEN
        RETURN mail;
    END IF;
    PERFORM close_mail(closings);
    RETURN ARRAY(
        SELECT n FROM unnest(mail) AS n WHERE ref NOT IN (SELECT ref FROM unnest(closings))
    );
END $$;
