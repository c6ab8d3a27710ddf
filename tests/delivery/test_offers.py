"""An ID from the stream is finished once an outcome for it is durable, and no sooner."""

import uuid

import pytest

from sendonce.consumers import intake
from sendonce.sandbox.stack.processes import wait_until
from sendonce.store.connection import connect


@pytest.fixture
def worker(make_worker):
    return make_worker(recovery_seconds=86_400)


def test_duplicate_offers_send_once(worker, records, provider):
    mail = records.enqueue()
    offers = [worker.offer(mail), worker.offer(mail)]
    worker.run()
    offers.append(worker.offer(mail))
    worker.run()

    assert all(offer.is_set() for offer in offers)
    assert len(provider.requests()) == 1
    assert [one["via"] for one in records.details(mail, "attempt.started")] == ["stream"]


def test_new_mail_does_not_wait_out_the_rest_after_an_empty_claim(worker, records):
    dispatcher = worker.sender.dispatcher
    assert worker.wait(dispatcher.claim_once()) == 0
    worker.offer(records.enqueue())
    assert dispatcher._claim_at() == 0


def test_nor_does_mail_that_arrives_during_an_empty_claim(worker, records, monkeypatch):
    dispatcher, claims, mail = worker.sender.dispatcher, worker.sender.claims, records.enqueue()
    claim = claims.claim

    async def claim_while_mail_arrives(*arguments, **options):
        dispatcher.offer(mail, lambda: None)
        return await claim(*arguments, **options)

    monkeypatch.setattr(claims, "claim", claim_while_mail_arrives)
    assert worker.wait(dispatcher.claim_once()) == 0
    assert dispatcher._claim_at() == 0


def test_an_unknown_id_is_given_up_and_holds_up_nothing(worker, records, sent, monkeypatch):
    unknown = worker.offer(str(uuid.uuid4()))
    mail = records.enqueue()
    worker.offer(mail)
    worker.run()
    assert (sent(), unknown.is_set()) == ([mail], False)

    monkeypatch.setattr(intake, "_VISIBILITY_PATIENCE_SECONDS", 0)
    wait_until(lambda: worker.run() or unknown.is_set(), "the offer to finish", 10)


def test_an_offer_may_arrive_before_its_commit_shows(worker, records, db, sent):
    with db.transaction():
        mail = records.enqueue()
        offer = worker.offer(mail)
        worker.run()
    assert not offer.is_set()
    wait_until(lambda: worker.run() or offer.is_set(), "the offer to finish", 10)
    assert sent() == [mail]


def test_an_offer_is_finished_only_when_its_result_is_stored(worker, records, provider, store):
    provider.inject("accept_then_hang")
    mail = records.enqueue()
    offer = worker.offer(mail)
    running = worker.run_in_background()
    wait_until(provider.accepted_count, "the request", 10)
    duplicate = worker.offer(mail)
    worker.wait(worker.sender.dispatcher.claim_once())

    with connect(store.database_url) as blocker, blocker.transaction():
        blocker.execute("SELECT FROM sendonce.notifications FOR UPDATE")
        provider.release()
        records.wait_for_a_blocked_statement()
        assert not offer.is_set()
        assert not duplicate.is_set()
    running.result(10)
    assert offer.is_set()
    assert duplicate.is_set()
    assert records.status(mail)["state"] == "accepted"


def test_new_mail_locked_by_another_claim_is_offered_again(worker, records, db, sent):
    mail = records.enqueue()
    offer = worker.offer(mail)
    with db.transaction():
        db.execute("SELECT FROM sendonce.notifications FOR UPDATE")
        worker.run()
    assert not offer.is_set()
    worker.run()
    assert (offer.is_set(), sent()) == (True, [mail])


def test_waiting_for_budget_finishes_the_offer(worker, records, sent):
    records.set_tenant("default", rate=1)
    mails = records.enqueue_many(3)
    offers = [worker.offer(mail) for mail in mails]
    worker.run()
    assert all(offer.is_set() for offer in offers)
    assert len(sent()) == 1

    records.pass_time(worker, steps=2, seconds=1)
    assert sent() == sorted(mails)
    starts = [records.details(mail, "attempt.started")[0] for mail in mails]
    assert sorted((one["via"], one["waited"]) for one in starts) == [
        ("stream", False),
        ("stream", True),
        ("stream", True),
    ]


def test_the_sweep_leaves_new_mail_to_the_stream_for_a_while(make_worker, records, sent):
    worker = make_worker(recovery_seconds=10)
    urgent, ordinary = records.enqueue("urgent", policy="urgent"), records.enqueue()
    records.pass_time(worker, steps=1, seconds=1)
    assert sent() == [urgent]
    records.pass_time(worker, steps=1, seconds=9)
    assert records.details(ordinary, "attempt.started")[0]["via"] == "sweep"
