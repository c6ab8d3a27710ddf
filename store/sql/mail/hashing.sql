-- Derived IDs. They are stored and handed to providers, so these functions can never change.

-- SHA-256 nested under two independent keys, as in HMAC, cut to a version 8 UUID.
-- It needs no extension. `purpose` keeps the kinds of ID apart.
CREATE FUNCTION keyed_hash(keys secret, purpose text, tenant text, value text) RETURNS uuid
LANGUAGE sql STABLE
RETURN overlay(
    overlay(
        encode(
            substr(
                sha256(keys.outer_key || sha256(
                    keys.inner_key
                    || convert_to(purpose, 'UTF8') || '\x00'::bytea
                    || convert_to(tenant, 'UTF8') || '\x00'::bytea
                    || convert_to(value, 'UTF8')
                )),
                1, 16
            ),
            'hex'
        )
        PLACING '8' FROM 13
    )
    PLACING '8' FROM 17
)::uuid;

-- The address in `Name <address>` or a bare one, as limits and search compare it. Only ASCII is
-- folded, as anything more would depend on the database's locale.
CREATE FUNCTION bare_address(mailbox text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN lower(
    btrim(split_part(split_part(mailbox, '<', -1), '>', 1), E' \t\r\n\u00a0') COLLATE "C"
) COLLATE "default";

CREATE FUNCTION is_ascii(value text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN octet_length(value) = length(value);

-- Recipients are hashed without the tenant, so that one search covers all tenants. Other scripts
-- are folded as well as the locale allows; a worker adds the hash of its own, exact spelling.
CREATE FUNCTION recipient_hash(keys secret, mailbox text) RETURNS uuid
LANGUAGE sql STABLE
RETURN keyed_hash(keys, 'recipient', '', CASE
    WHEN is_ascii(mailbox) THEN bare_address(mailbox)
    ELSE lower(normalize(bare_address(mailbox), NFC))
END);
