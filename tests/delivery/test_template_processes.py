"""What becomes of mail when a template runs away, or a worker's child dies or cannot start."""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys

import psutil
import pytest
import uvloop

from sendonce.consumers import renderer
from sendonce.consumers.mail.templates.process import Job
from sendonce.consumers.mail.templates.sources import Sources
from sendonce.consumers.shares import Busy
from sendonce.operations.decision import Decision
from sendonce.operations.templates.versions import push_templates
from sendonce.sandbox.stack.processes import wait_until
from tests.delivery.running import running
from tests.delivery.test_templates import templated, texts
from tests.templating import receipt

SOURCES = {"subject": "Hi", "text": "{{ comment|urlize }}{{ ' ' * padding }}"}
QUICK = templated(comment="Thanks", padding=0)
ENDLESS = templated(comment="." * 60_000 + "a.", padding=0)
FAILED = ("quarantined", "template_failed")


def children(parent=None):
    found = []
    for child in psutil.Process(parent).children():
        try:
            if "templates.child" in " ".join(child.cmdline()):
                found.append(child)
        except psutil.Error:
            continue
    return found


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def busy_child(other_than=(), parent=None):
    """One that is well into the second try of a mail."""

    def busy():
        try:
            found = [one for one in children(parent) if one.cpu_times().user > 1]
        except psutil.Error:
            return []
        return [one for one in found if one not in other_than]

    wait_until(busy, "a child to be rendering", 60)
    return busy()[0]


def note_of(records, mail):
    query = "SELECT provider_note FROM sendonce.contents WHERE ref = sendonce.ref_of(%s)"
    return records.db.execute(query, [mail]).fetchone()["provider_note"]


@pytest.fixture
def worker(make_worker, db):
    push_templates(db, {"receipt": SOURCES}, Decision("ops"))
    return make_worker(lease_seconds=600)


def test_only_the_mail_that_exceeds_a_limit_is_quarantined(worker, records, provider):
    good = records.enqueue_many(10, "before", QUICK)
    slow = records.enqueue("slow", ENDLESS)
    large = records.enqueue("large", templated(comment="", padding=10**10))
    good += records.enqueue_many(10, "after", QUICK)
    records.pass_time(worker, steps=3, minutes=1)

    assert texts(provider) == dict.fromkeys(good, "Thanks")
    assert records.outcome(slow) == records.outcome(large) == FAILED
    assert note_of(records, slow) == "it takes more than 3 s of CPU time to render"
    assert note_of(records, large) == "it needs more than 64 MB of memory"
    assert "attempt.started" not in records.events(slow)


def test_a_mail_too_slow_for_its_first_try_is_sent(worker, db, records, provider):
    loop = "{% for a in range(500) %}{% for b in range(20000) %}{% endfor %}{% endfor %}Done"
    push_templates(db, {"receipt": {"subject": "Hi", "text": loop}}, Decision("ops"))
    mail = records.enqueue(email=templated())
    worker.run()
    assert texts(provider) == {mail: "Done"}


def test_a_second_try_that_outlasts_each_lease_still_ends():
    loop = "{% for a in range(100) %}{% for b in range(20000) %}{% endfor %}{% endfor %}Done"
    sources = Sources("slow", {"slow/subject.txt": "Hi", "slow/body.txt": loop})
    # Too large for a first try.
    job = Job(sources, json.dumps({"unused": "x" * 1_100_000}))

    async def render_in_short_leases():
        own = renderer.Renderer()
        async with contextlib.AsyncExitStack() as cleanup, asyncio.timeout(40):
            cleanup.push_async_callback(own.close)
            while True:
                with contextlib.suppress(TimeoutError, Busy):
                    return await asyncio.wait_for(own.render("a", job), 0.01)
                await asyncio.sleep(0.05)

    assert uvloop.run(render_in_short_leases())["text"] == "Done"


def test_slow_tenants_hold_up_no_other(worker, records, sent):
    slow = [records.enqueue(email=ENDLESS, tenant="a")]
    with running(worker, release=lambda: stopped.resume()):
        stopped = busy_child()
        stopped.suspend()
        for tenant in "abc":
            slow += records.enqueue_many(20, "slow", ENDLESS, tenant=tenant)
        quick = records.enqueue_many(50, email=QUICK, tenant="quick")
        wait_until(lambda: sent() == sorted(quick), "the quick tenant's mail", 25)
        assert not any("message.deferred" in records.events(mail) for mail in quick)
        busy = ("queued", "renderer_busy")
        wait_until(lambda: busy in map(records.outcome, slow), "slow mail to be put back", 25)
    assert {records.status(mail)["attempts"] for mail in slow} == {0}


def test_a_child_starts_when_needed_and_is_replaced(worker, records, sent, monkeypatch):
    monkeypatch.setenv("SENDONCE_PROVIDERS__MAIN__API_KEY", "a-dummy-secret")
    mails = [records.enqueue("plain")]
    worker.run()
    assert children() == []

    mails.append(records.enqueue("first", QUICK))
    worker.run()
    [child] = children()
    assert "a-dummy-secret" not in str(child.environ())
    assert os.getpgid(child.pid) != os.getpgrp()
    for stop in (signal.SIGINT, signal.SIGTERM):
        child.send_signal(stop)
    mails.append(records.enqueue("during a drain", QUICK))
    worker.run()
    assert children() == [child]

    child.kill()
    mails.append(records.enqueue("after a death", QUICK))
    worker.run()
    assert sent() == sorted(mails)
    assert all("message.deferred" not in records.events(mail) for mail in mails)


def test_a_mail_is_blamed_for_a_crash_only_when_it_happens_again(worker, records):
    mail = records.enqueue(email=ENDLESS)
    sending = worker.run_in_background()
    first = busy_child()
    first.kill()
    busy_child(other_than=[first]).kill()
    sending.result(60)
    assert records.outcome(mail) == FAILED
    assert "crashes the process" in note_of(records, mail)


def test_mail_waits_for_a_child_that_is_frozen(worker, records, sent, monkeypatch):
    mails = [records.enqueue("first", QUICK)]
    worker.run()
    [child] = children()
    child.suspend()
    mails.append(records.enqueue("second", QUICK))
    with monkeypatch.context() as patch:
        patch.setattr(renderer, "_LONGEST_SILENCE_SECONDS", 1)
        worker.run()
    assert records.outcome(mails[1]) == ("queued", "renderer_unavailable")
    records.pass_time(worker, steps=1, minutes=1)
    assert sent() == sorted(mails)


@pytest.mark.parametrize("python", ["/no/such/python", "false"])
def test_mail_waits_while_no_child_can_start(worker, records, sent, monkeypatch, python):
    mail, plain = records.enqueue(email=QUICK), records.enqueue("plain")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", python)
        worker.run()
    assert (records.outcome(mail), sent()) == (("queued", "renderer_unavailable"), [plain])
    assert records.events(mail) == ["message.accepted", "message.deferred"]

    records.pass_time(worker, steps=1, minutes=1)
    assert records.attempt_outcomes(mail) == ["accepted"]


def test_children_end_with_a_parent_that_is_killed():
    program = """if True:
        import sys, uvloop
        from sendonce.consumers.mail.templates.sources import Sources
        from sendonce.consumers.renderer import Job, Renderer
        loop = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
        uvloop.run(Renderer().render("acme", Job(Sources("a", {"a/subject.txt": loop}), "{}")))
    """
    with subprocess.Popen([sys.executable, "-c", program]) as parent:
        try:
            busy_child(parent=parent.pid)
            orphans = children(parent.pid)
        finally:
            parent.kill()
    assert len(orphans) == 2
    wait_until(lambda: all(map(has_ended, orphans)), "the children to end", 30)


def test_closing_leaves_no_child():
    async def render_and_close():
        shared = renderer.Renderer()
        try:
            return await shared.render("acme", Job(receipt(**SOURCES), json.dumps(QUICK["data"])))
        finally:
            await shared.close()

    assert uvloop.run(render_and_close()) == {"subject": "Hi", "text": "Thanks"}
    assert children() == []
