-- name: retain
CALL sendonce.worker_retain(%(data_class)s, %(seconds)s, %(batch)s, NULL);

-- name: object_round
CALL sendonce.worker_object_round(%(step)s, %(paths)s, NULL);
