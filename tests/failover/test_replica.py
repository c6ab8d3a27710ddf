"""A real replica is promoted under real workers, and nobody runs a command."""

import signal
from contextlib import ExitStack

import pytest
from pydantic import SecretStr

from sendonce.sandbox.checker import Application, check
from sendonce.sandbox.installation import Installation, provider_settings
from sendonce.sandbox.smtp.client import SandboxSmtp
from sendonce.sandbox.stack.processes import wait_until
from sendonce.store.connection import connect
from tests.failover.cluster import Cluster
from tests.production.checking import diagnose
from tests.records import Records, held_by

HELD_UP = {"to": ["held-up@mail.example"]}


class Scene:
    def __init__(self, cleanup, cluster, installation, provider):
        self._cleanup = cleanup
        self.cluster, self.installation, self.provider = cluster, installation, provider
        installation.run("setup")
        self._connect()

    def backlog(self, count, tenant, **options):
        """Mail that waits until `resume`."""
        self._pause(tenant, True)
        mails = self.records.enqueue_many(count, tenant, tenant=tenant, **options)
        wait_until(lambda: not self._count("notifications WHERE place = 'new'"), "mail to be seen")
        return mails

    def start_worker(self):
        before = self._count("workers")
        worker = self.installation.start_worker()
        wait_until(lambda: self._count("workers") > before, "the worker to join")
        return worker

    def resume(self, tenant):
        self._pause(tenant, False)

    def fail_over(self, how=Cluster.fail_over):
        how(self.cluster)
        self._connect()

    def assert_sound(self, mails):
        assert held_by(self.provider) == sorted(mails)
        verdict = check(Application(set(mails), set()), self.cluster.url, self.provider)
        assert verdict.holds, verdict.faults.counts()

    def changes(self):
        query = "SELECT event FROM sendonce.changes WHERE event LIKE 'database.%'"
        return [row["event"] for row in self.records.db.execute(query)]

    def wait_until_noticed(self):
        wait_until(lambda: self._count("setback"), "workers to notice")

    def _count(self, rows):
        return self.records.db.execute(f"SELECT FROM sendonce.{rows}").rowcount

    def _pause(self, tenant, paused):
        query = "SELECT sendonce.set_tenant(%s, jsonb_build_object('paused', %s), 'test', NULL)"
        self.records.db.execute(query, [tenant, paused])

    def _connect(self):
        self.records = Records(self._cleanup.enter_context(connect(SecretStr(self.cluster.url))))


@pytest.fixture
def scene(request, provider, tmp_path):
    with ExitStack() as cleanup:
        main = provider_settings(provider)
        if getattr(request, "param", "smtp") == "smtp":
            provider = cleanup.enter_context(SandboxSmtp())
            main = provider.settings()
        cluster = cleanup.enter_context(Cluster())
        settings = {"database_url": cluster.url, "namespace": "shop", "providers": {"main": main}}
        installation = cleanup.enter_context(Installation(settings, tmp_path))
        yield Scene(cleanup, cluster, installation, provider)


@pytest.mark.parametrize(
    ("scene", "how"),
    [
        ("smtp", Cluster.fail_over),
        ("resend", Cluster.fail_over),
        ("smtp", Cluster.go_back_to_a_copy_of_the_disk),
    ],
    indirect=["scene"],
)
def test_what_went_out_in_the_gap_is_recorded_again_and_the_rest_goes_on(scene, how):
    for _ in range(2):
        scene.start_worker()
    in_the_gap, unsent = scene.backlog(50, "gap"), scene.backlog(20, "unsent")
    scene.cluster.lag()
    scene.resume("gap")
    scene.records.wait_for_states(accepted=50, queued=20)

    scene.fail_over(how)
    fresh = scene.records.enqueue("fresh")
    scene.resume("gap")
    scene.resume("unsent")
    scene.records.wait_for_states(accepted=71)
    scene.assert_sound([*in_the_gap, *unsent, fresh])
    assert scene.changes() == ["database.accounted_for"]
    assert scene.records.details(in_the_gap[0], "attempt.started")[0]["via"] == "recall"


def test_a_replica_that_did_not_lag_changes_nothing(scene):
    scene.start_worker()
    done, waiting = scene.records.enqueue_many(5), scene.backlog(20, "waiting")
    scene.records.wait_for_states(accepted=5, queued=20)
    scene.cluster.catch_up()

    scene.fail_over()
    scene.resume("waiting")
    scene.records.wait_for_states(accepted=25)
    scene.assert_sound(done + waiting)
    assert scene.records.events(waiting[0]) == scene.records.events(done[0])


def test_sends_in_flight_and_keys_that_are_used_again_are_not_repeated(scene):
    scene.start_worker()
    [hanging], unsent = scene.backlog(1, "hanging", email=HELD_UP), scene.backlog(5, "unsent")
    scene.cluster.lag()
    scene.provider.inject("accept_then_hang", recipient=HELD_UP["to"][0])
    scene.resume("hanging")
    forgotten = scene.records.enqueue("only in the gap")
    scene.records.wait_for(forgotten, "accepted")
    wait_until(lambda: scene.provider.accepted_count() == 2, "the mail to hang")

    scene.fail_over()
    scene.resume("hanging")
    scene.resume("unsent")
    fresh = scene.records.enqueue("fresh")
    scene.records.wait_for(fresh, "accepted")
    assert scene.records.enqueue("only in the gap") == forgotten
    scene.provider.clear_faults()
    scene.records.wait_for_states(accepted=6, quarantined=2)
    for mail in (hanging, forgotten):
        assert scene.records.outcome(mail) == ("quarantined", "outcome_unknown")
    assert held_by(scene.provider) == sorted([hanging, forgotten, fresh, *unsent])


def test_mail_waits_for_a_slow_witness(scene):
    slow = scene.start_worker()
    quick = scene.start_worker()
    in_the_gap = scene.backlog(20, "gap")
    scene.cluster.lag()
    quick.send_signal(signal.SIGSTOP)
    scene.resume("gap")
    scene.records.wait_for_states(accepted=20)

    slow.send_signal(signal.SIGSTOP)
    scene.fail_over()
    scene.resume("gap")
    quick.send_signal(signal.SIGCONT)
    fresh = scene.records.enqueue("fresh")
    scene.records.wait_for_states(accepted=1, queued=20)
    slow.send_signal(signal.SIGCONT)
    scene.records.wait_for_states(accepted=21)
    scene.assert_sound([*in_the_gap, fresh])


def test_with_a_witness_missing_the_other_does_what_an_operator_would(scene):
    scene.start_worker()
    missing = scene.start_worker()
    in_the_gap = scene.backlog(200, "gap")
    scene.cluster.lag()
    scene.resume("gap")
    scene.records.wait_for_states(accepted=200)
    missing.kill()
    seen = scene.records.enqueue("so that the other has lost something too")
    scene.records.wait_for(seen, "accepted")

    scene.fail_over()
    scene.resume("gap")
    scene.wait_until_noticed()
    scene.records.advance_clock(seconds=21)
    wait_until(lambda: scene.changes() == ["database.restored"], "the setback to end")
    assert scene.records.states().keys() <= {"accepted", "quarantined"}
    assert held_by(scene.provider) == sorted([*in_the_gap, seen])


@pytest.mark.parametrize(
    ("decision", "states"),
    [("--after-restore", {"accepted": 1, "quarantined": 20}), ("--nothing-lost", {"accepted": 21})],
)
def test_with_no_witness_unsafe_mail_waits_for_a_decision(scene, decision, states):
    worker = scene.start_worker()
    waiting = scene.backlog(20, "waiting")
    scene.cluster.catch_up()
    worker.kill()

    scene.fail_over()
    scene.resume("waiting")
    fresh = scene.records.enqueue("fresh")
    scene.start_worker()
    scene.wait_until_noticed()
    scene.records.advance_clock(seconds=21)
    wait_until(lambda: scene.installation.report("status")["held_mail"] == 20, "the hold")
    scene.records.wait_for(fresh, "accepted")
    assert held_by(scene.provider) == [fresh]
    assert scene.records.outcome(waiting[0]) == ("queued", "database_changed")
    assert decision in scene.installation.run("status").stdout
    assert decision in diagnose(scene.installation)["workers"]

    scene.installation.run("setup", decision)
    scene.records.wait_for_states(**states)
    assert len(held_by(scene.provider)) == states["accepted"]
