-- How a mail's content reaches a worker.

-- What a template is rendered from. outbox/data.py reads it.
CREATE FUNCTION data_text(email jsonb) RETURNS text
LANGUAGE sql STABLE
RETURN CASE
    WHEN email ? 'data_shape' THEN jsonb_build_array(email -> 'data', email -> 'data_shape')::text
    ELSE email ->> 'data'
END;

-- Bodies travel as plain text, since escaping them for JSON would cost more than all else.
CREATE FUNCTION contents_of(refs uuid[])
RETURNS TABLE (
    ref text, envelope text, text text, html text, data text, access text, traceparent text
)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT
        whole.ref::text,
        (email - '{text,html,data,data_shape}'::text[])::text,
        email ->> 'text',
        email ->> 'html',
        data_text(email),
        whole.access::text,
        whole.traceparent
    FROM (
        SELECT ref, coalesce(email || settled, email #> '{}') AS email, access, traceparent
        FROM contents
        WHERE ref = ANY (refs)
        OFFSET 0  -- so that each email is unpacked once
    ) AS whole;
END;

-- Small mail comes with its claim, which saves a round trip, unless it is in a large batch.
-- Postgres copies a procedure's answer a dozen times, so the worker reads the rest by a query.
CREATE FUNCTION small_contents(leases lease[]) RETURNS text[]
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    -- With this query as its argument, contents_of would be planned anew at each call.
    refs CONSTANT uuid[] := ARRAY(
        SELECT ref FROM unnest(leases) WHERE size <= 8192 AND batch_size <= 32
    );
BEGIN
    RETURN ARRAY(
        SELECT ARRAY[ref, envelope, text, html, data, access, traceparent] FROM contents_of(refs)
    );
END $$;
