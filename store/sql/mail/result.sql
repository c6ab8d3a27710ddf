-- What a worker reports about a mail that it held.

-- An outcome is one of a provider's six (accepted, transient, throttled, blocked, permanent,
-- unknown), or the worker's own: 'released' (nothing was sent; try again soon), 'deferred' (a
-- service that preparing needs did not answer), 'denied' (the application withdrew access) or
-- 'refused' (a setting forbids this mail).
CREATE TYPE result AS (
    ref                 uuid,
    id                  uuid,
    token               uuid,
    attempt_id          uuid,
    batch_id            uuid,
    provider            text,
    outcome             text,
    reason              text,
    provider_message_id text,
    retry_after_seconds float8,
    -- The largest thing that a failure may be about: 'mail', 'worker', 'domain' or 'credential'.
    scope               text,
    needs_decision      boolean,
    may_be_sent         boolean,  -- in spite of a refusal
    no_request          boolean,  -- true where sendonce itself refused the mail
    note                text,
    size                integer,  -- where the worker found the mail larger than enqueue guessed
    refusals            jsonb     -- a `report` for each kind of recipient that was turned down
);

-- A result that the database gives in the worker's stead.
CREATE FUNCTION own_result(n notifications, outcome text, reason text) RETURNS result
LANGUAGE sql STABLE
RETURN jsonb_populate_record(NULL::result, jsonb_build_object(
    'ref', n.ref, 'token', n.claim_token, 'outcome', outcome, 'reason', reason, 'scope', 'mail'
));

-- Blocked mail waits for its pause instead, so that it can fail over meanwhile.
CREATE FUNCTION told_to_wait(result result) RETURNS interval
LANGUAGE sql IMMUTABLE
RETURN make_interval(secs => CASE
    WHEN result.outcome = 'throttled' THEN coalesce(result.retry_after_seconds, 1)
    WHEN result.outcome <> 'blocked' THEN result.retry_after_seconds
END);

-- How long other mail waits. A minute at most, since the reply may be meant for this mail alone.
CREATE FUNCTION throttled_for(result result) RETURNS interval
LANGUAGE sql IMMUTABLE
RETURN CASE result.outcome WHEN 'throttled' THEN least(told_to_wait(result), '1 minute') END;

-- Whether the request was refused before the provider looked at its mail, or never got there.
CREATE FUNCTION is_turned_away(result result) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN result.outcome IN ('throttled', 'blocked') OR result.scope = 'worker';

CREATE FUNCTION leaves_doubt(result result) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN result.outcome = 'unknown' OR result.may_be_sent IS TRUE;
