SELECT id::text, state, reason, in_doubt, provider_message_id, tenant, delivery::text
FROM sendonce.status
