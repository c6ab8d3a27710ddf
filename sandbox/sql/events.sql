-- The timeline, one notification after another. In its own order, all of it would be sorted first.
SELECT notification_id::text, event, detail, at
FROM sendonce.history
ORDER BY ref, sequence
