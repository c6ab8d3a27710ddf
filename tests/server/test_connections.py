"""Clients that stall, against a server in this process whose limits each test sets."""

import asyncio
import socket
import threading
from contextlib import ExitStack, suppress

import httpx
import pytest
import uvicorn
from fastapi import FastAPI, Request, Response

from sendonce.sandbox.stack.processes import wait_until
from sendonce.server import bodies, connections
from sendonce.server.problems import answer_with_problems

MOST = 10
SHORT, NEVER = 0.5, 600
GET = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"
HALF_A_HEAD = GET[:-2]
LARGE = GET.replace(b"/ ", b"/large ")
HELD = GET.replace(b"/ ", b"/held ")
HALF_A_BODY = b"POST /read HTTP/1.1\r\nHost: a\r\nContent-Length: 9000\r\n\r\nhalf"
REFUSED = HALF_A_BODY.replace(b"/read", b"/nowhere")


class Scene:
    def __init__(self, cleanup):
        self._cleanup = cleanup
        self.holding, self.released = threading.Event(), threading.Event()
        options = connections.connection_options(MOST * connections.FILES_FOR_A_CONNECTION)
        self.server = uvicorn.Server(uvicorn.Config(self._app(), log_config=None, **options))
        listener = socket.create_server(("127.0.0.1", 0))
        self.address = listener.getsockname()
        thread = threading.Thread(target=self.server.run, args=[[listener]], daemon=True)
        thread.start()
        cleanup.callback(thread.join, 30)
        cleanup.callback(setattr, self.server, "should_exit", True)
        cleanup.callback(self.released.set)
        wait_until(lambda: self.server.started, "the server")

    def _app(self):
        app, reader = FastAPI(), bodies.Bodies()
        answer_with_problems(app, lambda _, problem: problem.response())
        app.get("/")(lambda: "ok")
        app.get("/large")(lambda: Response(bytes(32 * 1024 * 1024)))

        @app.get("/held")
        async def held():
            self.holding.set()
            await asyncio.to_thread(self.released.wait)

        @app.post("/read")
        async def read(request: Request):
            async with reader.read(request, "acme", 10_000) as body:
                return len(body)

        return app

    def connect(self, sent=b""):
        client = self._cleanup.enter_context(socket.create_connection(self.address, timeout=30))
        client.sendall(sent)
        return client

    def probe(self):
        """Once it is answered, the server has also accepted every earlier client."""
        return httpx.get("http://{}:{}/".format(*self.address), trust_env=False).status_code

    @property
    def open_connections(self):
        return len(self.server.server_state.connections)


@pytest.fixture
def serve(monkeypatch):
    """Only the named limits of time can be reached."""

    def start(*limits):
        for module, name in [
            (connections, "_HEAD_SECONDS"),
            (connections, "_IDLE_SECONDS"),
            (connections, "_LINGER_SECONDS"),
            (bodies, "_SECONDS_OF_SILENCE"),
            (bodies, "_SECONDS_TO_READ"),
        ]:
            monkeypatch.setattr(module, name, SHORT if name in limits else NEVER)
        return Scene(cleanup)

    with ExitStack() as cleanup:
        yield start


def status(client):
    with client.makefile("rb") as answer:
        code = int(answer.readline().split()[1])
        lengths = [line for line in iter(answer.readline, b"\r\n") if b"content-length" in line]
        answer.read(int(lengths[0].split()[1]))
    return code


@pytest.mark.parametrize(
    ("limit", "sent"),
    [
        ("_HEAD_SECONDS", b""),
        ("_HEAD_SECONDS", HALF_A_HEAD),
        ("_IDLE_SECONDS", GET),
        ("_IDLE_SECONDS", GET + HALF_A_HEAD),
        ("_LINGER_SECONDS", REFUSED),
        ("_LINGER_SECONDS", LARGE),
        ("_LINGER_SECONDS", LARGE * 2),
        ("_SECONDS_OF_SILENCE", HALF_A_BODY),
    ],
    ids=["silent", "head", "idle", "next head", "refused", "unread", "two unread", "body"],
)
def test_a_client_that_stalls_is_dropped(serve, limit, sent):
    scene = serve(limit)
    scene.connect(sent)
    wait_until(lambda: scene.server.server_state.total_requests or scene.probe(), "an answer")
    wait_until(lambda: not scene.open_connections, "the client to be dropped")


@pytest.mark.parametrize(
    ("limit", "answered", "sent", "drop"),
    [
        ("_HEAD_SECONDS", b"", HALF_A_HEAD + b"Slow: ", b"a"),
        ("_HEAD_SECONDS", GET, HALF_A_HEAD + b"Slow: ", b"a"),
        ("_HEAD_SECONDS", GET, b"", b"\r\n"),
        ("_LINGER_SECONDS", REFUSED, b"", b"a"),
        ("_SECONDS_TO_READ", b"", HALF_A_BODY, b"a"),
    ],
    ids=["head", "next head", "empty lines", "refused", "body"],
)
def test_a_trickle_earns_no_more_time(serve, limit, answered, sent, drop):
    client = serve(limit).connect(answered)
    if answered:
        status(client)

    def is_dropped():
        try:
            client.sendall(drop)
        except ConnectionError:
            return True

    client.sendall(sent)
    wait_until(is_dropped, "the client to be dropped")


def test_a_refused_body_that_ends_leaves_a_connection_to_use_again(serve):
    client = serve().connect(REFUSED)
    assert status(client) == 404
    client.sendall(bytes(9000 - len("half")) + GET)
    assert status(client) == 200


def test_a_slow_answer_does_not_count_against_its_client(serve):
    scene = serve("_HEAD_SECONDS", "_IDLE_SECONDS", "_LINGER_SECONDS")
    waiting = scene.connect(HELD)
    assert scene.holding.wait(30)
    assert scene.connect().recv(1) == b""
    scene.released.set()
    assert status(waiting) == 200


@pytest.mark.parametrize("stall", [b"", HALF_A_HEAD, HALF_A_BODY, GET])
def test_a_crowd_is_bounded_and_locks_nobody_out(serve, stall):
    scene = serve()
    waiting = scene.connect(HELD)
    assert scene.holding.wait(30)
    for _ in range(3 * MOST):
        scene.connect(stall)
        assert scene.probe() == 200
        assert scene.open_connections <= MOST
    scene.released.set()
    assert status(waiting) == 200


def test_a_probe_is_answered_though_every_connection_awaits_an_answer(serve):
    scene = serve()
    for count in range(1, MOST + 1):
        scene.connect(HELD)
        wait_until(lambda n=count: len(scene.server.server_state.tasks) == n, "the request")
    assert scene.probe() == 200


def test_headers_without_an_end_are_refused(serve):
    client = serve().connect(HALF_A_HEAD + b"Long: " + b"a" * 64 * 1024)
    assert status(client) == 431


def test_requests_cannot_pile_up_on_one_connection(serve):
    client = serve().connect(HELD * 100)
    with suppress(ConnectionResetError):
        assert client.recv(1) == b""
