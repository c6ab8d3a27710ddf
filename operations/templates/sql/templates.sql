-- name: lock
SELECT sendonce.lock_templates();

-- name: push
SELECT sendonce.push_template(
    name, subject, text, html, %(actor)s, %(note)s, %(tenant)s,
    coalesce(files, '{}'), coalesce(samples, '{}'), brand
) AS pushed
FROM jsonb_to_recordset(%(stored)s) AS stored (
    name text, subject text, text text, html text, files jsonb, samples jsonb, brand jsonb
);

-- name: withdraw
SELECT sendonce.withdraw_template(%(name)s, %(tenant)s, %(actor)s, %(note)s) AS withdrawn;

-- name: list
-- A tenant's own template hides the shared one. Its parts and its brand are laid over those.
WITH listed AS (
    SELECT templates.*, tenant = owner AS is_first
    FROM sendonce.template_owner(%(tenant)s) AS owner
    JOIN sendonce.templates ON tenant IN (owner, '*')
    WHERE %(all_versions)s OR id IN (
        SELECT unnest(sendonce.versions_in_force(one))
        FROM unnest(ARRAY['*', sendonce.template_owner(%(tenant)s)]) AS one
    )
)
SELECT
    name,
    version,
    text IS NOT NULL AS has_text,
    html IS NOT NULL AS has_html,
    coalesce(size, 0) + coalesce(octet_length(brand ->> 'values'), 0) + (
        SELECT coalesce(sum(octet_length(value)), 0) FROM jsonb_each_text(other_files)
    ) AS size,
    created_at,
    kind,
    nullif(tenant, '*') AS tenant,
    ARRAY(SELECT jsonb_object_keys(other_files) ORDER BY 1) AS other_files,
    brand -> 'sender' ->> 'from' AS sender,
    is_withdrawn
FROM listed
WHERE %(all_versions)s OR is_first OR kind <> 'template'
    OR name NOT IN (SELECT name FROM listed WHERE is_first AND kind = 'template')
ORDER BY kind DESC, name, is_first, version;

-- name: library
SELECT sendonce.library_of(ids, with_samples => true) AS rows
FROM sendonce.versions_in_force(sendonce.template_owner(%(tenant)s)) AS ids;

-- name: pinned_library
SELECT sendonce.pinned_library(%(id)s) AS rows;

-- name: tenants_with_folders
SELECT DISTINCT tenant FROM sendonce.templates WHERE tenant <> '*' AND kind <> 'brand' ORDER BY 1;

-- name: version
SELECT sendonce.template_version(%(tenant)s, %(name)s, %(version)s) AS rows;

-- name: move
SELECT
    ref,
    ARRAY[(newest).template_id, (newest).shared_parts_id, (newest).own_parts_id] AS pin,
    is_rendered,
    verdict
FROM sendonce.move_to_newest_template(
    %(ids)s::uuid[], %(as_of)s, %(accept_duplicate_risk)s, %(dry_run)s, %(actor)s, %(note)s
);

-- name: data
SELECT
    sendonce.data_text(email) AS data,
    email ->> 'locale' AS locale,
    email ->> 'time_zone' AS time_zone
FROM sendonce.contents
WHERE ref = ANY (%(refs)s::uuid[]);
