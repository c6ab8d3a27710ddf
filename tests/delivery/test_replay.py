"""Decisions on dead letters, taken and carried out with no more than the worker's role."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from pydantic import SecretStr

from sendonce.operations.configuration.policies import set_policy
from sendonce.operations.configuration.providers import set_provider
from sendonce.operations.dead_letters import Selection
from sendonce.operations.decision import Decision
from sendonce.operations.replay import decide
from sendonce.store.connection import connect
from tests.store.conftest import make_login  # noqa: F401

WHY = Decision("ops", "The provider is back")
ALL = Selection()


@pytest.fixture
def login(make_login, db, store, records):  # noqa: F811
    db.execute("GRANT SELECT ON public.test_clock TO PUBLIC")
    return make_login(db, f"IN ROLE {store.names.role('worker')}")


@pytest.fixture
def operator(login):
    with connect(SecretStr(login)) as connection:
        yield connection


@pytest.fixture
def worker(make_worker, login):
    return make_worker(url=login)


@pytest.fixture
def dead_letters(worker, records, provider):
    def make(count, fault="invalid", **options):
        provider.inject(fault, times=count)
        mails = records.enqueue_many(count, **options)
        worker.run()
        return mails

    return make


def test_a_replay_pays_the_budget_and_happens_once(dead_letters, operator, worker, records, sent):
    mails = dead_letters(3, tenant="acme")
    dead_letters(1, tenant="other")
    records.set_tenant("acme", rate=1)
    assert decide(operator, "replay", Selection(tenant="acme"), WHY).done == 3
    worker.run()
    assert len(sent()) == 1
    assert decide(operator, "replay", Selection(mails), WHY).already_dealt_with == 3
    records.pass_time(worker, steps=3, seconds=2)
    assert sent() == sorted(mails)
    [replayed] = records.details(mails[0], "message.replayed")
    assert replayed.items() >= (vars(WHY) | {"accepted_duplicate_risk": False}).items()


def test_a_dry_run_counts_what_a_real_one_does(dead_letters, operator, worker, records, db, sent):
    [plain] = dead_letters(1)
    dead_letters(2, "conflict_409", prefix="doubt")
    dead_letters(3, prefix="old", expires_at="2030-01-01T10:00Z")
    dead_letters(1, prefix="withdrawn")
    records.cancel("withdrawn-0")
    records.advance_clock(hours=2)
    evidence = "SELECT count(*) FROM sendonce.timeline"
    before = db.execute(evidence).fetchone()

    dry = decide(operator, "replay", ALL, Decision("ops"), dry_run=True)
    assert (dry.done, dry.skipped_in_doubt, dry.expired, dry.cancelled) == (1, 2, 3, 1)
    assert (records.states(), db.execute(evidence).fetchone()) == ({"quarantined": 7}, before)
    assert vars(decide(operator, "replay", ALL, WHY)) == vars(dry) | {"dry_run": False}
    worker.run()
    assert records.states() == {"accepted": 1, "quarantined": 2, "expired": 3, "cancelled": 1}
    assert sent() == [plain]


def test_an_accepted_risk_covers_one_doubt(dead_letters, operator, worker, records, provider, sent):
    [mail] = dead_letters(1, "conflict_409")
    records.advance_clock(days=2)
    provider.inject("accept_then_drop")
    assert decide(operator, "replay", ALL, WHY, accept_duplicate_risk=True).in_doubt == 1
    records.pass_time(worker, steps=3, minutes=5)
    assert records.details(mail, "message.replayed")[0]["accepted_duplicate_risk"]
    assert records.outcome(mail) == ("quarantined", "outcome_unknown")
    assert decide(operator, "replay", ALL, WHY).skipped_in_doubt == 1
    assert (sent(), len(provider.requests())) == ([mail], 2)


def test_a_replay_grants_new_attempts_and_age(dead_letters, operator, worker, records, provider):
    set_policy(operator, "short", {"max_attempts": 2, "max_age": timedelta(hours=1)}, WHY)
    set_provider(operator, "main", {"rate": 1000}, WHY)
    [mail] = dead_letters(1, policy="short")
    records.advance_clock(hours=2)
    provider.inject("server_error")
    decide(operator, "replay", ALL, WHY)
    records.pass_time(worker, steps=2, seconds=5)
    assert records.attempt_outcomes(mail) == ["permanent", "unknown", "accepted"]


def test_discarded_and_marked_mail_is_never_sent(dead_letters, operator, worker, records, sent):
    discarded, found = dead_letters(2, "conflict_409")
    decide(operator, "discard", Selection([discarded]), WHY)
    decide(operator, "mark_sent", Selection(reason="outcome_unknown"), WHY)
    both = Selection([discarded, found])
    assert decide(operator, "replay", both, WHY, accept_duplicate_risk=True).done == 0
    worker.run()
    assert records.outcome(discarded) == ("failed", "discarded")
    assert records.outcome(found) == ("accepted", "marked_sent")
    assert records.details(found, "message.closed")[-1].items() >= vars(WHY).items()
    assert (records.count_in_doubt(), sent()) == (1, [])


def test_only_mail_in_doubt_is_marked_as_sent(dead_letters, operator, worker, records, sent):
    refused = dead_letters(8)
    [doubtful] = dead_letters(1, "conflict_409", prefix="doubt")
    for dry_run in (True, False):
        tally = decide(operator, "mark_sent", ALL, WHY, dry_run=dry_run)
        assert (tally.done, tally.skipped_never_sent, tally.already_dealt_with) == (1, 8, 0)
    assert records.outcome(doubtful) == ("accepted", "marked_sent")
    decide(operator, "replay", ALL, WHY)
    records.pass_time(worker, steps=2, seconds=2)
    assert sent() == sorted(refused)


@pytest.mark.parametrize("fails_again", [False, True])
def test_two_operators_replay_each_mail_once(
    dead_letters, operator, login, worker, records, provider, sent, monkeypatch, fails_again
):
    monkeypatch.setattr("sendonce.operations.replay._BATCH", 2)
    mails = dead_letters(6)

    def fail_again(done, total):
        if fails_again and done == 2:
            provider.inject("invalid", times=6)
            worker.run()

    with connect(SecretStr(login)) as colleague, ThreadPoolExecutor() as pool:
        with operator.transaction():
            assert decide(operator, "replay", ALL, WHY).done == 6
            second = pool.submit(decide, colleague, "replay", ALL, WHY, progress=fail_again)
            records.wait_for_a_blocked_statement()
        assert second.result(10).already_dealt_with == 6
    worker.run()
    assert {records.events(mail).count("message.replayed") for mail in mails} == {1}
    assert sent() == ([] if fails_again else sorted(mails))


def test_an_operator_who_comes_second_looks_each_id_up_once(
    dead_letters, operator, application, records
):
    dead_letters(20)
    count_calls = "SELECT calls FROM pg_stat_xact_user_functions WHERE funcname = 'refs_of'"

    with application.transaction(), ThreadPoolExecutor() as pool:
        application.execute("SET LOCAL track_functions = pl")
        with operator.transaction():
            decide(operator, "replay", ALL, WHY)
            second = pool.submit(decide, application, "replay", ALL, WHY)
            records.wait_for_a_blocked_statement()
        assert second.result(10).already_dealt_with == 20
        assert application.execute(count_calls).fetchone()["calls"] <= 2
