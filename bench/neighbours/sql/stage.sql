-- name: mails
SELECT id::text, tenant, state = 'accepted' FROM sendonce.status;

-- name: accepted_among
SELECT count(*) FROM sendonce.status WHERE id = ANY (%(ids)s::uuid[]) AND state = 'accepted';

-- name: results_with
SELECT count(*) FROM sendonce.timeline WHERE detail ->> %(field)s = %(value)s;
