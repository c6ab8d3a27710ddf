"""Support answers "I never got it": search, a mail's page, lifting and sending again."""

import re
import uuid
from urllib.parse import quote

import pytest
from playwright.sync_api import expect
from psycopg.types.json import Json

from sendonce.operations.suppressions import add_suppression, list_suppressions
from sendonce.sandbox.stack.processes import wait_until
from tests.console.conftest import MARKUP, search_for, sign_in
from tests.pipeline.watching import requested
from tests.server.conftest import TESTER

LATER = {"send_at": "2999-01-01T00:00:00Z"}


@pytest.fixture
def report(db):
    def receive(mail, address, status, reason=None, note=None):
        event = {"id": mail, "provider": "main", "webhook_id": uuid.uuid4().hex}
        event |= {"status": status, "addresses": [address], "reason": reason, "note": note}
        db.execute("CALL sendonce.receive_events(%s)", [Json([event])])

    return receive


def fits_a_small_screen(page):
    page.set_viewport_size({"width": 320, "height": 640})
    return page.evaluate("document.documentElement.scrollWidth") <= 320


def test_a_bounce_is_explained_lifted_and_sent_again(
    page, server, operator_token, worker, provider, records, db, tenant, report
):
    got, gone, hidden = (f"{name}@{tenant}.example" for name in ("got", "lost", "hidden"))
    mail = records.enqueue(email={"to": [got], "cc": [gone], "bcc": [hidden]}, tenant=tenant)
    records.wait_for(mail, "accepted")
    report(mail, got, "delivered")
    report(mail, gone, "bounced", "no_mailbox", f"550 {gone} {MARKUP}")
    sign_in(page, server, operator_token("day-shift"))
    page.get_by_role("link", name="Search").click()
    lead = page.locator(".answer")

    for text, level, result in [
        (got, "ok", "Delivered"),
        (hidden, "unused", "Delivery unknown"),
        (mail, "failed", "Bounced: no mailbox"),
        (gone, "failed", "Bounced: no mailbox"),
    ]:
        search_for(page, text)
        expect(page.locator(f"td .{level}")).to_have_text(result)
    expect(page.locator(".notice")).to_contain_text(f"Suppressed for {tenant}")
    page.get_by_role("link", name="ORDER-42").click()
    expect(page.locator(".answer.failed h1")).to_have_text("Bounced: no mailbox")
    for words in (f"l***@{tenant}.example (Cc)", "suppressed since 20", MARKUP, "What to do"):
        expect(lead).to_contain_text(words)
    for field, initial in (("To", "g"), ("Cc", "l"), ("Bcc", "h")):
        listed = page.locator(f".details dt:text-is('{field}') + dd")
        expect(listed).to_have_text(f"{initial}***@{tenant}.example")
    expect(page.locator(".timeline strong").first).to_have_text("Enqueued")
    expect(page.get_by_role("link", name="Send again")).to_have_count(0)
    assert fits_a_small_screen(page)

    page.get_by_role("link", name="Lift the suppression").click()
    assert fits_a_small_screen(page)
    page.get_by_label("Note").fill(f"Asked by {gone}")
    page.get_by_role("button", name="Lift it now").click()
    expect(page.locator("main")).to_contain_text("must hold no address")
    page.go_back()
    page.get_by_label("Note").fill("Ticket 4712")
    page.get_by_role("button", name="Lift it now").click()
    expect(page.locator("h1")).to_have_text("Suppression lifted")
    page.reload()
    expect(page.locator("main")).to_contain_text("Decided by day-shift")
    query = "SELECT actor, note FROM sendonce.changes WHERE detail ->> 'tenant' = %s"
    assert db.execute(query, [tenant]).fetchall() == [{"actor": "day-shift", "note": "Ticket 4712"}]

    page.get_by_role("link", name="Back to the mail").click()
    page.get_by_role("link", name="Send again").click()
    page.get_by_label("Note").fill("Mailbox restored")
    page.get_by_role("button", name="Send again now").dblclick()
    expect(page.locator("h1")).to_have_text("Queued again as a copy")
    [resent] = records.details(mail, "message.resent")
    records.wait_for(resent["copy_id"], "accepted")
    report(resent["copy_id"], gone, "delivered")
    page.reload()
    expect(page.locator("td .ok")).to_have_text("Delivered")
    assert fits_a_small_screen(page)
    page.get_by_role("link", name="See the original").click()
    expect(lead.locator("h1")).to_have_text("Bounced: no mailbox (sent again)")
    assert [row.body["to"] for row in provider.ledger(bodies=True)] == [[got], [gone]]


def test_search_survives_back_and_a_reload_and_no_url_holds_the_address(
    signed_in, server, console, records, tenant
):
    page, address, urls = signed_in, f"robin@{tenant}.example", []
    page.on("request", lambda request: urls.append(request.url))
    mails = records.enqueue_many(51, f"reset:{address}", {"to": [address]}, tenant=tenant, **LATER)
    links = page.locator("td a")

    page.get_by_role("link", name="Search").click()
    search_for(page, f"mailto:{address}")
    expect(links).to_have_count(50)
    page.get_by_role("link", name="Next page").click()
    expect(links).to_have_count(1)
    links.click()
    expect(page.locator(".answer")).to_contain_text("Still waiting")
    shown = page.content()
    assert mails[0] in page.url
    for move in (page.go_back, page.reload):
        move()
        expect(page.get_by_role("searchbox")).to_have_value(f"mailto:{address}")
        expect(links).to_have_count(1)
    assert fits_a_small_screen(page)
    for private in ("robin", "Your receipt", "Thank you"):
        assert private not in shown + " ".join(urls) + server.process.log_text()
    of_another_session = console.get(page.url).text
    assert ("another sign-in" in of_another_session, "robin" in of_another_session) == (True, False)


def test_search_takes_what_people_paste(signed_in, console, server, worker, records, db, tenant):
    page = signed_in
    address, key = f"kim+shop@{tenant}.example", f"ORDER-{tenant}:receipt"
    mail = records.enqueue(key, {"to": [address]}, tenant=tenant, correlation_id=f"trace {tenant}")
    theirs = records.wait_for(mail, "accepted")["provider_message_id"]
    link = f"{server.url}/console/notifications/{mail}?recipient=1"

    def is_found(text):
        with page.expect_navigation():
            search_for(page, text)
        return f"/notifications/{mail}" in page.content()

    page.get_by_role("link", name="Search").click()
    lasting = [f"mailto:{quote(address)}?subject=Hi", f'"{address}",', theirs, f"trace {tenant}"]
    assert [text for text in (*lasting, key, link, key[:-8]) if not is_found(text)] == []
    db.execute("SELECT sendonce.erase_mail(ARRAY[%s::uuid], false, 'ops', 'Asked')", [mail])
    assert is_found(key)
    page.locator("td a").click()
    expect(page.locator("main")).to_contain_text("An operator erased this mail")

    form = console.get("/search")
    assert "No mail matches" in console.submit("/search", form, wanted=MARKUP).text
    assert "<img" not in console.submit("/search", form, wanted=MARKUP, tenant=MARKUP).text
    for bad in ("robin@", "a\0b", "x" * 2000, ","):
        assert console.submit("/search", form, wanted=bad).status_code == 400


def test_a_paused_tenants_mail_says_so(signed_in, server, console, records, tenant):
    console.submit("/pause", tenant=tenant)
    mail = records.enqueue(tenant=tenant)
    signed_in.goto(f"{server.url}/console/notifications/{mail}")
    expect(signed_in.locator(".answer h1")).to_contain_text("Still waiting")
    expect(signed_in.locator(".answer")).to_contain_text(f"{tenant} is paused")


def test_a_delivered_mails_timeline_does_not_end_in_doubt(
    signed_in, server, worker, provider, records, tenant, report
):
    with records.db.transaction():
        mail = records.enqueue(tenant=tenant)
        provider.inject("hang", key=mail)
    wait_until(lambda: mail in requested(provider), "the request")
    report(mail, "kim@mail.example", "delivered")
    provider.release()
    wait_until(lambda: records.timeline(mail)[-1]["event"] == "attempt.finished", "its result")
    signed_in.goto(f"{server.url}/console/notifications/{mail}")
    expect(signed_in.locator(".answer.ok h1")).to_have_text("Delivered")
    expect(signed_in.locator(".timeline")).not_to_contain_text("may have been sent")
    expect(signed_in.locator(".timeline li").last).to_contain_text("the provider has the mail")


def test_a_read_only_operator_sees_a_suppression_and_cannot_lift_it(
    visit, operator_token, console, worker, records, db, tenant
):
    address = f"kim@{tenant}.example"
    add_suppression(db, tenant, address, TESTER)
    mail = records.enqueue(email={"to": [address]}, tenant=tenant)
    records.wait_for(mail, "failed")
    reader = visit(operator_token(read_only=True))
    for seen in (reader.get(f"/notifications/{mail}"), reader.submit("/search", wanted=address)):
        assert ("suppressed since" in seen.text, "/lift" in seen.text) == (True, False)
    for path in ("/suppressions/lift", f"/notifications/{mail}/resend"):
        assert "token is read-only" in reader.submit(path, note="Try").text
    assert len(list_suppressions(db, tenant)) == 1

    lift = re.search(r'/suppressions/lift[^"]+', console.submit("/search", wanted=address).text)[0]
    console.submit("/suppressions/lift", console.get(lift), note="Mended")
    assert "Send again" in console.get(f"/notifications/{mail}").text
    assert "Send again" not in reader.get(f"/notifications/{mail}").text
    path = f"/notifications/{mail}/resend"
    console.submit(path, console.get(path), note="Mended")
    [resent] = records.details(mail, "message.resent")
    records.wait_for(resent["copy_id"], "accepted")


def test_mail_that_the_provider_failed_is_listed_until_it_is_sent_again(
    console, worker, records, tenant, report
):
    mail = records.enqueue(tenant=tenant)
    records.wait_for(mail, "accepted")
    report(mail, "kim@mail.example", "failed", "daily_quota")
    assert "/console/provider-failures" in console.get("").text
    assert "Not sent by the provider: daily quota" in console.get("/provider-failures").text

    path = f"/notifications/{mail}/resend"
    first, second = console.get(path), console.get(path)
    assert console.submit(path, first, note=" ").status_code == 400
    assert "Queued again as a copy" in console.submit(path, first, note="Quota raised").text
    assert "sent again already" in console.submit(path, second, note="Me too").text
    [resent] = records.details(mail, "message.resent")
    records.wait_for(resent["copy_id"], "accepted")
    assert mail not in console.get("/provider-failures").text
