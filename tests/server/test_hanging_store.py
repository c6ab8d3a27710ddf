"""An attachment store that hangs for one tenant holds up nothing but that tenant's use of it."""

import asyncio
import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AsyncExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sendonce.consumers.stored_files import StoreUnreachable
from sendonce.outbox.attachments import object_path
from sendonce.sandbox.installation import Installation
from sendonce.sandbox.stack.processes import wait_until
from sendonce.server.bodies import SMALL_BYTES
from sendonce.server.problems import Problem
from sendonce.server.store_calls import StoreCalls
from tests.server.conftest import refusal

STUCK = "stuck"
STORED = {"attachments": [{"filename": "a.pdf", "digest": hashlib.sha256(b"a").hexdigest()}]}
LARGE = 2 * SMALL_BYTES


class Bucket(BaseHTTPRequestHandler):
    """Has every object, takes every upload, and keeps those of one tenant waiting."""

    def answer(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        if object_path(STUCK, "") in self.path:
            self.server.hanging.append(self.command)
            self.server.released.wait()
        self.send_response(200)
        self.send_header("ETag", '"1"')
        self.send_header("Last-Modified", self.date_time_string())
        self.send_header("Content-Length", "1" if self.command == "HEAD" else "0")
        self.end_headers()

    do_HEAD = do_PUT = answer

    def log_message(self, *_):
        pass


class BucketServer(ThreadingHTTPServer):
    request_queue_size = 100


@pytest.fixture(scope="module")
def bucket():
    with BucketServer(("127.0.0.1", 0), Bucket) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def installation(store, bucket, tmp_path_factory):
    settings = {
        "database_url": store.database_url.get_secret_value(),
        "namespace": store.namespace,
        "attachments": {
            "url": "s3://reports",
            "endpoint": f"http://127.0.0.1:{bucket.server_port}",
            "region": "us-east-1",
            "access_key_id": "dummy",
            "secret_access_key": "dummy",
        },
    }
    with Installation(settings, tmp_path_factory.mktemp("hanging")) as ours:
        yield ours


@pytest.fixture
def stuck(server, make_token):
    with server.client(make_token(STUCK)) as client:
        yield client


@pytest.fixture
def threads(bucket, stuck):
    bucket.hanging, bucket.released = [], threading.Event()
    with ThreadPoolExecutor(120) as pool:
        yield pool
        bucket.released.set()


@pytest.mark.parametrize(
    ("ask", "at_once"),
    [
        (lambda client, _: client.upload(b"a"), 4),
        (lambda client, _: client.upload(bytes(LARGE)), 2),
        (lambda client, number: client.submit(f"stored-{number}", STORED), 16),
    ],
    ids=["uploads", "large uploads", "lookups"],
)
def test_everything_else_goes_on(bucket, threads, stuck, api, ask, at_once):
    waiting = [threads.submit(ask, stuck, number) for number in range(40)]
    wait_until(lambda: len(bucket.hanging) >= at_once, "the store to hang")

    for size in (40_000, LARGE):
        assert stuck.submit(f"plain-{size}", {"text": "x" * size}).status_code == 202
        assert api.upload(bytes(size)).status_code == 201
    assert api.submit(email=STORED).status_code == 202
    assert api.get("/healthz").status_code == 200
    assert api.get("/console/sign-in").status_code == 200
    assert len(bucket.hanging) == at_once
    assert not any(request.done() for request in waiting)

    bucket.released.set()
    assert all(request.result().is_success for request in waiting)


def test_only_so_many_of_a_tenants_requests_wait(server, threads, stuck):
    with server.client("") as second:
        second.headers.update(stuck.headers)
        # A client has at most 100 connections.
        waiting = [threads.submit(client.upload, b"a") for client in [stuck, second] * 53]
        assert refusal(next(as_completed(waiting)).result())[:2] == (503, "busy")


def test_a_call_that_is_given_up_keeps_what_it_holds_until_it_ends():
    async def scenario():
        calls = StoreCalls("uploads", in_all=2, for_a_tenant=1, seconds=0.05)
        answered, freed = asyncio.Event(), asyncio.Event()
        async with AsyncExitStack() as held:
            held.callback(freed.set)
            with pytest.raises(StoreUnreachable):
                await calls.run(STUCK, answered.wait, held)
        with pytest.raises(Problem, match="busy"):
            await calls.run(STUCK, answered.wait)
        assert not freed.is_set()
        answered.set()
        await freed.wait()
        assert await calls.run(STUCK, answered.wait)

    asyncio.run(scenario())
