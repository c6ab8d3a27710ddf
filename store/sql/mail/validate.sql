-- Checks the arguments of enqueue, and derives what is stored with them.

-- A key, tenant or group name as it is compared: NFC, without outer white space.
CREATE FUNCTION clean_name(name text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN btrim(
    -- ASCII is NFC already, and normalising is slow.
    CASE WHEN octet_length(name) = length(name) THEN name ELSE normalize(name, NFC) END,
    E' \t\n\u000b\f\r\u0085\u00a0\u1680\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a'
    '\u2028\u2029\u202f\u205f\u3000\ufeff'
);

CREATE FUNCTION checked_name(field text, name text, longest integer) RETURNS text
LANGUAGE plpgsql STRICT AS $$
BEGIN
    name := clean_name(name);
    IF length(name) NOT BETWEEN 1 AND longest THEN
        PERFORM reject(field, format('must have 1 to %s characters', longest));
    ELSIF name ~ E'[\u0001-\u001f\u007f-\u009f]' THEN
        PERFORM reject(field, 'must not hold control characters');
    END IF;
    RETURN name;
END $$;

CREATE FUNCTION required_name(field text, name text, longest integer) RETURNS text
LANGUAGE sql
RETURN coalesce(checked_name(field, name, longest), reject(field, 'is required')::text);

CREATE FUNCTION checked_tenant(tenant text) RETURNS text
LANGUAGE sql
RETURN coalesce(
    nullif(coalesce(checked_name('tenant', tenant, 128), 'default'), '*'),
    reject('tenant', 'cannot be *, which stands for the defaults')::text
);

CREATE FUNCTION newest_policy(policy text) RETURNS policies
LANGUAGE plpgsql AS $$
DECLARE
    wanted text := coalesce(lower(clean_name(policy)), 'default');
    newest policies;
BEGIN
    SELECT * INTO newest FROM policies WHERE name = wanted ORDER BY version DESC LIMIT 1;
    IF NOT FOUND THEN
        PERFORM reject(
            'policy', 'is unknown; the policies are ' || string_agg(DISTINCT name, ', ')
        )
        FROM policies;
    END IF;
    RETURN newest;
END $$;

-- What a mail needs may have been withdrawn since its key was used, and a repeat stores nothing.
CREATE FUNCTION reject_unless_repeat(wanted uuid, field text, problem text) RETURNS boolean
LANGUAGE sql SET enable_seqscan = off
RETURN CASE
    WHEN NOT EXISTS (SELECT FROM identities WHERE id = wanted) THEN reject(field, problem)
END;

-- Few languages can read a time outside these years.
CREATE FUNCTION within_calendar(moment timestamptz) RETURNS timestamptz
LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN moment < '0001-01-01 00:00:00Z' THEN '0001-01-01 00:00:00Z'
    WHEN moment > '9999-12-31 23:59:59.999999Z' THEN '9999-12-31 23:59:59.999999Z'
    ELSE moment
END;

CREATE FUNCTION reject_year(field text) RETURNS boolean
LANGUAGE sql
RETURN reject(
    field, 'must be finite, in the years 1 to 9999 in UTC; were milliseconds taken for seconds?'
);

-- A time in JSON. Without a zone it would mean whatever the session's setting says. The patterns
-- have no backslash, whose meaning depends on the caller's standard_conforming_strings.
CREATE FUNCTION checked_time(field text, value text) RETURNS timestamptz
LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF value ~ '^ *([-+][0-9]{4,}|[0-9]{5,}|0000)-[0-9]{2}-| BC *$' THEN
        PERFORM reject_year(field);
    END IF;
    BEGIN
        IF value ~* '^[[:space:]]*[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}[0-9:.]*'
            ' ?(Z|UTC|[+-][0-9][0-9:]*)[[:space:]]*$'
        THEN
            RETURN value::timestamptz;
        END IF;
        RAISE invalid_datetime_format;
    EXCEPTION WHEN data_exception THEN
        PERFORM reject(field, 'must be a time with its zone, such as 2030-01-31T09:00:00Z');
    END;
END $$;

CREATE FUNCTION sender_domain_of(address text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN strpos(address, '@') = 0 OR right(address, 1) = '@' THEN 'invalid'
    ELSE left(split_part(address, '@', -1), 253)
END;

-- Only a worker can spell such an address the one way in which it is compared.
CREATE FUNCTION has_international_address(mailboxes jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN EXISTS (
    SELECT FROM jsonb_array_elements_text(mailboxes) AS one WHERE NOT is_ascii(bare_address(one))
);

CREATE FUNCTION is_usable_access(access jsonb) RETURNS boolean
LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF is_far_over(access, 4096) OR has_more_digits('access', access, 4096) THEN
        RETURN false;
    END IF;
    RETURN jsonb_typeof(access) = 'object' AND octet_length(access::text) <= 4096;
END $$;

-- As in outbox/tracing.py. Anything malformed is null: a broken trace is no reason to lose a mail.
CREATE FUNCTION clean_traceparent(given text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN '00' || substring(
    lower(btrim(given, E' \t\r\n') COLLATE "C")
    FROM '^(?!ff|00.{54})[0-9a-f]{2}'
        '(-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(?:-|$)'
);

-- One notification, checked and ready to store.
CREATE TYPE submission AS (
    id              uuid,
    content_digest  uuid,
    key             text,
    tenant          text,
    email           jsonb,
    size            integer,
    access          jsonb,
    policy          policies,
    pin             pin,
    recipients      jsonb,
    needs_preparing boolean,
    send_at         timestamptz,
    expires_at      timestamptz,
    group_name      text,
    group_id        uuid,
    correlation_id  text,
    sender_domain   text,
    replace_id      uuid,
    traceparent     text
);

CREATE FUNCTION checked_submission(
    keys secret, key text, email jsonb, tenant text, policy policies, send_at timestamptz,
    expires_at timestamptz, group_name text, correlation_id text, access jsonb,
    replace_key text, traceparent text
) RETURNS submission
LANGUAGE plpgsql AS $$
DECLARE
    size integer;
    id uuid;
    content_digest uuid;
    pinned pin;
    sender text;
    has_stored boolean;
    recipients jsonb;
BEGIN
    key := required_name('key', key, 256);
    tenant := checked_tenant(tenant);
    group_name := checked_name('group_name', group_name, 128);
    email := checked_email(email);
    -- Writing it out as text is slow, and only a large mail or numbers in `data` can need that.
    size := pg_column_size(email);
    IF (size > 1000000 OR email ? 'data') AND NOT is_far_over(email, 10 * 1024 * 1024) THEN
        size := octet_length(email::text);
    END IF;
    access := nullif(access, 'null');
    IF size > 10 * 1024 * 1024 THEN
        PERFORM reject('email', 'must be at most 10 MB as JSON');
    ELSIF NOT is_usable_access(access) THEN
        PERFORM reject('access', 'must be a JSON object of at most 4 kB');
    ELSIF send_at <> within_calendar(send_at) THEN
        PERFORM reject_year('send_at');
    ELSIF expires_at <> within_calendar(expires_at) THEN
        PERFORM reject_year('expires_at');
    END IF;
    id := keyed_hash(keys, 'notification', tenant, key);
    -- Before the default sender goes in, so that a change of it makes no repeat a conflict.
    content_digest := keyed_hash(keys, 'content', tenant, comparable_content(email, access));
    IF email ? 'template' THEN
        pinned := newest_pin(tenant, email ->> 'template');
        IF pinned.template_id IS NULL THEN
            PERFORM reject_unless_repeat(id, 'email.template', format(
                '%s is unknown; add it with `sendonce template push`', email -> 'template'
            ));
        ELSIF NOT email ? 'from' THEN
            email := email || jsonb_build_object('from', default_sender(tenant, pinned) -> 'from');
            IF email -> 'from' = 'null' THEN
                PERFORM reject_unless_repeat(
                    id, 'email.from',
                    'is required, as the tenant has no default sender: a "from" in brand.json'
                );
            END IF;
        END IF;
    END IF;
    sender := bare_address(email ->> 'from');
    has_stored := email ? 'attachments' AND email @? '$.attachments[*].digest';
    recipients := email -> 'to' || coalesce(email -> 'cc', '[]') || coalesce(email -> 'bcc', '[]');
    -- The size of stored objects is a guess, which the worker corrects.
    size := size + coalesce(pinned.size, 0) + CASE WHEN has_stored THEN 1000000 ELSE 0 END;
    RETURN ROW(
        id, content_digest, key, tenant, email, size, access, policy, pinned, recipients,
        access IS NOT NULL
            OR policy.recipient_limit IS NOT NULL
            OR pinned.template_id IS NOT NULL
            OR has_stored
            OR NOT is_ascii(recipients::text) AND has_international_address(recipients),
        send_at, expires_at, group_name,
        CASE WHEN group_name IS NOT NULL THEN keyed_hash(keys, 'group', tenant, group_name) END,
        checked_name('correlation_id', correlation_id, 128),
        sender_domain_of(sender),
        CASE WHEN replace_key IS NOT NULL
            THEN keyed_hash(keys, 'replace', tenant, checked_name('replace_key', replace_key, 256))
        END,
        clean_traceparent(traceparent)
    )::submission;
END $$;
