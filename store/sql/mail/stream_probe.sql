-- A record that is no mail, to prove the way from the outbox to Kafka. It lands in the heartbeat
-- topic, which no worker reads. Debezium reads the insert from the WAL, so the row need not stay.
CREATE FUNCTION probe_stream(token uuid) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    row_id bigint;
BEGIN
    INSERT INTO outbox (created_at, topic, key, payload)
    VALUES (clock(), 'heartbeat', token::text, '{"version": 1, "probe": true}')
    RETURNING id INTO row_id;
    DELETE FROM outbox WHERE id = row_id;
END $$;
