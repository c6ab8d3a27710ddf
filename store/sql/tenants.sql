-- Operators' changes to tenants. Each takes effect at once and goes on the record.

-- `settings` holds the columns to change; a JSON null goes back to the default.
CREATE FUNCTION set_tenant(tenant text, settings jsonb, actor text, note text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    tenant := required_name('tenant', tenant, 128);
    PERFORM lock_budgets();

    INSERT INTO tenants (name) SELECT tenant WHERE tenant <> '*' ON CONFLICT DO NOTHING;
    UPDATE tenants
    SET (rate, burst, daily_cap, paused) = (
        SELECT rate, burst, daily_cap, paused FROM jsonb_populate_record(tenants, settings)
    )
    WHERE name = tenant;

    -- Waiting mail was scheduled by the old limits.
    UPDATE lanes
    SET ready_at = clock()
    WHERE set_tenant.tenant IN (lanes.tenant, '*') AND ready_at > clock();

    INSERT INTO changes (event, subject, actor, note, detail)
    VALUES ('tenant.changed', tenant, actor, note, settings);
END $$;
