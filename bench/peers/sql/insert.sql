INSERT INTO mails (email)
SELECT $1::jsonb || jsonb_build_object('to', 'customer' || number || '@mail.example')
FROM generate_series(1, $2) AS number
RETURNING id;
