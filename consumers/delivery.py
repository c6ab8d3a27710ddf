"""Claimed mail, top to bottom: prepare, authorise, start, send, record."""

import asyncio
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import structlog

from ..outbox.attachments import AttachmentStore
from .authorise import Authoriser
from .claims import Claims
from .leases import Lease, Unsent
from .mail.addresses import are_allowed
from .mail.message import Message
from .prepare import Prepared, Preparer
from .providers.contract import Outcome, Result
from .settings import AccessSettings, DeliverySettings

if TYPE_CHECKING:
    from .tracing import Spans

log = structlog.get_logger()

# As in mail/start.sql: a request gets a second more for so many bytes.
_BYTES_PER_EXTRA_SECOND = 250_000

# A mail whose attempt has started, and what to send or why nothing can be.
Member = tuple[Lease, Message | Unsent]
Ended = tuple[Lease, Result | Unsent]


class Delivery:
    def __init__(
        self,
        claims: Claims,
        settings: DeliverySettings,
        attachments: AttachmentStore | None,
        spans: "Spans | None" = None,
    ) -> None:
        self._spans = spans
        self._claims = claims
        self._settings = settings
        self._preparer = Preparer(claims, attachments)
        self._authoriser = Authoriser(settings.access, settings.concurrency)
        # By attempt: the members that have come so far, and what they wait on.
        self._gathering: dict[str | None, tuple[list[Member], asyncio.Future[None]]] = {}

    async def deliver(self, leases: list[Lease]) -> None:
        """Takes one mail or one batch, and returns once its outcomes are stored.

        What follows from them is decided in the database.
        """
        # Plain mail was started by its claim.
        if leases[0].attempt_id:
            await self._attempt(await self.compose(leases))
            return
        began_ns = time.time_ns()
        outcomes = await self.start(leases)
        if unstarted := [(one, why) for one, why in outcomes if isinstance(why, Unsent)]:
            await self._record(unstarted, began_ns)
        if started := [member for member in outcomes if isinstance(member[1], Message)]:
            await self._join(started)

    def adopt(self, access: AccessSettings | None, attachments: AttachmentStore | None) -> None:
        """Calls and fetches that are under way end as they began."""
        self._authoriser.settings = access
        self._preparer.store = attachments

    async def close(self) -> None:
        await self._authoriser.close()
        await self._preparer.close()

    async def compose(self, leases: list[Lease]) -> list[Member]:
        """For mail that has started, and so waits for nothing but its content."""
        if any(lease.email is None for lease in leases):
            await self._preparer.load(leases)
        members: list[Member] = []
        for lease in leases:
            prepared = await self._prepare(lease)
            members.append((lease, prepared if isinstance(prepared, Unsent) else prepared.message))
        return members

    async def start(self, leases: list[Lease]) -> list[Member]:
        """Prepare and authorise them all, and only then start them, so that they stay together."""
        if len(leases) == 1:
            return [await self._start(leases[0], await self._make_ready(leases[0]))]
        ready = await asyncio.gather(*map(self._make_ready, leases))
        return await asyncio.gather(*map(self._start, leases, ready))

    async def send(self, members: list[Member]) -> list[Ended]:
        """Make the one request of an attempt."""
        ended: list[Ended] = []
        leases: list[Lease] = []
        messages: list[Message] = []
        # By ID, so that a repeat has the same order.
        for lease, mail in sorted(members, key=lambda member: member[0].id):
            if isinstance(mail, Unsent):
                ended.append((lease, mail))
            else:
                leases.append(lease)
                messages.append(mail)
        if leases:
            ended += zip(leases, await self._request(leases, messages), strict=True)
        return ended

    async def _prepare(self, lease: Lease) -> Prepared | Unsent:
        try:
            prepared = await self._preparer.prepare(lease)
        except Exception:
            log.exception("prepare.crashed", notification_id=lease.id)
            return Unsent("permanent", "internal_error")
        allowed = self._settings.allowed_recipients
        if allowed is None or isinstance(prepared, Unsent):
            return prepared
        if not are_allowed(prepared.message.recipients, allowed):
            return Unsent("refused", "recipient_not_allowed")
        return prepared

    async def _make_ready(self, lease: Lease) -> Prepared | Unsent:
        prepared = await self._prepare(lease)
        if lease.access is None or isinstance(prepared, Unsent):
            return prepared
        return await self._authoriser.refusal(lease) or prepared

    async def _start(self, lease: Lease, prepared: Prepared | Unsent) -> Member:
        if isinstance(prepared, Unsent):
            return lease, prepared
        message = prepared.message
        findings: dict[str, Any] = {"recipients": message.recipients, "to_count": len(message.to)}
        if prepared.rendered:
            findings["more_bytes"] = sum(map(len, prepared.rendered.values()))
        if prepared.has_other_spellings:
            findings["has_other_spellings"] = True
        if lease.access is not None:
            findings["authorised"] = True
        refusal = await self._claims.start(lease, findings, prepared.rendered)
        if lease.withheld:
            message.withhold(lease.withheld)
        return lease, refusal or message

    async def _join(self, members: list[Member]) -> None:
        """One start can put mail of several deliveries in a batch. The last of them sends it."""
        first = members[0][0]
        if first.attempt_id not in self._gathering:
            self._gathering[first.attempt_id] = [], asyncio.get_running_loop().create_future()
        gathered, finished = self._gathering[first.attempt_id]
        gathered += members
        if len(gathered) < first.batch_size:
            await finished
            return
        del self._gathering[first.attempt_id]
        try:
            await self._attempt(gathered)
            finished.set_result(None)
        finally:
            finished.cancel()

    async def _attempt(self, members: list[Member]) -> None:
        began_ns = time.time_ns()
        await self._record(await self.send(members), began_ns)

    async def _request(
        self, leases: list[Lease], messages: list[Message]
    ) -> Sequence[Result | Unsent]:
        first = leases[0]
        assert first.provider is not None
        provider = first.providers.by_name[first.provider]
        adapter, timeout = provider.adapter, provider.settings.timeout_seconds
        # Members started together, so their leases differ only by their own extra seconds.
        left = first.ends_at - first.extra_seconds - time.monotonic()
        if timeout > left:
            return [Unsent("released", "lease_too_short")] * len(leases)
        try:
            if first.batch_id is None:
                return [await adapter.send(messages[0], timeout + first.extra_seconds)]
            timeout += sum(lease.size for lease in leases) // _BYTES_PER_EXTRA_SECOND
            return await adapter.send_batch(first.batch_id, messages, min(timeout, left))
        except Exception:
            log.exception("send.crashed", notification_id=first.id)
            return [Result(Outcome.UNKNOWN, "internal_error")] * len(leases)

    async def _record(self, ended: Sequence[Ended], began_ns: int) -> None:
        ended_ns = time.time_ns()
        await self._claims.record(ended)
        if self._spans:
            self._spans.add_outcomes(ended, began_ns, ended_ns)
        for lease, result in ended:
            # A line for each acceptance would cost more than the send, and deferrals repeat.
            if result.outcome not in (Outcome.ACCEPTED, "deferred"):
                log.info(
                    "attempt.failed" if lease.attempt_id else "attempt.not_started",
                    notification_id=lease.id,
                    outcome=str(result.outcome),
                    reason=result.reason,
                )
