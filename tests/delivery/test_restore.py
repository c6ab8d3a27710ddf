"""A dump taken mid-run and restored leads to no second copy."""

from contextlib import ExitStack
from datetime import timedelta

import pytest
from pydantic import SecretStr

from sendonce.consumers.mail.compose import compose
from sendonce.consumers.providers.resend.send import ResendProvider
from sendonce.operations.restore import doubt_restored_mail
from sendonce.outbox import reschedule
from sendonce.store.connection import connect
from tests.backups import dump, restore
from tests.delivery.records import StillRecords
from tests.records import EMAIL, Records, held_by


class RestoredRecords(StillRecords):
    """The still clock comes back with the dump."""

    def __init__(self, db):
        Records.__init__(self, db)


@pytest.fixture
def restored(postgres):
    """Restores a dump, moves its clock, and returns its URL and records."""
    with ExitStack() as cleanup:

        def open_copy(backup, **later):
            url = restore(postgres, backup)
            records = RestoredRecords(cleanup.enter_context(connect(SecretStr(url))))
            records.advance_clock(**later)
            return url, records

        yield open_copy


def recover(records, worker):
    return doubt_restored_mail(records.db, worker.settings, "ops")


@pytest.mark.parametrize(("hours", "state"), [(0.1, "accepted"), (48, "quarantined")])
def test_a_dump_taken_mid_run_doubles_nothing(
    worker, make_worker, records, provider, database_url, restored, sent, hours, state
):
    done = records.enqueue_many(5, "done")
    worker.run()
    records.set_tenant("slow", paused=True)
    in_queue = records.enqueue_many(5, "waiting", tenant="slow")
    worker.run()
    leased = records.enqueue_many(5, "leased")
    leases = worker.claim()
    new = records.enqueue_many(5, "new")
    scheduled = records.enqueue("later", send_at=records.now() + timedelta(days=3))
    new.append(records.enqueue("moved", send_at=records.now() + timedelta(days=3)))
    reschedule(records.db, key="moved", send_at=records.now())
    backup = dump(database_url)

    for lease in leases:
        worker.record(lease, worker.send(lease))
    records.set_tenant("slow", paused=False)
    worker.run()
    everything = sorted(done + in_queue + leased + new)
    assert sent() == everything

    provider.advance_clock(hours * 3600)
    url, copy = restored(backup, hours=hours)
    successor = make_worker(url=url)
    assert recover(copy, successor).total() == copy.count_in_doubt() == 16
    timeline = copy.events(leased[0])
    recover(copy, successor)
    assert copy.events(leased[0]) == timeline
    assert timeline[2:4] == ["attempt.finished", "message.restored"]

    copy.set_tenant("slow", paused=False)
    copy.pass_time(successor, steps=2, seconds=1)
    assert sent() == everything
    assert {copy.status(mail)["state"] for mail in in_queue + leased + new} == {state}
    copy.pass_time(successor, steps=1, days=3)
    assert sent() == sorted([*everything, scheduled])


@pytest.mark.parametrize(
    "cause", ["several_providers", "provider_without_keys", "unknown_credential"]
)
def test_what_a_key_cannot_protect_is_quarantined(worker, make_worker, records, monkeypatch, cause):
    worker.sweep()
    mail = records.enqueue()
    if cause == "several_providers":
        records.set_tenant("default", route=["main", "backup"])
    elif cause == "provider_without_keys":
        monkeypatch.setattr(ResendProvider, "key_window_seconds", 0)
    else:
        make_worker(main={"api_key": "re_other"}).sweep()
    records.advance_clock(minutes=1)

    recover(records, worker)
    assert records.outcome(mail) == ("quarantined", "outcome_unknown")
    assert records.details(mail, "message.restored")[0]["unsafe_because"] == cause


def test_a_dead_letter_is_put_in_doubt_and_a_pause_is_cleared(worker, records, provider, db):
    provider.inject("invalid")
    letter = records.enqueue("a")
    worker.run()
    provider.inject("bad_key", times=None)
    records.enqueue("b")
    worker.run()
    records.advance_clock(minutes=1)
    before = records.outcome(letter)

    assert recover(records, worker) == {"retry": 1, "closed": 0, "dead_letters": 1}
    assert (records.outcome(letter), records.count_in_doubt()) == (before, 2)
    assert db.execute("SELECT FROM sendonce.pauses").rowcount == 0


def test_a_retry_does_not_restart_the_key_window(worker, records, provider):
    worker.sweep()
    mail = records.enqueue()
    records.advance_clock(hours=22)
    recover(records, worker)
    provider.inject("rate_limit")
    worker.run()
    records.pass_time(worker, steps=1, hours=2)
    assert records.outcome(mail) == ("quarantined", "outcome_unknown")
    assert len(provider.requests()) == 1


def test_a_backlog_of_several_batches_is_covered(worker, records):
    records.enqueue_many(1000, "a")
    records.enqueue_many(1000, "b")
    records.enqueue()
    assert recover(records, worker)["closed"] == 2001
    assert records.states() == {"quarantined": 2001}


@pytest.mark.parametrize(("hours", "state"), [(1, "accepted"), (48, "queued")])
def test_with_no_command_only_what_its_key_protects_is_repeated(
    worker, make_worker, records, provider, database_url, restored, sent, hours, state
):
    worker.sweep()
    mails = records.enqueue_many(5)
    backup = dump(database_url)
    worker.run()

    provider.advance_clock(hours * 3600)
    url, copy = restored(backup, hours=hours)
    fresh = copy.enqueue("fresh")
    copy.pass_time(make_worker(url=url), steps=3, seconds=15)
    assert sent() == sorted([*mails, fresh])
    assert {copy.status(mail)["state"] for mail in mails} == {state}


@pytest.mark.parametrize("gap", ["memory_too_short", "a_worker_that_nobody_awaits"])
def test_a_witness_that_cannot_account_for_everything_does_not_release_mail(
    worker, make_worker, records, database_url, restored, sent, monkeypatch, gap
):
    monkeypatch.setattr(ResendProvider, "key_window_seconds", 0)
    witness = make_worker()
    witness.sweep()
    mails = records.enqueue_many(5)
    backup = dump(database_url)
    if gap == "memory_too_short":
        monkeypatch.setattr("sendonce.consumers.witness.BYTES_REMEMBERED", 1)
        witness.run()
    else:
        worker.run()
        records.advance_clock(minutes=1)
        witness.sweep()

    url, copy = restored(backup, minutes=2)
    witness.move_to(url)
    copy.pass_time(witness, steps=2, seconds=1)
    assert copy.states() == {"quarantined": 5}
    assert sent() == sorted(mails)


def test_mail_that_may_have_gone_in_a_batch_is_sought_and_never_repeated(
    make_worker, records, db, provider
):
    worker = make_worker(main={"batch_size": 100, "proof_seconds": 60})
    worker.run()
    mails = records.enqueue_many(6)
    # Sent in a past that the database has lost.
    adapter = worker.sender.claims.providers.by_name["main"].adapter
    worker.wait(adapter.send_batch("a-lost-key", [compose(one, EMAIL) for one in mails[:4]], 10))
    db.execute("SELECT sendonce.declare_loss('test')")
    records.pass_time(worker, steps=4, seconds=30)

    assert held_by(provider) == sorted(mails[:4])
    assert records.details(mails[0], "message.restored")[0]["unsafe_because"] == "batches"
    assert {records.status(mail)["state"] for mail in mails[4:]} == {"quarantined"}
