"""Asks the application, before each attempt, whether a mail with `access` may still be sent."""

import asyncio
import time
import uuid

import httpx
import orjson
import structlog

from ..outbox.access import signature, signing_key
from ..store.log_budget import LogBudget
from .claims import Lease, Unsent
from .providers.http.transport import TOTAL_SECONDS, HttpTransport, raw_body
from .settings import AccessSettings

log = structlog.get_logger()

# After this many calls in a row with no answer, only one is made at a time.
_SILENCES_BEFORE_PROBING = 5
_LONGEST_WAIT_FOR_A_TURN = 2.0


class Authoriser:
    """Only a clear yes sends, and only a clear no denies. Anything else means wait."""

    def __init__(self, settings: AccessSettings | None, slots: int) -> None:
        self._settings = settings
        # However slow the application is, half of the worker's slots stay free for other mail.
        self._room = asyncio.Semaphore(max(slots // 2, 1))
        self._transport = HttpTransport()
        self._turns = asyncio.Semaphore(settings.concurrency if settings else 1)
        self._calls_under_way = 0
        self._silences = 0
        self._log_budget = LogBudget(lines_per_minute=1)

    async def refusal(self, lease: Lease) -> Unsent | None:
        """None if the application allows the mail."""
        if self._settings is None:
            return self._wait("access_check_not_configured")
        if self._must_not_pile_up():
            return self._wait("access_check_unreachable")
        if self._room.locked():
            return Unsent("deferred", "access_check_busy")
        async with self._room:
            return await self._ask_in_turn(self._settings, lease)

    async def close(self) -> None:
        await self._transport.aclose()

    async def _ask_in_turn(self, settings: AccessSettings, lease: Lease) -> Unsent | None:
        try:
            async with asyncio.timeout(_LONGEST_WAIT_FOR_A_TURN):
                await self._turns.acquire()
        except TimeoutError:
            return Unsent("released", "access_check_busy")
        try:
            if self._must_not_pile_up():
                return self._wait("access_check_unreachable")
            return await self._ask(settings, lease)
        finally:
            self._turns.release()

    def _must_not_pile_up(self) -> bool:
        """Mail that waits for a silent application would take the slots of all other mail."""
        return self._silences >= _SILENCES_BEFORE_PROBING and self._calls_under_way > 0

    async def _ask(self, settings: AccessSettings, lease: Lease) -> Unsent | None:
        self._calls_under_way += 1
        try:
            response = await self._transport.handle_async_request(_request(settings, lease))
        except httpx.TransportError:
            self._silences += 1
            return self._wait("access_check_unreachable")
        finally:
            self._calls_under_way -= 1
        self._silences = 0

        # A 403 or 404 is what a proxy or a wrong URL answers, so it is no decision.
        if response.status_code != httpx.codes.OK:
            return self._wait("access_check_failed", status=response.status_code)
        match _parsed(raw_body(response)):
            case {"allow": True}:
                return None
            case {"allow": False}:
                return Unsent("denied", "access_revoked")
            case _:
                return self._wait("access_check_unreadable")

    def _wait(self, reason: str, **detail: int) -> Unsent:
        if self._log_budget.allows(reason):
            log.warning("access.undecided", reason=reason, **detail)
        return Unsent("deferred", reason)


def _request(settings: AccessSettings, lease: Lease) -> httpx.Request:
    body = orjson.dumps(
        {
            "notification_id": lease.id,
            "tenant": lease.tenant,
            # As Postgres wrote it: parsing could round a large ID to somebody else's.
            "access": orjson.Fragment(lease.access or "{}"),
        }
    )
    call_id, timestamp = str(uuid.uuid4()), str(int(time.time()))
    key = signing_key(settings.secret.get_secret_value())
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "sendonce",
        "webhook-id": call_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": signature(key, call_id, timestamp, body),
    }
    extensions = {TOTAL_SECONDS: settings.timeout_seconds}
    return httpx.Request(
        "POST", str(settings.url), headers=headers, content=body, extensions=extensions
    )


def _parsed(body: bytes) -> object:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        return None
