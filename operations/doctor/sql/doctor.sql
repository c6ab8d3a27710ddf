-- name: role
SELECT
    rolsuper OR rolreplication OR EXISTS (
        SELECT FROM pg_roles AS managed
        WHERE managed.rolname = 'rds_replication' AND pg_has_role(role.oid, managed.oid, 'MEMBER')
    ) AS may_replicate,
    EXISTS (
        SELECT FROM pg_class AS contents JOIN pg_namespace AS schema ON schema.oid = relnamespace
        WHERE nspname = 'sendonce' AND relname = 'contents'
          AND has_table_privilege(role.oid, contents.oid, 'SELECT')
    ) AS may_read_mail
FROM pg_roles AS role
WHERE rolname = %(role)s;

-- name: login
SELECT current_user AS name;

-- name: privileges
-- By OID, so that a login with no rights in the schema can ask too.
WITH schema AS (
    SELECT oid FROM pg_namespace WHERE nspname = 'sendonce'
)
SELECT 'SCHEMA' AS kind, 'sendonce' AS name, has_schema_privilege(%(role)s, oid, 'USAGE') AS held
FROM schema
UNION ALL
SELECT 'TABLES', 'sendonce.' || relname, has_table_privilege(%(role)s, oid, 'SELECT')
FROM pg_class
WHERE relnamespace = (SELECT oid FROM schema) AND relkind IN ('r', 'p', 'v')
UNION ALL
SELECT 'ROUTINES', 'sendonce.' || proname, has_function_privilege(%(role)s, oid, 'EXECUTE')
FROM pg_proc
WHERE pronamespace = (SELECT oid FROM schema)
ORDER BY name;

-- name: probe
SELECT sendonce.probe_stream(%(token)s);
