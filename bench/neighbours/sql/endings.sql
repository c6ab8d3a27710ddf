-- name: endings
SELECT correlation_id, concat_ws(' ', state, reason), count(*)
FROM sendonce.status
GROUP BY 1, 2;
