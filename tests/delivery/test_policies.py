"""Versions, recipient limits, scheduling and expiry."""

from datetime import timedelta

import pytest

from sendonce.operations.configuration.policies import set_policy
from sendonce.operations.dead_letters import Selection
from sendonce.operations.decision import Decision
from sendonce.operations.replay import decide
from tests.delivery.workers import run_together

OPERATOR = Decision("ops", "A test")
OVER_THE_LIMIT = ("failed", "recipient_limit")
EXPIRED = ("expired", "deadline_passed")


@pytest.fixture
def once_an_hour(db):
    limit = {"recipient_limit": 1, "recipient_window": timedelta(hours=1)}
    set_policy(db, "reset", limit, OPERATOR, based_on="urgent")
    return "reset"


def test_mail_keeps_the_version_that_it_was_enqueued_with(worker, records, db, provider):
    set_policy(db, "mine", {"max_attempts": 1}, OPERATOR)
    old = records.enqueue("old", policy="mine")
    set_policy(db, "mine", {"max_attempts": 5}, OPERATOR)
    new = records.enqueue("new", policy="mine")
    provider.inject("server_error", times=2)
    records.pass_time(worker, steps=2, seconds=5)
    assert [records.status(mail)["policy_version"] for mail in (old, new)] == [1, 2]
    assert records.outcome(old) == ("quarantined", "attempts_exhausted")
    assert records.status(new)["state"] == "accepted"


def test_every_spelling_of_an_address_shares_a_limit(once_an_hour, worker, records, sent):
    def send(key, tenant="default", **email):
        mail = records.enqueue(key, email, policy=once_an_hour, tenant=tenant)
        worker.run()
        return mail

    first = send("first", to=["kim@bücher.example"])
    for spelling in (
        "KIM@BÜCHER.example",
        "Kim Lee <kim@bücher.example>",
        "kim@xn--bcher-kva.example",
        "kim@bu\u0308cher.example",
    ):
        hidden = send(spelling, to=["lee@mail.example"], bcc=[spelling])
        assert records.outcome(hidden) == OVER_THE_LIMIT, spelling
    others = [send("lee", to=["lee@mail.example"]), send("k", "other", to=["kim@bücher.example"])]
    records.advance_clock(minutes=61)
    later = send("later", to=["kim@bücher.example"])
    assert sent() == sorted([first, *others, later])


def test_a_notification_counts_once_and_no_replay_gets_round(
    once_an_hour, worker, records, db, provider, sent
):
    provider.inject("rate_limit")
    provider.inject("invalid")
    first = records.enqueue("first", policy=once_an_hour)
    records.pass_time(worker, steps=2, seconds=5)
    second = records.enqueue("second", policy=once_an_hour)
    worker.run()
    assert decide(db, "replay", Selection([first, second]), OPERATOR).done == 1
    worker.run()
    assert sent() == [first]
    assert records.outcome(second) == OVER_THE_LIMIT


def test_two_workers_share_a_recipient_limit(once_an_hour, make_worker, records, sent):
    records.enqueue_many(30, policy=once_an_hour)
    run_together(make_worker(concurrency=4), make_worker(concurrency=4))
    assert records.states() == {"accepted": 1, "failed": 29}
    assert len(sent()) == 1


def test_scheduled_mail_waits_for_its_time(worker, records, sent):
    mail = records.enqueue(send_at=records.now() + timedelta(days=3))
    records.pass_time(worker, steps=2, hours=35, minutes=59)
    assert sent() == []
    records.pass_time(worker, steps=1, minutes=3)
    assert sent() == [mail]


def test_mail_expires_while_scheduled_paused_or_over_budget(worker, records, provider):
    deadline = records.now() + timedelta(hours=1)
    records.set_tenant("paused", paused=True)
    records.set_tenant("capped", daily_cap=0)
    mails = [records.enqueue(tenant=name, expires_at=deadline) for name in ("paused", "capped")]
    mails.append(records.enqueue(send_at=deadline + timedelta(days=1), expires_at=deadline))
    records.pass_time(worker, steps=2, minutes=31)
    assert {records.outcome(mail) for mail in mails} == {EXPIRED}
    assert provider.requests() == []
