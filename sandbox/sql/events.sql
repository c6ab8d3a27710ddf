SELECT notification_id::text, event, detail, at
FROM sendonce.timeline
ORDER BY sequence
