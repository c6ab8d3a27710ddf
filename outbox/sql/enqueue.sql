SELECT CAST(id AS text), created, conflict
FROM sendonce.enqueue_many(CAST(CAST(%(notifications)s AS text) AS jsonb))
