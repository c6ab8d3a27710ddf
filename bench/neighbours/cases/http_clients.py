"""Clients that hold the server. The good tenant's urgent mail comes over HTTP."""

import resource
import socket
from contextlib import suppress

from sendonce.sandbox.stack.processes import LOOPBACK

from ..api import OPEN_FILES, Api
from ..endings import Finding
from ..good_tenant import WINDOW_SECONDS
from ..silent_store import SilentStore
from ..stage import BAD, Stage


def stalled_clients(stage: Stage) -> None:
    """More clients than the server has files stop in the middle of their headers."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    api = _serve(stage)
    request = "POST /v1/notifications HTTP/1.1\r\nHost: sendonce\r\n"
    clients = [_connect(stage, api, request) for _ in range(OPEN_FILES + 100)]

    def were_let_go() -> Finding:
        count = sum(_answer(client) is not None for client in clients)
        return Finding(f"{count:,} of {len(clients):,} disconnected", count == len(clients))

    stage.checks.append(were_let_go)


def hanging_uploads(stage: Stage) -> None:
    """18 uploads wait for a store that hangs through the window, and then goes away."""
    store = SilentStore(stage)
    # The server's own patience would add a minute to the run.
    stage.events.append((WINDOW_SECONDS, store.close))
    api = _serve(stage, **store.settings)
    request = (
        f"POST /v1/attachments HTTP/1.1\r\nHost: sendonce\r\nSendonce-Tenant: {BAD}\r\n"
        f"Authorization: {api.authorization}\r\nContent-Length: 6\r\n\r\nreport"
    )
    clients = [_connect(stage, api, request) for _ in range(18)]

    def were_refused() -> Finding:
        count = sum(_answer(client) == b"HTTP/1.1 503" for client in clients)
        return Finding(f"{count} of {len(clients)} uploads got a 503", count == len(clients))

    stage.checks.append(were_refused)


def _serve(stage: Stage, **settings: object) -> Api:
    api = Api(stage, **settings)
    stage.good.trickle = api.trickle
    stage.workers.start()
    return api


def _connect(stage: Stage, api: Api, request: str) -> socket.socket:
    client = stage.cleanup.enter_context(socket.create_connection((LOOPBACK, api.port), 10))
    with suppress(ConnectionError):
        client.sendall(request.encode())
    client.setblocking(False)
    return client


def _answer(client: socket.socket) -> bytes | None:
    """Its protocol and status, nothing if it was cut off, or None while it waits."""
    try:
        return client.recv(len("HTTP/1.1 200"), socket.MSG_PEEK)
    except BlockingIOError:
        return None
    except ConnectionError:
        return b""


CASES = (stalled_clients, hanging_uploads)
