-- name: by_id
SELECT id FROM sendonce.notifications WHERE id = %(id)s;

-- name: by_key
SELECT id FROM sendonce.status WHERE key = sendonce.clean_name(%(key)s) ORDER BY tenant LIMIT 50;

-- name: by_key_and_tenant
-- By the derived ID, which still works when the key's text has been removed.
SELECT id FROM sendonce.notifications WHERE id = sendonce.notification_id(%(key)s, %(tenant)s);

-- name: details
SELECT
    status.*,
    coalesce(email -> 'to', '[]') || coalesce(email -> 'cc', '[]') || coalesce(email -> 'bcc', '[]')
        AS recipients,
    contents.provider_note AS note
FROM sendonce.status
LEFT JOIN sendonce.contents USING (id)
WHERE id = %(id)s;

-- name: timeline
SELECT sequence, at, event, detail
FROM sendonce.evidence
WHERE notification_id = %(id)s
ORDER BY sequence;

-- name: deliveries
SELECT recipient, email #>> string_to_array(recipient, '.') AS address, status::text
FROM sendonce.deliveries
LEFT JOIN sendonce.contents ON contents.id = notification_id
WHERE notification_id = %(id)s
ORDER BY recipient;

-- name: summaries
SELECT id, tenant, key, state, reason, in_doubt, delivery, created_at
FROM sendonce.status
WHERE id = ANY (%(ids)s::uuid[])
ORDER BY created_at DESC, id;
