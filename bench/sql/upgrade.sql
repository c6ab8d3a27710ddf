-- name: open
-- Each release has its own names for the places.
SELECT sum((SELECT count(*) FROM sendonce.notifications WHERE place = any_place))::bigint
FROM unnest(enum_range(NULL::sendonce.place)) AS any_place;

-- name: ever_in_doubt
SELECT count(DISTINCT notification_id)
FROM sendonce.timeline
WHERE notification_id = ANY (%(ids)s::uuid[]) AND detail ->> 'outcome' = 'unknown';
