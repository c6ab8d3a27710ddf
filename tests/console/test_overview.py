"""The verdict, pausing, and trying a provider, in the console."""

import pytest
from playwright.sync_api import expect

from sendonce.operations.configuration.tenants import set_tenant
from sendonce.sandbox.stack.processes import wait_until
from tests.server.conftest import TESTER


@pytest.mark.parametrize("kind", ["tenant", "provider"])
def test_pause_holds_mail_until_resume(kind, console, worker, provider, records, tenant):
    name = tenant if kind == "tenant" else "main"
    paused = console.submit("/pause", console.get("/pause", params={kind: name})).text
    assert "Paused" in paused
    assert ("no mail and no token" in paused) == (kind == "tenant")
    mail = records.enqueue(tenant=tenant)
    wait_until(lambda: "1</td>" in console.get(f"/tenants?name={tenant}").text, "a backlog", 30)
    assert "no mail and no token" not in console.get(f"/tenants?name={tenant}").text
    assert f"The {kind} {name} is paused" in console.get("").text
    assert provider.ledger() == []
    console.submit("/resume", **{kind: name})
    records.wait_for(mail, "accepted")


def test_try_it_now_shows_the_providers_answer(signed_in, console, worker, provider, records):
    page = signed_in
    provider.configure(api_keys=["re_another"])
    mail = records.enqueue()
    wait_until(lambda: "refuses the credential" in console.get("").text, "the pause", 30)
    page.reload()
    page.get_by_role("button", name="Try it now").click()
    expect(page.locator(".notice.failed").first).to_contain_text("ended with bad_api_key")
    expect(page.locator(".notice.failed").first).to_contain_text("Put a valid credential")

    provider.configure(api_keys=[provider.api_key])
    page.get_by_role("button", name="Try it now").click()
    expect(page.locator(".notice.ok")).to_contain_text("accepts the credential")
    records.wait_for(mail, "accepted")
    page.get_by_role("link", name="Back to the overview").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("All is well")


def test_a_burst_of_503s_blames_no_tenant(
    signed_in, installation, worker, provider, records, tenant
):
    page, policy = signed_in, "quick"
    installation.run("policy", "set", policy, "--backoff", "1s", "--max-backoff", "1s")
    provider.inject("html_503", times=2)
    mails = records.enqueue_many(8, tenant=tenant, policy=policy)
    for mail in mails:
        records.wait_for(mail, "accepted")
    assert [request.status for request in provider.requests()].count(503) == 2
    page.reload()
    expect(page.get_by_role("heading", level=1)).to_have_text("All is well")
    expect(page.locator("h2:text('retry unusually') + .figure")).to_have_text("None")


def test_the_verdict_names_late_mail_and_each_scope(
    signed_in, installation, worker, provider, records, db, tenant
):
    """The last of its file, as it leaves the clock ahead."""
    page = signed_in

    def expect_verdict(words):
        wait_until(lambda: page.reload() and words in page.inner_text(".verdict"), words, 30)

    set_tenant(db, tenant, {"route": ["gone"]}, TESTER)
    records.enqueue(tenant=tenant)
    provider.inject("unverified_domain", times=None, sender_domain="new.example")
    records.enqueue("new", {"from": "shop@new.example"})
    expect_verdict("The provider main refuses the sender domain new.example")
    expect_verdict(f"The tenant {tenant} is routed to gone")
    expect(page.locator(".stage .failed")).to_have_count(0)

    set_tenant(db, "capped", {"daily_cap": 1}, TESTER)
    records.enqueue_many(2, "capped", tenant="capped", policy="urgent")
    checked = records.enqueue("checked", tenant="checked", policy="urgent", access={})
    wait_until(lambda: records.outcome(checked)[1], "the access check to fail")
    records.advance_clock(seconds=150)
    expect_verdict("has used its daily cap")
    expect_verdict("access check gives no decision")

    provider.inject("rate_limit", times=None, retry_after=200)
    mails = records.enqueue_many(40, policy="urgent")
    wait_until(lambda: ("queued", "rate_limited") in map(records.outcome, mails), "a 429")
    records.advance_clock(seconds=150)
    expect_verdict("min late: the provider main asks for a slower pace")
    expect(page.locator(".verdict.failed h1")).to_contain_text("late")
