-- name: parked
SELECT count(*) FROM sendonce.notifications WHERE place = 'queue';

-- name: quarantined
SELECT count(*) FROM sendonce.notifications WHERE state = 'quarantined' AND closed_at IS NOT NULL;

-- name: most_replays_of_one_mail
SELECT max(count)
FROM (
    SELECT count(*) FROM sendonce.evidence WHERE event = 'message.replayed' GROUP BY ref
) AS replays;

-- name: standing
SELECT jsonb_build_object('release', release, 'server_run', sendonce.server_run())
FROM sendonce.schema_version;

-- name: claim
CALL sendonce.worker_claim(%(worker)s, gen_random_uuid(), '{}', true, 100, NULL, NULL, NULL);

-- name: route_elsewhere
INSERT INTO sendonce.tenants (name, route)
SELECT DISTINCT tenant, ARRAY['other'] FROM sendonce.turns WHERE tenant LIKE 'elsewhere-%';
