-- name: open
SELECT (SELECT count(*) FROM sendonce.notifications WHERE place = 'new')
    + (SELECT count(*) FROM sendonce.notifications WHERE place = 'timer')
    + (SELECT count(*) FROM sendonce.notifications WHERE place = 'lane');

-- name: ever_in_doubt
SELECT count(DISTINCT notification_id)
FROM sendonce.timeline
WHERE notification_id = ANY (%(ids)s::uuid[]) AND detail ->> 'outcome' = 'unknown';
