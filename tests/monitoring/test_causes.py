"""Each cause of waiting is named alike everywhere, and no longer once it is mended.

A case makes its cause happen, checks what is reported, and mends it. Several share one database.
"""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

from sendonce.operations.configuration.providers import set_provider
from sendonce.operations.health.causes import CAUSES
from sendonce.operations.health.waits import waiting_for
from sendonce.sandbox.installation import provider_settings
from sendonce.sandbox.stack.processes import free_port
from sendonce.store import script
from sendonce.store.connection import connect
from sendonce.store.queries import read_sql
from tests.cli.conftest import bare_cli, cli
from tests.databases import copy_of
from tests.delivery import workers
from tests.delivery.conftest import make_worker, records, worker_loop
from tests.delivery.test_access import Application, application
from tests.delivery.test_attachments import attaching, directory
from tests.monitoring.observers import OPERATOR, Observers, text_of
from tests.records import Records

__all__ = ["application", "bare_cli", "cli", "directory", "make_worker", "records", "worker_loop"]


@dataclass
class Scene:
    records: Any
    provider: Any
    make_worker: Any
    worker: Any
    application: Application
    all: Observers
    mail: list[str] = field(default_factory=list)

    def enqueue(self, count=1, email=None, **options):
        options = {"tenant": "acme", "policy": "urgent"} | options
        self.mail += self.records.enqueue_many(count, f"mail-{len(self.mail)}", email, **options)

    def grow_late(self, worker=None):
        self.records.pass_time(worker or self.worker, steps=1, seconds=0)
        self.records.pass_time(worker or self.worker, steps=3, seconds=50)

    def shows(self, cause, scope, name=None, **options):
        assert waiting_for(self.records.db, self.mail[-1]).cause == cause
        return self.all.agree_on(cause, scope, name, **options)

    def is_normal(self, cause):
        wait = waiting_for(self.records.db, self.mail[-1])
        assert (wait.cause, wait.late) == (cause, {})
        for told in (self.all.run("status").text, text_of(self.all.page()), self.all.doctor()[1]):
            assert wait.what in told
        assert self.all.concerns() == {}

    def set_provider(self, **changes):
        set_provider(self.records.db, "main", changes, OPERATOR)

    def recover(self):
        self.provider.clear_faults()
        self.records.pass_time(self.worker, steps=3, minutes=4)
        assert waiting_for(self.records.db, self.mail[-1]) is None
        self.all.are_silent()


@pytest.fixture
def scene(records, provider, make_worker, application, directory, cli, db):
    worker = make_worker(access=application.settings(), attachments=directory)
    return Scene(records, provider, make_worker, worker, application, Observers(cli, db))


def scheduled(scene):
    scene.enqueue(send_at=scene.records.now().replace(year=2031).isoformat())
    scene.grow_late()
    scene.is_normal("scheduled")
    scene.records.db.execute(
        "SELECT sendonce.cancel(%s, 'acme')", [f"mail-{len(scene.mail) - 1}-0"]
    )


def no_worker(scene):
    scene.enqueue()
    scene.records.advance_clock(minutes=5)
    concern = scene.shows("no_worker", "installation")
    assert concern["headline"] == "Mail is 5 min late: no worker is running"


def worker(scene):
    scene.enqueue()
    scene.records.advance_clock(minutes=5)
    scene.worker.sweep()
    assert not scene.shows("worker", "installation")["stops_mail"]


def stream(scene):
    scene.enqueue()
    scene.records.advance_clock(minutes=5)
    scene.worker.sweep()
    scene.records.db.execute("UPDATE sendonce.installation SET streaming = true")
    scene.shows("stream", "stream", beside=["slot"])
    scene.records.db.execute("UPDATE sendonce.installation SET streaming = false")


def sending(scene):
    scene.enqueue()
    scene.worker.claim()
    scene.is_normal("sending")


def interrupted(scene):
    scene.enqueue()
    scene.records.advance_clock(minutes=5)
    scene.worker.claim()
    scene.records.advance_clock(seconds=31)
    scene.worker.sweep()
    scene.shows("interrupted", "installation")


def all_paused(scene):
    scene.records.set_tenant("*", paused=True)
    scene.enqueue()
    scene.grow_late()
    assert scene.shows("all_paused", "installation")["effect"].startswith("No mail is going out")
    scene.records.set_tenant("*", paused=False)


def tenant_paused(scene):
    scene.records.set_tenant("acme", paused=True)
    scene.enqueue(policy="default")
    scene.records.pass_time(scene.worker, steps=2, hours=1)
    assert scene.shows("tenant_paused", "tenant", "acme", late=False)["level"] == "warning"
    scene.records.set_tenant("acme", paused=False)


def daily_cap(scene):
    scene.records.set_tenant("capped", daily_cap=1)
    scene.enqueue(41, tenant="capped")
    scene.worker.run()
    scene.enqueue(tenant="capped")
    scene.grow_late()
    concern = scene.shows("daily_cap", "tenant", "capped")
    assert "Waiting: 41 mails, for up to 2.5 min" in concern["effect"]
    assert "`sendonce tenant set capped --daily-cap N`" in concern["fix"]
    scene.records.set_tenant("capped", daily_cap=None)


def tenant_rate(scene):
    scene.records.set_tenant("slow", rate=0.001)
    scene.enqueue(tenant="slow")
    scene.worker.run()
    scene.enqueue(tenant="slow")
    scene.grow_late()
    scene.shows("tenant_rate", "tenant", "slow")
    scene.records.set_tenant("slow", rate=None)


def recipient_limit(scene):
    policy = scene.records.add_policy("once", recipient_limit=1, recipient_window="5 minutes")
    for _ in range(2):
        scene.enqueue(policy=policy, replace_key="reset")
        scene.worker.run()
    scene.is_normal("recipient_limit")


def provider_rate(scene):
    scene.set_provider(rate=0.001)
    scene.enqueue()
    scene.worker.run()
    scene.enqueue()
    scene.grow_late()
    scene.shows("provider_rate", "provider", "main")
    scene.set_provider(rate=None)


def provider_paused(scene):
    scene.set_provider(paused=True)
    scene.enqueue()
    scene.grow_late()
    scene.shows("provider_paused", "provider", "main")
    assert "paused by an operator" in scene.all.try_now()
    scene.set_provider(paused=False)


def no_provider(scene):
    scene.records.set_tenant("acme", route=["gone"])
    scene.worker.run()
    scene.all.agree_on("no_provider", "tenant", "acme", late=False)
    scene.enqueue()
    scene.grow_late()
    assert "routed to gone" in scene.shows("no_provider", "tenant", "acme")["headline"]
    scene.records.set_tenant("acme", route=None)


def default_route(scene):
    scene.records.set_tenant("*", route=["gone"])
    for tenant in ("acme", "globex"):
        scene.enqueue(tenant=tenant)
    scene.grow_late()
    concern = scene.shows("default_route", "installation")
    assert ("Waiting: 2 mails" in concern["effect"], concern["provider"]) == (True, "gone")
    scene.records.set_tenant("*", route=None)


def policy_route(scene):
    scene.records.add_policy("special", route=["gone"])
    scene.all.agree_on("policy_route", "policy", "special", late=False)
    scene.all.cli.run("policy", "set", "special", "--route", "main")


def credential(scene):
    scene.provider.configure(api_keys=["re_another"])
    scene.enqueue(3)
    scene.grow_late()
    assert "Put a valid credential" in scene.shows("credential", "credential", "main")["fix"]
    assert "Down Provider main" in text_of(scene.all.page())
    assert "The check of main ended with bad_api_key" in scene.all.try_now()
    assert "bad api key" in text_of(scene.all.page("/tenants"))
    assert "bad_api_key" in scene.all.cli.run("resume", "--provider", "main")
    scene.provider.configure(api_keys=[scene.provider.api_key])


def quota(scene):
    scene.provider.inject("daily_quota", times=None)
    scene.enqueue()
    scene.grow_late()
    assert "Raise the quota" in scene.shows("credential", "credential", "main")["fix"]
    assert "says nothing about a quota" in scene.all.try_now()


def outage(scene):
    scene.provider.configure(outage=True)
    scene.enqueue(40)
    scene.grow_late()
    scene.shows("outage", "provider", "main")
    scene.provider.configure(outage=False)


def throttled(scene):
    scene.provider.inject("rate_limit", times=None, retry_after=10)
    scene.enqueue(40)
    scene.grow_late()
    scene.shows("throttled", "provider", "main")


def domain(scene):
    scene.provider.inject("unverified_domain", times=None, sender_domain="new.example")
    scene.enqueue(email={"from": "shop@new.example"})
    scene.grow_late()
    assert "It holds no other mail" in scene.shows("domain", "domain", "new.example")["effect"]
    assert "Down" not in text_of(scene.all.page())


def retry(scene):
    scene.provider.inject("server_error", times=None)
    scene.enqueue()
    scene.grow_late()
    scene.shows("retry", "provider", "main")


def cut_off(scene):
    scene.enqueue()
    scene.grow_late(scene.make_worker(main={"base_url": f"http://127.0.0.1:{free_port()}"}))
    scene.shows("cut_off", "provider", "main")


def one_worker_cut_off(scene):
    unlucky = scene.make_worker()
    workers.cut_off(unlucky)
    scene.worker.run()
    scene.enqueue()
    scene.records.pass_time(unlucky, scene.worker, steps=2, seconds=1)
    name = scene.all.concerns()["worker_cut_off"]["name"]
    assert not scene.all.agree_on("worker_cut_off", "worker", name, late=False)["stops_mail"]


def credential_gone(scene):
    scene.provider.inject("accept_then_drop")
    scene.enqueue()
    scene.worker.run()
    scene.records.advance_clock(seconds=20)
    scene.make_worker(main={"api_key": "re_another"}).sweep()
    scene.shows("credential_gone", "credential", "main", late=False)


def access_check(scene):
    scene.application.always_answer("500 Oops", b"")
    scene.enqueue(40, access={})
    scene.grow_late()
    scene.shows("access_check", "tenant", "acme")
    scene.enqueue(access={}, tenant="globex")
    scene.worker.run()
    scene.shows("access_check", "installation")
    scene.application.always_answer("200 OK", b'{"allow": true}')


def attachment_store(scene):
    digest = scene.worker.attachments.put(b"report", tenant="acme")
    scene.enqueue(email=attaching(digest))
    scene.grow_late(scene.make_worker())
    scene.shows("attachment_store", "tenant", "acme")


def renderer(scene):
    folder = Path("templates/receipt")
    folder.mkdir(parents=True)
    (folder / "subject.txt").write_text("Hi")
    (folder / "body.txt").write_text("Thanks")
    scene.all.cli.run("template", "push", "templates")
    scene.enqueue(email={"template": "receipt", "subject": None, "text": None})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "executable", "/no/such/python")
        scene.grow_late()
    scene.shows("renderer", "tenant", "acme")


def proof(scene):
    seeker = scene.make_worker(main={"proof_seconds": 300})
    scene.provider.inject("conflict_409")
    scene.enqueue()
    scene.grow_late(seeker)
    scene.is_normal("proof")
    scene.all.cli.run("dlq", "end-search", scene.mail[-1])
    scene.all.cli.run("dlq", "discard", scene.mail[-1], "--note", "Not wanted")


def own_provider(scene):
    tables = {
        "main": provider_settings(scene.provider),
        "acmes": provider_settings(scene.provider, api_key="re_revoked"),
    }
    scene.records.set_tenant("acme", route=["acmes"])
    scene.enqueue()
    scene.grow_late(scene.make_worker(providers=tables))
    concern = scene.all.agree_on("own_provider", "tenant", "acme")
    assert "It holds no other tenant's" in concern["effect"]
    assert "Down" not in text_of(scene.all.page())
    scene.records.set_tenant("acme", route=None)


def failover(scene):
    tables = {
        "main": provider_settings(scene.provider, api_key="re_withdrawn"),
        "backup": provider_settings(scene.provider),
    }
    scene.records.set_tenant("*", route=["main", "backup"])
    scene.enqueue(3)
    scene.grow_late(scene.make_worker(providers=tables))
    concern = scene.all.agree_on("failover", "credential", "main", late=False)
    assert (concern["level"], concern["effect"]) == ("warning", "Mail is going out through backup.")
    assert "Down" not in text_of(scene.all.page())
    scene.records.set_tenant("*", route=None)


CASES = {
    "workers": (stream, scheduled, no_worker, worker, sending, interrupted, proof),
    "limits": (all_paused, tenant_paused, provider_paused, daily_cap, tenant_rate, provider_rate),
    "refusals": (credential, quota, outage, throttled, domain, retry, cut_off),
    "routes": (
        *(one_worker_cut_off, no_provider, default_route, credential_gone, own_provider),
        # A policy that is left with only one provider would spoil the failover.
        *(failover, policy_route),
    ),
    "preparing": (access_check, attachment_store, renderer, recipient_limit),
}


@pytest.mark.parametrize("group", CASES)
def test_each_cause_is_named_until_it_is_mended(scene, group):
    for case in CASES[group]:
        case(scene)
        scene.recover()


class TestARestoredDatabase:
    @pytest.fixture
    def store(self, store, postgres):
        """A copy of a database in which mail was waiting."""
        with connect(store.database_url) as original:
            Records(original).enqueue()
        with copy_of(postgres, store) as restored:
            yield restored

    def test_its_mail_is_named_until_an_operator_lets_it_go(self, scene, provider):
        [mail] = scene.records.db.execute("SELECT id FROM sendonce.status")
        scene.mail.append(mail["id"])
        scene.worker.run()
        assert "--nothing-lost" in scene.shows("restore", "installation")["fix"]
        assert provider.ledger() == []
        scene.all.cli.run("setup", "--nothing-lost")
        scene.recover()
        assert len(provider.ledger()) == 1


def test_each_cause_has_a_case():
    made = {case.__name__ for cases in CASES.values() for case in cases}
    assert set(CAUSES) - made == {"restore"}


def test_each_cause_that_the_scheduler_gives_has_its_words():
    rule = read_sql(script.__file__, "admin/waits")
    assert set(re.findall(r"(?:THEN|ELSE|service,) '(\w+)'", rule)) <= set(CAUSES)
