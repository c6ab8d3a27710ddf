-- Which new mail a claim puts in its queue.

-- The new mail of tenants that have earlier mail due, and too little budget to be worth a claim.
CREATE FUNCTION behind_own_budget(new_mail notifications[], moment timestamptz)
RETURNS notifications[]
LANGUAGE plpgsql AS $$
DECLARE
    waiting CONSTANT turns[] := ARRAY(
        SELECT turn_of(first)
        FROM (SELECT DISTINCT tenant, priority FROM unnest(new_mail)) AS turn, LATERAL (
            SELECT queues FROM queues
            WHERE same_turn(tenant, priority, turn.tenant, turn.priority) AND due_at <= moment
            LIMIT 1
        ) AS due (first)
    );
BEGIN
    IF waiting = '{}' THEN
        RETURN '{}';
    END IF;
    RETURN ARRAY(
        SELECT n FROM unnest(new_mail) AS n
        WHERE (tenant, priority) IN (
            SELECT tenant, priority FROM unnest(waiting), tenant_budget(tenant, moment)
            WHERE ready_at > moment
        ) IS TRUE
    );
END $$;

-- The new mail that a claim did not take. If it `may_stay`, mail that lacks only a slot stays new,
-- which saves a write. But a tenant that got nothing needs a turn, or it would always come last.
CREATE FUNCTION mail_to_queue(
    mail notifications[], line candidate[], chosen candidate[], may_stay boolean
) RETURNS notifications[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        WITH served AS (
            SELECT tenant, priority FROM unnest(mail)
            WHERE ref IN (SELECT ref FROM unnest(chosen)) IS TRUE
        )
        SELECT n FROM unnest(mail) AS n
        WHERE place = 'new' AND ref NOT IN (SELECT ref FROM unnest(chosen)) AND NOT (
            may_stay
            AND ref IN (SELECT ref FROM unnest(line))
            AND (tenant, priority) IN (SELECT * FROM served)
        )
    );
END $$;
