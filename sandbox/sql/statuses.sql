SELECT id::text, state, reason, in_doubt, provider_message_id
FROM sendonce.status
