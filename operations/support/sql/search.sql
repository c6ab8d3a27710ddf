-- name: by_address
SELECT sendonce.newest_mail_to(%(hashes)s, %(tenant)s, %(most)s) AS ids;

-- name: by_key
SELECT * FROM sendonce.mail_with_key(%(text)s, %(tenant)s, %(most_tenants)s);

-- name: by_key_beginning
SELECT * FROM sendonce.mail_with_key_beginning(%(text)s, %(tenant)s, %(most_keys)s, %(most)s);

-- name: by_foreign_id
SELECT *
FROM sendonce.mail_with_foreign_id(
    %(provider_ids)s, %(correlation_ids)s, %(tenant)s, %(first_ref)s, %(most_read)s, %(most)s
);

-- name: summaries
SELECT
    id, tenant, key, state, reason, in_doubt, delivery, template, correlation_id,
    provider_message_id, created_at, closed_at,
    (expires_at <= sendonce.clock()) IS TRUE AS has_expired
FROM sendonce.status
WHERE id = ANY (%(ids)s::uuid[]);

-- name: results
SELECT id, result.* FROM unnest(%(ids)s::uuid[]) AS id, sendonce.recipient_results(id) AS result;
