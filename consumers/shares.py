"""Shares a slow resource among tenants, so that only the tenant that makes it slow has to wait."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

Job = TypeVar("Job")
Answer = TypeVar("Answer")

# Mail that waits in a queue holds one of the worker's slots.
LONGEST_WAIT_SECONDS = 1.0

_SLOW_JOB_SECONDS = 0.25
# What each job leaves of its tenant's earlier average. One slow job does not make a slow tenant.
_AVERAGE_KEPT = 7 / 8
_HALF_LIFE_SECONDS = 10
_FORGOTTEN_BELOW_SECONDS = 0.001


class Unreachable(Exception):
    """The resource gave no answer, for this job or for the tenant's last one."""


class Busy(Exception):
    """The job got no place. `outcome` says whether its mail may come back at once."""

    def __init__(self, outcome: str) -> None:
        self.outcome = outcome


class _Waiter(NamedTuple):
    job: Any
    answer: asyncio.Future[Any]
    since: float


@dataclass(slots=True, eq=False)
class _Share:
    """One tenant's use of the resource."""

    queue: deque[_Waiter] = field(default_factory=deque)
    places: int = 0
    # A moving average.
    seconds_per_job: float = 0.0
    recent_seconds: float = 0.0
    # When one of its jobs last began or ended.
    moved_at: float = 0.0
    is_new: bool = True
    # Both are about its last job.
    was_quick: bool = False
    is_unreachable: bool = False


class Shares(Generic[Job, Answer]):
    """A free place goes to the tenant that holds the fewest, and then has used the least.

    `serve` gets up to `group` jobs of one tenant, and answers the first or more of them. The
    others go back in the queue. `clock` measures what they cost.
    """

    def __init__(
        self,
        serve: Callable[[list[Job]], Awaitable[Sequence[Answer]]],
        places: int,
        group: int = 1,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._serve = serve
        self._places = self._free = places
        self._reserve = (places + 2) // 4
        self._group = group
        self._clock = clock
        self._shares: dict[str, _Share] = {}
        self._waiting: dict[_Share, None] = {}
        self._turns: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._scheduler: asyncio.Task[None] | None = None
        self._halved_at = time.monotonic()
        self._slow_job_ended_at = 0.0

    def submit(self, tenant: str, job: Job) -> asyncio.Future[Answer]:
        """Fails with Busy or Unreachable, or with what `serve` raised."""
        self._forget()
        share = self._shares[tenant] = self._shares.get(tenant) or _Share()
        answer = asyncio.get_running_loop().create_future()
        share.queue.append(_Waiter(job, answer, time.monotonic()))
        self._wake_for(share)
        return answer

    async def close(self) -> None:
        tasks = [*self._turns, *filter(None, [self._scheduler])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for share in self._waiting:
            while share.queue:
                share.queue.pop().answer.cancel()

    def _wake_for(self, share: _Share) -> None:
        self._waiting[share] = None
        self._changed.set()
        if self._scheduler is None or self._scheduler.done():
            self._scheduler = asyncio.create_task(self._schedule())

    async def _schedule(self) -> None:
        while True:
            self._changed.clear()
            while ready := [share for share in self._waiting if self._may_begin(share)]:
                self._begin(min(ready, key=self._rank))
            for share in self._waiting:
                self._shorten_queue(share)
            self._waiting = {share: None for share in self._waiting if share.queue}
            if not self._waiting:
                return
            timer = asyncio.get_running_loop().call_later(
                LONGEST_WAIT_SECONDS / 10, self._changed.set
            )
            await self._changed.wait()
            timer.cancel()

    def _rank(self, share: _Share) -> tuple[int, bool, float]:
        """Quick tenants get a turn between slow jobs, or each slow newcomer would go first."""
        is_owed = share.was_quick and share.moved_at < self._slow_job_ended_at
        return share.places, not is_owed, share.recent_seconds

    def _may_begin(self, share: _Share) -> bool:
        """A job that hangs keeps its place, so some stay free for tenants that are quick."""
        if not share.queue or (share.is_new and share.places):
            return False
        is_quick = share.seconds_per_job < _SLOW_JOB_SECONDS
        return self._free > self._reserve or (is_quick and share.places < self._free)

    def _shorten_queue(self, share: _Share) -> None:
        """To what the tenant's part of the places would get through within the longest wait."""
        is_stuck = share.places and self._clock() - share.moved_at >= LONGEST_WAIT_SECONDS
        seconds = 0 if is_stuck else LONGEST_WAIT_SECONDS * self._places / len(self._waiting)
        while len(share.queue) > 1 and len(share.queue) * share.seconds_per_job >= seconds:
            _fail(share.queue.pop(), Unreachable() if share.is_unreachable else Busy("deferred"))
        while share.queue and time.monotonic() - share.queue[0].since > LONGEST_WAIT_SECONDS:
            _fail(
                share.queue.popleft(), Unreachable() if share.is_unreachable else Busy("released")
            )

    def _begin(self, share: _Share) -> None:
        taken = [share.queue.popleft() for _ in range(min(self._group, len(share.queue)))]
        if waiters := [waiter for waiter in taken if not waiter.answer.done()]:
            self._free -= 1
            share.places += 1
            share.moved_at = self._clock()
            turn = asyncio.create_task(self._take_turn(share, waiters))
            self._turns.add(turn)
            turn.add_done_callback(self._turns.discard)

    async def _take_turn(self, share: _Share, waiters: list[_Waiter]) -> None:
        began, served = self._clock(), len(waiters)
        try:
            answers = await self._serve([waiter.job for waiter in waiters])
        except asyncio.CancelledError:
            share.queue.extend(waiters)
            self._waiting[share] = None
            raise
        except Exception as error:
            share.is_unreachable = isinstance(error, Unreachable)
            for waiter in waiters:
                _fail(waiter, error)
        else:
            share.is_unreachable, served = False, len(answers)
            for waiter, answer in zip(waiters, answers, strict=False):
                if not waiter.answer.done():
                    waiter.answer.set_result(answer)
            share.queue.extendleft(reversed(waiters[served:]))

        self._free += 1
        share.places -= 1
        share.is_new, share.moved_at = False, self._clock()
        seconds, kept = share.moved_at - began, _AVERAGE_KEPT**served
        share.seconds_per_job = kept * share.seconds_per_job + (1 - kept) * seconds / served
        share.recent_seconds += seconds
        share.was_quick = seconds / served < _SLOW_JOB_SECONDS
        if not share.was_quick:
            self._slow_job_ended_at = share.moved_at
        self._wake_for(share)

    def _forget(self) -> None:
        now = time.monotonic()
        if (half_lives := (now - self._halved_at) / _HALF_LIFE_SECONDS) < 1:
            return
        self._halved_at = now
        for tenant, share in list(self._shares.items()):
            share.recent_seconds *= 0.5**half_lives
            if not (share.queue or share.places or share.recent_seconds > _FORGOTTEN_BELOW_SECONDS):
                del self._shares[tenant]


def _fail(waiter: _Waiter, error: Exception) -> None:
    if not waiter.answer.done():
        waiter.answer.set_exception(error)
