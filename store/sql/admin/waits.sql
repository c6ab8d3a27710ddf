-- What open mail is waiting for. It decides nothing: it asks the rules that a claim asks.

-- What the running workers have between them. With none running it is what the last one had, so
-- that paused mail still reads as paused. One worker that can connect is enough.
CREATE FUNCTION running_providers(moment timestamptz) RETURNS provider_state[]
LANGUAGE sql
RETURN ARRAY(
    SELECT DISTINCT ON (own.name, own.fingerprint) own
    FROM (
        SELECT * FROM live_workers(moment)
        UNION
        (SELECT * FROM workers ORDER BY swept_at DESC LIMIT 1)
    ) AS worker, unnest(provider_states(to_jsonb(worker), moment)) AS own
    ORDER BY own.name, own.fingerprint, own.is_cut_off
);

-- When mail first could have gone. No retry, pause or limit moves this.
CREATE FUNCTION ready_since(n notifications) RETURNS timestamptz
LANGUAGE sql IMMUTABLE
RETURN greatest(n.created_at, n.send_at, n.replayed_at);

CREATE FUNCTION cause_of(pause pauses) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN pause.sender_domain <> '' THEN 'domain'
    WHEN pause.outcome = 'throttled' THEN 'throttled'
    WHEN pause.outcome = 'blocked' THEN 'credential'
    WHEN pause.reason IN ('connect_failed', 'connect_timeout') THEN 'cut_off'
    ELSE 'outage'
END;

-- If the last start emptied this bucket, when it had or will have a token again.
CREATE FUNCTION refilled_at(meter text, rate float8) RETURNS TABLE (at timestamptz)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT counted_at + make_interval(secs => (1 - tokens) / rate)
    FROM meters
    WHERE name = meter AND tokens < 1;
END;

-- Of all that is in a mail's way, `cause` is what has to end first. `room` is how much such mail
-- could be claimed now, or null for any amount, and `turn_at` is when its tenant's rate let it.
CREATE FUNCTION wait_of(n notifications, providers provider_state[], moment timestamptz)
RETURNS TABLE (
    cause text, provider text, reason text, until timestamptz, room integer, turn_at timestamptz
)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT
        found.cause,
        CASE
            WHEN found.cause = 'no_provider' THEN (
                SELECT array_to_string(route, ', ') FROM route_in_force((n).route, (n).tenant)
            )
            WHEN found.cause IN ('retry', 'credential_gone', 'proof', 'sending')
                THEN coalesce((n).provider, best.name)
            ELSE best.name
        END,
        coalesce(pause.reason, (n).reason),
        CASE
            WHEN found.cause = 'scheduled' THEN (n).send_at
            WHEN found.cause = 'daily_cap' THEN budget.ready_at
            WHEN (n).due_at > moment AND (n).place <> 'lease' THEN (n).due_at
        END,
        CASE
            WHEN is_unrouted OR best.is_paused OR budget.claim_room = 0 THEN 0
            WHEN found.cause IN ('scheduled', 'restore', 'proof') OR (n).due_at > moment THEN 0
            WHEN tenant_token.at IS NOT NULL THEN budget.claim_room
        END,
        tenant_token.at
    FROM tenant_limits((n).tenant) AS limits
    LEFT JOIN tenant_budget((n).tenant, moment) AS budget ON true
    LEFT JOIN LATERAL refilled_at(budget.meter, budget.rate) AS tenant_token ON true
    -- A paused provider leads its route whenever a probe is due. The rest of the mail passes it.
    LEFT JOIN LATERAL (
        SELECT
            (way.provider).name, (way.provider).fingerprint, (way.provider).is_cut_off,
            (way.provider).is_paused AS by_operator, way.is_paused, way.probe,
            (way.provider).budget.meter, (way.provider).budget.rate
        FROM route_of(queue_of(n), providers, moment) AS way
        ORDER BY way.is_paused, row_number() OVER ()
        LIMIT 1
    ) AS best ON true
    LEFT JOIN LATERAL refilled_at(best.meter, best.rate) AS provider_token ON true
    LEFT JOIN LATERAL (
        SELECT cause_of(pauses) AS cause, pauses.reason
        FROM pauses
        WHERE (fingerprint, sender_domain, worker_name) = (best.fingerprint, best.probe, '')
    ) AS pause ON true
    CROSS JOIN LATERAL (
        SELECT staffed, staffed AND best.name IS NULL, CASE WHEN (n).attempt_id IS NULL
            THEN substring((n).reason FROM '^(access_check|attachment_store|renderer)_')
        END
        FROM (SELECT EXISTS (SELECT FROM live_workers(moment))) AS fleet (staffed)
    ) AS mail (is_staffed, is_unrouted, silent_service)
    CROSS JOIN LATERAL (
        SELECT CASE
            WHEN (n).place = 'search' THEN 'proof'
            WHEN (n).place = 'lease' AND (n).due_at > moment
                THEN coalesce(silent_service, 'sending')
            WHEN (n).place = 'queue' AND (n).queue_id IS NULL THEN 'restore'
            WHEN (n).send_at > moment THEN 'scheduled'
            WHEN (SELECT paused FROM tenants WHERE name = '*') THEN 'all_paused'
            WHEN limits.paused THEN 'tenant_paused'
            WHEN is_unrouted AND (n).in_doubt THEN 'credential_gone'
            WHEN is_unrouted THEN 'no_provider'
            WHEN limits.daily_cap - budget.started_today < 1 THEN 'daily_cap'
            WHEN best.by_operator THEN 'provider_paused'
            WHEN NOT is_staffed THEN 'no_worker'
            WHEN pause.cause IS NOT NULL THEN pause.cause
            WHEN best.is_cut_off THEN 'cut_off'
            WHEN (n).place = 'lease' THEN 'interrupted'
            WHEN (n).place = 'new' AND (SELECT streaming FROM installation) THEN 'stream'
            WHEN (n).place = 'new' THEN 'worker'
            WHEN (n).due_at > moment AND (n).reason IS NOT NULL THEN CASE
                WHEN (n).reason IN ('lease_expired', 'database_interrupted') THEN 'interrupted'
                WHEN (n).reason = 'recipient_limit' THEN 'recipient_limit'
                WHEN (n).reason = 'rate_limited' THEN 'throttled'
                ELSE coalesce(silent_service, 'retry')
            END
            -- A token that has lain unused for longer is not what the mail lacks.
            WHEN budget.claim_room = 0 OR tenant_token.at > moment - interval '5 seconds'
                THEN 'tenant_rate'
            WHEN provider_token.at > moment - interval '5 seconds' THEN 'provider_rate'
            ELSE coalesce(silent_service, 'worker')
        END
        OFFSET 0  -- keeps the planner from working it out again for each use
    ) AS found (cause);
END;
