"""Each class of rows goes at its own time, and nothing that open mail needs goes at all."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import ValidationError

from sendonce.operations.retention.removal import Retention
from sendonce.operations.retention.settings import RetentionSettings
from sendonce.store import schema
from sendonce.store.connection import connect
from tests.delivery.records import StillRecords
from tests.retention.planting import ADDRESS, count, marked_places, plant

REPLAY = """
    SELECT sendonce.decide_dead_letters(
        'replay', ARRAY[%s::uuid], sendonce.clock(), false, false, 'kim', 'fixed'
    ) AS verdicts
"""


@pytest.fixture
def dead_letter(records, worker, provider):
    provider.inject("invalid")
    mail = records.enqueue("refused")
    worker.run()
    assert records.status(mail)["state"] == "quarantined"
    return mail


def test_content_then_evidence_goes_and_the_key_still_deduplicates(
    records, worker, retain, db, sent
):
    mail = records.enqueue(replace_key="receipts")
    worker.run()
    timeline = records.timeline(mail)
    retain(days=6.9)
    assert records.status(mail)["key"] == "ORDER-42:receipt"
    retain(days=0.2)
    assert count(db, "contents") == 0
    retain(days=82.8)
    assert records.timeline(mail) == timeline
    retain(days=0.2)
    tables = ("notifications", "evidence", "recipients", "replacements")
    assert [count(db, table) for table in tables] == [0, 0, 0, 0]

    assert records.enqueue() == mail
    worker.run()
    assert (records.status(mail), sent()) == (None, [mail])


def test_no_marker_outlives_retention(records, worker, files, retain, db, provider):
    provider.inject("invalid", recipient=ADDRESS)
    deadline = datetime.now(UTC) + timedelta(hours=1)
    for name in ("refused", "accepted"):
        plant(records, files, name, expires_at=deadline)
        worker.run()
    records.advance_clock(hours=2)
    worker.run()
    assert records.states() == {"accepted": 1, "quarantined": 1, "expired": 2}
    assert marked_places(db, files) == {"contents", "objects"}

    for days in (30, 7, 1):
        retain(days=days)
    assert marked_places(db, files) == set()
    assert records.states() == {"accepted": 1, "failed": 1, "expired": 2}


def test_open_mail_keeps_its_content_for_any_time(records, worker, retain, sent):
    mail = records.enqueue(send_at=datetime.now(UTC) + timedelta(days=200))
    worker.run()
    retain(days=201)
    worker.run()
    assert sent() == [mail]


def test_a_dead_letter_is_kept_whole_until_it_is_given_up(dead_letter, records, retain):
    retain(days=29.9)
    assert records.status(dead_letter)["key"] == "refused"
    assert records.status(dead_letter)["state"] == "quarantined"
    retain(days=0.2)
    assert records.outcome(dead_letter) == ("failed", "quarantine_expired")
    assert records.details(dead_letter, "message.closed")[-1]["actor"] == "retention"
    retain(days=7)
    assert records.status(dead_letter)["key"] is None


def test_a_replay_that_comes_first_wins(dead_letter, store, worker, retain, sent):
    with connect(store.database_url) as operator, operator.transaction():
        operator.execute(REPLAY, [dead_letter])
        retain(days=31)
    retain(days=100)
    worker.run()
    assert sent() == [dead_letter]


def test_a_replay_that_comes_second_replays_nothing(dead_letter, store, records, db):
    records.advance_clock(days=31)
    with ThreadPoolExecutor() as pool, connect(store.database_url) as operator:
        with connect(store.database_url) as retention, retention.transaction():
            retention.execute("SELECT sendonce.retain('quarantine', 30 * 86400, 500)")
            replay = pool.submit(lambda: operator.execute(REPLAY, [dead_letter]).fetchone())
            StillRecords.wait_for_a_blocked_statement(records)
        assert replay.result() == {"verdicts": {}}
    assert records.outcome(dead_letter) == ("failed", "quarantine_expired")


def test_the_mark_stays_a_minute_behind(records, worker, retain, db):
    records.enqueue()
    worker.run()
    retain({"content_days": 0})
    assert count(db, "contents") == 1
    retain({"content_days": 0}, seconds=61)
    assert count(db, "contents") == 0


def test_small_tables_are_pruned(records, worker, retain, db, provider):
    schema.set_streaming(db, True)
    policy = StillRecords.add_policy(records, "few", recipient_limit=5, recipient_window="2 days")
    provider.inject("accept_then_drop")
    records.enqueue(policy=policy)
    worker.run()
    db.execute("SELECT sendonce.set_aside_record('topic', 0, 0, 'ab', 'not_json')")
    db.execute("SELECT sendonce.cancel('not yet enqueued')")

    def left():
        tables = ("outbox", "activity WHERE measure = 'retried'", "activity", "recipient_uses")
        return [count(db, table) > 0 for table in (*tables, "unreadable_records")]

    for step, hours in enumerate((0.9, 0.2, 23, 2, 24, 30 * 24)):
        retain(hours=hours)
        assert left() == [False] * step + [True] * (5 - step)
    assert count(db, "cancellations") == 1


def test_several_workers_clear_many_batches(records, make_worker, worker, db):
    schema.set_streaming(db, True)
    records.enqueue_many(1700, group_name="all")
    db.execute("SELECT sendonce.cancel_group('all')")
    worker.run()
    assert records.states() == {"cancelled": 1700}
    waiting = records.enqueue()
    records.advance_clock(days=91)

    workers = [make_worker() for _ in range(3)]
    duties = [Retention(one.database, RetentionSettings(), None) for one in workers]
    for running in [worker.begin(duty.remove_rows()) for duty in duties]:
        running.result(60)
    tables = ("notifications", "contents", "recipients", "evidence", "outbox", "identities")
    assert [count(db, table) for table in tables] == [1, 1, 1, 0, 0, 1701]
    assert records.status(waiting)["state"] == "queued"


@pytest.mark.parametrize("wrong", [{"evidence_days": 3}, {"content_days": -1}, {"days": 1}])
def test_settings_that_cannot_be_kept_are_refused(wrong):
    with pytest.raises(ValidationError):
        RetentionSettings(**wrong)
