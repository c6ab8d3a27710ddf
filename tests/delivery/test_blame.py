"""A failure is blamed on the smallest thing that explains it, and harms nothing larger."""

import pytest

from sendonce.operations.configuration.providers import set_provider
from sendonce.operations.decision import Decision
from sendonce.operations.status import read_status
from tests.delivery.workers import cut_off

ODD = {"to": ["odd@mail.example"]}
REPLIES = ["server_error", "html_503", "rate_limit", "bad_key", "daily_quota", "accept_then_drop"]


@pytest.mark.parametrize("fault", REPLIES)
@pytest.mark.parametrize("count", [3, 40])
@pytest.mark.parametrize("tenant", ["careless", "default"])
def test_bad_mail_in_a_quiet_period_delays_no_urgent_mail(
    worker, records, provider, fault, count, tenant
):
    provider.inject(fault, times=None, recipient="odd@mail.example")
    records.enqueue_many(count, "odd", ODD, tenant=tenant)
    records.pass_time(worker, steps=10, minutes=1)

    urgent = records.enqueue(policy="urgent")
    worker.run()
    assert records.outcome(urgent) == ("accepted", None)
    assert read_status(records.db).pauses == []


@pytest.mark.parametrize("fault", REPLIES)
def test_a_steady_flow_of_bad_mail_holds_only_its_tenant(worker, records, provider, fault):
    provider.inject(fault, times=None, recipient="odd@mail.example")
    for number in range(10):
        records.enqueue_many(5, f"odd-{number}", ODD, tenant="careless")
        records.pass_time(worker, steps=1, minutes=1)
    mails = records.enqueue_many(20)
    worker.run()
    assert {records.outcome(mail) for mail in mails} == {("accepted", None)}


def test_many_tenants_with_bad_mail_do_not_hold_one_that_is_sending(worker, records, provider):
    records.enqueue("earlier")
    worker.run()
    provider.inject("server_error", times=None, recipient="odd@mail.example")
    for number in range(30):
        records.enqueue("odd", ODD, tenant=f"careless-{number}")
    worker.run()
    assert records.changes() == ["provider.paused"]

    mails = records.enqueue_many(20)
    worker.run()
    assert {records.outcome(mail) for mail in mails} == {("accepted", None)}


def test_one_mail_that_always_gets_a_429_slows_nobody_and_ends(worker, records, provider):
    provider.inject("rate_limit", times=None, retry_after=10, recipient="odd@mail.example")
    odd = records.enqueue("odd", ODD, policy=records.add_policy("thrice", max_attempts=3))
    for number in range(15):
        other = records.enqueue(f"other-{number}")
        worker.run()
        assert records.outcome(other) == ("accepted", None)
        records.advance_clock(minutes=1)
    assert records.outcome(odd) == ("quarantined", "attempts_exhausted")
    assert records.attempt_outcomes(odd) == ["throttled"] * 13


def test_mail_that_once_failed_is_kept_through_a_spent_quota(worker, records, provider):
    provider.inject("rate_limit")
    provider.inject("daily_quota", times=None)
    mail = records.enqueue(policy="urgent")
    records.pass_time(worker, steps=30, minutes=30)
    assert records.outcome(mail) == ("queued", "daily_quota")


def test_probes_use_no_daily_cap(worker, records, provider):
    records.set_tenant("default", daily_cap=5)
    provider.inject("unverified_domain", times=None, sender_domain="new.example")
    held = records.enqueue("held", {"from": "shop@new.example"})
    records.pass_time(worker, steps=20, minutes=2)
    assert len(records.attempt_outcomes(held)) == 20

    records.enqueue_many(6)
    worker.run()
    assert records.states() == {"accepted": 5, "queued": 2}


@pytest.mark.parametrize("answers_checks", [True, False])
@pytest.mark.parametrize("policy", ["urgent", "default", "bulk"])
def test_an_outage_of_20_hours_leaves_nothing_to_decide(
    worker, records, provider, sent, answers_checks, policy
):
    provider.inject("html_503", times=None)
    provider.configure(outage=not answers_checks)
    mails = []
    for number in range(40):
        mails.append(records.enqueue(f"mail-{number}", policy=policy))
        records.pass_time(worker, steps=3, minutes=10)
        provider.advance_clock(1800)
    assert records.states() == {"queued": 40}
    if not answers_checks:
        assert records.count_in_doubt() <= 9

    provider.clear_faults()
    provider.configure(outage=False)
    records.pass_time(worker, steps=4, minutes=20)
    assert (records.states(), sent()) == ({"accepted": 40}, sorted(mails))
    assert records.changes() == ["provider.paused", "provider.resumed"]


@pytest.mark.parametrize("paused", ["tenant", "provider"])
def test_an_operators_pause_does_not_age_mail(worker, records, provider, db, sent, paused):
    def pause(value):
        if paused == "tenant":
            records.set_tenant("default", paused=value)
        else:
            set_provider(db, "main", {"paused": value}, Decision("ops", "A test"))

    provider.inject("html_503", times=2)
    mail = records.enqueue(policy="urgent")
    worker.run()
    pause(True)
    records.pass_time(worker, steps=1, hours=7)
    pause(False)
    records.pass_time(worker, steps=2, minutes=1)
    assert (records.attempt_outcomes(mail), sent()) == (["unknown", "unknown", "accepted"], [mail])


def test_a_worker_that_cannot_connect_stops_alone(worker, make_worker, records, sent):
    bad = make_worker()
    mend = cut_off(bad)
    worker.run()
    mails = records.enqueue_many(30, policy=records.add_policy("once", max_attempts=1))
    bad.run()
    for number in range(5):
        mails.append(records.enqueue(f"later-{number}"))
        records.pass_time(bad, worker, steps=1, seconds=5)
        assert records.attempt_outcomes(mails[-1]) == ["accepted"]
    assert (sent(), records.changes()) == (sorted(mails), [])

    mend()
    last = records.enqueue("last")
    records.pass_time(bad, steps=1, minutes=1)
    assert records.outcome(last) == ("accepted", None)


def test_workers_that_all_cannot_connect_pause_the_provider(worker, make_worker, records, sent):
    workers = [worker, make_worker()]
    mends = [cut_off(one) for one in workers]
    mails = records.enqueue_many(5, policy=records.add_policy("once", max_attempts=1))
    records.pass_time(*workers, steps=20, seconds=10)
    assert records.changes() == ["provider.paused"]

    for mend in mends:
        mend()
    records.pass_time(*workers, steps=2, minutes=1)
    assert (sent(), records.changes()[-1]) == (sorted(mails), "provider.resumed")


@pytest.mark.parametrize("is_started", [True, False])
def test_mail_that_kills_its_worker_is_quarantined_alone(make_worker, records, sent, is_started):
    limit = {} if is_started else {"recipient_limit": 1000, "recipient_window": "1 hour"}
    mails = records.enqueue_many(80, policy=records.add_policy("any", **limit))
    deadly, deaths = mails[0], 0
    while records.states().keys() & {"queued", "attempting"}:
        worker = make_worker()
        leases = worker.claim()
        if deadly in [lease.id for lease in leases]:
            deaths += 1
        else:
            for lease in leases:
                assert is_started or worker.start(lease) is None
                worker.record(lease, worker.send(lease))
        records.advance_clock(seconds=31)
        worker.sweep()
        records.advance_clock(seconds=20)

    assert (records.outcome(deadly), deaths) == (("quarantined", "workers_lost"), 4)
    assert sent() == sorted(mails[1:])
    assert records.events(deadly).count("attempt.finished" if is_started else "lease.expired") == 4


@pytest.mark.parametrize("limited", ["tenant", "provider"])
def test_a_clock_that_was_ahead_holds_up_nothing(make_worker, records, sent, limited):
    worker = make_worker(main={"requests_per_second": 1} if limited == "provider" else {})
    records.set_tenant("default", rate=1 if limited == "tenant" else None)
    mails = records.enqueue_many(3)
    records.pass_time(worker, steps=1, hours=1)
    mails.append(records.enqueue("dated in the future", tenant="other"))
    records.advance_clock(hours=-1)
    mails.append(records.enqueue("afterwards"))
    records.pass_time(worker, steps=5, seconds=2)
    assert sent() == sorted(mails)


def test_a_held_meter_holds_only_its_tenant(worker, records, application, sent):
    records.set_tenant("*", rate=1000)
    first = records.enqueue("first", tenant="held")
    worker.run()
    with application.transaction():
        held_meter = "SELECT FROM sendonce.meters WHERE name = 'tenant held' FOR UPDATE"
        assert application.execute(held_meter).rowcount == 1
        # Its queues and its turn too, as a claim that froze would hold them.
        held = records.enqueue_many(3, tenant="held")
        worker.run()
        application.execute("SELECT FROM sendonce.queues FOR UPDATE")
        application.execute("SELECT FROM sendonce.turns FOR UPDATE")
        held += records.enqueue_many(3, "more", tenant="held")
        others = records.enqueue_many(20, tenant="other")
        worker.run()
        assert sent() == sorted([first, *others])
    worker.run()
    assert sent() == sorted([first, *others, *held])


def test_one_tenant_leaves_slots_for_the_next(make_worker, records, provider):
    worker = make_worker(concurrency=32)
    provider.inject("accept_then_hang", times=None, recipient="odd@mail.example")
    records.enqueue_many(100, "slow", ODD, tenant="slow")
    for _ in range(5):
        worker.sweep()
        worker.wait(worker.sender.dispatcher.claim_once())
    assert worker.sender.dispatcher.in_flight == 32

    urgent = records.enqueue(policy="urgent")
    worker.offer(urgent)
    worker.wait(worker.sender.dispatcher.claim_once())
    records.wait_for(urgent, "accepted")


def test_a_replay_inside_the_key_window_takes_no_risk(worker, records, provider, db, sent):
    def replay():
        query = "SELECT sendonce.decide_dead_letters('replay', %s, %s, false, false, 'ops', '')"
        return db.execute(query, [[mail], records.now()]).fetchone()["decide_dead_letters"]

    provider.inject("accept_then_drop", times=2)
    mail = records.enqueue(policy=records.add_policy("once", max_attempts=1))
    worker.run()
    assert replay() == {"done": 1}
    assert records.details(mail, "message.replayed")[0]["accepted_duplicate_risk"] is False
    worker.run()
    assert (len(provider.requests()), sent()) == (2, [mail])

    records.advance_clock(hours=23)
    assert replay() == {"skipped_in_doubt": 1}
