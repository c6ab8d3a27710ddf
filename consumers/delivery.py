"""One claimed notification, top to bottom: prepare, authorise, start, send, record."""

import time
from collections.abc import Mapping
from typing import Any

import structlog

from ..outbox.attachments import AttachmentStore
from .authorise import Authoriser
from .claims import Claims
from .leases import Lease, Unsent
from .mail.addresses import are_allowed
from .mail.message import Message
from .prepare import Prepared, Preparer
from .providers.contract import Outcome, Provider, Result
from .settings import DeliverySettings

log = structlog.get_logger()


class Delivery:
    def __init__(
        self,
        claims: Claims,
        settings: DeliverySettings,
        providers: Mapping[str, Provider],
        attachments: AttachmentStore | None,
    ) -> None:
        self._claims = claims
        self._settings = settings
        self._providers = providers
        self._preparer = Preparer(claims, attachments)
        self._authoriser = Authoriser(settings.access, settings.concurrency)

    async def deliver(self, lease: Lease) -> None:
        """Return once an outcome is stored. What follows from it is decided in the database."""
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
        await self._preparer.close()

    async def _attempt(self, lease: Lease) -> Result | Unsent:
        try:
            prepared = await self._preparer.prepare(lease)
        except Exception:
            log.exception("prepare.crashed", notification_id=lease.id)
            return Unsent("permanent", "internal_error")
        if isinstance(prepared, Unsent):
            return prepared

        allowed = self._settings.allowed_recipients
        if allowed is not None and not are_allowed(prepared.message.recipients, allowed):
            return Unsent("refused", "recipient_not_allowed")

        # Plain mail was started by its claim.
        if lease.attempt_id is None and (refusal := await self._start(lease, prepared)):
            return refusal

        return await self._send(lease, prepared.message)

    async def _start(self, lease: Lease, prepared: Prepared) -> Unsent | None:
        message = prepared.message
        findings: dict[str, Any] = {"recipients": message.recipients, "to_count": len(message.to)}
        if prepared.rendered:
            findings["rendered"] = prepared.rendered
        if lease.access is not None:
            if refusal := await self._authoriser.refusal(lease):
                return refusal
            findings["authorised"] = True
        refusal = await self._claims.start(lease, findings)
        if lease.withheld:
            message.withhold(lease.withheld)
        return refusal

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
