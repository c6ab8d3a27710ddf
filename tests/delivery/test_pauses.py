"""A blocked or failing provider is paused and probed, and the mail is kept."""

import pytest

from sendonce.consumers.providers.contract import Outcome, Result


@pytest.mark.parametrize("fault", ["bad_key", "daily_quota"])
def test_a_blocked_key_is_probed_and_dead_letters_nothing(worker, records, provider, sent, fault):
    provider.inject(fault, times=None)
    mails = records.enqueue_many(20, policy=records.add_policy("once", max_attempts=1))
    worker.run()
    assert records.changes() == ["provider.paused"]

    records.pass_time(worker, steps=6, minutes=5)
    assert len(provider.requests()) == 20 + 6
    records.pass_time(worker, steps=2, days=1)
    assert records.states() == {"queued": 20}
    assert {records.status(mail)["attempts"] for mail in mails} == {0}

    provider.clear_faults()
    records.pass_time(worker, steps=1, minutes=1)
    assert sent() == sorted(mails)
    assert records.changes()[-1] == "provider.resumed"


def test_checks_go_on_after_a_slow_one_fails_last(worker, records, sent):
    claims, timeout = worker.sender.claims, Result(Outcome.UNKNOWN, "timeout")
    mail = records.enqueue()
    worker.wait(claims.record_check(claims.providers, "main", timeout))
    assert worker.claim() == []
    for result in (None, timeout):
        worker.wait(claims.record_check(claims.providers, "main", result))
    assert records.changes() == ["provider.paused"]
    records.pass_time(worker, steps=2, seconds=2)
    assert sent() == [mail]


def test_a_bad_key_does_not_hold_up_a_worker_with_a_new_one(make_worker, records, sent):
    old, new = make_worker(main={"api_key": "re_revoked"}), make_worker()
    mails = records.enqueue_many(5)
    old.run()
    mails.append(records.enqueue("parked by the old worker"))
    old.run()
    assert sent() == []
    new.run()
    assert sent() == sorted(mails)


def test_an_unverified_domain_holds_only_its_own_mail(worker, records, provider, sent):
    provider.inject("unverified_domain", times=None, sender_domain="new.example")
    held = records.enqueue_many(5, "held", {"from": "Shop <orders@New.Example>"})
    worker.run()
    others = records.enqueue_many(5)
    worker.run()
    assert (sent(), len(provider.requests())) == (sorted(others), 10)

    provider.clear_faults()
    records.pass_time(worker, steps=1, seconds=1)
    assert sent() == sorted(held + others)


def test_an_outage_puts_little_mail_in_doubt(make_worker, records, provider, sent):
    worker = make_worker(concurrency=4)
    provider.inject("html_503", times=None)
    mails = records.enqueue_many(100)
    records.pass_time(worker, steps=20, minutes=1)
    assert records.changes() == ["provider.paused"]
    assert records.count_in_doubt() <= 20

    provider.clear_faults()
    records.pass_time(worker, steps=2, minutes=20)
    assert sent() == sorted(mails)


@pytest.mark.parametrize("policy", ["urgent", "default", "bulk"])
def test_an_outage_of_hours_dead_letters_nothing(worker, records, provider, sent, policy):
    provider.inject("html_503", times=None)
    # Alone, it bears every attempt, each as soon as it is due.
    mail = records.enqueue(policy=policy)
    began = records.now()
    while (records.now() - began).total_seconds() < 4 * 3600:
        worker.run()
        assert records.status(mail)["state"] == "queued"
        records.advance_clock(seconds=records.backoff(mail) + 1)

    provider.clear_faults()
    records.pass_time(worker, steps=1, minutes=1)
    assert sent() == [mail]


def test_one_mail_that_keeps_failing_pauses_nothing(worker, records, provider):
    provider.inject("server_error", times=None)
    records.enqueue(policy="urgent")
    records.pass_time(worker, steps=15, minutes=3)
    assert (len(provider.requests()), records.changes()) == (15, [])


@pytest.mark.parametrize("tenant_rate", [None, 1])
def test_errors_stored_under_old_keys_do_not_keep_a_provider_paused(
    worker, records, provider, sent, tenant_rate
):
    provider.configure(store_errors=True)
    provider.inject("server_error", times=30)
    records.enqueue_many(30)
    worker.run()
    assert records.changes() == ["provider.paused"]

    records.set_tenant("default", rate=tenant_rate)
    fresh = records.enqueue("after the outage")
    records.pass_time(worker, steps=5, minutes=1)
    assert records.changes()[-1] == "provider.resumed"
    assert sent() == [fresh]


def test_an_outage_at_the_default_rate(make_worker, records, provider, sent):
    worker = make_worker(main={"requests_per_second": 10})
    provider.configure(store_errors=True)
    provider.inject("server_error", times=None)
    records.enqueue_many(60)
    records.pass_time(worker, steps=10, seconds=0.11)
    assert (records.changes(), records.count_in_doubt()) == (["provider.paused"], 10)

    records.pass_time(worker, steps=20, minutes=1)
    assert records.count_in_doubt() <= 10 + 20 / 2

    provider.clear_faults()
    records.pass_time(worker, steps=15, seconds=20)
    assert records.changes()[-1] == "provider.resumed"
    assert sent()


def test_a_mail_that_is_always_blocked_does_not_undo_every_resumption(
    worker, records, provider, sent
):
    provider.inject("bad_key", times=None, recipient="odd@mail.example")
    records.enqueue("odd", {"to": ["odd@mail.example"]}, tenant="careless")
    worker.run()
    records.pass_time(worker, steps=1, minutes=10)

    # Its second refusal rests it for at least 30 seconds. An operator ends the pause meanwhile.
    records.db.execute("""SELECT sendonce.set_provider('main', '{"paused": false}', 'ops', NULL)""")
    mails = []
    for number in range(5):
        mails.append(records.enqueue(f"other-{number}"))
        worker.run()
    assert sent() == sorted(mails)
    assert records.changes()[-1] == "provider.resumed"
