SELECT notification_id::text, event, detail
FROM sendonce.timeline
ORDER BY sequence
