-- name: hashes
SELECT sendonce.address_hashes(%(spellings)s) AS hashes;

-- name: ids
SELECT DISTINCT n.id
FROM sendonce.recipients
JOIN sendonce.notifications AS n ON n.id = notification_id
WHERE address_hash = ANY (%(hashes)s)
    AND (%(tenant)s::text IS NULL OR n.tenant = sendonce.clean_name(%(tenant)s))
ORDER BY n.id;

-- name: newest
SELECT
    id, tenant, key, state, reason, in_doubt, delivery, template, correlation_id,
    provider_message_id, created_at, closed_at
FROM sendonce.status
WHERE id IN (SELECT notification_id FROM sendonce.recipients WHERE address_hash = ANY (%(hashes)s))
    AND (%(tenant)s::text IS NULL OR tenant = sendonce.clean_name(%(tenant)s))
ORDER BY created_at DESC, id
LIMIT %(most)s;
