-- name: wait_for_other_setups
SELECT pg_advisory_xact_lock(1936027236, 0);

-- name: limit_lock_waits
-- DDL that queues behind an open transaction blocks every enqueue, so give up soon and try again.
SET LOCAL lock_timeout = '100ms';

-- name: create_schema
CREATE SCHEMA sendonce;

-- name: schema_exists
SELECT to_regnamespace('sendonce') IS NOT NULL AS found;

-- name: is_installed
SELECT to_regclass('sendonce.installation') IS NOT NULL AS found;

-- name: server
SELECT
    current_setting('server_version_num')::integer AS version,
    current_setting('server_encoding') AS encoding;

-- name: stamp
INSERT INTO sendonce.installation (namespace)
VALUES (%(namespace)s)
ON CONFLICT DO NOTHING;

-- name: read_stamp
SELECT json_build_object('namespace', namespace, 'version', version_num) AS stamp
FROM sendonce.installation, sendonce.schema_version;

-- name: set_streaming
UPDATE sendonce.installation
SET streaming = %(streaming)s
WHERE streaming <> %(streaming)s;

-- name: role_exists
SELECT to_regrole(quote_ident(%(role)s)) IS NOT NULL AS found;

-- name: create_role
CREATE ROLE {role} NOLOGIN;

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

-- name: stamp_by_script
CREATE TABLE sendonce.schema_version (
    version_num varchar(32) CONSTRAINT schema_version_pkc PRIMARY KEY
);
INSERT INTO sendonce.schema_version VALUES ({version});
INSERT INTO sendonce.installation (namespace, streaming, events)
VALUES ({namespace}, {streaming}, {events});

-- name: create_missing_role
DO $$
BEGIN
    IF to_regrole('{role}') IS NULL THEN
        CREATE ROLE {role} NOLOGIN;
    END IF;
END $$;
