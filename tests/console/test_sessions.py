"""Signing in to the console and out of it, and what a session may do."""

import uuid

from playwright.sync_api import expect

from sendonce.operations.tokens import Token, create_token, revoke_token
from sendonce.sandbox.stack.processes import wait_until
from sendonce.server.console.sessions import COOKIE, LIFETIME_SECONDS, Session
from tests.console.conftest import dry_run, end_connections, shut_out, sign_in
from tests.records import Records
from tests.server.conftest import TESTER


def test_only_an_operators_token_signs_in(visit, db, tenant, operator_token):
    client = visit()
    for path in ("", "/tenants", "/dead-letters", "/search", "/pause?tenant=a"):
        assert client.get(path).url.path == "/console/sign-in"
    for secret in ("", "guess", create_token(db, Token(tenant, "tenant", tenant), TESTER)):
        assert client.sign_in(secret).status_code == 403

    secret = operator_token()
    answer = client.sign_in(f" {secret}\r\n")
    cookie = answer.history[0].headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=lax" in cookie
    assert secret not in cookie
    assert "default-src 'none'" in answer.headers["content-security-policy"]
    client.submit("/sign-out")
    assert client.get("/tenants").url.path == "/console/sign-in"


def test_a_session_cannot_be_made_up_or_outlive_its_time(console, db):
    cookie = console.cookies[COOKIE]
    assert Session.resume(db, cookie)
    stored = [row["hash"].hex() for row in db.execute("SELECT hash FROM sendonce.sessions")]
    for made_up in (*stored, cookie[:-1], "é", f"{cookie}é"):
        assert Session.resume(db, made_up) is None
    with db.transaction(force_rollback=True):
        Records(db).advance_clock(seconds=LIFETIME_SECONDS + 1)
        assert Session.resume(db, cookie) is None


def test_an_ended_session_is_of_no_use_to_whoever_copied_its_cookie(console, db):
    cookie = console.cookies[COOKIE]
    console.submit("/sign-out")
    assert Session.resume(db, cookie) is None


def test_the_older_of_two_tabs_signs_out(page, server, operator_token, db):
    secret, newer = operator_token(), page.context.new_page()
    cookies = [sign_in(tab, server, secret) for tab in (page, newer)]
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Operator token")).to_be_visible()
    newer.reload()
    expect(newer.get_by_label("Operator token")).to_be_visible()
    assert [Session.resume(db, cookie) for cookie in cookies] == [None, None]


def test_signing_in_returns_to_the_page_that_was_asked_for(
    page, server, operator_token, planted, db
):
    [mail], secret = planted(1), operator_token()
    asked = f"{server.url}/console/notifications/{mail}?recipient=1"

    def give(token):
        page.get_by_label("Operator token").fill(token)
        page.get_by_role("button", name="Sign in").click()

    page.goto(asked)
    give("mistyped")
    expect(page.get_by_role("alert")).to_contain_text("not an operator's token")
    give(secret)
    expect(page).to_have_url(asked)
    page.go_back()
    expect(page.get_by_label("Operator token")).to_be_visible()

    page.goto(f"{server.url}/console/dead-letters/preview?action=discard&id={mail}")
    form = page.url
    page.get_by_label("Note").fill("After the session's end")
    db.execute("DELETE FROM sendonce.sessions")
    page.get_by_role("button", name="Discard now").click()
    give(secret)
    expect(page).to_have_url(form)
    expect(page.locator("h1")).to_have_text("Discard: 1 dead letter")


def test_signing_in_leads_nowhere_outside_the_console(visit, operator_token):
    client, secret = visit(), operator_token()
    for place in (
        "https://elsewhere.example/console",
        "//elsewhere.example",
        "/\\elsewhere.example",
        "/console/../v1",
        "/console/%2e%2e/v1",
        "/consoles",
        "/console?a\r\nb",
    ):
        form = {"token": secret, "next": place}
        answer = client.post("/sign-in", data=form, follow_redirects=False)
        assert answer.headers["location"] == "/console"


def test_signing_out_needs_no_database(page, lone_server, operator_token, db):
    server, name = lone_server
    cookie = sign_in(page, server, operator_token())

    shut_out(db, name)
    page.reload()
    expect(page.locator("main")).to_contain_text("The database is out of reach")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Operator token")).to_be_visible()
    assert page.context.cookies() == []
    db.execute(f"ALTER ROLE {name} LOGIN")
    wait_until(lambda: Session.resume(db, cookie) is None, "the end of the session", 10)


def test_pages_share_a_connection_and_outlive_it(lone_server, visit, operator_token, db):
    server, name = lone_server
    console = visit(operator_token(), server.url)

    def backends_after_a_page():
        assert console.get("/tenants").status_code == 200
        query = "SELECT pid FROM pg_stat_activity WHERE usename = %s"
        return {row["pid"] for row in db.execute(query, [name])}

    assert backends_after_a_page() & backends_after_a_page()
    end_connections(db, name)
    assert backends_after_a_page()


def test_another_server_takes_the_session_until_it_is_revoked(
    lone_server, visit, operator_token, db
):
    second = visit(url=lone_server[0].url)
    second.cookies = visit(operator_token("leaver")).cookies
    assert second.get("/tenants").url.path == "/console/tenants"

    revoke_token(db, "leaver", TESTER)
    operator_token("leaver")
    assert second.get("/tenants").url.path == "/console/sign-in"


def test_forged_forms_and_read_only_operators_change_nothing(
    console, visit, operator_token, db, tenant
):
    reader = visit(operator_token(read_only=True))
    assert console.post("/pause", data={"tenant": tenant}).status_code == 403
    assert console.submit("/pause", reader.get("/search"), tenant=tenant).status_code == 403
    resend = f"/notifications/{uuid.uuid4()}/resend"
    for path in ("/pause", "/resume", "/dead-letters/decide", resend):
        assert "token is read-only" in reader.submit(path, tenant=tenant).text
    assert "token is read-only" in dry_run(reader, "replay").text
    assert "Pause" not in reader.get("/tenants").text
    for origin in ("http://[", "http://elsewhere.example"):
        console.headers["Origin"] = origin
        assert console.submit("/pause", tenant=tenant).status_code == 403
    assert console.sign_in(operator_token()).status_code == 403
    assert not db.execute("SELECT FROM sendonce.tenants WHERE name = %s", [tenant]).rowcount
