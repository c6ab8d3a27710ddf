-- What the database refuses, whoever asks: a transition outside the state diagram, and any
-- rewriting of the record.

CREATE OR REPLACE FUNCTION may_move(was state, becomes state) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN was = becomes THEN true
    WHEN becomes = 'accepted' THEN true  -- proof of acceptance is never thrown away
    WHEN was IN ('queued', 'attempting') THEN true
    WHEN was = 'quarantined' THEN becomes <> 'attempting'
    ELSE false
END;

CREATE OR REPLACE FUNCTION refuse() RETURNS trigger
LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'sendonce refuses % on %: %', TG_OP, TG_TABLE_NAME, TG_ARGV[0]
        USING ERRCODE = 'restrict_violation';
END $$;

CREATE OR REPLACE TRIGGER follows_the_state_diagram AFTER UPDATE ON notifications
FOR EACH ROW WHEN (NOT may_move(OLD.state, NEW.state))
EXECUTE FUNCTION refuse('that state cannot follow this one');

CREATE OR REPLACE TRIGGER doubt_is_sticky AFTER UPDATE ON notifications
FOR EACH ROW WHEN (
    OLD.in_doubt AND NOT NEW.in_doubt AND NEW.state <> 'accepted'
    AND (OLD.batch_id IS NULL OR NEW.batch_id IS NOT NULL)
)
EXECUTE FUNCTION refuse('only acceptance settles doubt: its own, or of others under its key');

CREATE OR REPLACE TRIGGER is_append_only BEFORE UPDATE OR TRUNCATE ON evidence
EXECUTE FUNCTION refuse('a correction is a new event');

CREATE OR REPLACE TRIGGER keeps_its_request
AFTER UPDATE OF
    ref, public_id, created_at, tenant, policy_id, correlation_id, group_id, expires_at
ON notifications
EXECUTE FUNCTION refuse('its first event is read from these columns');

CREATE OR REPLACE TRIGGER moves_only_on_request AFTER UPDATE OF send_at ON notifications
FOR EACH ROW WHEN (OLD.rescheduled_by IS NOT DISTINCT FROM NEW.rescheduled_by)
EXECUTE FUNCTION refuse('only a rescheduling puts the old time on record');

CREATE OR REPLACE TRIGGER is_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON changes
EXECUTE FUNCTION refuse('a correction is a new event');

CREATE OR REPLACE TRIGGER is_permanent BEFORE UPDATE OR DELETE OR TRUNCATE ON identities
EXECUTE FUNCTION refuse('a key deduplicates for good');

CREATE OR REPLACE TRIGGER is_permanent BEFORE UPDATE OR DELETE OR TRUNCATE ON secret
EXECUTE FUNCTION refuse('every notification ID is derived from it');

CREATE OR REPLACE TRIGGER is_immutable BEFORE UPDATE OR DELETE OR TRUNCATE ON policies
EXECUTE FUNCTION refuse('a change is a new version');

CREATE OR REPLACE TRIGGER is_immutable BEFORE UPDATE OR DELETE OR TRUNCATE ON templates
EXECUTE FUNCTION refuse('a change is a new version');

CREATE OR REPLACE TRIGGER keeps_its_rendered_template
AFTER UPDATE OF template_id, shared_parts_id, own_parts_id ON notifications
FOR EACH ROW WHEN (
    OLD.first_started_at IS NOT NULL
    AND (OLD.template_id, OLD.shared_parts_id, OLD.own_parts_id)
        IS DISTINCT FROM (NEW.template_id, NEW.shared_parts_id, NEW.own_parts_id)
)
EXECUTE FUNCTION refuse('the provider may hold other bytes under this key');

CREATE OR REPLACE TRIGGER keeps_its_namespace
BEFORE UPDATE OF namespace OR DELETE OR TRUNCATE ON installation
EXECUTE FUNCTION refuse('the namespace keeps a copy of this database from sending');

CREATE OR REPLACE FUNCTION is_stored(notification_id uuid) RETURNS boolean
LANGUAGE sql VOLATILE
RETURN EXISTS (SELECT FROM notifications WHERE ref = notification_id);

CREATE OR REPLACE TRIGGER stays_with_its_notification BEFORE DELETE ON evidence
FOR EACH ROW WHEN (is_stored(OLD.ref))
EXECUTE FUNCTION refuse('evidence stays as long as its notification');
