from tests.console.conftest import end_connections


def test_a_mail_due_past_the_calendar_is_shown_under_any_date_style(
    db, store, console, records, tenant
):
    # The pooler's connections may be older than this setting, so it makes new ones.
    db.execute(f"ALTER ROLE {store.namespace} SET DateStyle = 'German'")
    end_connections(db, store.namespace)
    mail = records.enqueue(tenant=tenant)
    times = "due_at = '61971-04-01', expires_at = '61972-04-01'"
    db.execute("SET session_replication_role = replica")  # Past the guards.
    db.execute(f"UPDATE sendonce.notifications SET {times} WHERE ref = sendonce.ref_of(%s)", [mail])

    assert "9999-12-31" in console.get(f"/notifications/{mail}").text
    assert [console.get(page).status_code for page in ("", "/tenants")] == [200, 200]
