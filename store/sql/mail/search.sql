-- The search for proof. Mail in doubt that cannot be repeated waits for an event or a lookup that
-- shows that the provider has it. A miss proves nothing, so no search ever ends in sending.

-- Begins one for each mail in doubt that is about to close, where its provider can give proof.
-- Returns the closings that stand: mail that would be a dead letter waits, and the rest need not.
CREATE FUNCTION begin_searches(closings closing[], moment timestamptz) RETURNS closing[]
LANGUAGE plpgsql AS $$
DECLARE
    sought uuid[];
BEGIN
    WITH setups AS MATERIALIZED (
        SELECT DISTINCT ON (setup.name) setup.*
        FROM (SELECT * FROM workers ORDER BY swept_at DESC LIMIT 100) AS worker,
            providers_of(to_jsonb(worker)) AS setup
        ORDER BY setup.name, swept_at DESC
    ),
    begun AS (
        INSERT INTO searches (ref, provider, reason, began_at, ends_at, lookup_at, by_events)
        SELECT
            n.ref, n.provider, closing.reason, moment, moment + proof_time,
            CASE WHEN can_look_up THEN next_lookup_at(moment, moment + proof_time, moment) END,
            has_events
        FROM unnest(closings) AS closing
        JOIN notifications AS n ON by_key(n.ref, closing.ref)
        JOIN setups ON setups.name = n.provider
        WHERE closing.state <> 'accepted' AND n.in_doubt AND n.place::text <> 'search'
            AND proof_time > '0' AND (has_events OR can_look_up)
        ON CONFLICT (ref) DO UPDATE
        SET provider = excluded.provider, ends_at = excluded.ends_at, lookup_at = excluded.lookup_at
        RETURNING *
    ),
    explained AS (
        INSERT INTO evidence (at, ref, event, detail)
        SELECT moment, ref, 'search.started', jsonb_build_object(
            'provider', provider, 'seconds', round(extract(epoch FROM ends_at - moment)),
            'by_events', by_events, 'by_lookup', lookup_at IS NOT NULL
        )
        FROM begun
    ),
    moved AS (
        UPDATE notifications AS n
        SET state = 'attempting',
            reason = 'awaiting_proof',
            place = 'search',
            due_at = begun.ends_at,
            queue_id = NULL,
            claim_token = gen_random_uuid(),  -- which nobody holds
            attempt_id = NULL,
            risk_accepted = false
        FROM begun
        WHERE by_key(n.ref, begun.ref)
            AND begun.ref IN (SELECT ref FROM unnest(closings) WHERE state = 'quarantined') IS TRUE
        RETURNING n.ref
    )
    SELECT array_agg(ref) INTO sought FROM moved;
    RETURN ARRAY(
        SELECT closing FROM unnest(closings) AS closing
        WHERE ref NOT IN (SELECT unnest(sought))
    );
END $$;

-- Providers index mail late, so lookups go on at doubling distances, with a last one at the end.
CREATE FUNCTION next_lookup_at(began_at timestamptz, ends_at timestamptz, moment timestamptz)
RETURNS timestamptz
LANGUAGE sql STABLE
RETURN CASE WHEN moment < ends_at THEN
    least(moment + least(greatest(moment - began_at, '3 seconds'), '15 minutes'), ends_at)
END;

CREATE FUNCTION providers_to_ask(worker jsonb, moment timestamptz) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT name
        FROM providers_of(worker)
        WHERE can_look_up
            AND EXISTS (SELECT FROM searches WHERE by_key(provider, name) AND lookup_at <= moment)
    );
END $$;

-- Hands out mail to look up. If its worker says nothing for ten minutes, another one takes it.
CREATE FUNCTION take_lookups(of_provider text) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    moment CONSTANT timestamptz := clock();
    refs CONSTANT uuid[] := ARRAY(
        SELECT ref FROM searches WHERE provider = of_provider AND lookup_at <= moment
        ORDER BY lookup_at
        LIMIT 100
        FOR UPDATE SKIP LOCKED
    );
BEGIN
    DELETE FROM searches
    WHERE ref = ANY (refs)
        AND NOT EXISTS (SELECT FROM notifications WHERE by_key(ref, searches.ref) AND in_doubt);
    UPDATE searches SET lookup_at = moment + '10 minutes' WHERE ref = ANY (refs);
    RETURN (
        SELECT coalesce(jsonb_agg(jsonb_build_object(
            'id', id_of(n),
            'started_at', coalesce(n.first_started_at, n.created_at),
            'mailboxes', ARRAY(SELECT mailbox FROM listed_mailboxes(email) ORDER BY number),
            'withheld', coalesce(settled -> 'withheld', '[]')
        )), '[]')
        FROM notifications AS n
        LEFT JOIN contents ON by_key(contents.ref, n.ref)
        WHERE n.ref = ANY (refs) AND n.in_doubt
    );
END $$;

-- Lookups spend the provider's budget, and have a fifth of it at most. Returns whether one request
-- `is_booked`, and the `seconds` to wait: before making it, or else before asking again.
CREATE FUNCTION book_lookup(worker jsonb, of_provider text) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    moment timestamptz;
    whole budget;
    share budget;
BEGIN
    PERFORM lock_providers(ARRAY[of_provider]), add_meters(ARRAY['lookups ' || of_provider]);
    moment := clock();
    SELECT (budget).* INTO whole
    FROM unnest(provider_states(worker, moment))
    WHERE name = of_provider;
    SELECT * INTO share
    FROM read_meter(
        'lookups ' || of_provider, whole.rate / 5, greatest(whole.capacity / 5, 1), NULL, moment
    );
    IF share.tokens < 1 THEN
        RETURN jsonb_build_object('is_booked', false, 'seconds', (1 - share.tokens) / share.rate);
    END IF;

    UPDATE meters
    SET tokens = spent.tokens - 1, counted_at = moment, started_today = spent.started_today
    FROM unnest(ARRAY[whole, share]) AS spent
    WHERE by_key(name, spent.meter);
    RETURN jsonb_build_object(
        'is_booked', true, 'seconds', greatest(1 - whole.tokens, 0) / whole.rate
    );
END $$;

-- `proofs` is {ID: the provider's ID}. `missed` were not found, or with a `failure` not answered.
CREATE FUNCTION record_lookups(of_provider text, proofs jsonb, missed uuid[], failure text)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    moment CONSTANT timestamptz := clock();
    found_refs CONSTANT uuid[] := refs_of(ARRAY(SELECT jsonb_object_keys(proofs)::uuid));
    missed_refs CONSTANT uuid[] := refs_of(missed);
    proven CONSTANT uuid[] := ARRAY(
        SELECT ref FROM notifications
        WHERE ref = ANY (found_refs) AND in_doubt
        ORDER BY ref
        FOR NO KEY UPDATE
    );
BEGIN
    PERFORM accept_on_proof(ref, of_provider, proofs ->> id_of(n)::text, '{"proof": "lookup"}')
    FROM notifications AS n
    WHERE ref = ANY (proven);
    PERFORM end_pauses_on_proof(proven);

    UPDATE searches
    SET lookup_at = coalesce(
            next_lookup_at(began_at, ends_at, moment),
            -- A last lookup that fails is made again, unless the one before it failed too.
            CASE WHEN failure IS NOT NULL AND problem IS NULL THEN moment + '3 seconds' END
        ),
        lookups = lookups + (failure IS NULL)::integer,
        problem = failure
    WHERE ref = ANY (ARRAY(
        SELECT ref FROM searches WHERE ref = ANY (missed_refs) FOR UPDATE SKIP LOCKED
    ));
END $$;

-- Quarantines the mail of searches that are over, and says what was searched.
CREATE FUNCTION end_searches(finished searches[], decision jsonb, moment timestamptz)
RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    search searches;
    ended integer := 0;
BEGIN
    FOREACH search IN ARRAY finished LOOP
        PERFORM FROM notifications WHERE ref = search.ref FOR NO KEY UPDATE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND AND is_stored(search.ref);

        DELETE FROM searches WHERE ref = search.ref;
        PERFORM close_mail(
            ARRAY[(ref, 'quarantined', search.reason, NULL)::closing],
            decision || jsonb_strip_nulls(jsonb_build_object(
                'searched', search.provider,
                'seconds', round(extract(epoch FROM moment - search.began_at)),
                'awaited_events', search.by_events,
                'lookups', search.lookups,
                'lookup_problem', search.problem
            ))
        )
        FROM notifications
        WHERE ref = search.ref AND place::text = 'search';
        ended := ended + FOUND::integer;
    END LOOP;
    RETURN ended;
END $$;

-- A search ends after its last lookup, however long that waits for the provider's rate.
CREATE FUNCTION sweep_searches(batch integer, moment timestamptz) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    finished CONSTANT searches[] := ARRAY(
        SELECT searches
        FROM searches
        WHERE ends_at <= moment AND (lookup_at IS NULL OR provider NOT IN (
            SELECT setup.name
            FROM live_workers(moment) AS worker, providers_of(to_jsonb(worker)) AS setup
            WHERE can_look_up
        ))
        LIMIT batch
        FOR UPDATE SKIP LOCKED
    );
BEGIN
    PERFORM end_searches(finished, '{}', moment);
    RETURN cardinality(finished);
END $$;

-- For an operator who wants to decide now. Null `ids` is all. Returns how many are dead letters.
CREATE FUNCTION end_searches_early(ids uuid[], actor text, note text) RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    PERFORM limit_idling();
    RETURN end_searches(
        ARRAY(
            SELECT searches FROM searches WHERE ids IS NULL OR ref IN (SELECT unnest(refs_of(ids)))
            FOR UPDATE
        ),
        jsonb_build_object('actor', actor, 'note', note),
        clock()
    );
END $$;
