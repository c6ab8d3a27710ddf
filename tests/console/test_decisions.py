"""Decisions about dead letters in the console, from the dry run to how it went."""

import json
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from sendonce.operations.dead_letters import Selection
from sendonce.operations.decision import Decision
from sendonce.operations.replay import decide
from sendonce.operations.retention.settings import RetentionSettings
from sendonce.sandbox.stack.processes import wait_until
from tests.console.conftest import MARKUP, confirm, dry_run, sign_in
from tests.records import held_by


def facts(page, kind):
    rows = page.locator(f"dl.{kind}").first.locator("div").all()
    return {row.locator("dt").inner_text(): row.locator("dd").inner_text() for row in rows}


def test_an_operator_replays_a_dead_letter_in_a_browser(
    page, server, operator_token, dead_letter, records, provider
):
    mail = dead_letter(f"key {MARKUP}", tenant=f"tenant {MARKUP}")
    complaints = []
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))

    def press(role, name, shown):
        page.get_by_role(role, name=name).first.click()
        expect(page.locator("main")).to_contain_text(shown)
        expect(page.locator("img")).to_have_count(0)

    page.goto(server.url)
    page.get_by_label("Operator token").fill(operator_token("night-shift"))
    page.get_by_role("button", name="Sign in").click()
    press("link", "Dead letters", f"tenant {MARKUP}")
    press("link", f"key {MARKUP}", "k***@mail.example")
    press("button", "Replay", "nothing has changed")
    assert records.status(mail)["state"] == "quarantined"
    page.get_by_label("Note").fill(f"note {MARKUP}")
    press("button", "Replay now", "Queued again: 1 mail")
    records.wait_for(mail, "accepted")
    press("link", "See its timeline", "Timeline")

    expect(page.locator(".timeline")).to_contain_text("Replayed by night-shift")
    expect(page.locator("q")).to_have_text(f"note {MARKUP}")
    assert [accepted.notification_id for accepted in provider.ledger()] == [mail]
    assert complaints == []


def test_a_decision_needs_a_note_and_covers_only_its_preview(console, dead_letter, records, tenant):
    seen, again = dead_letter("seen"), dead_letter("again")
    preview = dry_run(console, "discard", tenant=tenant)
    later = dead_letter("later")
    replay = dry_run(console, "replay", id=again)
    dead_letter("again")  # The key is known, so this only has the provider refuse once more.
    console.submit("/dead-letters/decide", replay, note="try")
    records.wait_for(again, "quarantined")

    widened = json.dumps(
        {"action": "discard", "ids": [later], "until": "2999-01-01T00:00Z", "filters": {}}
    )
    for fields, status in (({"note": " "}, 400), ({"note": "x", "plan": widened}, 403)):
        assert console.submit("/dead-letters/decide", preview, **fields).status_code == status
    assert "Discarded: 1 mail" in console.submit("/dead-letters/decide", preview, note="old").text
    assert records.outcome(seen) == ("failed", "discarded")
    assert records.outcome(later)[0] == records.outcome(again)[0] == "quarantined"


def test_mail_in_doubt_is_replayed_only_by_choice(console, dead_letter, records, tenant):
    mail = dead_letter("doubt", "conflict_409")
    preview = dry_run(console, "replay", tenant=tenant)
    assert "1 mail may already have been sent" in preview.text
    console.submit("/dead-letters/decide", preview, note="no choice made")
    assert "message.replayed" not in records.events(mail)
    preview = dry_run(console, "replay", tenant=tenant)
    console.submit("/dead-letters/decide", preview, note="not there", duplicate_risk="accept")
    assert records.details(mail, "message.replayed")[0]["accepted_duplicate_risk"]


def test_mark_as_sent_skips_mail_that_was_never_sent(console, dead_letter, records, tenant):
    refused, doubtful = dead_letter("refused"), dead_letter("doubt", "conflict_409")
    preview = dry_run(console, "mark_sent", tenant=tenant)
    decided = console.submit("/dead-letters/decide", preview, note="found")
    for page in (preview, decided):
        assert "<dt>Skipped: never sent</dt><dd>1</dd>" in page.text
    assert records.outcome(doubtful) == ("accepted", "marked_sent")
    assert records.outcome(refused)[0] == "quarantined"


def test_a_decision_survives_a_double_click_a_reload_and_back(
    page, server, lone_server, operator_token, dead_letter, planted, provider, records, db, tenant
):
    sent, refused = dead_letter("sent"), dead_letter("refused")
    [waiting, discarded] = planted(2)
    sign_in(page, server, operator_token("first-shift"))
    page.goto(f"{server.url}/console/dead-letters?tenant={tenant}")
    page.get_by_role("button", name="Replay").first.click()
    page.get_by_label("Note").fill("The provider is back")
    decide(db, "discard", Selection([discarded]), Decision("second-shift", "Not needed"))
    provider.inject("invalid", key=refused)
    page.get_by_role("button", name="Replay now").dblclick()
    page.wait_for_url("**/decisions/**")
    address = page.url
    records.wait_for(sent, "accepted")
    records.wait_for(refused, "quarantined")

    def expect_the_decision():
        expect(page.locator("h1")).to_have_text("Queued again: 3 mails")
        expect(page.locator("main")).to_contain_text("Decided by first-shift at")
        outcomes = ("Sent", "Still waiting", "Failed again", "Discarded")
        assert facts(page, "outcomes") == dict.fromkeys(outcomes, "1")

    page.reload()
    expect_the_decision()
    page.go_back()
    page.get_by_role("link", name="See how it went").click()
    expect(page).to_have_url(address)
    page.goto(address.replace(server.url, lone_server[0].url))
    expect_the_decision()
    page.get_by_role("link", name="Discarded").click()
    expect(page.locator("tbody tr")).to_contain_text(["second-shift"])
    assert [mail for mail in held_by(provider) if mail in (sent, refused, discarded)] == [sent]
    for mail in (sent, refused, waiting):
        assert records.events(mail).count("message.replayed") == 1


def test_two_servers_that_get_one_form_at_once_decide_once(
    console, visit, lone_server, planted, records, db, application, tenant
):
    mails, second = planted(3), visit(url=lone_server[0].url)
    second.cookies = console.cookies
    preview = dry_run(console, "replay", tenant=tenant)
    blocked = (
        "SELECT FROM pg_stat_activity"
        " WHERE wait_event_type = 'Lock' AND query LIKE ANY ('{%begin_decision%,%decide_dead%}')"
    )
    with ThreadPoolExecutor() as pool, application.transaction():
        lock = "SELECT FROM sendonce.notifications WHERE tenant = %s FOR UPDATE"
        application.execute(lock, [tenant])
        posts = [
            pool.submit(client.submit, "/dead-letters/decide", preview, note="Twice")
            for client in (console, second)
        ]
        wait_until(lambda: db.execute(blocked).rowcount == 2, "both posts", 10)
    answers = [post.result() for post in posts]
    assert answers[0].url.path == answers[1].url.path
    assert all("Queued again: 3 mails" in answer.text for answer in answers)
    assert [records.events(mail).count("message.replayed") for mail in mails] == [1, 1, 1]


def test_a_decision_keeps_nothing_personal_and_goes_with_the_evidence(console, planted, db, tenant):
    [mail] = planted(1)
    preview = dry_run(console, "discard", tenant=tenant)
    address = console.submit("/dead-letters/decide", preview, note="Robin asked").url
    query = "SELECT decisions::text AS whole FROM sendonce.decisions WHERE id = %s"
    [stored] = db.execute(query, [address.path.rpartition("/")[2]])
    [named] = db.execute("SELECT key FROM sendonce.status WHERE id = %s", [mail])
    assert mail in stored["whole"]
    assert not any(text in stored["whole"] for text in ("Robin", "@", named["key"]))

    kept = RetentionSettings().periods["decisions"].total_seconds()
    for days, status in ((89, 200), (91, 404)):
        db.execute("UPDATE sendonce.decisions SET at = now() - %s * interval '1 day'", [days])
        db.execute("SELECT sendonce.retain('decisions', %s, 500)", [kept])
        assert console.get(address).status_code == status


def test_a_dry_run_names_its_tenants_its_doubt_and_what_is_left(signed_in, server, planted, tenant):
    page, other, reason = signed_in, f"other-{tenant}", "age_exhausted"
    planted(3, other, in_doubt=True, reason=reason)
    planted(1197, reason=reason)
    page.goto(f"{server.url}/console/dead-letters?reason={reason}")
    page.get_by_role("button", name="Discard").click()
    expect(page.locator("main")).to_contain_text("the oldest 1,000 of 1,200")
    expect(page.locator("main")).to_contain_text("3 mails may already have been sent")
    assert facts(page, "tenants") == {tenant: "997", other: "3"}

    # The mail that this skips stays the oldest, and must not be offered again as the rest.
    page.go_back()
    page.get_by_role("button", name="Mark as sent").click()
    confirm(page, "Mark as sent")
    assert facts(page, "outcomes") == {"Marked as sent": "3", "Still a dead letter": "997"}
    expect(page.locator("main")).to_contain_text("Left to decide: 200")
    page.get_by_role("link", name="Go on with the rest").click()
    expect(page.locator("h1")).to_have_text("Mark as sent: 200 dead letters")
