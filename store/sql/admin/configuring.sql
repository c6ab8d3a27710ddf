-- Operators' changes to tenants, providers and policies. Each applies at once, on the record.

-- Names as they are stored. `field` is what a refusal calls the name.
CREATE FUNCTION tenant_name(name text, field text DEFAULT 'tenant') RETURNS text
LANGUAGE sql SECURITY DEFINER
RETURN required_name(field, name, 128);

CREATE FUNCTION policy_name(name text, field text DEFAULT 'policy') RETURNS text
LANGUAGE sql SECURITY DEFINER
RETURN lower(required_name(field, name, 64));

-- `wanted` holds, for each tenant, the columns to change; a JSON null goes back to the default.
CREATE FUNCTION set_tenants(wanted jsonb, actor text, note text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    one text;
    settings jsonb;
    changed text[] := '{}';
BEGIN
    PERFORM limit_idling();

    FOR one, settings IN SELECT tenant_name(key), value FROM jsonb_each(wanted) LOOP
        INSERT INTO tenants (name) SELECT one WHERE one <> '*' ON CONFLICT DO NOTHING;
        UPDATE tenants
        SET (rate, burst, daily_cap, route, paused, submission_rate, resumed_at) = (
            SELECT rate, burst, daily_cap, route, paused, submission_rate,
                CASE WHEN tenants.paused AND NOT paused THEN clock() ELSE resumed_at END
            FROM jsonb_populate_record(tenants, settings)
        )
        WHERE name = one;

        INSERT INTO changes (event, subject, actor, note, detail)
        VALUES ('tenant.changed', one, actor, note, settings);
        changed := array_append(changed, one);
    END LOOP;

    -- Waiting mail was scheduled by the old limits. This comes last, since a turn that it replaces
    -- keeps its place in line until the commit.
    PERFORM refresh_turns(
        CASE
            WHEN '*' = ANY (changed) THEN ARRAY(SELECT turns FROM turns)
            ELSE ARRAY(
                SELECT turns FROM turns
                WHERE hashtext(tenant) = ANY (ARRAY(SELECT hashtext(unnest(changed))))
            )
        END,
        clock()
    );
END $$;

CREATE FUNCTION set_tenant(tenant text, settings jsonb, actor text, note text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    PERFORM set_tenants(jsonb_build_object(tenant_name(tenant), settings), actor, note);
END $$;

-- `settings` holds `rate`, `paused` or both. Resuming also probes any pause of the workers' own.
CREATE FUNCTION set_provider(provider text, settings jsonb, actor text, note text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    PERFORM limit_idling(), add_meters(ARRAY['provider ' || provider]);
    PERFORM FROM meters WHERE name = 'provider ' || provider FOR NO KEY UPDATE;

    INSERT INTO providers (name) VALUES (provider) ON CONFLICT DO NOTHING;
    UPDATE providers
    SET (rate, paused, resumed_at) = (
        SELECT rate, paused,
            CASE WHEN providers.paused AND NOT paused THEN clock() ELSE resumed_at END
        FROM jsonb_populate_record(providers, settings)
    )
    WHERE name = provider;

    UPDATE pauses
    SET probe_at = clock(), retry_at = clock(), check_at = CASE WHEN is_down THEN clock() END
    WHERE settings @> '{"paused": false}'
        AND pauses.provider = set_provider.provider
        AND paused_at IS NOT NULL;

    INSERT INTO changes (event, subject, actor, note, detail)
    VALUES ('provider.changed', provider, actor, note, settings);
END $$;

-- Adds a version: the newest one, or for a new name that of `based_on`, with `settings` applied.
-- Adds none if nothing would differ, so a deployment can repeat it.
CREATE FUNCTION set_policy(policy text, based_on text, settings jsonb, actor text, note text)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    newest policies;
    wanted policies;
BEGIN
    policy := policy_name(policy);
    PERFORM limit_idling(), pg_advisory_xact_lock(hashtextextended('policy ' || policy, 0));

    SELECT * INTO newest FROM policies WHERE name = policy ORDER BY version DESC LIMIT 1;
    wanted := jsonb_populate_record(
        CASE WHEN FOUND AND based_on IS NULL THEN newest ELSE newest_policy(based_on) END, settings
    );
    IF to_jsonb(wanted) - '{id,name,version,created_at}'::text[]
        = to_jsonb(newest) - '{id,name,version,created_at}'::text[]
    THEN
        RETURN;
    END IF;

    wanted.id := nextval(pg_get_serial_sequence('policies', 'id'));
    wanted.name := policy;
    wanted.version := coalesce(newest.version, 0) + 1;
    wanted.created_at := clock();
    INSERT INTO policies OVERRIDING SYSTEM VALUE SELECT wanted.*;

    INSERT INTO changes (event, subject, actor, note, detail)
    VALUES ('policy.changed', policy, actor, note, to_jsonb(wanted) - '{id,created_at}'::text[]);
END $$;
