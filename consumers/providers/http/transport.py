"""An httpx transport whose errors say whether the request can have been sent.

httpx's own pool slows to a crawl with hundreds of requests in flight, and a general client behind
it costs as much CPU as all the rest of a delivery. This one has no limit on connections (callers
bound their own), no retries, no redirects, no cookies and no proxy.
"""

import asyncio
import socket
import time
from collections import defaultdict, deque

import aiohappyeyeballs
import httpx

from ....store.tls import https_context
from .connection import HttpConnection

# The request extension that sets one total deadline, from connecting to the reply's last byte.
TOTAL_SECONDS = "total_seconds"
DEFAULT_TOTAL_SECONDS = 30
# A request that meets the server closing an idle connection is in doubt. Node, Apache and uvicorn
# close after five seconds, and most others later.
IDLE_SECONDS = 4

# These two mean that the request was certainly not sent. After any other, it may have been.
NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout)

_HEAD = b"%s %s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\nAccept-Encoding: identity\r\n%s\r\n"
_SECONDS_BEFORE_THE_NEXT_ADDRESS = 0.25


class HttpTransport(httpx.AsyncBaseTransport):
    """Replies come back whole, and not decompressed."""

    def __init__(self) -> None:
        self._tls = https_context()
        self._idle = defaultdict[tuple[str, bytes], deque[HttpConnection]](deque)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url = request.url
        netloc, body = url.netloc, await request.aread()
        head = _HEAD % (request.method.encode(), url.raw_path, netloc, len(body), _fields(request))

        seconds = request.extensions.get(TOTAL_SECONDS, DEFAULT_TOTAL_SECONDS)
        deadline = time.monotonic() + seconds
        idle = self._idle[url.scheme, netloc]
        connection = _most_recent(idle) or await self._connect(url, seconds)
        try:
            # After a stall the connection can be ready before the overdue timer has fired.
            if (remaining := deadline - time.monotonic()) <= 0:
                raise httpx.ConnectTimeout("The deadline passed")
            if not connection.reusable:
                raise httpx.ConnectError("The server closed the connection at once")
            return await connection.exchange((head, body), remaining)
        finally:
            if connection.reusable:
                connection.idle_since = time.monotonic()
                idle.append(connection)
            else:
                connection.close()

    async def aclose(self) -> None:
        for idle in self._idle.values():
            while idle:
                idle.pop().close()

    async def _connect(self, url: httpx.URL, seconds: float) -> HttpConnection:
        loop = asyncio.get_running_loop()
        host, secure = url.raw_host.decode(), url.scheme == "https"
        port = url.port or (443 if secure else 80)
        try:
            async with asyncio.timeout(seconds):
                addresses = await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM)
                connected = await aiohappyeyeballs.start_connection(
                    addresses, happy_eyeballs_delay=_SECONDS_BEFORE_THE_NEXT_ADDRESS
                )
                _, connection = await loop.create_connection(
                    HttpConnection,
                    sock=connected,
                    ssl=self._tls if secure else None,
                    server_hostname=host if secure else None,
                )
        except TimeoutError as error:
            raise httpx.ConnectTimeout("The deadline passed") from error
        except OSError as error:
            raise httpx.ConnectError(f"{type(error).__name__}: {error}") from error
        return connection


def raw_body(response: httpx.Response) -> bytes:
    """The body of one of this transport's replies. `aread` would unpack it past the size bound."""
    assert isinstance(response.stream, httpx.ByteStream)
    return b"".join(response.stream)


def _fields(request: httpx.Request) -> bytes:
    fields = [
        b"%s: %s\r\n" % (name, value)
        for name, value in request.headers.raw
        if name.lower() not in (b"host", b"content-length")
    ]
    joined = b"".join(fields)
    if not len(fields) == joined.count(b"\r") == joined.count(b"\n"):
        raise ValueError("A header holds a line break")
    return joined


def _most_recent(idle: deque[HttpConnection]) -> HttpConnection | None:
    too_old = time.monotonic() - IDLE_SECONDS
    while idle and idle[0].idle_since < too_old:
        idle.popleft().close()
    while idle:
        if (connection := idle.pop()).reusable:
            return connection
    return None
