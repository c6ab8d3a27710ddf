SELECT sequence, at, notification_id, tenant, correlation_id, event, supersedes, detail
FROM sendonce.audit
WHERE tenant = sendonce.clean_name(%(tenant)s)
    AND at >= coalesce(%(since)s::timestamptz, '-infinity')
    AND at < coalesce(%(until)s::timestamptz, 'infinity')
ORDER BY sequence
