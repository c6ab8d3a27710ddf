"""Mail moves to the next provider only when it is proven unsent."""

from datetime import timedelta

import pytest

from sendonce.operations.metrics import status_metrics
from sendonce.operations.restore import doubt_restored_mail
from sendonce.operations.status import read_status
from sendonce.sandbox.installation import provider_settings
from sendonce.sandbox.provider.client import SandboxProvider
from tests.delivery.workers import cut_off
from tests.records import held_by


@pytest.fixture(scope="module")
def running_backup():
    with SandboxProvider() as sandbox:
        yield sandbox


@pytest.fixture
def backup(running_backup):
    running_backup.reset()
    return running_backup


@pytest.fixture
def worker(make_worker, provider, backup, records):
    records.set_tenant("*", route=["main", "backup"])
    both = {"backup": provider_settings(backup), "main": provider_settings(provider)}
    return make_worker(providers=both)


def pause_main(db, paused=True):
    query = "SELECT sendonce.set_provider('main', jsonb_build_object('paused', %s), 'test', NULL)"
    db.execute(query, [paused])


def replay(db, mail):
    query = "SELECT sendonce.decide_dead_letters('replay', %s, 'infinity', true, false, 'ops', 'x')"
    db.execute(query, [[mail]])


def test_a_key_refused_in_the_middle_of_1000_mails_doubles_none(
    worker, records, provider, backup, db
):
    mails = records.enqueue_many(400, "before")
    records.pass_time(worker, steps=1, seconds=1)
    provider.inject("accept_then_drop", times=15)
    provider.inject("html_503", times=15)
    provider.inject("bad_key", times=None)
    mails += records.enqueue_many(600, "after")
    records.pass_time(worker, steps=4, seconds=2)

    assert records.count_in_doubt() == 30
    assert records.states() == {"accepted": 970, "queued": 30}
    moved = held_by(backup)
    assert len(moved) == 570
    assert records.details(moved[0], "provider.failover") == [{"from": "main", "to": "backup"}]
    status = read_status(db)
    assert status.recent_failovers == {"main": 570}
    gauges = {family.name: family for family in status_metrics("shop", status)}
    assert gauges["sendonce_recent_failovers"].samples[0].value == 570

    provider.clear_faults()
    records.pass_time(worker, steps=3, minutes=2)
    mails += records.enqueue_many(20, "recovered")
    records.pass_time(worker, steps=1, seconds=1)
    assert records.states() == {"accepted": 1020}
    assert held_by(backup) == moved
    assert sorted(held_by(provider) + moved) == sorted(mails)


@pytest.mark.parametrize("default_route", [None, ["main"]])
def test_a_tenants_own_route_wins_then_the_policys_then_the_default(
    worker, records, provider, backup, default_route
):
    records.set_tenant("*", route=default_route)
    records.set_tenant("acme", route=["backup"])
    records.set_tenant("limited", rate=100)
    to_main = records.add_policy("to-main", route=["main"])
    to_backup = records.add_policy("to-backup", route=["backup"])
    unrouted = records.enqueue("a")
    routed = [
        records.enqueue("b", tenant="acme"),
        records.enqueue("c", tenant="acme", policy=to_main),
        records.enqueue("d", policy=to_backup),
        records.enqueue("e", tenant="limited", policy=to_backup),
    ]
    worker.run()
    assert (held_by(provider), held_by(backup)) == ([unrouted], sorted(routed))
    assert not any("provider.failover" in records.events(mail) for mail in routed)


def test_a_tenants_new_route_takes_mail_that_waits_on_its_policys(
    worker, records, provider, backup, db
):
    pause_main(db)
    mail = records.enqueue(policy=records.add_policy("pinned", route=["main"]))
    records.pass_time(worker, steps=1, seconds=5)
    assert read_status(db).backlog["actionable"] == 0

    records.set_tenant("default", route=["backup"])
    assert read_status(db).backlog["actionable"] == 1
    records.pass_time(worker, steps=1, seconds=5)
    assert (held_by(provider), held_by(backup)) == ([], [mail])


def test_a_restore_moves_no_mail_to_its_tenants_route(worker, records, provider, backup, db):
    worker.sweep()
    policy = records.add_policy("pinned", route=["main"])
    provider.inject("accept_then_drop")
    doubtful = records.enqueue("a", policy=policy)
    worker.run()
    records.set_tenant("default", route=["backup"])
    either = records.enqueue("b", policy=policy)
    records.advance_clock(minutes=1)

    doubt_restored_mail(db, worker.settings, "ops")
    records.pass_time(worker, steps=2, seconds=5)
    assert records.outcome(doubtful) == ("accepted", None)
    assert records.details(either, "message.restored")[0]["unsafe_because"] == "several_providers"
    assert (held_by(provider), backup.requests()) == ([doubtful], [])


@pytest.mark.parametrize("fault", ["rate_limit", "invalid", "html_503"])
def test_one_failure_moves_nothing(worker, records, provider, backup, fault):
    provider.inject(fault)
    records.enqueue()
    records.pass_time(worker, steps=3, seconds=2)
    assert provider.requests()
    assert backup.requests() == []


def test_a_refused_domain_moves_alone(worker, records, provider, backup):
    provider.inject("unverified_domain", times=None, sender_domain="new.example")
    refused = records.enqueue("a", {"from": "hello@new.example"})
    records.pass_time(worker, steps=2, seconds=0.1)
    other = records.enqueue("b")
    records.pass_time(worker, steps=1, seconds=0.1)
    assert (held_by(provider), held_by(backup)) == ([other], [refused])


@pytest.mark.parametrize("routed_by", ["tenant", "policy", "refused domain"])
def test_a_standby_serves_its_queue_while_the_first_choice_has_no_budget(
    worker, records, provider, backup, db, routed_by
):
    if routed_by == "refused domain":
        provider.inject("unverified_domain")
    records.enqueue("first")
    db.execute("SELECT sendonce.set_provider('main', '{\"rate\": 0.0001}', 'test', NULL)")
    worker.run()

    route = ["backup"] if routed_by == "tenant" else None
    records.set_tenant("default", paused=True, route=route)
    mail = records.enqueue(
        policy=records.add_policy("own", route=["backup"]) if routed_by == "policy" else None
    )
    worker.run()
    records.set_tenant("default", paused=False)
    assert worker.sweep().next_claim <= 0
    worker.run()
    assert mail in held_by(backup)


def test_mail_keeps_moving_while_no_worker_can_connect(worker, records, backup):
    cut_off(worker)
    mails = []
    for number in range(12):
        mails.append(records.enqueue(f"mail-{number}"))
        records.pass_time(worker, steps=1, minutes=5)
        assert held_by(backup) == sorted(mails)


def test_a_late_refusal_does_not_free_mail_to_move(worker, records, provider, backup, db):
    mail = records.enqueue()
    [lease] = worker.claim()
    provider.inject("bad_key")
    refusal = worker.send(lease)
    pause_main(db)
    records.pass_time(worker, steps=1, minutes=1)
    worker.record(lease, refusal)
    records.pass_time(worker, steps=2, minutes=1)
    assert records.attempt_outcomes(mail) == ["unknown", "blocked"]
    assert backup.requests() == []


def test_a_new_route_moves_waiting_mail_unless_it_is_in_doubt(
    worker, records, provider, backup, db
):
    records.set_tenant("default", route=["main"])
    provider.inject("accept_then_drop")
    doubtful = records.enqueue("a")
    worker.run()
    pause_main(db)
    waiting = records.enqueue("b")
    records.pass_time(worker, steps=1, seconds=5)
    assert read_status(db).backlog["actionable"] == 0

    records.set_tenant("default", route=["main", "backup"])
    assert read_status(db).backlog["actionable"] == 1
    records.set_tenant("default", route=["backup"])
    records.pass_time(worker, steps=1, seconds=5)
    pause_main(db, False)
    records.pass_time(worker, steps=1, seconds=5)
    assert records.states() == {"accepted": 2}
    assert (held_by(provider), held_by(backup)) == ([doubtful], [waiting])


def test_a_replay_in_doubt_stays_with_its_provider(
    worker, make_worker, records, provider, backup, db
):
    provider.inject("conflict_409")
    mail = records.enqueue()
    worker.run()
    replay(db, mail)
    without_main = make_worker(providers={"backup": provider_settings(backup)})
    records.pass_time(without_main, steps=3, seconds=10)
    assert records.outcome(mail) == ("quarantined", "provider_removed")

    pause_main(db)
    replay(db, mail)
    records.pass_time(worker, steps=2, seconds=5)
    pause_main(db, False)
    records.pass_time(worker, steps=1, seconds=5)
    assert (held_by(provider), backup.requests()) == ([mail], [])


def test_a_replay_in_doubt_that_already_waits_ends_with_its_provider(
    worker, make_worker, records, provider, backup, db
):
    policy = records.add_policy("pinned", route=["main"])
    older = records.enqueue("older", policy=policy, send_at=records.now() + timedelta(seconds=1))
    provider.inject("conflict_409")
    mail = records.enqueue(policy=policy)
    worker.run()
    pause_main(db)
    replay(db, mail)
    records.pass_time(worker, steps=1, seconds=5)

    without_main = make_worker(providers={"backup": provider_settings(backup)})
    records.pass_time(without_main, steps=3, seconds=10)
    assert records.outcome(mail) == ("quarantined", "provider_removed")
    assert records.status(older)["state"] == "queued"
    assert backup.requests() == []


@pytest.mark.parametrize(("busy", "quiet"), [("main", "backup"), ("backup", "main")])
def test_tenants_of_different_providers_take_turns_at_a_last_slot(worker, records, busy, quiet):
    records.set_tenant("busy", route=[busy], paused=True)
    records.set_tenant("quiet", route=[quiet], paused=True)
    records.enqueue_many(10, tenant="busy")
    records.enqueue_many(10, tenant="quiet")
    worker.run()
    records.set_tenant("busy", paused=False)
    records.set_tenant("quiet", paused=False)

    tenants = []
    for number in range(8):
        records.enqueue(f"more-{number}", tenant="busy")
        records.advance_clock(milliseconds=500)
        tenants += [lease.tenant for lease in worker.claim(slots=1)]
    assert sorted(tenants) == ["busy"] * 4 + ["quiet"] * 4
