UPDATE mails
SET state = 'sending'
WHERE id = ANY (ARRAY(
    SELECT id FROM mails WHERE state = 'queued' ORDER BY id LIMIT $1 FOR UPDATE SKIP LOCKED
))
RETURNING id, email::text;
