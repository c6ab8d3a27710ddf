"""The application's endpoint for status events, which verifies and counts what it takes.

It reads HTTP by itself, since a web framework would cost more CPU than the mail does.
"""

import asyncio
import base64
import secrets
from collections import Counter
from typing import Literal, Self, cast

import orjson

from sendonce.outbox.signatures import InvalidSignature, signing_keys, verify_signature
from sendonce.sandbox.checker import announcement
from sendonce.sandbox.stack.processes import LOOPBACK, free_port

from ..server_thread import ServerThread

Failure = Literal["refuse", "hang", "503"]

_TAKEN = b"HTTP/1.1 204 No Content\r\n\r\n"
_BADLY_SIGNED = b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n"
_UNAVAILABLE = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n"


class EventEndpoint:
    """A context manager."""

    def __init__(self) -> None:
        # How many different events it took, by `announcement`.
        self.taken: Counter[str] = Counter()
        self.repeated = 0
        self.badly_signed = 0
        self.turned_away = 0
        self.connections: set[asyncio.Transport] = set()
        self._port = free_port()
        secret = base64.b64encode(secrets.token_bytes(32)).decode()
        url = f"http://{LOOPBACK}:{self._port}/mail-events"
        # More at once than the default, since each round of posts costs a database call.
        self.settings = {"url": url, "secret": secret, "timeout_seconds": 2, "concurrency": 64}
        self._keys = signing_keys(secret)
        self._event_ids: set[str] = set()
        self._failure: Failure | None = None
        self._listener: asyncio.Server | None = None

    def __enter__(self) -> Self:
        self._thread = ServerThread()
        self.recover()
        return self

    def __exit__(self, *_: object) -> None:
        self.fail("refuse")
        self._thread.close()

    def fail(self, failure: Failure) -> None:
        self._thread.run(self._switch(failure))

    def recover(self) -> None:
        self._thread.run(self._switch(None))

    def answer(self, headers: dict[str, str], body: bytes) -> bytes:
        if self._failure:
            self.turned_away += 1
            return _UNAVAILABLE if self._failure == "503" else b""
        try:
            event_id = verify_signature(body, headers, self._keys)
        except InvalidSignature:
            self.badly_signed += 1
            return _BADLY_SIGNED
        if event_id in self._event_ids:
            self.repeated += 1
            return _TAKEN
        event = orjson.loads(body)
        said = event["state" if event["type"] == "message.closed" else "delivery"]
        self.taken[announcement(event["id"], event["type"], said)] += 1
        self._event_ids.add(event_id)
        return _TAKEN

    async def _switch(self, failure: Failure | None) -> None:
        self._failure = failure
        if failure != "refuse":
            self._listener = self._listener or await self._thread.loop.create_server(
                lambda: _Connection(self), LOOPBACK, self._port, backlog=1024
            )
        elif self._listener:
            self._listener.close()
            self._listener = None
            # Connections that were accepted just now take two turns of the loop to be made.
            await asyncio.sleep(0.01)
            for connection in list(self.connections):
                connection.abort()


class _Connection(asyncio.Protocol):
    def __init__(self, endpoint: EventEndpoint) -> None:
        self._endpoint = endpoint
        self._unread = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._endpoint.connections.add(self._transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._endpoint.connections.discard(self._transport)

    def data_received(self, data: bytes) -> None:
        """Workers send one request at a time on a connection, with its length."""
        self._unread += data
        head, is_whole, body = self._unread.partition(b"\r\n\r\n")
        if not is_whole:
            return
        lines = (line.partition(": ") for line in head.decode().split("\r\n")[1:])
        headers = {name.lower(): value for name, _, value in lines}
        if len(body) >= int(headers.get("content-length", 0)):
            self._unread = b""
            self._transport.write(self._endpoint.answer(headers, body))
