SELECT CAST(id AS text), created, conflict
FROM sendonce.enqueue_many(CAST(%(notifications)s AS jsonb))
