-- One claim serves the stream, the sweep and the lanes together, so they share one order.

-- Tenants whose oldest new mail the stream should have brought by now. The walk visits one index
-- entry per tenant, from a random start, so one tenant's backlog hides nobody else's mail.
CREATE FUNCTION tenants_overdue(worker jsonb)
RETURNS TABLE (level priority, tenant_hash integer, cutoff timestamptz)
LANGUAGE plpgsql AS $$
DECLARE
    most_visits CONSTANT integer := 256;
    recovery CONSTANT interval := make_interval(secs => (worker -> 'recovery_seconds')::float8);
    first_hash CONSTANT integer := floor(random() * 4294967295) - 2147483648;
    after_hash bigint;
    last_hash bigint;
    oldest timestamptz;
BEGIN
    FOREACH level IN ARRAY enum_range(NULL::priority) LOOP
        -- Urgent mail can sit behind a burst in the log, so it is recovered ten times sooner.
        cutoff := clock() - CASE level WHEN 'high' THEN recovery / 10 ELSE recovery END;
        after_hash := first_hash;
        last_hash := 2147483647;
        FOR visit IN 1..most_visits LOOP
            SELECT hashtext(tenant), due_at INTO tenant_hash, oldest
            FROM notifications
            WHERE place = 'new'
                AND priority = level
                AND hashtext(tenant) > after_hash
                AND hashtext(tenant) <= last_hash
            ORDER BY hashtext(tenant), due_at
            LIMIT 1;

            IF FOUND THEN
                after_hash := tenant_hash;
                IF oldest <= cutoff THEN
                    RETURN NEXT;
                END IF;
            ELSIF last_hash = first_hash THEN
                EXIT;
            ELSE
                after_hash := -2147483649;
                last_hash := first_hash;
            END IF;
        END LOOP;
    END LOOP;
END $$;

-- Locks about `most` overdue notifications of each priority, shared evenly among tenants.
CREATE FUNCTION overdue_mail(worker jsonb, most integer, offered uuid[]) RETURNS notifications[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT oldest.n
        FROM (
            SELECT
                *,
                row_number() OVER (PARTITION BY level) AS turn,
                ceil(most::float8 / count(*) OVER (PARTITION BY level)) AS share
            FROM tenants_overdue(worker)
        ) AS overdue, LATERAL (
            SELECT n
            FROM notifications AS n
            WHERE n.place = 'new'
                AND n.priority = overdue.level
                AND hashtext(n.tenant) = overdue.tenant_hash
                AND n.due_at <= overdue.cutoff
                AND n.id NOT IN (SELECT unnest(offered))
            ORDER BY n.due_at
            LIMIT overdue.share
            FOR NO KEY UPDATE SKIP LOCKED
        ) AS oldest
        WHERE overdue.turn <= most
    );
END $$;

-- Takes a lease on mail that has to be prepared before it starts.
CREATE FUNCTION lease(permits permit[], worker jsonb, token uuid, moment timestamptz)
RETURNS handout[]
LANGUAGE plpgsql AS $$
DECLARE
    handouts handout[];
BEGIN
    IF cardinality(permits) > 0 THEN
        WITH leased AS (
            UPDATE notifications AS n
            SET state = 'attempting',
                place = 'timer',
                due_at = lease_end(worker, n.size, moment),
                lane_id = NULL,
                claim_token = token
            FROM unnest(permits) AS permit
            WHERE by_key(n.id, permit.id)
            RETURNING n.id, n.tenant, n.size, n.template_id, permit.via
        )
        SELECT array_agg((
            id, tenant, NULL, NULL, via, template_id, size, heavy_bytes(size), extra_seconds(size)
        )::handout)
        INTO handouts
        FROM leased;
    END IF;
    RETURN handouts;
END $$;

-- Fills up to `slots` from the IDs that the stream offers, from the lanes and, if `recover`, from
-- overdue new mail. New mail with no budget is parked. Returns:
--   handouts   what the worker now holds under `token`
--   again      offered IDs with no durable outcome yet: no slot, or locked by another claim
--   missing    offered IDs that this database has never seen
--   recovered  whether there was overdue mail, and so may be more
--   next_turn  seconds until a lane can be served, or null
CREATE FUNCTION claim(
    worker jsonb, token uuid, offered uuid[], recover boolean, slots integer, bytes bigint
) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    streamed notifications[];
    overdue notifications[] := '{}';
    mail notifications[];
    moment timestamptz;
    gates gate[];
    most integer;
    taken turns[];
    visits visit[];
    rooms jsonb;
    permits permit[];
    claims permit[];
    starts permit[];
    handouts handout[];
    again uuid[];
    missing uuid[];
BEGIN
    IF NOT may_claim() THEN
        RETURN '{"handouts": [], "missing": [], "recovered": false, "next_turn": null}'
            || jsonb_build_object('again', offered);
    END IF;
    PERFORM require_own_release(worker), require_joined(worker);

    -- The cast keeps the planner on the primary key and off the index of all new mail.
    streamed := ARRAY(
        SELECT n
        FROM notifications AS n
        WHERE id = ANY (offered) AND place::text = 'new'
        FOR NO KEY UPDATE SKIP LOCKED
    );
    IF cardinality(streamed) < cardinality(offered) THEN
        SELECT
            array_agg(other.id) FILTER (WHERE n.place = 'new'),
            array_agg(other.id) FILTER (
                WHERE n.id IS NULL
                    AND NOT EXISTS (SELECT FROM identities WHERE by_key(id, other.id))
            )
        INTO again, missing
        FROM (SELECT unnest(offered) EXCEPT SELECT id FROM unnest(streamed)) AS other (id)
        LEFT JOIN notifications AS n ON by_key(n.id, other.id);
    END IF;
    IF recover THEN
        most := greatest(slots - cardinality(streamed), (slots + 3) / 4);
        overdue := overdue_mail(worker, most, offered);
    END IF;
    mail := overdue || streamed;

    PERFORM lock_budgets();
    moment := clock();
    gates := gates(worker, moment);
    SELECT least(slots, coalesce(sum(whole(least(claim_tokens, connections))), 0)) INTO most
    FROM unnest(gates_in_demand(gates));
    taken := ready_turns(gates, most, moment);
    rooms := tenant_rooms(
        ARRAY(SELECT tenant FROM unnest(mail) UNION SELECT tenant FROM unnest(taken)), moment
    );
    IF rooms <> '{}' THEN
        taken := with_limited_tenants(taken, rooms);
    END IF;
    IF cardinality(taken) > 0 THEN
        visits := plan_visits(taken, gates, rooms, most);
        mail := lane_fronts(visits) || mail;
    END IF;

    mail := still_wanted(mail, worker);
    permits := share_out(mail, 'claim', gates, rooms, slots, bytes, moment);
    claims := ARRAY(
        SELECT (
            id, tenant, provider, passed_over, probe, seated, at_once,
            CASE WHEN id IN (SELECT id FROM unnest(streamed)) THEN 'stream' ELSE via END
        )::permit
        FROM unnest(permits)
        WHERE seated
    );
    starts := ARRAY(SELECT permit FROM unnest(claims) AS permit WHERE at_once);
    handouts := start_attempts(starts, worker, token, gates, moment) || lease(
        ARRAY(SELECT permit FROM unnest(claims) AS permit WHERE NOT at_once), worker, token, moment
    );
    IF cardinality(claims) > 0 THEN
        PERFORM spend(claims, starts, gates, rooms, moment);
    END IF;

    IF cardinality(claims) < cardinality(mail) THEN
        again := again || ARRAY(
            SELECT id FROM unnest(permits) WHERE NOT seated
            INTERSECT
            SELECT id FROM unnest(streamed)
        );
        PERFORM park(
            ARRAY(
                SELECT n
                FROM unnest(mail) AS n
                WHERE n.place = 'new' AND n.id NOT IN (SELECT id FROM unnest(permits))
            ),
            moment
        );
    END IF;
    IF cardinality(taken) > 0 THEN
        PERFORM end_turns(
            taken,
            visits,
            ARRAY(
                SELECT DISTINCT lane_id
                FROM unnest(mail)
                WHERE lane_id IS NOT NULL AND id IN (SELECT id FROM unnest(claims)) IS TRUE
            ),
            moment
        );
    END IF;
    IF cardinality(overdue) > 0 THEN
        PERFORM tally('recovered', ARRAY(
            SELECT priority::text
            FROM unnest(overdue)
            WHERE id NOT IN (SELECT id FROM unnest(permits) WHERE NOT seated)
        ));
    END IF;

    RETURN jsonb_build_object(
        'handouts', handouts,
        'again', coalesce(again, '{}'),
        'missing', coalesce(missing, '{}'),
        'recovered', cardinality(overdue) > 0,
        'next_turn', CASE
            WHEN EXISTS (SELECT FROM lanes) THEN seconds_to_next_turn(gates(worker, moment), moment)
        END
    );
END $$;
