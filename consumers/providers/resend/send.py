"""The Resend adapter: one POST /emails, under the notification ID as its idempotency key."""

import hashlib

import httpx

from ...mail.message import Message, Unsendable, one_line
from ..contract import MAX_NOTE_CHARACTERS, Outcome, Result, own_refusal
from ..http.connection import ReplyTooLarge
from ..http.transport import NOT_SENT, TOTAL_SECONDS, HttpTransport, raw_body
from ..settings import ResendSettings
from .replies import read_lookup_reply, read_reply
from .request import request_body

# Resend remembers a key for 24 hours. The last one is our margin.
KEY_WINDOW_SECONDS = 23 * 3600.0

_FAILURE_REASONS: dict[type[httpx.TransportError], str] = {
    httpx.ConnectError: "connect_failed",
    httpx.ConnectTimeout: "connect_timeout",
    httpx.ReadTimeout: "timeout",
    ReplyTooLarge: "reply_too_large",
}


class ResendProvider:
    key_window_seconds = KEY_WINDOW_SECONDS

    def __init__(self, settings: ResendSettings, transport: HttpTransport) -> None:
        api_key = settings.api_key.get_secret_value()
        identity = f"resend\n{settings.base_url}\n{api_key}"
        self.fingerprint = hashlib.sha256(identity.encode()).hexdigest()[:16]
        self._transport = transport
        self._url = httpx.URL(f"{settings.base_url}/emails")
        self._lookup_url = httpx.URL(f"{settings.base_url}/domains")
        self._headers = [
            (b"Authorization", f"Bearer {api_key}".encode()),
            (b"Content-Type", b"application/json"),
            (b"User-Agent", b"sendonce"),  # Resend refuses a request without one.
        ]

    async def send(self, message: Message, timeout_seconds: float) -> Result:
        try:
            request = self._request(message, timeout_seconds)
        except Unsendable as refusal:
            return own_refusal(refusal)
        try:
            response = await self._transport.handle_async_request(request)
        except httpx.TransportError as error:
            return _failure(error)
        return read_reply(response.status_code, response.headers, raw_body(response))

    async def check(self, timeout_seconds: float) -> Result | None:
        deadline = {TOTAL_SECONDS: timeout_seconds}
        request = httpx.Request("GET", self._lookup_url, headers=self._headers, extensions=deadline)
        try:
            response = await self._transport.handle_async_request(request)
        except httpx.TransportError as error:
            return _failure(error)
        return read_lookup_reply(response.status_code, response.headers, raw_body(response))

    def _request(self, message: Message, timeout_seconds: float) -> httpx.Request:
        # With `stream`, httpx leaves Host and Content-Length to the transport, which is cheaper.
        return httpx.Request(
            "POST",
            self._url,
            headers=[*self._headers, (b"Idempotency-Key", message.id.encode())],
            stream=httpx.ByteStream(request_body(message)),
            extensions={TOTAL_SECONDS: timeout_seconds},
        )

    async def close(self) -> None:
        await self._transport.aclose()


def _failure(error: httpx.TransportError) -> Result:
    return Result(
        Outcome.TRANSIENT if isinstance(error, NOT_SENT) else Outcome.UNKNOWN,
        _FAILURE_REASONS.get(type(error), "connection_lost"),
        note=one_line(str(error)[:MAX_NOTE_CHARACTERS]),
    )
