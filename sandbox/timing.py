"""The checker's questions about time: what started too late, too early or too fast.

Times are epoch seconds. A stamp is a time by the database's clock, and any other time is real.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

# A step of the clock is noted after it has happened, and a statement under way may not see it.
_SECONDS_OF_A_STEP = 1


class Start(NamedTuple):
    stamp: float
    notification_id: str
    tenant: str
    provider: str
    attempt_id: str  # The members of a request share it.


class ClockStep(NamedTuple):
    at: float
    ahead: float  # Of real time, in seconds, from then on.


class Hold(NamedTuple):
    """An operator's pause. None stands for all."""

    tenant: str | None
    provider: str | None
    began: float
    ended: float


class Schedule(NamedTuple):
    """Once it has been asked for, no attempt may start before `send_at`."""

    asked_at: float
    send_at: float


class Clock:
    """The database's clock. After a step back, it shows some stamps a second time."""

    def __init__(self, steps: Sequence[ClockStep]) -> None:
        steps = [ClockStep(-math.inf, 0), *steps, ClockStep(math.inf, 0)]
        self._spans = [
            (began - _SECONDS_OF_A_STEP, ended + _SECONDS_OF_A_STEP, ahead)
            for (began, ahead), (ended, _) in pairwise(steps)
        ]

    def times_of(self, stamp: float) -> list[float]:
        """When it showed this stamp, the earliest first."""
        times = ((began, stamp - ahead, ended) for began, ended, ahead in self._spans)
        return sorted(at for began, at, ended in times if began <= at <= ended) or [stamp]

    def last_before(self, stamp: float) -> float:
        """The last time at which it had not passed this stamp."""
        return max(
            min(ended, stamp - ahead)
            for began, ended, ahead in self._spans
            if began <= stamp - ahead
        )


@dataclass(frozen=True)
class Terms:
    """What the application and the operator asked for and saw, by their own records."""

    lease_seconds: float = 30
    # These five are by notification ID.
    expires_at: Mapping[str, float] = field(default_factory=dict)
    cancelled_at: Mapping[str, float] = field(default_factory=dict)  # Seen to have committed.
    revoked_at: Mapping[str, float] = field(default_factory=dict)
    denied_at: Mapping[str, float] = field(default_factory=dict)  # The first check after that.
    schedules: Mapping[str, Schedule] = field(default_factory=dict)
    # The most in a second: a tenant's mails, at its rate plus its burst, and a provider's requests.
    tenant_limits: Mapping[str, float] = field(default_factory=dict)
    provider_limits: Mapping[str, float] = field(default_factory=dict)
    # When a worker was suspended or its requests were held up on the way, and until when.
    freezes: Sequence[tuple[float, float]] = ()
    clock_steps: Sequence[ClockStep] = ()
    # How often an operator accepted the risk of a duplicate, by notification ID.
    risks_accepted: Mapping[str, int] = field(default_factory=dict)
    # Tenants that make trouble on purpose. All others are well-behaved.
    bad_neighbours: Collection[str] = ()
    holds: Sequence[Hold] = ()
    # Whether the sweep leaves new mail to Kafka.
    stream_only: bool = False

    @cached_property
    def clock(self) -> Clock:
        return Clock(self.clock_steps)


def find_stale(
    terms: Terms, starts: Iterable[Start], arrivals: Iterable[tuple[str | None, float]]
) -> set[str]:
    """`arrivals` are the mails that providers saw, as notification ID and time."""
    # An access check happens inside a lease, so a grant cannot serve a start later than this.
    grants_end = {mail: at + terms.lease_seconds for mail, at in terms.revoked_at.items()}
    withdrawn = _earliest(terms.cancelled_at, terms.denied_at, grants_end)
    expired = {mail: terms.clock.last_before(at) for mail, at in terms.expires_at.items()}
    cutoffs = _earliest(withdrawn, expired)

    started_late = {
        mail
        for stamp, mail, *_ in starts
        if stamp > terms.expires_at.get(mail, math.inf)
        or (mail in withdrawn and terms.clock.times_of(stamp)[0] > withdrawn[mail])
    }
    return started_late | {
        mail
        for mail, at in arrivals
        if mail in cutoffs and mail and at > _last_fair_arrival(terms, cutoffs[mail])
    }


def find_early(terms: Terms, starts: Iterable[Start]) -> set[str]:
    return {
        mail
        for stamp, mail, *_ in starts
        if (schedule := terms.schedules.get(mail))
        and round(stamp - schedule.send_at, 6) < 0
        and terms.clock.times_of(stamp)[0] > schedule.asked_at
    }


def find_over_budget(terms: Terms, starts: Sequence[Start]) -> set[str]:
    """The mail whose start, or whose request, was one too many for the second that ends with it."""
    requests = {_request_of(start): start for start in starts}.values()
    mails_over = _one_too_many(starts, lambda one: one.tenant, terms.tenant_limits, terms.clock)
    requests_over = _one_too_many(
        requests, lambda one: one.provider, terms.provider_limits, terms.clock
    )
    too_many = set(map(_request_of, requests_over))
    members = (start for start in starts if too_many and _request_of(start) in too_many)
    return {start.notification_id for start in (*mails_over, *members)}


def _earliest(*tables: Mapping[str, float]) -> dict[str, float]:
    earliest: dict[str, float] = {}
    for table in tables:
        for mail, at in table.items():
            earliest[mail] = min(at, earliest.get(mail, at))
    return earliest


def _request_of(start: Start) -> tuple[str, str, float]:
    return start.attempt_id, start.provider, start.stamp


def _one_too_many(
    starts: Iterable[Start],
    budget_of: Callable[[Start], str],
    limits: Mapping[str, float],
    clock: Clock,
) -> Iterator[Start]:
    spent: defaultdict[str, list[float]] = defaultdict(list)
    for start in sorted(start for start in starts if budget_of(start) in limits):
        earlier, most = spent[budget_of(start)], max(1, int(limits[budget_of(start)]))
        if _is_full(earlier, most, start.stamp):
            # A second that the clock showed twice holds the starts of two.
            showings = max(len(clock.times_of(start.stamp - back)) for back in (0, 1))
            if _is_full(earlier, most * showings, start.stamp):
                yield start
        earlier.append(start.stamp)


def _is_full(earlier: Sequence[float], most: int, stamp: float) -> bool:
    return len(earlier) >= most and round(stamp - earlier[-most], 6) < 1


def _last_fair_arrival(terms: Terms, cutoff: float) -> float:
    latest = cutoff + terms.lease_seconds
    thaws = [ended for began, ended in terms.freezes if began <= latest]
    return max([cutoff, *thaws]) + terms.lease_seconds
