-- name: undelivered
SELECT DISTINCT sendonce.id_of(n) AS id, n.created_at
FROM sendonce.deliveries
JOIN sendonce.notifications AS n USING (ref)
WHERE status = ANY (%(statuses)s::sendonce.delivery_status[])
    AND (%(reason)s::text IS NULL OR deliveries.reason = %(reason)s)
    AND (%(tenant)s::text IS NULL OR n.tenant = sendonce.clean_name(%(tenant)s))
    AND (%(since)s::timestamptz IS NULL OR n.created_at >= %(since)s)
    AND (%(until)s::timestamptz IS NULL OR n.created_at < %(until)s)
ORDER BY n.created_at, id;

-- name: resend
SELECT *
FROM sendonce.resend_mail(
    %(ids)s::uuid[], %(statuses)s::text[], %(reason)s, %(dry_run)s, %(actor)s, %(note)s
);

-- name: provider_failures
SELECT sendonce.id_of(n) AS id, address_hash
FROM (
    SELECT * FROM sendonce.provider_failures
    ORDER BY at DESC, ref, address_hash
    LIMIT %(most)s OFFSET %(skip)s
) AS newest
JOIN sendonce.notifications AS n USING (ref)
ORDER BY at DESC, ref, address_hash;
