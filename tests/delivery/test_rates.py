"""Limits that hold across workers, measured by the database's clock."""

import base64

from sendonce.consumers import capacity
from sendonce.sandbox.stack.processes import wait_until
from tests.delivery.workers import run_together


def sent_in_each_step(records, provider, workers, steps, seconds):
    counts = []
    for _ in range(steps):
        run_together(*workers)
        counts.append(provider.accepted_count() - sum(counts))
        records.advance_clock(seconds=seconds)
    return counts


def busiest(counts, steps):
    return max(sum(counts[start : start + steps]) for start in range(len(counts)))


def test_two_workers_share_a_tenants_rate(make_worker, records, provider):
    records.set_tenant("acme", rate=20, burst=5)
    mails = records.enqueue_many(100, tenant="acme")
    workers = [make_worker(), make_worker()]
    counts = sent_in_each_step(records, provider, workers, steps=21, seconds=0.1)
    assert 40 <= sum(counts) <= 45
    assert busiest(counts, 11) <= 25

    other = records.enqueue(tenant="other")
    workers[0].run()
    assert records.status(other)["state"] == "accepted"
    waiting = [mail for mail in mails if records.status(mail)["state"] == "queued"]
    assert {tuple(records.events(mail)) for mail in waiting} == {("message.accepted",)}


def test_two_workers_share_the_providers_rate(make_worker, records, provider):
    workers = [make_worker(main={"requests_per_second": 10}) for _ in range(2)]
    records.enqueue_many(20, tenant="acme")
    records.enqueue_many(20, tenant="other")
    counts = sent_in_each_step(records, provider, workers, steps=50, seconds=0.04)
    assert sum(counts) >= 18
    assert busiest(counts, 26) <= 10


def test_large_mail_in_flight_is_bounded(worker, records, provider, sent, monkeypatch):
    monkeypatch.setattr(capacity, "_BYTES_IN_FLIGHT", 700_000)
    attachment = {"filename": "a.pdf", "content": base64.b64encode(bytes(300_000)).decode()}
    large = records.enqueue_many(5, email={"attachments": [attachment]})
    provider.inject("accept_then_hang", times=2)
    running = worker.run_in_background()
    wait_until(lambda: provider.accepted_count() == 2, "two requests", 10)

    small = records.enqueue("small")
    worker.offer(small)
    assert worker.wait(worker.sender.dispatcher.claim_once()) == 1
    records.wait_for_states(accepted=1, attempting=2, queued=3)

    provider.release()
    running.result(10)
    assert sent() == sorted([*large, small])
