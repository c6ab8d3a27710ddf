-- Which mail of a line gets a place in a request.

-- Goes down the line, and takes each mail that finds room for all its needs. It joins the newest
-- request of its kind, or else needs room for a new one. Mail that is passed over takes nothing
-- from the mail behind it.
CREATE FUNCTION those_that_fit(line candidate[], most integer) RETURNS candidate[]
LANGUAGE plpgsql AS $$
DECLARE
    -- The bytes of a batch. A member counts as its own size, and as at least an even share.
    batch_bytes CONSTANT integer := 2000000;
    one candidate;
    bytes integer;
    need need;
    needs need[];
    -- The needs that have come up, and how much of each is used.
    seen text[] := '{}';
    used bigint[];
    place integer;
    -- The newest request of each kind, and the bytes that it has left.
    kinds text[] := '{}';
    attempts uuid[];
    spare integer[];
    request integer;
    joins boolean;
    chosen candidate[] := '{}';
BEGIN
    <<next_mail>>
    FOREACH one IN ARRAY line LOOP
        EXIT WHEN cardinality(chosen) >= most;
        bytes := CASE
            WHEN one.repeats IS NULL THEN greatest(one.size, batch_bytes / one.batch_size) ELSE 0
        END;
        request := array_position(kinds, one.kind || one.starts);
        joins := coalesce(bytes <= spare[request], false);
        needs := CASE WHEN joins THEN one.needs ELSE one.request_needs || one.needs END;

        FOREACH need IN ARRAY needs LOOP
            CONTINUE next_mail WHEN need.room <= coalesce(used[array_position(seen, need.name)], 0);
        END LOOP;
        FOREACH need IN ARRAY needs LOOP
            place := coalesce(array_position(seen, need.name), cardinality(seen) + 1);
            seen[place] := need.name;
            used[place] := coalesce(used[place], 0) + CASE
                WHEN need.name = 'provider ' || one.provider THEN one.cost
                ELSE coalesce(need.amount, one.size)
            END;
        END LOOP;

        one.attempt_id := CASE WHEN joins THEN attempts[request] ELSE gen_random_uuid() END;
        IF joins THEN
            spare[request] := spare[request] - bytes;
        ELSIF bytes < batch_bytes THEN
            request := coalesce(request, cardinality(kinds) + 1);
            kinds[request] := one.kind || one.starts;
            attempts[request] := one.attempt_id;
            spare[request] := batch_bytes - bytes;
        END IF;
        chosen := array_append(chosen, one);
    END LOOP;
    RETURN chosen;
END $$;

-- A claim looks at a little mail of many queues. When it has requests for only some of them, this
-- locks more of those queues' mail, to fill their batches.
CREATE FUNCTION more_for_batches(chosen candidate[], most integer, moment timestamptz)
RETURNS notifications[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT next.n
        FROM (
            SELECT queue_id, least(sum(seats), most / count(*) OVER ()) AS part
            FROM (
                SELECT min(queue_id) AS queue_id, min(batch_size) - count(*) AS seats
                FROM unnest(chosen)
                GROUP BY attempt_id
            ) AS requests
            WHERE seats > 0 AND queue_id IS NOT NULL
            GROUP BY queue_id
        ) AS wanted, LATERAL (
            SELECT n FROM notifications AS n
            WHERE n.place = 'queue' AND n.queue_id = wanted.queue_id AND n.due_at <= moment
                AND n.ref NOT IN (SELECT ref FROM unnest(chosen))
            ORDER BY n.due_at
            LIMIT part
            FOR NO KEY UPDATE SKIP LOCKED
        ) AS next
    );
END $$;
