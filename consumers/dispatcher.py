"""Keeps a worker's slots full, from the stream and from whatever waits in Postgres."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable

from .capacity import Capacity
from .claims import Claim, Claims
from .intake import Intake, Offer
from .leases import Lease

# Offered mail that has lacked a slot for so long is put in its queue, so that the stream moves on.
_PATIENCE_WITH_OFFERS = 0.25
_REST_AFTER_EMPTY_CLAIM = 0.01
_LONGEST_REST = 0.25
_SHORTEST_DRAIN_SECONDS = 5


class Dispatcher:
    def __init__(
        self, claims: Claims, deliver: Callable[[list[Lease]], Awaitable[None]], slots: int
    ) -> None:
        self._claims = claims
        self._deliver = deliver
        self._capacity = Capacity(slots)
        self._woken = asyncio.Event()
        self._claiming = asyncio.Lock()
        self._intake = Intake(self._woken.set)
        self._deliveries: set[asyncio.Task[None]] = set()
        self._leases: dict[str, Lease] = {}
        self._offers_stuck_since = math.inf
        self._overdue = False
        self._next_claim_at = math.inf
        self._rests_until = 0.0
        self._stopping = False
        self._drain_deadline: asyncio.Timeout | None = None

    @property
    def in_flight(self) -> int:
        return self._capacity.in_flight

    @property
    def first_lease_ends_at(self) -> float:
        return min((lease.ends_at for lease in self._leases.values()), default=math.inf)

    def offer(self, notification_id: str, finished: Callable[[], None]) -> None:
        """Take an ID from the stream. `finished` is called once an outcome for it is durable."""
        if not self._intake:
            # The claim that found nothing did not know of this mail.
            self._rests_until = 0
        self._intake.add(notification_id, Offer([finished]))

    def hear_of_work(self, *, overdue: bool, next_claim: float | None) -> None:
        """Take the sweep's word that new mail is overdue, or of when queued mail is due."""
        self._overdue |= overdue
        if next_claim is not None:
            self._next_claim_at = min(self._next_claim_at, time.monotonic() + next_claim)
        if overdue or next_claim is not None:
            self._woken.set()

    def stop(self) -> None:
        self._stopping = True
        self._woken.set()
        self._extend_drain()

    async def run(self) -> None:
        """Dispatch until stopped, then wait for the results of what is in flight.

        Raises TimeoutError if the database is still away when the last lease has run out.
        """
        try:
            async with asyncio.timeout(None) as self._drain_deadline:
                while not self._stopping:
                    if self._claim_at() <= time.monotonic():
                        await self.claim_once()
                    else:
                        await self._wait_for_work()
                await self.settle()
        finally:
            self._drain_deadline = None
            for delivery in self._deliveries:
                delivery.cancel()

    async def settle(self) -> None:
        await asyncio.gather(*self._deliveries)

    async def wait_for_mail_in_hand(self) -> None:
        """For the mail in flight, and that of a claim under way. Later mail is not awaited."""
        async with self._claiming:
            deliveries = set(self._deliveries)
        if deliveries:
            await asyncio.wait(deliveries)

    async def claim_once(self) -> int:
        """Make one claim, set its mail going, and return how much that was."""
        slots = self._capacity.slots_to_claim()
        offered = self._intake.oldest(slots)
        recover, self._overdue = self._overdue, False
        self._next_claim_at = math.inf
        began_at = time.monotonic()
        is_behind = began_at - self._offers_stuck_since > _PATIENCE_WITH_OFFERS
        in_flight = self._capacity.in_flight
        room = self._capacity.describe() | {"is_behind": is_behind}
        async with self._claiming:
            claim = await self._claims.claim(offered, recover=recover, slots=slots, room=room)
        if claim is None:
            await asyncio.sleep(10 * _REST_AFTER_EMPTY_CLAIM)
            return 0

        # Those that have started together, or must be repeated together, stay together.
        groups: dict[str, list[Lease]] = {}
        for lease in claim.leases:
            groups.setdefault(lease.batch_id or lease.id, []).append(lease)
        for group in groups.values():
            self._begin(group)
        self._settle_offers(offered, claim)
        if self._stopping:
            self._extend_drain()

        has_progressed = claim.recovered or len(claim.again) < len(offered)
        # A tenant that had its share of the slots was left out, and may have more overdue mail.
        more_overdue = claim.recovered or (recover and bool(room["full_tenants"]))
        self.hear_of_work(overdue=more_overdue, next_claim=claim.next_claim)
        # What came about while the claim ran was unknown to it.
        has_news = self._capacity.in_flight < in_flight or (self._intake and not offered)
        if not (claim.leases or has_progressed or has_news):
            self._rest(time.monotonic() - began_at, claim.next_claim)
        return len(claim.leases)

    def _rest(self, claim_seconds: float, next_claim: float | None) -> None:
        """An empty claim may have passed over many closed queues, so it is not repeated at once."""
        seconds = max(min(4 * claim_seconds, _LONGEST_REST), _REST_AFTER_EMPTY_CLAIM)
        if next_claim is not None and next_claim > 0:
            seconds = min(seconds, next_claim)
        self._rests_until = time.monotonic() + seconds

    def _extend_drain(self) -> None:
        if self._drain_deadline is not None:
            now = time.monotonic()
            remaining = max((lease.ends_at - now for lease in self._leases.values()), default=0)
            seconds = max(remaining, _SHORTEST_DRAIN_SECONDS)
            self._drain_deadline.reschedule(asyncio.get_running_loop().time() + seconds)

    def _claim_at(self) -> float:
        """When the next claim is due, as things stand."""
        if not self._capacity.has_a_slot:
            return math.inf
        wanted_at = 0 if self._intake or self._overdue else self._next_claim_at
        return max(wanted_at, self._rests_until)

    async def _wait_for_work(self) -> None:
        self._woken.clear()
        # The loop's timers count whole milliseconds, and would otherwise fire early.
        seconds = self._claim_at() - time.monotonic() + 0.001
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds if seconds < math.inf else None):
                await self._woken.wait()

    def _settle_offers(self, offered: list[str], claim: Claim) -> None:
        is_stuck = bool(offered) and offered[0] in claim.again
        stuck_since = min(self._offers_stuck_since, time.monotonic())
        self._offers_stuck_since = stuck_since if is_stuck else math.inf
        for notification_id in offered:
            if lease := self._leases.get(notification_id):
                # Our own attempt is finished only when its result is stored.
                lease.on_recorded += self._intake.remove(notification_id).on_finished
            elif notification_id in claim.missing:
                self._intake.look_again_later(notification_id)
            elif notification_id not in claim.again:
                self._intake.remove(notification_id).finish()

    def _begin(self, leases: list[Lease]) -> None:
        for lease in leases:
            self._leases[lease.id] = lease
            self._capacity.take(lease)
        delivery = asyncio.create_task(self._carry_out(leases))
        self._deliveries.add(delivery)
        delivery.add_done_callback(self._deliveries.discard)

    async def _carry_out(self, leases: list[Lease]) -> None:
        was_scarce = False
        try:
            await self._deliver(leases)
        finally:
            for lease in leases:
                if self._leases.get(lease.id) is lease:
                    del self._leases[lease.id]
                was_scarce |= self._capacity.give_back(lease)
            self._woken.set()
        first = leases[0]
        freed_budget = first.attempt_id is None and self._next_claim_at < math.inf
        if was_scarce or freed_budget or first.connections:
            self._rests_until = 0
            self.hear_of_work(overdue=False, next_claim=0)
        for lease in leases:
            for finished in lease.on_recorded:
                finished()
