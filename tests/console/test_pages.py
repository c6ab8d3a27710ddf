"""What every page of the console does: paging, small screens, errors and outages."""

import uuid

from playwright.sync_api import expect

from sendonce.operations.suppressions import add_suppression
from tests.browser import layout_faults, set_screen
from tests.console.conftest import MARKUP, confirm, dry_run, search_for, shut_out, sign_in
from tests.server.conftest import TESTER


def test_pages_come_back_after_an_outage(
    page, lone_server, operator_token, planted, records, db, tenant
):
    (server, name), [mail] = lone_server, planted(1)
    sign_in(page, server, operator_token())
    form = page.context.new_page()
    form.goto(f"{server.url}/console/dead-letters/preview?action=discard&tenant={tenant}")
    form.get_by_label("Note").fill("During the outage")
    keep_refreshing = page.get_by_role("link", name="Keep refreshing")

    shut_out(db, name)
    keep_refreshing.click()
    form.get_by_role("button", name="Discard now").click()
    for tab in (page, form):
        expect(tab.locator("h1")).to_have_text("The database is out of reach")
    db.execute(f"ALTER ROLE {name} LOGIN")

    form.get_by_role("link", name="Go to the overview").click()
    for heading in ("The database is out of reach", "Discard: 1 dead letter"):
        form.go_back()
        expect(form.locator("h1")).to_have_text(heading)
    assert records.outcome(mail)[0] == "quarantined"
    expect(page.get_by_role("link", name="Stop refreshing")).to_be_visible(timeout=15_000)


def test_the_pages_of_a_list_hold_each_mail_once(signed_in, server, planted, tenant):
    page, mails, seen = signed_in, planted(101), []
    page.goto(f"{server.url}/console/dead-letters?tenant={tenant}")
    for shown in ("1 to 50", "51 to 100", "101 to 101"):
        if seen:
            page.get_by_role("link", name="Next page").click()
        expect(page.locator(".pager span")).to_have_text(shown)
        seen += page.locator("tbody a").evaluate_all("all => all.map(a => a.href.slice(-36))")
    assert sorted(seen) == sorted(mails)
    expect(page.locator(".pager a")).to_have_text(["Previous page"])
    page.goto(page.url.replace("page=3", "page=9"))
    page.get_by_role("link", name="First page").click()
    expect(page.locator(".pager span")).to_have_text("1 to 50")


def test_every_page_fits_a_small_screen_and_large_text(
    signed_in, server, worker, planted, records, db, tenant
):
    page, long_name = signed_in, tenant + "_northern_regional_wholesale" * 4
    [mail, *_] = planted(1001, long_name, in_doubt=True)
    records.enqueue_many(1000, tenant=long_name, send_at="2999-01-01T00:00:00Z")
    add_suppression(db, long_name, "lee@mail.example", TESTER)
    missed = records.enqueue("missed", {"to": ["lee@mail.example"]}, tenant=long_name)
    records.wait_for(missed, "failed")

    def check():
        for width, text_size in ((320, 16), (320, 32), (720, 16)):
            set_screen(page, width, text_size)
            expect(page.locator("html")).to_have_css("font-size", f"{text_size}px")
            assert layout_faults(page) == [], (page.url, width, text_size)

    for path in (
        "",
        "/tenants",
        "/search",
        "/sign-in",
        "/provider-failures",
        "/try?provider=main",
        "/nowhere",
        f"/notifications/{mail}",
        f"/dead-letters?tenant={long_name}",
        f"/dead-letters/preview?action=replay&tenant={long_name}",
    ):
        assert page.goto(f"{server.url}/console{path}").ok == (path != "/nowhere")
        check()
    page.get_by_label("Leave those in quarantine").check()
    confirm(page, "Replay")
    check()
    page.go_back()
    check()

    page.goto(f"{server.url}/console/search")
    search_for(page, "lee@mail.example")
    expect(page.get_by_role("link", name="missed")).to_be_visible()
    check()
    page.get_by_role("link", name="Lift").click()
    for verb, path in [
        ("Lift it", None),
        ("Send again", f"/notifications/{missed}/resend"),
        ("Pause", f"/pause?tenant={long_name}"),
    ]:
        if path:
            page.goto(f"{server.url}/console{path}")
        check()
        confirm(page, verb)
        check()


def test_filters_and_bad_names_stay_text(console):
    for path in ("/dead-letters?reason=", "/tenants?name=", "/pause?tenant=", "/pause?provider="):
        page = console.get(path + MARKUP).text
        assert "&lt;img" in page
        assert "<img" not in page
    assert console.submit("/pause", tenant="x" * 500).status_code == 400
    assert console.get("/dead-letters?within=ever").status_code == 400


def test_every_error_is_a_page(console, server):
    for answer, status, words in [
        (console.get("/nowhere"), 404, "There is no such page"),
        (console.get("/notifications/cut-short"), 404, "There is no such page"),
        (console.get("/dead-letters/decide"), 405, "only answers a form"),
        (console.get(f"/decisions/dead-letters/{uuid.uuid4()}"), 404, "No decision has this ID"),
        (console.get("/dead-letters?page=0"), 400, "Pages are numbered"),
        (dry_run(console, "replay", decision="cut"), 400, "cut short"),
        (dry_run(console, "replay", after="cut"), 400, "cannot be read"),
        (console.get("/refused/200/forgotten"), 400, "no longer kept"),
        (console.post("/search", data=dict.fromkeys(map(str, range(30)), "")), 400, "many fields"),
    ]:
        assert (answer.status_code, answer.headers["content-type"][:9]) == (status, "text/html")
        assert words in answer.text
    assert console.get(f"{server.url}/consoles").json()["code"] == "not_found"


def test_a_period_goes_by_the_databases_clock(console, db, records, planted, tenant):
    [mail] = planted(1)

    def is_listed(within):
        return mail in console.get(f"/dead-letters?tenant={tenant}&within={within}").text

    assert is_listed("hour")
    [clock] = db.execute("SELECT pg_get_functiondef('sendonce.clock'::regproc) AS running")
    records.advance_clock(hours=2)
    try:
        assert (is_listed("hour"), is_listed("day")) == (False, True)
    finally:
        db.execute(clock["running"])
