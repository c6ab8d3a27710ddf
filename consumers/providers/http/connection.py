"""One HTTP/1.1 connection, which carries one exchange at a time. llhttp reads the replies."""

import asyncio
import contextlib
from collections.abc import Sequence

import httptools
import httpx

MAX_REPLY_BYTES = 256 * 1024


class ReplyTooLarge(httpx.ReadError):
    pass


class HttpConnection(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self) -> None:
        self.reusable = True
        self.idle_since = 0.0
        self._parser = httptools.HttpResponseParser(self)
        self._reply: asyncio.Future[httpx.Response] | None = None
        self._received = 0
        self._headers: list[tuple[bytes, bytes]] = []
        self._body: list[bytes] = []
        self._ends_at_close = False

    async def exchange(self, request: Sequence[bytes], seconds: float) -> httpx.Response:
        """After any error from here, the server may have the request."""
        loop = asyncio.get_running_loop()
        self._reply = reply = loop.create_future()
        self._received = 0
        deadline = loop.call_later(seconds, self._fail, httpx.ReadTimeout, "The deadline passed")
        try:
            self._transport.writelines(request)
            return await reply
        except BaseException:
            self.close()
            raise
        finally:
            deadline.cancel()
            self._reply = None

    def close(self) -> None:
        self.reusable = False
        # What is still buffered must not go out after its deadline.
        self._transport.abort()

    # What the event loop calls.

    def connection_made(self, transport: asyncio.Transport) -> None:  # pyright: ignore
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        if self._received > MAX_REPLY_BYTES:
            self._fail(ReplyTooLarge, f"The reply is over {MAX_REPLY_BYTES} bytes")
            return
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._fail(httpx.ReadError, "The reply is not HTTP")

    def eof_received(self) -> None:
        self.reusable = False
        if self._ends_at_close:
            self.on_message_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._fail(httpx.ReadError, f"The connection was lost: {exc or 'closed by the server'}")

    # What the parser calls.

    def on_message_begin(self) -> None:
        self._headers, self._body = [], []
        if self._reply is None or self._reply.done():
            # Nobody asked, and it must not be taken for the reply to the next request.
            self.close()

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        if not self._parser.should_keep_alive():
            self.reusable = False
            names = {name.lower() for name, _ in self._headers}
            self._ends_at_close = names.isdisjoint({b"content-length", b"transfer-encoding"})

    def on_body(self, chunk: bytes) -> None:
        self._body.append(chunk)

    def on_message_complete(self) -> None:
        status = self._parser.get_status_code()
        if status >= httpx.codes.OK and self._reply is not None and not self._reply.done():
            # An early reply: the rest of this request would be read as the start of the next.
            self.reusable &= not self._transport.get_write_buffer_size()
            body = httpx.ByteStream(b"".join(self._body))
            self._reply.set_result(httpx.Response(status, headers=self._headers, stream=body))

    def _fail(self, kind: type[httpx.TransportError], message: str) -> None:
        self.close()
        if self._reply is not None:
            with contextlib.suppress(asyncio.InvalidStateError):
                self._reply.set_exception(kind(message))
