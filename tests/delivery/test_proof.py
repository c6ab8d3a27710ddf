"""Mail in doubt that cannot be repeated waits for proof, and only then for a person."""

import pytest
from psycopg.types.json import Json

from sendonce.sandbox.stack.processes import wait_until
from tests.records import held_by


@pytest.fixture
def postmark(stand_ins):
    return stand_ins["postmark"]


@pytest.fixture
def worker_at(make_worker, stand_ins):
    return lambda kind, **changes: make_worker(providers={"main": stand_ins.table(kind, **changes)})


@pytest.fixture
def worker(worker_at):
    return worker_at("postmark")


@pytest.fixture
def in_doubt(worker, records, postmark):
    def after(fault):
        postmark.inject(fault)
        mail = records.enqueue()
        worker.run()
        assert records.outcome(mail) == ("attempting", "awaiting_proof")
        return mail

    return after


def report(db, mail, **fields):
    event = {"id": mail, "provider": "main", "status": "sent", "webhook_id": "event-1"} | fields
    db.execute("CALL sendonce.receive_events(%s)", [Json([event])])


def test_a_lookup_is_proof_even_when_the_index_lags(in_doubt, worker, records, postmark):
    postmark.configure(lookup_delay=3600)
    mail = in_doubt("accept_then_drop")
    records.pass_time(worker, steps=3, minutes=5)
    assert (records.outcome(mail)[0], postmark.lookup_count()) == ("attempting", 2)

    postmark.configure(lookup_delay=0)
    records.pass_time(worker, steps=1, minutes=15)
    [row], status = postmark.ledger(), records.status(mail)
    assert (status["state"], status["in_doubt"]) == ("accepted", False)
    assert status["provider_message_id"] == row.id
    assert records.details(mail, "message.closed")[0]["proof"] == "lookup"


def test_an_event_is_proof(in_doubt, worker, records, db, postmark):
    mail = in_doubt("accept_then_drop")
    report(db, mail, provider_message_id="theirs")
    records.pass_time(worker, steps=3, minutes=30)

    [closed] = records.details(mail, "message.closed")
    assert closed.items() >= {"state": "accepted", "proof": "event", "event": "sent"}.items()
    assert postmark.lookup_count() == db.execute("SELECT FROM sendonce.searches").rowcount == 0


def test_an_event_from_a_service_that_never_had_the_mail_is_none(in_doubt, records, db):
    mail = in_doubt("server_error")
    before = records.timeline(mail)
    report(db, mail, provider="other", strangers=["main"], status="bounced")
    assert (records.timeline(mail), records.status(mail)["delivery"]) == (before, None)


def test_a_signature_that_does_not_cover_its_event_works_once(in_doubt, records, db):
    mail = in_doubt("server_error")
    report(db, None, status=None, is_single_use=True)
    report(db, mail, is_single_use=True)
    assert records.status(mail)["in_doubt"]


def test_mail_never_taken_is_a_dead_letter_after_its_time(in_doubt, worker, records, postmark):
    mail = in_doubt("server_error")
    records.pass_time(worker, steps=59, minutes=1)
    assert records.outcome(mail) == ("attempting", "awaiting_proof")

    records.pass_time(worker, steps=1, minutes=1)
    assert records.outcome(mail) == ("quarantined", "outcome_unknown")
    assert records.details(mail, "message.closed") == [
        {
            "state": "quarantined",
            "reason": "outcome_unknown",
            "in_doubt": True,
            "searched": "main",
            "seconds": 3600,
            "awaited_events": False,
            "lookups": postmark.lookup_count(),
        }
    ]
    assert (len(postmark.requests()), postmark.ledger()) == (1, [])


def test_the_dead_letter_says_why_lookups_failed(in_doubt, worker, records, postmark):
    mail = in_doubt("accept_then_drop")
    postmark.configure(api_keys=["another"])
    records.pass_time(worker, steps=2, minutes=30)
    [closed] = records.details(mail, "message.closed")
    assert (closed["lookups"], closed["lookup_problem"]) == (0, "lookup_forbidden")


def test_a_last_lookup_that_fails_is_made_again(in_doubt, worker, records, postmark):
    mail = in_doubt("accept_then_drop")
    postmark.configure(lookup_delay=3600)
    records.pass_time(worker, steps=1, minutes=30)
    postmark.configure(api_keys=["another"], lookup_delay=0)
    records.pass_time(worker, steps=1, minutes=30)
    assert records.outcome(mail) == ("attempting", "awaiting_proof")

    postmark.configure(api_keys=[postmark.api_key])
    records.pass_time(worker, steps=1, minutes=1)
    assert records.outcome(mail) == ("accepted", None)


def test_cancelled_mail_closes_at_once_and_is_still_sought(in_doubt, worker, records):
    mail = in_doubt("accept_then_drop")
    records.cancel()
    worker.run()
    assert records.status(mail)["state"] == "cancelled"
    records.pass_time(worker, steps=1, seconds=5)
    assert records.outcome(mail) == ("accepted", None)


def test_an_operator_can_end_the_search_and_decide(in_doubt, worker, records, request, postmark):
    mail = in_doubt("server_error")
    cli = request.getfixturevalue("installation")
    assert cli.report("status")["awaiting_proof"] == 1
    named = (records.status(mail)["key"], "--tenant", "default")
    assert ": 1." in cli.run("dlq", "end-search", *named, "--actor", "kim").stdout
    assert records.details(mail, "message.closed")[0]["actor"] == "kim"

    cli.run("dlq", "replay", mail, "--accept-duplicate-risk", "--note", "not in their log")
    worker.run()
    assert (records.outcome(mail), held_by(postmark)) == (("accepted", None), [mail])


@pytest.mark.parametrize(("kind", "changes"), [("smtp", {}), ("postmark", {"proof_seconds": 0})])
def test_with_no_way_to_proof_nothing_waits(worker_at, stand_ins, records, kind, changes):
    stand_ins[kind].inject("accept_then_drop")
    mail = records.enqueue()
    worker_at(kind, **changes).run()
    assert records.outcome(mail) == ("quarantined", "outcome_unknown")


def test_lookups_take_a_fifth_of_the_providers_rate(worker_at, records, postmark, db):
    worker = worker_at("postmark", requests_per_second=10)
    postmark.inject("accept_then_drop", times=5)
    for number in range(5):
        records.enqueue(f"key-{number}")
        records.pass_time(worker, steps=1, seconds=0.2)
    records.advance_clock(seconds=5)
    worker.sweep()

    for made in range(1, 4):
        wait_until(lambda made=made: records.states().get("accepted") == made, "a lookup")
        assert postmark.lookup_count() == made
        [meter] = db.execute("SELECT tokens FROM sendonce.meters WHERE name = 'provider main'")
        assert meter["tokens"] < 1
        records.advance_clock(seconds=0.54)


def test_ses_counts_its_rate_in_recipients(worker_at, records, stand_ins):
    worker = worker_at("ses", requests_per_second=10)
    records.enqueue_many(10, email={"cc": [f"cc{number}@mail.example" for number in range(4)]})
    worker.run()
    records.pass_time(worker, steps=20, seconds=0.1)
    assert stand_ins["ses"].accepted_count() == 4
