-- Finding new mail that the stream has missed, or all new mail where there is no stream.

-- The oldest new mail of the tenant after this hash, going round.
CREATE FUNCTION next_new_mail(level priority, after bigint)
RETURNS TABLE (tenant_hash integer, tenant text, due_at timestamptz)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT first.*
    FROM (VALUES (after, 2147483647), (-2147483649, after)) AS hashes (above, up_to), LATERAL (
        SELECT hashtext(tenant), tenant, due_at
        FROM notifications
        WHERE place = 'new' AND priority = level
            AND hashtext(tenant) > hashes.above AND hashtext(tenant) <= hashes.up_to
        ORDER BY hashtext(tenant), due_at
        LIMIT 1
    ) AS first
    LIMIT 1;
END;

-- How long new mail is left to the stream. Urgent mail can sit behind a burst in the log, so it is
-- recovered far sooner, and almost at once by a claim that `sees_burst`.
CREATE FUNCTION patience(worker jsonb, level priority, sees_burst boolean) RETURNS interval
LANGUAGE sql IMMUTABLE
RETURN make_interval(secs => (worker ->> 'recovery_seconds')::float8)
    / CASE WHEN level <> 'high' THEN 1 WHEN sees_burst THEN 500 ELSE 25 END;

-- Tenants whose new mail the stream should have brought by now. It reads one index entry for each
-- tenant, from a random start, so one tenant's backlog hides nobody else's mail.
CREATE FUNCTION tenants_overdue(
    worker jsonb, levels priority[], sees_burst boolean, moment timestamptz
)
RETURNS TABLE (level priority, tenant_hash integer, cutoff timestamptz)
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH RECURSIVE round AS (
        SELECT level, first.*
        FROM unnest(levels) AS level, next_new_mail(level, hashtext(moment::text)) AS first
        UNION
        SELECT level, next.* FROM round, next_new_mail(level, round.tenant_hash) AS next
    )
    SELECT level, tenant_hash, cutoff
    FROM (SELECT * FROM round LIMIT 512) AS seen, LATERAL (
        SELECT CASE
            WHEN due_at > moment + '1 second' THEN 'infinity'  -- enqueued while the clock was wrong
            ELSE moment - patience(worker, level, sees_burst)
        END
    ) AS overdue (cutoff)
    WHERE due_at <= cutoff AND has_slots_for(worker, tenant);
END;

-- Locks about `most` overdue mails of each of these priorities.
CREATE FUNCTION overdue_mail(
    worker jsonb, levels priority[], sees_burst boolean, most integer, offered uuid[],
    moment timestamptz
) RETURNS notifications[]
LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT oldest.n
        FROM (
            SELECT *, ceil(most::float8 / count(*) OVER (PARTITION BY level)) AS share,
                row_number() OVER (PARTITION BY level) AS number
            FROM tenants_overdue(worker, levels, sees_burst, moment)
        ) AS overdue, LATERAL (
            SELECT n
            FROM notifications AS n
            WHERE n.place = 'new'
                AND (n.priority, hashtext(n.tenant)) = (overdue.level, overdue.tenant_hash)
                AND n.due_at <= overdue.cutoff
                AND n.ref NOT IN (SELECT unnest(offered))
            ORDER BY n.due_at
            LIMIT overdue.share
            FOR NO KEY UPDATE SKIP LOCKED
        ) AS oldest
        WHERE number <= most
    );
END $$;
