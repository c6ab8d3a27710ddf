-- name: selection
-- The other statements of this file read from it. A null parameter selects everything.
WITH selection AS (
    SELECT n.*, sendonce.id_of(n) AS id, policies.name AS policy
    FROM sendonce.notifications AS n
    -- An outer join is left out of the plan where nothing reads from it.
    LEFT JOIN sendonce.policies ON policies.id = n.policy_id
    WHERE n.state = 'quarantined'
        AND n.closed_at IS NOT NULL
        -- A subquery, so that the refs are looked up once whatever the plan.
        AND (%(ids)s::uuid[] IS NULL OR n.ref = ANY ((SELECT sendonce.refs_of(%(ids)s))::uuid[]))
        AND (%(tenant)s::text IS NULL OR n.tenant = sendonce.clean_name(%(tenant)s))
        AND (%(reason)s::text IS NULL OR n.reason = lower(sendonce.clean_name(%(reason)s)))
        AND (%(policy)s::text IS NULL OR policies.name = lower(sendonce.clean_name(%(policy)s)))
        AND (%(since)s::timestamptz IS NULL OR n.closed_at >= %(since)s)
        AND (%(after_id)s::uuid IS NULL
            OR (n.closed_at, sendonce.id_of(n)) > (%(since)s, %(after_id)s))
        AND (%(until)s::timestamptz IS NULL OR n.closed_at < %(until)s)
)

-- name: newest
SELECT
    id,
    tenant,
    (SELECT key FROM sendonce.contents WHERE contents.ref = newest.ref) AS key,
    reason,
    in_doubt,
    attempts,
    policy,
    closed_at AS quarantined_at
FROM (SELECT * FROM selection ORDER BY closed_at DESC, id LIMIT %(most)s OFFSET %(skip)s) AS newest
ORDER BY closed_at DESC, id;

-- name: oldest
SELECT id, closed_at FROM selection ORDER BY closed_at, id LIMIT %(most)s;

-- name: count
SELECT count(*) FROM selection;

-- name: by_reason
SELECT
    reason,
    count(*) AS count,
    count(*) FILTER (WHERE in_doubt) AS in_doubt,
    min(closed_at) AS oldest,
    max(closed_at) AS newest
FROM selection
GROUP BY reason
ORDER BY count DESC, reason;

-- name: states
SELECT id, state, policy FROM sendonce.status WHERE id = ANY (%(ids)s::uuid[]);

-- name: ids
SELECT
    coalesce(array_agg(id ORDER BY closed_at), '{}') AS ids,
    coalesce(array_agg(tenant ORDER BY tenant), '{}') AS tenants,
    sendonce.clock() AS as_of
FROM selection;

-- name: decide
SELECT sendonce.decide_dead_letters(
    %(action)s, %(ids)s::uuid[], %(as_of)s, %(accept_duplicate_risk)s, %(dry_run)s,
    %(actor)s, %(note)s
) AS verdicts;

-- name: end_searches
SELECT sendonce.end_searches_early(%(ids)s::uuid[], %(actor)s, %(note)s) AS ended;

-- name: outcomes
-- It stands alone. `until` is the time of the dry run.
SELECT
    id,
    n.tenant,
    CASE
        WHEN n.state IS NULL THEN 'removed'
        WHEN n.closed_at IS NULL THEN 'waiting'
        WHEN n.state = 'quarantined' AND n.closed_at >= %(until)s THEN 'failed_again'
        WHEN n.state = 'quarantined' THEN 'untouched'
        WHEN n.reason IN ('marked_sent', 'discarded') THEN n.reason
        WHEN n.state <> 'accepted' THEN n.state::text
        WHEN n.delivery IN ('bounced', 'soft_bounced', 'failed', 'suppressed', 'refused')
            THEN 'undelivered'
        ELSE 'sent'
    END AS outcome,
    CASE WHEN n.reason NOT IN ('marked_sent', 'discarded') THEN n.reason END AS cause
FROM unnest(%(ids)s::uuid[]) WITH ORDINALITY AS asked (id, position)
LEFT JOIN sendonce.identities USING (id)
LEFT JOIN sendonce.notifications AS n ON n.ref = coalesce(identities.ref, id)
ORDER BY position;

-- name: keys_and_actors
-- It stands alone. The actor is the last to have decided since `until`.
SELECT
    id,
    (SELECT key FROM sendonce.contents WHERE contents.ref = mail.ref) AS key,
    (
        SELECT detail ->> 'actor'
        FROM sendonce.evidence
        WHERE evidence.ref = mail.ref AND at >= %(until)s AND detail ? 'actor'
        ORDER BY sequence DESC
        LIMIT 1
    ) AS actor
FROM unnest(%(ids)s::uuid[]) AS id, sendonce.ref_of(id) AS mail (ref);
