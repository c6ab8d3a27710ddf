-- Who a prepared mail goes to: the suppressions, applied at its start.
-- `prepared` is {ref: {token, waited, is_patient, recipients, to_count, has_other_spellings,
-- more_bytes, authorised}}, and `rendered` is {ref: the parts}.
-- `recipients` begins with the `to_count` addresses of `to`.

-- Some addresses have many spellings. This adds the hash of the worker's exact one,
-- and returns whether there was any.
CREATE FUNCTION index_exact_addresses(mail notifications[], prepared jsonb) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    keys CONSTANT secret := (SELECT secret FROM secret);
BEGIN
    WITH added AS (
        SELECT DISTINCT recipient_hash(keys, address) AS address_hash, n.ref, n.public_id
        FROM unnest(mail) AS n,
            jsonb_array_elements_text(prepared -> n.ref::text -> 'recipients') AS address
        WHERE prepared -> n.ref::text ? 'has_other_spellings'
            AND recipient_hash(keys, address) <> ALL (n.recipient_hashes)
    ),
    filed AS (
        INSERT INTO recipients SELECT address_key(address_hash, ref, public_id), ref FROM added
        ON CONFLICT DO NOTHING
    )
    UPDATE notifications AS n
    SET recipient_hashes = n.recipient_hashes || exact.hashes
    FROM (SELECT ref, array_agg(address_hash) AS hashes FROM added GROUP BY 1) AS exact
    WHERE by_key(n.ref, exact.ref);
    RETURN FOUND;
END $$;

-- Of two reasons for a suppression, the higher one stands.
CREATE FUNCTION suppression_rank(reason text) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN array_position('{complained,manual,bounced}'::text[], reason);

-- An address's entry, if it has one, as the applications' requests leave it.
CREATE FUNCTION suppression_of(of_tenant text, hash uuid) RETURNS SETOF suppressions
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT
        hash,
        of_tenant,
        (array_agg(hint ORDER BY renewed))[1],
        (array_agg(reason ORDER BY suppression_rank(reason) DESC))[1],
        min(created_at),
        max(renewed)
    FROM (
        SELECT hint, reason, created_at, renewed
        FROM suppressions
        WHERE (address_hash, tenant) = (hash, of_tenant)
        UNION ALL
        SELECT hint, 'manual', at, number
        FROM suppression_requests
        WHERE (address_hash, tenant) = (hash, of_tenant) AND NOT is_lift
    ) AS grounds
    WHERE renewed > ALL (
        SELECT number FROM suppression_requests
        WHERE (address_hash, tenant) = (hash, of_tenant) AND is_lift
    )
    HAVING count(*) > 0;
END;

-- Somebody who reported a newsletter as spam may still ask for a password reset.
CREATE FUNCTION is_suppressed(of_tenant text, hash uuid, of_priority priority) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM suppression_of(of_tenant, hash)
        WHERE reason <> 'complained' OR of_priority <> 'high'
    );
END $$;

-- Closes mail that has nobody left in `to`, and returns {ref: [address]} with the suppressed
-- recipients to leave out. Recipients never change under a key that was used, so that is only
-- for first attempts.
CREATE FUNCTION apply_suppressions(
    mail notifications[], prepared jsonb, OUT closed uuid[], OUT withheld jsonb
)
LANGUAGE plpgsql AS $$
DECLARE
    keys CONSTANT secret := (SELECT secret FROM secret);
BEGIN
    WITH affected AS (
        SELECT
            n.ref,
            bool_and(n.first_started_at IS NULL) AS is_first,
            jsonb_agg(address) AS addresses,
            count(*) FILTER (WHERE number <= to_count) = min(to_count) AS has_nobody_left
        FROM (
            SELECT one.* FROM unnest(mail) AS one, suppression_listing(one) WHERE is_listed
            OFFSET 0  -- so that only their addresses are hashed again
        ) AS n,
            jsonb_to_record(prepared -> n.ref::text) AS found (recipients text[], to_count integer),
            unnest(recipients) WITH ORDINALITY AS recipient (address, number)
        WHERE is_suppressed(n.tenant, recipient_hash(keys, address), n.priority)
        GROUP BY n.ref
    )
    SELECT
        coalesce(array_agg(ref) FILTER (WHERE has_nobody_left), '{}'),
        coalesce(jsonb_object_agg(ref, addresses) FILTER (WHERE is_first), '{}')
    INTO closed, withheld
    FROM affected;

    PERFORM close_mail(ARRAY(SELECT (unnest(closed), 'failed', 'suppressed', NULL)::closing));
END $$;

-- Fixes, for every later attempt, what this one sends.
CREATE FUNCTION settle_contents(
    starts candidate[], prepared jsonb, rendered jsonb, withheld jsonb, moment timestamptz
) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE contents
    SET settled = coalesce(settled, '{}')
        || jsonb_strip_nulls(jsonb_build_object('withheld', withheld -> started.ref::text))
        || coalesce(rendered -> started.ref::text, '{}')
    FROM unnest(starts) AS started
    WHERE by_key(contents.ref, started.ref)
        AND (rendered ? started.ref::text OR withheld ? started.ref::text);

    INSERT INTO evidence (at, ref, event, detail)
    SELECT moment, ref, 'access.granted', '{}'::jsonb
    FROM unnest(starts)
    WHERE prepared -> ref::text ? 'authorised'
    UNION ALL
    SELECT moment, ref, 'recipients.withheld', jsonb_build_object(
        'reason', 'suppressed', 'count', jsonb_array_length(withheld -> ref::text)
    )
    FROM unnest(starts)
    WHERE withheld ? ref::text;
END $$;
