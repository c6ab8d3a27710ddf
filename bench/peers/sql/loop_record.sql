UPDATE mails
SET state = 'sent', provider_id = sent.provider_id, sent_at = clock_timestamp()
FROM unnest($1::bigint[], $2::text[]) AS sent (id, provider_id)
WHERE mails.id = ANY (ARRAY[sent.id]);
