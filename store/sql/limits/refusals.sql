-- Refusals that may be about one mail, and may be about the account. A relay that denies one
-- recipient answers just like one that wants a login, so only other mail can tell them apart.

CREATE FUNCTION is_ambiguous(reason text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN coalesce(reason IN ('forbidden', 'relay_denied', 'sender_refused'), false);

-- Whether the provider has accepted other mail since it first refused this one. An attempt that
-- was under way by then proves nothing. A thousand acceptances bound the search.
CREATE FUNCTION is_singled_out(n notifications, domain_only boolean) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (
        SELECT
        FROM (
            SELECT fingerprint, sender_domain, attempt_started_at, reason
            FROM notifications
            WHERE state = 'accepted' AND closed_at > n.refused_at
            ORDER BY closed_at DESC
            LIMIT 1000
        ) AS other
        WHERE other.fingerprint = n.fingerprint
            AND (other.sender_domain = n.sender_domain OR NOT domain_only)
            AND other.attempt_started_at > n.refused_at
            AND other.reason IS NULL  -- not marked as sent by an operator
    );
END $$;

-- A detour is a copy of the old route, and would keep mail waiting for providers that are gone.
CREATE FUNCTION end_detours(of_tenant text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE notifications
    SET detour = NULL, place = 'timer', lane_id = NULL
    WHERE id = ANY (ARRAY(
        SELECT id
        FROM notifications
        WHERE refused_at IS NOT NULL
            AND state IN ('queued', 'attempting')
            AND detour IS NOT NULL
            AND route IS NULL
            AND of_tenant IN (tenant, '*')
        ORDER BY id::text COLLATE "C"  -- as workers lock, but with no walk of the primary key
        FOR NO KEY UPDATE
    ));
END $$;

-- A probe by mail that was refused before says little. So all such mail sits out the next probe,
-- which any other mail can then take.
CREATE FUNCTION sit_out_next_probe(refused_again uuid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    pause provider_troubles;
BEGIN
    FOR pause IN
        SELECT DISTINCT trouble.*
        FROM notifications AS n
        JOIN provider_troubles AS trouble
            ON trouble.fingerprint = n.fingerprint
            AND trouble.sender_domain IN ('', n.sender_domain)
        WHERE n.id = ANY (refused_again) AND trouble.probe_at IS NOT NULL
    LOOP
        UPDATE notifications
        SET place = 'timer',
            lane_id = NULL,
            due_at = greatest(due_at, next_probe_at(pause.paused_at, pause.probe_at))
        WHERE id = ANY (ARRAY(
            SELECT id
            FROM notifications
            WHERE refused_at IS NOT NULL
                AND state = 'queued'
                AND fingerprint = pause.fingerprint
                AND pause.sender_domain IN ('', sender_domain)
            FOR NO KEY UPDATE SKIP LOCKED
        ));
    END LOOP;
END $$;
