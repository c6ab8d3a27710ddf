-- name: schema_exists
SELECT to_regnamespace('sendonce') IS NOT NULL AS found;

-- name: is_installed
SELECT to_regclass('sendonce.installation') IS NOT NULL AS found;

-- name: read_stamp
-- As JSON, since the columns differ between releases.
SELECT to_jsonb(schema_version)
    || jsonb_build_object('namespace', (SELECT namespace FROM sendonce.installation)) AS stamp
FROM sendonce.schema_version;

-- name: set_streaming
UPDATE sendonce.installation SET streaming = %(streaming)s;

-- name: role_exists
SELECT to_regrole(quote_ident(%(role)s)) IS NOT NULL AS found;

-- name: is_streaming
SELECT streaming AS found FROM sendonce.installation;

-- name: has_events
SELECT events AS found FROM sendonce.installation;

-- name: set_events
UPDATE sendonce.installation SET events = %(events)s;

-- name: owns_tables
SELECT pg_has_role(relowner, 'USAGE') AS found
FROM pg_class
WHERE oid = 'sendonce.installation'::regclass;

-- name: set_stream_by_script
UPDATE sendonce.installation SET streaming = {streaming}, events = {events};
