SELECT id::text, state, reason, in_doubt, provider_message_id, tenant
FROM sendonce.status
