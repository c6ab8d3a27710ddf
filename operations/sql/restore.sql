-- name: notice
SELECT sendonce.notice_change();

-- name: suspects
SELECT count(*) FROM sendonce.suspects;

-- name: loss
SELECT EXISTS (SELECT FROM sendonce.setback WHERE loss_seen_by IS NOT NULL) AS is_seen;

-- name: declare_loss
SELECT sendonce.declare_loss(%(actor)s);

-- name: work_off
SELECT sendonce.work_off_setback(%(worker)s, %(batch)s) AS counts;

-- name: nothing_lost
SELECT sendonce.end_setback('database.nothing_lost', %(actor)s) AS ended;

-- name: last_sweep
SELECT max(swept_at) AS at, date_part('epoch', sendonce.clock() - max(swept_at)) AS seconds_ago
FROM sendonce.workers;
