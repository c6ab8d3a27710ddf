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
-- `delivery` is that of this address, whatever became of the mail's other recipients.
SELECT
    id, tenant, key, state, mail.reason, in_doubt,
    coalesce(asked.status, CASE WHEN state = 'accepted' OR in_doubt THEN 'unknown' END) AS delivery,
    asked.reason AS delivery_reason,
    asked.resent_as,
    asked.number AS recipient_number,
    template, correlation_id, provider_message_id, created_at, closed_at
FROM (
    SELECT *
    FROM sendonce.status
    WHERE id IN (
        SELECT notification_id FROM sendonce.recipients WHERE address_hash = ANY (%(hashes)s)
    )
        AND (%(tenant)s::text IS NULL OR tenant = sendonce.clean_name(%(tenant)s))
    ORDER BY created_at DESC, id
    LIMIT %(most)s
) AS mail
LEFT JOIN LATERAL (
    SELECT *
    FROM sendonce.recipient_results(mail.id)
    WHERE address_hash = ANY (%(hashes)s)
    ORDER BY status IS NULL, number
    LIMIT 1
) AS asked ON true
ORDER BY created_at DESC, id;
