"""What `show` and `find` tell somebody who asks about a mail."""

import html
import re
from pathlib import Path

import pytest

from sendonce.cli.commands import find
from sendonce.operations.support import search
from sendonce.operations.support.timeline import steps_of
from sendonce.operations.typed import pasted_address
from tests.monitoring.observers import Observers, text_of
from tests.webhooks.conftest import HARD, KIM, LEE, SAM, event

WHY = ("--note", "Ticket 4712")


@pytest.fixture
def answer(cli, capsys):
    def ask(mail, *options):
        capsys.readouterr()  # The worker's log is no part of the report.
        return cli.report("show", mail, *options)["answer"]

    return ask


def test_show_leads_with_the_person_asked_about_or_else_the_gravest(
    enqueue, worker, post, cli, answer
):
    mail = enqueue(to=[KIM], cc=[LEE], bcc=[SAM])
    assert answer(mail)["headline"] == "Still waiting"
    worker.run()
    post(event("delivered", mail, KIM))
    post(event("bounced", mail, LEE, bounce=HARD | {"subType": "NoEmail"}))

    headlines = [answer(mail, "--to", one)["headline"] for one in (f"mailto:{KIM}", LEE, SAM)]
    assert headlines == ["Delivered", "Bounced: no email", "Delivery unknown"]
    text = cli.run("show", mail)
    assert text.startswith("Bounced: no email, for l***@mail.example\n")
    assert "sendonce suppression remove" in text
    fields = re.findall(r"^(To|Cc|Bcc) +(\w)\*\*\*@mail.example$", text, re.MULTILINE)
    assert fields == [("To", "k"), ("Cc", "l"), ("Bcc", "s")]
    assert ("enqueued" in text, "message.accepted" in text) == (True, False)
    assert cli.report("show", mail)["timeline"][0]["event"] == "message.accepted"
    assert "not among" in cli.refusal("show", mail, "--to", "jo@mail.example")


def test_a_delivered_mails_timeline_does_not_end_in_doubt(
    enqueue, worker, provider, post, cli, records
):
    mail = enqueue()
    provider.inject("conflict_409", key=mail)
    [lease] = worker.claim()
    result = worker.send(lease)
    post(event("delivered", mail))
    worker.record(lease, result)

    assert records.timeline(mail)[-1]["detail"]["outcome"] == "unknown"
    text = cli.run("show", mail)
    assert "the provider has the mail" in text.splitlines()[-1]
    assert "may have been sent" not in text


def test_failed_mail_is_sent_again_unless_it_is_in_doubt(
    enqueue, worker, provider, cli, tenant, answer
):
    refused, doubtful = enqueue(to=[KIM]), enqueue(to=[LEE])
    provider.inject("invalid", key=refused)
    provider.inject("conflict_409", key=doubtful)
    worker.run()
    assert answer(refused)["headline"].startswith("Not sent yet")
    cli.run("dlq", "discard", refused, doubtful, *WHY)

    assert answer(refused)["headline"] == "Not sent: an operator discarded it"
    assert [answer(one)["can_be_sent_again"] for one in (refused, doubtful)] == [True, False]
    assert "Queued again: 1 of 2" in cli.run("resend", refused, doubtful, *WHY)
    worker.run()
    assert [row.body["to"] for row in provider.ledger(bodies=True)] == [[KIM]]


def test_an_international_address_shows_its_suppression_until_it_is_lifted(
    enqueue, worker, cli, tenant, answer
):
    address = "jo@bücher.example"
    cli.run("suppression", "add", address, "--tenant", tenant)
    mail = enqueue(to=[address])
    worker.run()
    assert "suppressed since" in answer(mail)["explanation"]
    assert not answer(mail, "--to", address)["can_be_sent_again"]
    cli.run("suppression", "remove", f"<mailto:{address}>,", "--tenant", tenant, *WHY)
    assert answer(mail)["next_step"] == "Send the mail again."


def test_a_bounded_search_says_where_it_stopped_and_goes_on_from_there(
    records, db, cli, tenant, monkeypatch
):
    monkeypatch.setattr(search, "MOST_READ", 3)
    monkeypatch.setattr(search, "MOST_KEYS", 3)
    mails = records.enqueue_many(
        7, f"{tenant}/key", tenant=tenant, correlation_id=f"trace-{tenant}"
    )

    first = search.search(db, f"trace-{tenant}", None, 50)
    assert len(first.matches) == 3
    assert first.reached <= min(records.status(one.id)["created_at"] for one in first.matches)
    assert sorted(one["id"] for one in cli.report("find", f"trace-{tenant}")) == sorted(mails)
    by_start = search.search(db, f"{tenant}/k", None, 50)
    assert ([str(one.id) for one in by_start.matches], by_start.has_unread_keys) == (
        mails[:3],
        True,
    )
    assert not search.search(db, f"{tenant}/key-6", None, 50).has_unread_keys
    assert search.search(db, f"{tenant}/k", "another", 50).matches == []


def test_the_console_and_find_say_that_a_search_stopped_at_its_bound(
    records, db, cli, tenant, monkeypatch
):
    mails = records.enqueue_many(5, f"{tenant}/key", tenant=tenant, correlation_id=f"{tenant}-id")
    for name in ("one", "two", "three"):
        cli.run("tenant", "set", f"{tenant}-{name}", "--rate", "5")
    observers = Observers(cli, db)

    def told(text, within=""):
        page = text_of(observers.submit("/search", wanted=text, tenant=within))
        return page, observers.run("find", text, *(["--tenant", within] if within else [])).text

    assert not re.search("looked at|tried|were read", " ".join(told(f"{tenant}/k")))
    monkeypatch.setattr(search, "MOST_READ", 3)
    for module in (search, find):
        monkeypatch.setattr(module, "MOST_KEYS", 3)
        monkeypatch.setattr(module, "MOST_TENANTS", 3)

    page, printed = told(f"{tenant}/k")
    assert ("the first 3 keys with that start" in page, "the first 3 keys" in printed) == (
        True,
    ) * 2
    assert ("key under 3 tenants" in page, "under only 3 tenants" in printed) == (True, True)
    assert not re.search("3 keys|3 tenants", " ".join(told(f"{tenant}/key-4", tenant)))

    newest = observers.submit("/search", wanted=f"{tenant}-id")
    assert "this looked at the newest 3 mails, back to 20" in text_of(newest)
    [further] = re.findall(r'href="/console([^"]*)">Look further back', newest.text)
    older = observers.page(html.unescape(further))
    listed = [re.findall(r"/notifications/([\w-]+)", one.text) for one in (newest, older)]
    assert (len(listed[0]), sorted(listed[0] + listed[1])) == (3, sorted(mails))


def test_addresses_are_read_as_people_paste_them():
    pasted = [
        f"MAILTO:{KIM}?subject=Hello%20there",
        "mailto:kim%40mail.example",
        f"{KIM},",
        f"{KIM}.",
        f"'{KIM}';",
        f"“{KIM}”",
        f"To: {KIM}",
        f"Kim Lee {KIM}",
        f"Kim Lee [mailto:{KIM}]",
        f"{KIM}<mailto:{KIM}>",
        f"[{KIM}](mailto:{KIM})",
        f"\u202a{KIM}\u202c\r\n",
    ]
    assert {text: pasted_address(text) for text in pasted} == dict.fromkeys(pasted, KIM)
    assert pasted_address(f'"Lee, Kim" <{KIM}>,') == f'"Lee, Kim" <{KIM}>'
    for ambiguous in (f"{KIM}, {LEE}", f"mailto:{KIM},{LEE}"):
        assert pasted_address(ambiguous) == ambiguous


def test_every_documented_event_and_new_reason_has_plain_words():
    manual = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text(encoding="utf-8")
    names = set(re.findall(r"`([a-z]+\.[a-z]+)`", manual.partition("## The timeline")[2]))
    events = {name for name in names if not name.endswith((".sql", ".py"))} | {
        "message.rescheduled"
    }
    detail = {"number": 1, "outcome": "accepted", "state": "failed", "status": "sent"}

    def sentence(name, **more):
        return steps_of([{"at": None, "event": name, "detail": detail | more}])[0].sentence

    assert [name for name in events if name in sentence(name)] == []
    assert "with a newer mail" in sentence("message.closed", reason="replaced")
    assert "to a later time" in sentence("message.deferred", reason="rescheduled")
    assert "as the policy allows" in sentence("message.deferred", reason="recipient_limit")
