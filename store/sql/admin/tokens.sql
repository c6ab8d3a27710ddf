-- Tokens for the HTTP API and the console. Only their hashes are stored.

-- `grants` holds the columns that say what the token may do.
CREATE FUNCTION create_token(token text, hash bytea, grants jsonb, actor text, note text)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    wanted tokens := jsonb_populate_record(NULL::tokens, grants);
BEGIN
    wanted.name := required_name('name', token, 128);
    wanted.tenant := CASE WHEN wanted.kind = 'tenant' THEN checked_tenant(wanted.tenant) END;
    wanted.policies := ARRAY(
        SELECT DISTINCT (newest_policy(policy)).name
        FROM unnest(wanted.policies) AS policy
        ORDER BY 1
    );
    wanted.hash := hash;
    wanted.created_at := clock();
    INSERT INTO tokens SELECT wanted.* ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        PERFORM reject('That name', 'is taken. Revoke its token first, or choose another name.');
    END IF;

    INSERT INTO changes (event, subject, actor, note, detail)
    VALUES ('token.created', wanted.name, actor, note, jsonb_strip_nulls(grants));
END $$;

-- False if no token in use has this name.
CREATE FUNCTION revoke_token(token text, actor text, note text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    token := clean_name(token);
    UPDATE tokens SET revoked_at = clock() WHERE name = token AND revoked_at IS NULL;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    INSERT INTO changes (event, subject, actor, note) VALUES ('token.revoked', token, actor, note);
    RETURN true;
END $$;

-- A procedure for the reasons given in worker_calls.sql.
CREATE PROCEDURE server_find_token(wanted bytea, OUT answer jsonb)
LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SELECT to_jsonb(tokens) - '{hash,created_at,revoked_at}'::text[] INTO answer
    FROM sendonce.tokens
    WHERE hash = wanted AND revoked_at IS NULL;
END $$;

CREATE FUNCTION begin_session(token bytea, session bytea, lifetime interval) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    INSERT INTO sessions (hash, token_hash, ends_at)
    SELECT session, hash, clock() + lifetime
    FROM tokens
    WHERE hash = token AND kind = 'operator' AND revoked_at IS NULL;
    IF FOUND THEN
        DELETE FROM sessions WHERE ends_at <= clock();
    END IF;
END $$;

CREATE FUNCTION end_session(session bytea) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    DELETE FROM sessions WHERE hash = session;
END $$;
