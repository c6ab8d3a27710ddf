"""What happens to one claimed notification, top to bottom: prepare, start, send, record."""

import time
from collections.abc import Mapping

import structlog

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

    async def deliver(self, lease: Lease) -> None:
        """Return once an outcome is stored. What follows from it is decided in record.sql."""
        result = await self._attempt(lease)
        await self._claims.record(lease, result)
        # Acceptance is on the timeline. A line for each would cost more than the send.
        if result.outcome != Outcome.ACCEPTED:
            log.info(
                "attempt.failed" if lease.attempt_id else "attempt.not_started",
                notification_id=lease.id,
                outcome=str(result.outcome),
                reason=result.reason,
            )

    async def _attempt(self, lease: Lease) -> Result | Unsent:
        message = self._prepare(lease)
        if isinstance(message, Unsent):
            return message

        if lease.attempt_id is None:
            recipients = [box.address.lower() for box in (*message.to, *message.cc, *message.bcc)]
            if refusal := await self._claims.start(lease, {"recipients": recipients}):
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
