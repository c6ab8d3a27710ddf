"""An httpx transport on aiohttp, whose errors say whether the request can have been sent.

httpx's own pool slows to a crawl with hundreds of requests in flight. This one has no limit on
connections (callers bound their own), no retries, no redirects, no cookies and no proxy.
"""

import asyncio
import time
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import aiohttp
import httpx
from aiohttp.connector import Connection
from yarl import URL

# The request extension that sets one total deadline, from connecting to the reply's last byte.
TOTAL_SECONDS = "total_seconds"
DEFAULT_TOTAL_SECONDS = 30
MAX_REPLY_BYTES = 256 * 1024
# A request that meets the server closing an idle connection is in doubt. Node, Apache and uvicorn
# close after five seconds, and most others later.
IDLE_SECONDS = 4

# These two mean that the request was certainly not sent. After any other, it may have been.
NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout)


class ReplyTooLarge(httpx.ReadError):
    pass


@dataclass(slots=True)
class _Progress:
    deadline: float
    connected: bool = False


_progress: ContextVar[_Progress] = ContextVar("progress")


class _WatchedConnector(aiohttp.TCPConnector):
    """Notes when a request gets its connection: before that, none of it can have been written."""

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        progress = _progress.get()
        if progress.connected:
            # aiohttp is about to repeat a GET or PUT whose connection broke.
            raise aiohttp.ServerDisconnectedError
        connection = await super().connect(*args, **kwargs)
        if time.monotonic() >= progress.deadline:
            # After a stall the connection can be ready before the overdue timer has fired.
            connection.release()
            raise TimeoutError
        progress.connected = True
        return connection


class AiohttpTransport(httpx.AsyncBaseTransport):
    """Make it inside the running event loop. Replies come back whole, and not decompressed."""

    def __init__(self) -> None:
        connector = _WatchedConnector(
            limit=0, keepalive_timeout=IDLE_SECONDS, ssl=httpx.create_ssl_context()
        )
        self._session = aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None),
            headers={"Accept-Encoding": "identity"},
            auto_decompress=False,
        )

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        seconds = request.extensions.get(TOTAL_SECONDS, DEFAULT_TOTAL_SECONDS)
        progress = _Progress(deadline=time.monotonic() + seconds)
        _progress.set(progress)
        try:
            async with asyncio.timeout(seconds):
                return await self._exchange(request)
        except TimeoutError as error:
            kind = httpx.ReadTimeout if progress.connected else httpx.ConnectTimeout
            raise kind("The deadline passed", request=request) from error
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            kind = httpx.ReadError if progress.connected else httpx.ConnectError
            raise kind(f"{type(error).__name__}: {error}", request=request) from error

    async def _exchange(self, request: httpx.Request) -> httpx.Response:
        async with self._session.request(
            request.method,
            _aiohttp_url(str(request.url)),
            headers=[(name.decode(), value.decode()) for name, value in request.headers.raw],
            data=await request.aread() or None,
            allow_redirects=False,
        ) as reply:
            body = b""
            while chunk := await reply.content.readany():
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    raise ReplyTooLarge(f"The reply is over {MAX_REPLY_BYTES} bytes")
        return httpx.Response(
            reply.status, headers=reply.raw_headers, stream=httpx.ByteStream(body)
        )

    async def aclose(self) -> None:
        await self._session.close()


def raw_body(response: httpx.Response) -> bytes:
    """The body of one of this transport's replies. `aread` would unpack it past the size bound."""
    assert isinstance(response.stream, httpx.ByteStream)
    return b"".join(response.stream)


@lru_cache(maxsize=64)
def _aiohttp_url(url: str) -> URL:
    return URL(url, encoded=True)
