-- name: begin
SELECT sendonce.begin_session(%(token)s, %(session)s, %(lifetime)s);

-- name: find
SELECT tokens.name, tokens.read_only
FROM sendonce.sessions
JOIN sendonce.tokens ON tokens.hash = sessions.token_hash
WHERE sessions.hash = %(session)s AND ends_at > sendonce.clock() AND revoked_at IS NULL;

-- name: end
SELECT sendonce.end_session(%(session)s);
