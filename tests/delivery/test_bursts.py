"""One tenant's burst on the stream keeps no other mail waiting."""

import pytest

RECOVERED = "SELECT FROM sendonce.activity WHERE measure = 'recovered'"


@pytest.fixture
def worker(make_worker):
    """It leaves urgent mail to the stream for 4 s, or for 0.2 s during a burst."""
    return make_worker(recovery_seconds=100)


@pytest.fixture
def waiting(worker, records):
    """A tenant has used up its budget, and this mail of its waits in a queue."""
    records.set_tenant("default", rate=1)
    mails = records.enqueue_many(2, "early")
    offer_all(worker, mails)
    worker.run()
    return mails


def offer_all(worker, mails):
    return [worker.offer(mail) for mail in mails]


def test_a_burst_is_queued_without_the_providers_meter(worker, records, application, waiting, sent):
    burst = records.enqueue_many(3, "burst")
    offers = offer_all(worker, burst)
    with application.transaction():
        held_meter = "SELECT FROM sendonce.meters WHERE name = 'provider main' FOR UPDATE"
        assert application.execute(held_meter).rowcount == 1
        worker.begin(worker.sender.dispatcher.claim_once()).result(10)
        assert all(offer.is_set() for offer in offers)

    records.pass_time(worker, steps=4, seconds=1)
    assert sent() == sorted(waiting + burst)
    for mail in burst:
        [start] = records.details(mail, "attempt.started")
        assert (start["via"], start["waited"]) == ("stream", True)


def test_cancelled_mail_in_a_burst_closes_at_once(worker, records, waiting):
    records.cancel("too late")
    worker.sweep()
    mail = records.enqueue("too late")
    offer = worker.offer(mail)
    worker.wait(worker.sender.dispatcher.claim_once())
    assert (offer.is_set(), records.status(mail)["state"]) == (True, "cancelled")


def test_another_tenants_mail_goes_in_the_claim_that_queues_a_burst(worker, records, waiting):
    other = records.enqueue(tenant="other")
    offer_all(worker, [*records.enqueue_many(20, "burst"), other])
    worker.run()
    [start] = records.details(other, "attempt.started")
    assert (start["via"], start["waited"]) == ("stream", False)


def test_mail_for_tomorrow_makes_no_new_mail_wait(worker, records):
    records.set_tenant("default", rate=100)
    worker.offer(records.enqueue("later", send_at=records.now().replace(year=2999, day=1)))
    # These leave tokens in the bucket, but too few to be worth a claim of their own.
    offer_all(worker, records.enqueue_many(10))
    worker.run()
    mail = records.enqueue("next")
    worker.offer(mail)
    worker.run()
    assert [start["waited"] for start in records.details(mail, "attempt.started")] == [False]


@pytest.mark.parametrize(
    ("count", "policy", "passes"),
    [(10, "default", True), (9, "default", False), (10, "urgent", False)],
)
def test_urgent_mail_passes_a_burst_of_other_mail(worker, records, db, sent, count, policy, passes):
    burst = records.enqueue_many(count, policy=policy)
    urgent = records.enqueue("reset", tenant="other", policy="urgent")
    records.enqueue("not urgent", tenant="other")
    records.advance_clock(seconds=1)
    offer_all(worker, burst)
    worker.run()

    assert sent() == sorted([*burst, urgent] if passes else burst)
    # That count raises the alarm about a broken stream.
    assert db.execute(RECOVERED).rowcount == 0
