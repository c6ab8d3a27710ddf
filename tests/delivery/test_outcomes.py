"""What follows from each outcome, and when retries end."""

from datetime import timedelta

import pytest

from sendonce.consumers.providers.contract import Outcome, Result
from sendonce.store.schema import set_streaming

REFUSED = Result(Outcome.TRANSIENT, "resource_locked")


def fail_once(worker):
    [lease] = worker.claim()
    worker.record(lease, REFUSED)


def test_acceptance_stores_the_providers_id(worker, records, provider):
    mail = records.enqueue()
    worker.run()

    [accepted] = provider.ledger()
    status = records.status(mail)
    assert (status["state"], status["attempts"]) == ("accepted", 1)
    assert (status["provider_message_id"], accepted.idempotency_key) == (accepted.id, mail)
    assert records.events(mail) == [
        "message.accepted",
        "attempt.started",
        "attempt.finished",
        "message.closed",
    ]


def test_a_refused_connection_is_retried_without_doubt(make_worker, records, provider, sent):
    with type(provider)() as stopped:
        cut_off = make_worker(main={"base_url": stopped.url})
    mail = records.enqueue()
    cut_off.run()
    assert records.outcome(mail) == ("queued", "connect_failed")
    assert not records.status(mail)["in_doubt"]

    records.pass_time(make_worker(), steps=1, seconds=2)
    assert records.attempt_outcomes(mail) == ["transient", "accepted"]
    assert sent() == [mail]


def test_a_permanent_refusal_keeps_its_prose_out_of_the_evidence(worker, records, provider, db):
    provider.inject("invalid")
    mail = records.enqueue()
    records.pass_time(worker, steps=2, hours=1)

    assert records.outcome(mail) == ("quarantined", "invalid_message")
    assert len(provider.requests()) == 1
    assert "kim@" not in str(records.timeline(mail))
    assert "kim@" in db.execute("SELECT * FROM sendonce.contents").fetchone()["provider_note"]


def test_429s_stop_every_worker_and_cost_no_attempt(make_worker, records, provider, sent):
    first, second = make_worker(), make_worker()
    provider.inject("rate_limit", retry_after=30, times=3)
    mails = records.enqueue_many(3, policy=records.add_policy("once", max_attempts=1))
    first.run()
    other = records.enqueue("other")
    records.pass_time(first, second, steps=1, seconds=29)
    assert len(provider.requests()) == 3
    assert {records.status(mail)["attempts"] for mail in mails} == {0}

    records.pass_time(second, steps=1, seconds=2)
    assert sent() == sorted([*mails, other])
    assert records.attempt_outcomes(mails[0]) == ["throttled", "accepted"]
    assert records.changes() == []


def test_backoff_doubles_up_to_its_maximum_and_is_kept(worker, records):
    mail = records.enqueue(policy=records.add_policy("short", max_backoff="16 seconds"))
    for ceiling in (2, 4, 8, 16, 16):
        fail_once(worker)
        delay = records.backoff(mail)
        assert ceiling / 2 <= delay <= ceiling
        records.advance_clock(seconds=delay - 0.1)
        assert worker.claim() == []
        records.advance_clock(seconds=0.2)


def test_mail_that_failed_together_is_retried_apart(worker, records, provider):
    provider.inject("html_503", times=8)
    mails = records.enqueue_many(8)
    worker.run()
    assert len({records.backoff(mail) for mail in mails}) > 4


@pytest.mark.parametrize(
    ("header", "least", "most"), [(120, 120, 120), (10**9, 3600, 3600), (-5, 1, 2), ("", 1, 2)]
)
def test_retry_after_lengthens_the_backoff(worker, records, provider, header, least, most):
    provider.inject("html_503", retry_after=header)
    mail = records.enqueue()
    worker.run()
    assert least <= records.backoff(mail) <= most


def test_exhausted_attempts_make_one_dead_letter(worker, records, provider, db):
    set_streaming(db, True)
    provider.inject("html_503", times=None)
    mail = records.enqueue(tenant="acme", policy=records.add_policy("thrice", max_attempts=3))
    records.pass_time(worker, steps=5, minutes=1)

    assert records.outcome(mail) == ("quarantined", "attempts_exhausted")
    assert len(provider.requests()) == 3
    [letter] = db.execute("SELECT * FROM sendonce.outbox WHERE topic = 'dead-letters'")
    assert (letter["key"], letter["reason"]) == (mail, "attempts_exhausted")
    assert letter["payload"] == {
        "version": 1,
        "id": mail,
        "tenant": "acme",
        "reason": "attempts_exhausted",
        "attempts": 3,
        "in_doubt": True,
    }


@pytest.mark.parametrize("streaming", [True, False])
def test_only_quarantine_is_dead_lettered_and_only_with_kafka(worker, records, db, streaming):
    set_streaming(db, streaming)
    mistyped = records.enqueue("mistyped", {"to": ["kim@"]})
    records.enqueue("late", expires_at=records.now())
    records.enqueue("withdrawn")
    records.cancel("withdrawn")
    worker.run()

    assert records.states() == {"quarantined": 1, "expired": 1, "cancelled": 1}
    letters = db.execute("SELECT key FROM sendonce.outbox WHERE topic = 'dead-letters'")
    assert [letter["key"] for letter in letters] == ([mistyped] if streaming else [])


def test_age_runs_from_the_first_counted_attempt(worker, records):
    mail = records.enqueue()
    records.advance_clock(days=3)
    fail_once(worker)
    records.advance_clock(hours=19)
    fail_once(worker)
    assert records.outcome(mail) == ("queued", "resource_locked")

    records.advance_clock(hours=1)
    fail_once(worker)
    assert records.outcome(mail) == ("quarantined", "age_exhausted")


def test_mail_that_expires_between_retries_is_not_sent(worker, records, provider):
    provider.inject("html_503", retry_after=600)
    mail = records.enqueue(expires_at=records.now() + timedelta(minutes=1))
    records.pass_time(worker, steps=2, seconds=40)

    assert records.details(mail, "message.closed") == [
        {"state": "expired", "reason": "deadline_passed", "in_doubt": True}
    ]
    assert len(provider.requests()) == 1
