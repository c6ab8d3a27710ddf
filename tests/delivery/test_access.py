"""The access callback, answered by the example in the manual."""

import base64
import json
import threading
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIServer, make_server

import pytest

from sendonce.operations.dead_letters import Selection
from sendonce.operations.decision import Decision
from sendonce.operations.replay import decide
from sendonce.outbox.access import InvalidSignature
from sendonce.sandbox.stack.processes import LOOPBACK, free_port, wait_until
from tests.adoption.recipes import blocks, run
from tests.delivery.running import running

SECRET = base64.b64encode(b"a secret that only these tests use").decode()
ACCESS = {"user": 2**70 + 1, "report": 7}
REVOKED = ("expired", "access_revoked")
EXAMPLE = run(*blocks("docs/how-to/attachments.md", section="Check access before sending"))


class Application(ThreadingMixIn, WSGIServer):
    request_queue_size = 64
    allows = True
    prompt_for = ()

    def serve_the_example(self):
        self.asked, self.awake = [], threading.Event()
        self.awake.set()
        self.set_app(self.answer)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def answer(self, environ, start_response):
        body = environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))
        headers = {
            f"webhook-{name}": environ.get(f"HTTP_WEBHOOK_{name.upper()}", "")
            for name in ("id", "timestamp", "signature")
        }
        try:
            decision = EXAMPLE.answer(body, headers, SECRET, self.may_read)
        except InvalidSignature:
            start_response("401 Unauthorized", [])
            return []
        start_response("200 OK", [("Content-Type", "application/json")])
        return [json.dumps(decision).encode()]

    def may_read(self, *question):
        self.asked.append(question)
        if question[0] not in self.prompt_for:
            self.awake.wait(30)
        return self.allows

    def always_answer(self, status, body):
        def application(environ, start_response):
            environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))
            start_response(status, [])
            return [body]

        self.set_app(application)

    def settings(self, **changes):
        return {"url": f"http://{LOOPBACK}:{self.server_port}/", "secret": SECRET} | changes


@pytest.fixture
def application():
    with make_server(LOOPBACK, 0, None, Application) as server:
        server.serve_the_example()
        yield server
        server.awake.set()
        server.shutdown()


@pytest.fixture
def worker(make_worker, application):
    return make_worker(access=application.settings())


def test_allowed_mail_is_sent(application, worker, records, sent):
    mail, plain = records.enqueue(access=ACCESS, tenant="acme"), records.enqueue()
    worker.run()
    assert sent() == sorted([mail, plain])
    assert application.asked == [("acme", ACCESS["user"], 7)]
    assert records.events(mail)[:3] == ["message.accepted", "access.granted", "attempt.started"]


def test_a_changed_secret_signs_the_next_check(application, make_worker, records, sent):
    wrong = base64.b64encode(b"a secret that the application has dropped").decode()
    worker = make_worker(access=application.settings(secret=wrong))
    mail = records.enqueue(access=ACCESS)
    worker.run()
    assert records.outcome(mail) == ("queued", "access_check_failed")
    worker.adopt(access=application.settings())
    records.pass_time(worker, steps=1, seconds=2)
    assert sent() == [mail]


def test_revocation_while_queued(application, worker, records, provider):
    records.set_tenant("default", paused=True)
    mail = records.enqueue(access=ACCESS)
    worker.run()
    application.allows = False
    records.set_tenant("default", paused=False)
    worker.run()
    assert (records.outcome(mail), provider.requests()) == (REVOKED, [])
    assert records.events(mail) == ["message.accepted", "access.denied", "message.closed"]


@pytest.mark.parametrize(("fault", "replayed"), [("server_error", 0), ("invalid", 1)])
def test_revocation_before_a_retry_or_replay(
    application, worker, records, db, provider, fault, replayed
):
    provider.inject(fault)
    mail = records.enqueue(access=ACCESS)
    worker.run()
    application.allows = False
    assert decide(db, "replay", Selection(), Decision("ops", "Try again")).done == replayed
    records.pass_time(worker, steps=1, seconds=5)
    assert (records.outcome(mail), len(provider.requests())) == (REVOKED, 1)


def test_without_a_clear_answer_mail_waits(application, worker, make_worker, records, sent):
    mail = records.enqueue(access=ACCESS)

    def reason_after(asking):
        records.pass_time(asking, steps=2, minutes=1)
        status = records.status(mail)
        assert (status["state"], status["attempts"], sent()) == ("queued", 0, [])
        return status["reason"].removeprefix("access_check_")

    assert reason_after(make_worker()) == "not_configured"
    nobody = application.settings(url=f"http://{LOOPBACK}:{free_port()}/")
    assert reason_after(make_worker(access=nobody)) == "unreachable"
    wrong_secret = application.settings(secret=base64.b64encode(bytes(32)).decode())
    assert reason_after(make_worker(access=wrong_secret)) == "failed"
    application.always_answer("403 Forbidden", b'{"allow": false}')
    assert reason_after(worker) == "failed"
    for garbage in (b"<html>", b"\xff", b'{"allow": 1}', b'{"allow": null}', b"true"):
        application.always_answer("200 OK", garbage)
        assert reason_after(worker) == "unreadable"
    assert records.events(mail) == ["message.accepted", *["message.deferred"] * 4]

    application.always_answer("200 OK", b'{"allow": true}')
    records.pass_time(worker, steps=1, minutes=1)
    assert sent() == [mail]


def test_an_answer_that_never_comes_means_wait(application, make_worker, records, sent):
    application.awake.clear()
    mail = records.enqueue(access=ACCESS)
    make_worker(access=application.settings(timeout_seconds=0.05)).run()
    assert (records.outcome(mail), sent()) == (("queued", "access_check_unreachable"), [])


def test_a_hanging_application_leaves_slots_for_other_mail(application, make_worker, records, sent):
    application.awake.clear()
    worker = make_worker(access=application.settings(timeout_seconds=25), concurrency=8)
    held = records.enqueue_many(20, access=ACCESS)
    with running(worker, release=application.awake.set):
        wait_until(lambda: application.asked, "a call", 10)
        plain = records.enqueue()
        records.wait_for(plain, "accepted", timeout=20)
        assert sent() == [plain]
    records.pass_time(worker, steps=5, minutes=1)
    assert sent() == sorted([*held, plain])


@pytest.mark.parametrize("hanging", [1, 6])
def test_tenants_whose_calls_hang_hold_up_no_other(
    application, make_worker, records, sent, hanging
):
    application.awake.clear()
    application.prompt_for = ("healthy",)
    worker = make_worker(access=application.settings(timeout_seconds=25), concurrency=64)
    held = [
        mail
        for number in range(hanging)
        for mail in records.enqueue_many(20, access=ACCESS, tenant=f"hanging-{number}")
    ]
    with running(worker, release=application.awake.set):
        wait_until(lambda: len(application.asked) >= hanging, "the calls", 10)
        healthy = records.enqueue_many(20, access=ACCESS, tenant="healthy")
        wait_until(lambda: sent() == sorted(healthy), "the healthy tenant's mail", 20)
        wait_until(lambda: any("message.deferred" in records.events(m) for m in held), "a wait", 10)
        assert {records.outcome(mail)[1] for mail in held} <= {None, "access_check_busy"}
    records.pass_time(worker, steps=5, minutes=1)
    assert sent() == sorted([*held, *healthy])
    assert {records.status(mail)["attempts"] for mail in held} == {1}


@pytest.mark.parametrize("budget", ["tenant", "provider"])
def test_undecided_mail_uses_up_no_budget(make_worker, records, sent, budget):
    worker = make_worker(main={"requests_per_second": 1} if budget == "provider" else None)
    if budget == "tenant":
        records.set_tenant("default", rate=1)
    records.enqueue_many(10, access=ACCESS)
    plain = records.enqueue_many(3, prefix="plain")
    records.pass_time(worker, steps=2, seconds=2)
    assert len(sent()) == 2
    assert set(sent()) < set(plain)
