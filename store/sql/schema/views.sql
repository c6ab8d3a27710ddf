-- What applications and operators read. Their own views may build on these, so a column is only
-- ever added, at the end.

CREATE OR REPLACE VIEW status AS
SELECT
    n.id,
    n.tenant,
    contents.key,
    n.state::text AS state,
    n.reason,
    n.in_doubt,
    n.attempts,
    n.provider_message_id,
    n.delivery,
    n.provider,
    policies.name AS policy,
    policies.version AS policy_version,
    templates.name AS template,
    templates.version AS template_version,
    n.group_id,
    contents.group_name,
    n.correlation_id,
    n.created_at,
    n.send_at,
    n.expires_at,
    n.due_at,
    n.closed_at
FROM notifications AS n
LEFT JOIN policies ON policies.id = n.policy_id
LEFT JOIN templates ON templates.id = n.template_id
LEFT JOIN contents ON contents.id = n.id;

CREATE OR REPLACE VIEW timeline AS
SELECT notification_id, at, event, detail, sequence
FROM evidence
ORDER BY sequence;

-- The evidence with its labels. It holds no content, key or address.
CREATE OR REPLACE VIEW audit AS
SELECT
    evidence.sequence,
    evidence.at,
    evidence.notification_id,
    n.tenant,
    n.correlation_id,
    evidence.event,
    (evidence.detail ->> 'supersedes')::bigint AS supersedes,
    evidence.detail
FROM evidence
JOIN notifications AS n ON n.id = evidence.notification_id;
