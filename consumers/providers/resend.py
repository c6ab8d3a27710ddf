"""The Resend adapter: one POST /emails, under the notification ID as its idempotency key."""

import hashlib

import httpx

from ..message import Message, Unsendable, one_line
from .contract import Outcome, Result
from .resend_reply import MAX_NOTE_CHARACTERS, read_reply
from .resend_request import request_body
from .settings import ResendSettings
from .transport import NOT_SENT, TOTAL_SECONDS, ReplyTooLarge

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

    def __init__(self, settings: ResendSettings, transport: httpx.AsyncBaseTransport) -> None:
        api_key = settings.api_key.get_secret_value()
        identity = f"resend\n{settings.base_url}\n{api_key}"
        self.fingerprint = hashlib.sha256(identity.encode()).hexdigest()[:16]
        self._transport = transport
        self._url = httpx.URL(f"{settings.base_url}/emails")
        self._headers = httpx.Headers(
            {
                "Authorization": f"Bearer {api_key}",
                "Content-Type": "application/json",
                "User-Agent": "sendonce",  # Resend refuses a request without one.
            }
        )

    async def send(self, message: Message, timeout_seconds: float) -> Result:
        try:
            request = self._request(message, timeout_seconds)
        except Unsendable as refusal:
            return Result(Outcome.PERMANENT, refusal.reason, note=refusal.note)
        try:
            response = await self._transport.handle_async_request(request)
            # Raw, because unpacking a compressed reply would undo the bound on its size.
            body = b"".join([chunk async for chunk in response.aiter_raw()])
        except httpx.TransportError as error:
            return Result(
                Outcome.TRANSIENT if isinstance(error, NOT_SENT) else Outcome.UNKNOWN,
                _FAILURE_REASONS.get(type(error), "connection_lost"),
                note=one_line(str(error)[:MAX_NOTE_CHARACTERS]),
            )
        return read_reply(response.status_code, response.headers, body)

    def _request(self, message: Message, timeout_seconds: float) -> httpx.Request:
        request = httpx.Request(
            "POST",
            self._url,
            headers=self._headers,
            content=request_body(message),
            extensions={TOTAL_SECONDS: timeout_seconds},
        )
        request.headers["Idempotency-Key"] = message.id
        return request

    async def close(self) -> None:
        await self._transport.aclose()
