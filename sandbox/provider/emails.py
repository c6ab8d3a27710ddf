"""POST /emails. A mail is accepted on arrival, so a client that leaves early cannot undo it."""

import asyncio
import hashlib
import time
import uuid
from collections.abc import Mapping
from dataclasses import replace

from . import replies
from .faults import Fault, Injections, injected_refusal
from .ledger import Accepted, Ledger, LoggedRequest
from .limits import IdempotencyKeys, SlidingSecond
from .options import Options
from .replies import Reply
from .validation import Mail, read_mail
from .webhooks import Webhooks

MAX_MAIL_BYTES = 40_000_000
_STORABLE_ERRORS = (422, 500)


class Emails:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.ledger = Ledger()
        self.keys = IdempotencyKeys()
        self.injections = Injections()
        self.webhooks = Webhooks()
        self._rate = SlidingSecond()
        self._released = asyncio.Event()

    def release(self) -> None:
        """Let go of the requests that hang now."""
        self._released.set()
        self._released = asyncio.Event()

    async def post(
        self, headers: Mapping[str, str], body: bytes
    ) -> tuple[Reply | None, dict[str, str]]:
        """The reply and its rate headers. With no reply, the connection is to be cut."""
        request = LoggedRequest(
            at=time.time(),
            idempotency_key=headers.get("Idempotency-Key"),
            digest=hashlib.sha256(body).hexdigest(),
        )
        self.ledger.requests.append(request)
        api_key = _api_key(headers)
        reply = self._refuse_caller(api_key, headers.get("User-Agent"))
        rate_headers = {}
        if reply is None and self.options.rate is not None:
            admitted, rate_headers = self._rate.admit(self.options.rate)
            if not admitted:
                reply = replace(replies.RATE_LIMITED, retry_after=rate_headers["ratelimit-reset"])
        if reply is None:
            reply = await self._handle(request, api_key, body)
        request.status = reply.status if reply else None
        return reply, rate_headers

    def list_domains(self, headers: Mapping[str, str]) -> Reply:
        """GET /domains, which tries a key without sending."""
        refusal = self._refuse_caller(_api_key(headers), headers.get("User-Agent"))
        if refusal:
            # Outside sending, Resend answers an unknown key as it does a malformed one.
            return replies.MALFORMED_KEY if refusal is replies.UNKNOWN_KEY else refusal
        if self.options.send_only:
            return replies.SEND_ONLY_KEY
        return replies.success({"object": "list", "has_more": False, "data": []})

    def _refuse_caller(self, api_key: str, user_agent: str | None) -> Reply | None:
        if self.options.outage:
            return replies.HTML_503
        if not user_agent:
            return replies.NO_USER_AGENT
        if not api_key:
            return replies.MISSING_KEY
        if api_key not in self.options.api_keys:
            return replies.UNKNOWN_KEY if api_key.startswith("re_") else replies.MALFORMED_KEY
        return None

    async def _handle(self, request: LoggedRequest, api_key: str, body: bytes) -> Reply | None:
        if len(body) > MAX_MAIL_BYTES:
            return replies.TOO_LARGE
        mail = read_mail(body, self.options.refuse_example_domains)
        injection = self.injections.take(mail, request.idempotency_key)
        request.fault = fault = injection.fault if injection else None
        if fault is Fault.HANG:
            await self._released.wait()
            return None

        scope = api_key if self.options.key_scope == "api_key" else ""
        injected = injected_refusal(fault, mail) if fault else None
        reply = self._decide(request, scope, mail, body, injected)
        if fault is Fault.ACCEPT_THEN_HANG:
            await self._released.wait()
        elif latency := self._latency(mail):
            await asyncio.sleep(latency)

        if fault is Fault.ACCEPT_THEN_DROP:
            return None
        if fault is Fault.NO_ID and reply.status == 200:
            return replies.NO_ID
        if injection and injection.retry_after is not None:
            return replace(reply, retry_after=injection.retry_after)
        return reply

    def _decide(
        self, request: LoggedRequest, scope: str, mail: Mail, body: bytes, injected: Reply | None
    ) -> Reply:
        key = request.idempotency_key
        if key is not None and (recalled := self.keys.recall(scope, key, request.digest)):
            return injected or recalled
        reply = injected or mail.refusal or self._accept(request, mail, body)
        is_kept_error = self.options.store_errors and reply.status in _STORABLE_ERRORS
        if key is not None and (reply.status == 200 or is_kept_error):
            self.keys.remember(scope, key, request.digest, reply, self._latency(mail))
        return reply

    def _latency(self, mail: Mail) -> float:
        named = self.options.latencies
        own = (named[recipient] for recipient in mail.recipients if recipient in named)
        return max(own, default=self.options.latency)

    def _accept(self, request: LoggedRequest, mail: Mail, body: bytes) -> Reply:
        row = Accepted(
            id=str(uuid.uuid4()),
            notification_id=mail.notification_id,
            idempotency_key=request.idempotency_key,
            at=request.at,
            sender=mail.sender,
            to=mail.to,
            subject=mail.subject,
        )
        self.ledger.accept(row, body, self.options.max_body_bytes)
        self.webhooks.tell_of(row, mail.recipients, self.options)
        return replies.success({"id": row.id})


def _api_key(headers: Mapping[str, str]) -> str:
    return headers.get("Authorization", "").removeprefix("Bearer").strip()
