-- name: by_id
SELECT id FROM sendonce.status WHERE id = %(id)s;

-- name: by_key
SELECT ids FROM sendonce.mail_with_key(%(key)s, %(tenant)s, NULL);

-- name: details
SELECT
    status.*,
    (expires_at <= sendonce.clock()) IS TRUE AS has_expired,
    coalesce(email -> 'to', '[]') AS to,
    coalesce(email -> 'cc', '[]') AS cc,
    coalesce(email -> 'bcc', '[]') AS bcc,
    -- Once it is accepted, only a report of failure makes the provider's words matter.
    CASE WHEN state <> 'accepted' OR delivery NOT IN ('sent', 'delivered')
        THEN contents.provider_note
    END AS note
FROM sendonce.status
LEFT JOIN sendonce.contents ON ref = sendonce.ref_of(%(id)s)
WHERE id = %(id)s;

-- name: timeline
SELECT sequence, at, event, detail
FROM sendonce.timeline
WHERE notification_id = %(id)s
ORDER BY sequence;

-- name: results
SELECT * FROM sendonce.recipient_results(%(id)s) ORDER BY number;

-- name: mailboxes
SELECT recipient, mailbox, (result).address_hash FROM sendonce.mailbox_results(%(id)s);

-- name: suppressions
SELECT * FROM sendonce.suppressed_recipients(%(id)s);
