"""Workers share the application's database, and neither side stalls or aborts the other."""

import psycopg
import pytest
from structlog.testing import capture_logs

from sendonce.consumers.providers.contract import Outcome, Result
from sendonce.operations.support.notifications import look_up
from sendonce.store.schema import open_installation
from tests.delivery.workers import run_together
from tests.records import Records


@pytest.fixture
def serializable_by_default(db):
    db.execute(f"ALTER DATABASE {db.info.dbname} SET default_transaction_isolation = serializable")


@pytest.mark.parametrize("level", ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
def test_an_open_transaction_stalls_nothing(application, worker, records, sent, level):
    records.set_tenant("default", rate=1000)
    mails = records.enqueue_many(3)
    application.execute(f"BEGIN ISOLATION LEVEL {level}")
    Records(application).enqueue("key-0")
    application.execute("SELECT sendonce.cancel('key-1')")
    uncommitted = Records(application).enqueue("uncommitted")
    worker.run()
    assert sent() == sorted(mails)

    application.execute("SELECT sendonce.cancel('key-2')")
    application.execute("COMMIT")
    worker.run()
    assert sent() == sorted([*mails, uncommitted])
    assert records.states() == {"accepted": 4}


@pytest.mark.usefixtures("serializable_by_default")
def test_workers_meet_no_serialization_failure(make_worker, records, sent):
    records.set_tenant("default", rate=100_000)
    mails = records.enqueue_many(150)
    with capture_logs() as logs:
        run_together(*(make_worker(concurrency=8) for _ in range(3)))
    assert (sent(), logs) == (sorted(mails), [])


@pytest.mark.usefixtures("serializable_by_default")
@pytest.mark.parametrize("size", [10, 100_000])
def test_a_workers_reads_abort_no_serializable_transaction(application, worker, records, db, size):
    db.execute("CREATE TABLE prices AS SELECT 1 AS price")
    records.enqueue("earlier", {"text": "x" * size})
    application.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
    application.execute("SELECT * FROM prices")
    db.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; UPDATE prices SET price = 2; COMMIT")
    # A serializable reader of what the application is about to write would now doom it.
    worker.run()
    Records(application).enqueue()
    application.execute("COMMIT")
    assert records.states() == {"accepted": 1, "queued": 1}


@pytest.mark.usefixtures("serializable_by_default")
def test_an_operators_reads_abort_no_serializable_transaction(application, store, records, db):
    db.execute("CREATE TABLE prices AS SELECT 1 AS price")
    application.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
    application.execute("SELECT * FROM prices")
    db.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; UPDATE prices SET price = 2; COMMIT")
    with open_installation(store) as operator:
        assert look_up(operator, "ORDER-42:receipt") == []
    Records(application).enqueue()
    application.execute("COMMIT")
    assert records.states() == {"queued": 1}


@pytest.mark.parametrize(
    "command",
    [
        "erase_mail(%s::uuid[], true, 'ops', NULL)",
        "decide_dead_letters('replay', %s::uuid[], now(), false, true, 'ops', NULL)",
    ],
)
def test_an_operator_who_freezes_holds_up_no_result(application, worker, records, command):
    mail = records.enqueue()
    [lease] = worker.claim()
    application.execute("BEGIN")
    application.execute(f"SELECT sendonce.{command}", [[mail]])
    worker.record(lease, worker.send(lease))
    assert records.outcome(mail) == ("accepted", None)
    application.close()


def test_a_database_error_is_logged_by_its_code_alone(worker, records, db):
    records.enqueue(key="marker")
    db.execute("ALTER TABLE sendonce.contents ADD CHECK (provider_note IS NULL)")
    with capture_logs() as logs:
        for _ in range(3):
            with pytest.raises(psycopg.Error, match="marker"):
                worker.wait(worker.database.call("UPDATE sendonce.contents SET provider_note = ''"))
    error = "CheckViolation (23514)"
    assert logs == [{"event": "database.statement_failed", "error": error, "log_level": "error"}]


def test_nul_from_a_provider_does_not_stop_the_record(worker, records):
    records.enqueue_many(2)
    refused, accepted = worker.claim()
    worker.record(refused, Result(Outcome.PERMANENT, "invalid_message", note="a\0b\ud800"))
    worker.record(accepted, Result(Outcome.ACCEPTED, provider_message_id="a\0b"))
    assert records.states() == {"quarantined": 1, "accepted": 1}


def test_a_start_is_flushed_though_the_database_commits_lazily(db, records, make_worker):
    db.execute(f"ALTER DATABASE {db.info.dbname} SET synchronous_commit = off")
    db.execute("""
        CREATE TABLE public.seen (setting text);
        CREATE FUNCTION public.note() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            INSERT INTO public.seen VALUES (current_setting('synchronous_commit'));
            RETURN NULL;
        END $$;
        CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON sendonce.evidence INITIALLY DEFERRED
        FOR EACH ROW WHEN (NEW.event = 'attempt.started') EXECUTE FUNCTION public.note();
    """)
    records.enqueue()
    make_worker().run()
    assert db.execute("SELECT setting FROM public.seen").fetchall() == [{"setting": "on"}]
