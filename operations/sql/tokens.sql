-- name: create
SELECT sendonce.create_token(%(name)s, %(hash)s, %(grants)s, %(actor)s, %(note)s);

-- name: revoke
SELECT sendonce.revoke_token(%(name)s, %(actor)s, %(note)s) AS found;

-- name: list
SELECT name, kind, tenant, scopes, sender_domains, policies, read_only, created_at, revoked_at
FROM sendonce.tokens
WHERE revoked_at IS NULL OR %(with_revoked)s
ORDER BY name, created_at;
