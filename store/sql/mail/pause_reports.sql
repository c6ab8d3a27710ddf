-- The record of pauses: what operators are told, and when a provider last resumed.

-- Puts the beginning or the end of a pause on record, and returns it for the worker's log.
CREATE FUNCTION report_pause(event text, pause pauses) RETURNS jsonb
LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO providers (name, resumed_at)
    SELECT (pause).provider, clock() WHERE event = 'provider.resumed'
    ON CONFLICT (name) DO UPDATE SET resumed_at = excluded.resumed_at;

    INSERT INTO changes (event, subject, actor, detail)
    VALUES (event, (pause).provider, 'worker', jsonb_strip_nulls(jsonb_build_object(
        'reason', (pause).reason,
        'fingerprint', (pause).fingerprint,
        'sender_domain', nullif((pause).sender_domain, '')
    )))
    RETURNING jsonb_build_object('event', event, 'provider', subject) || detail;
END;

-- A short throttle is no news, and nor is a pause that other tenants' mail keeps ending.
CREATE FUNCTION report_new_pauses(worker jsonb, moment timestamptz) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    UPDATE pauses
    SET is_reported = true
    WHERE fingerprint = ANY (fingerprints(worker)) AND NOT is_reported AND (
        paused_at <= moment - '10 seconds'::interval
        OR paused_at IS NOT NULL AND outcome <> 'throttled' AND NOT EXISTS (
            SELECT FROM providers
            WHERE name = provider AND resumed_at > moment - '1 minute'::interval
        )
    )
    RETURNING report_pause('provider.paused', pauses);
END $$;
