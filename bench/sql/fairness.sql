-- name: parked
SELECT count(*) FROM sendonce.notifications WHERE place = 'lane';

-- name: nothing_is_new
SELECT NOT EXISTS (SELECT FROM sendonce.notifications WHERE place = 'new');

-- name: quarantined
SELECT count(*) FROM sendonce.notifications WHERE state = 'quarantined' AND closed_at IS NOT NULL;

-- name: most_replays_of_one_mail
SELECT max(count)
FROM (
    SELECT count(*) FROM sendonce.evidence WHERE event = 'message.replayed' GROUP BY notification_id
) AS replays;

-- name: claim
CALL sendonce.worker_claim(%(worker)s, gen_random_uuid(), '{}', true, 100, 0, NULL, NULL);
