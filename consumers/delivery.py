"""One claimed notification, top to bottom: prepare, authorise, start, send, record."""

import time
from collections.abc import Mapping

import structlog

from .authorise import Authoriser
from .claims import Claims, Lease, Unsent
from .compose import compose
from .message import Message, Unsendable
from .providers.contract import Outcome, Provider, Result
from .settings import DeliverySettings

log = structlog.get_logger()


class Delivery:
    def __init__(
        self, claims: Claims, settings: DeliverySettings, providers: Mapping[str, Provider]
    ) -> None:
        self._claims = claims
        self._settings = settings
        self._providers = providers
        self._authoriser = Authoriser(settings.access, settings.concurrency)

    async def deliver(self, lease: Lease) -> None:
        """Return once an outcome is stored. What follows from it is decided in record.sql."""
        result = await self._attempt(lease)
        await self._claims.record(lease, result)
        # A line for each acceptance would cost more than the send, and deferrals repeat.
        if result.outcome not in (Outcome.ACCEPTED, "deferred"):
            log.info(
                "attempt.failed" if lease.attempt_id else "attempt.not_started",
                notification_id=lease.id,
                outcome=str(result.outcome),
                reason=result.reason,
            )

    async def close(self) -> None:
        await self._authoriser.close()

    async def _attempt(self, lease: Lease) -> Result | Unsent:
        message = self._prepare(lease)
        if isinstance(message, Unsent):
            return message

        # Plain mail was started by its claim.
        if lease.attempt_id is None and (refusal := await self._start(lease, message)):
            return refusal

        return await self._send(lease, message)

    def _prepare(self, lease: Lease) -> Message | Unsent:
        if lease.email is None:
            return Unsent("permanent", "content_missing")
        try:
            return compose(lease.id, lease.email)
        except Unsendable as problem:
            return Unsent("permanent", problem.reason, problem.note)
        except Exception:
            log.exception("prepare.crashed", notification_id=lease.id)
            return Unsent("permanent", "internal_error")

    async def _start(self, lease: Lease, message: Message) -> Unsent | None:
        needs_access = lease.access is not None
        if needs_access and (refusal := await self._authoriser.refusal(lease)):
            return refusal
        recipients = [box.address.lower() for box in (*message.to, *message.cc, *message.bcc)]
        findings = {"recipients": recipients, "authorised": needs_access}
        return await self._claims.start(lease, findings)

    async def _send(self, lease: Lease, message: Message) -> Result | Unsent:
        assert lease.provider is not None
        timeout = self._settings.providers[lease.provider].timeout_seconds + lease.extra_seconds
        if time.monotonic() + timeout > lease.ends_at:
            return Unsent("released", "lease_too_short")
        try:
            return await self._providers[lease.provider].send(message, timeout)
        except Exception:
            log.exception("send.crashed", notification_id=lease.id)
            return Result(Outcome.UNKNOWN, "internal_error")
