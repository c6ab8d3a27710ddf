-- Refs: the keys of a mail's rows.
--
-- An ID is a hash, so each insert into a large index of IDs changes a random page, and Postgres
-- then writes that whole page to the WAL. Refs rise with time, so new mail shares a few pages. Only
-- `identities` has an index of IDs. IDs are what callers, Kafka and providers see.

-- It begins with the mail's number in the evidence, and ends as its ID does. So it names no other
-- mail even after a restore, when numbers are given out again.
CREATE FUNCTION new_ref(id uuid) RETURNS uuid
LANGUAGE sql VOLATILE
RETURN encode(
    int8send(nextval('evidence_sequence_seq') - (1::bigint << 48)) || substr(uuid_send(id), 9),
    'hex'
)::uuid;

CREATE FUNCTION id_of(n notifications) RETURNS uuid
LANGUAGE sql IMMUTABLE
RETURN coalesce(n.public_id, n.ref);

-- IDs that were never enqueued are left out. Call it before a statement that locks rows, not in it:
-- Postgres would call it again for each row that somebody else has just changed.
CREATE FUNCTION refs_of(ids uuid[]) RETURNS uuid[]
LANGUAGE plpgsql STABLE SECURITY DEFINER AS $$
BEGIN
    RETURN ARRAY(SELECT coalesce(ref, id) FROM identities WHERE id = ANY (ids));
END $$;

CREATE FUNCTION ref_of(id uuid) RETURNS uuid
LANGUAGE sql STABLE
RETURN (refs_of(ARRAY[id]))[1];

-- For the same reason, an address is filed by period: under the first digits of its mail's ref,
-- which about 170,000 mails share.
CREATE FUNCTION address_key(address_hash uuid, ref uuid, public_id uuid) RETURNS uuid
LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN public_id IS NULL THEN address_hash
    ELSE overlay(address_hash::text PLACING left(ref::text, 12) FROM 1)::uuid
END;

-- Where these addresses are filed, in all periods.
CREATE FUNCTION address_keys(hashes uuid[]) RETURNS uuid[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    periods CONSTANT uuid[] := ARRAY(
        SELECT rpad(to_hex(number - (1::bigint << 48)), 32, '0')::uuid
        FROM evidence_sequence_seq, generate_series(0, last_value, 1 << 20) AS number
    );
BEGIN
    RETURN hashes || ARRAY(
        SELECT address_key(hash, period, period) FROM unnest(hashes) AS hash, unnest(periods) period
    );
END $$;

-- The refs of the mail to any of these addresses.
CREATE FUNCTION mail_to(hashes uuid[]) RETURNS uuid[]
LANGUAGE plpgsql STABLE SECURITY DEFINER AS $$
DECLARE
    keys CONSTANT uuid[] := address_keys(hashes);
BEGIN
    RETURN ARRAY(SELECT DISTINCT ref FROM recipients WHERE address_key = ANY (keys));
END $$;
