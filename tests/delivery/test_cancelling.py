"""No attempt starts after a cancellation has committed, and an open one holds up nothing."""

from sendonce.operations.status import count_group
from tests.records import Records

CANCEL = "SELECT sendonce.cancel('ORDER-42:receipt')"
CANCELLED = ("cancelled", "cancelled_by_application")


def hold_the_budgets(connection):
    add_meter = "INSERT INTO sendonce.meters VALUES ('provider main') ON CONFLICT DO NOTHING"
    connection.execute(add_meter)
    connection.execute("SELECT FROM sendonce.meters FOR UPDATE")


def test_a_cancellation_that_commits_before_the_enqueue(application, worker, records, sent):
    with application.transaction():
        mail = Records(application).enqueue()
        records.cancel()
        worker.run()
    worker.run()
    assert (records.outcome(mail), sent()) == (CANCELLED, [])


def test_a_cancellation_that_commits_after_the_enqueue(application, worker, records, sent):
    with application.transaction():
        application.execute(CANCEL)
        mail = records.enqueue()
    worker.run()
    assert (records.outcome(mail), sent()) == (CANCELLED, [])


def test_a_claim_that_waited_for_the_budgets_sees_it(application, worker, records, sent):
    mail = records.enqueue()
    with application.transaction():
        hold_the_budgets(application)
        running = worker.run_in_background()
        records.wait_for_a_blocked_statement()
        records.cancel()
    running.result(10)
    assert (records.outcome(mail), sent()) == (CANCELLED, [])


def test_a_start_that_waited_for_the_budgets_sees_it(application, worker, records):
    mail = records.enqueue(access={"user": 1})
    [lease] = worker.claim()
    with application.transaction():
        hold_the_budgets(application)
        starting = worker.begin(worker.sender.claims.start(lease, {"recipients": []}))
        records.wait_for_a_blocked_statement()
        records.cancel()
    assert starting.result(10) is not None
    assert records.outcome(mail) == CANCELLED
    assert "attempt.started" not in records.events(mail)


def test_a_transaction_left_open_holds_up_nothing(application, worker, records, sent):
    mails = [records.enqueue(), records.enqueue("other")]
    with application.transaction():
        application.execute(CANCEL)
        worker.run()
        assert sent() == sorted(mails)
    worker.run()
    assert records.states() == {"accepted": 2}


def test_a_large_group_is_cancelled_while_paused(worker, records, db, sent):
    records.set_tenant("acme", paused=True)
    records.enqueue_many(5000, tenant="acme", group_name="notice")
    kept = records.enqueue(tenant="acme")
    worker.claim()
    assert count_group(db, "notice", "acme") == {"queued": 5000}
    db.execute("SELECT sendonce.cancel_group('notice', 'acme')")
    worker.run()
    assert count_group(db, "notice", "acme") == {"cancelled": 5000}

    records.set_tenant("acme", paused=False)
    late = records.enqueue("late", tenant="acme", group_name="notice")
    elsewhere = records.enqueue(tenant="other", group_name="notice")
    worker.run()
    assert records.outcome(late) == CANCELLED
    assert sent() == sorted([kept, elsewhere])


def test_a_dead_letter_can_be_cancelled(worker, records, provider):
    provider.inject("invalid")
    mail = records.enqueue()
    worker.run()
    assert records.states() == {"quarantined": 1}
    records.cancel()
    worker.run()
    assert records.outcome(mail) == CANCELLED
