-- What a claim tells its worker, besides the leases.

-- Offered IDs that are still new, and those that this database has never seen.
CREATE FUNCTION unsettled_offers(offered uuid[], leases lease[], queued notifications[])
RETURNS jsonb
LANGUAGE plpgsql AS $$
BEGIN
    IF offered = '{}' THEN
        RETURN '{}';
    END IF;
    RETURN (
        SELECT jsonb_build_object(
            'again', array_agg(other.id) FILTER (WHERE n.place = 'new'),
            'missing', array_agg(other.id) FILTER (WHERE known.id IS NULL)
        )
        FROM (
            SELECT unnest(offered)
            EXCEPT SELECT id FROM unnest(leases)
            EXCEPT SELECT id_of(n) FROM unnest(queued) AS n
        ) AS other (id)
        LEFT JOIN identities AS known ON by_key(known.id, other.id)
        LEFT JOIN notifications AS n ON by_key(n.ref, coalesce(known.ref, known.id))
    );
END $$;

CREATE FUNCTION first_turn_after(since timestamptz) RETURNS timestamptz
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT min((SELECT min(due_at) FROM turns WHERE priority = level AND due_at > since))
        FROM unnest(enum_range(NULL::priority)) AS level
    );
END $$;

-- The due time of any turn that has come, or else of the next. It looks back from now, because
-- each turn that moves leaves a dead entry at the start of the index until the next vacuum.
CREATE FUNCTION next_turn(moment timestamptz) RETURNS timestamptz
LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce(
        (
            SELECT latest.due_at
            FROM unnest(enum_range(NULL::priority)) AS level, LATERAL (
                SELECT due_at FROM turns WHERE priority = level AND due_at <= moment
                ORDER BY due_at DESC
                LIMIT 1
            ) AS latest
            LIMIT 1
        ),
        first_turn_after(moment)
    );
END $$;

-- When queued mail may next be able to go. After a claim that found no queue open, that is when a
-- budget or a turn comes. What else opens a queue is left to the sweep's next round.
CREATE FUNCTION seconds_to_next_claim(
    providers provider_state[], chosen candidate[], found_open_queue boolean, moment timestamptz,
    has_newcomer boolean DEFAULT false
) RETURNS float8
LANGUAGE plpgsql AS $$
DECLARE
    first_turn CONSTANT timestamptz := next_turn(moment);
BEGIN
    IF first_turn IS NULL OR first_turn > moment AND NOT found_open_queue THEN
        RETURN date_part('epoch', first_turn - moment);
    END IF;
    RETURN (
        SELECT date_part('epoch', min(at) - moment)
        FROM (
            -- A tenant that has just joined the line does not wait for the bucket to fill.
            SELECT greatest(first_turn, least(
                now.ready_at,
                CASE WHEN has_newcomer THEN moment + make_interval(secs => 1 / now.rate) END
            ))
            FROM unnest(providers), read_meter(
                (budget).meter, (budget).rate, (budget).capacity, 'Infinity', moment
            ) AS now
            WHERE chosen = '{}' OR name IN (SELECT provider FROM unnest(chosen))
            UNION ALL
            SELECT first_turn_after(moment) WHERE NOT found_open_queue
        ) AS times (at)
        WHERE at > moment OR found_open_queue
    );
END $$;
