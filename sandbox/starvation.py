"""The checker's question about fairness: which tenants got nothing while others were served.

A well-behaved tenant is passed over in a second in which all of this holds:

- It has mail with no `send_at` that has not had its first attempt, and no first attempt starts.
- An attempt at another tenant's mail starts, at any provider.
- Its provider is free: the latest attempt there at well-behaved mail was accepted, or was refused
  for that mail's own sake. So a bad neighbour's failures excuse nothing.
- No operator has paused it or its provider.

It is starved once it has been passed over for STARVED_SECONDS with no first attempt in between.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from .timing import Start, Terms

STARVED_SECONDS = 15
_OUTCOMES_OF_A_FREE_PROVIDER = ("accepted", "permanent")


class _Wait(NamedTuple):
    """The mail waited through each whole second from `first` to `last`."""

    first: int
    last: float
    notification_id: str


class Starvation:
    """Takes notes from the timelines, in any order, and keeps little more than a few a second."""

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._waits: defaultdict[str, list[_Wait]] = defaultdict(list)
        # By tenant and second, the provider of a first attempt.
        self._served: defaultdict[str, dict[int, str]] = defaultdict(dict)
        # By second, the tenants whose mail went.
        self._went: defaultdict[int, set[str]] = defaultdict(set)
        # By provider and second, the last start and whether it showed the provider to be free.
        self._signs: defaultdict[str, dict[int, tuple[float, bool]]] = defaultdict(dict)

    def note_wait(self, mail: str, tenant: str, since: float, until: float) -> None:
        """From its enqueue to its first attempt or its closing. `until` may be infinite."""
        if until - since >= 1 and tenant not in self._terms.bad_neighbours:
            self._waits[tenant].append(_Wait(math.ceil(since), until - 1, mail))

    def note_start(self, start: Start, via: str, is_first: bool) -> None:
        second = int(start.stamp)
        if is_first:
            self._served[start.tenant][second] = start.provider
        # Where new mail can only come through Kafka, other mail shows nothing about its chances.
        if via == "stream" or not self._terms.stream_only:
            self._went[second].add(start.tenant)

    def note_outcome(self, start: Start, outcome: str) -> None:
        if start.tenant not in self._terms.bad_neighbours:
            signs, second = self._signs[start.provider], int(start.stamp)
            sign = start.stamp, outcome in _OUTCOMES_OF_A_FREE_PROVIDER
            if second not in signs or sign > signs[second]:
                signs[second] = sign

    def judge(self) -> tuple[set[str], dict[str, int]]:
        """The oldest mail of each starvation, and the longest that each tenant was passed over."""
        starved, longest = set(), {}
        for tenant in sorted(self._waits):
            for mail, seconds in self._passed_over(tenant):
                longest[tenant] = max(seconds, longest.get(tenant, 0))
                if seconds == STARVED_SECONDS:
                    starved.add(mail)
        return starved, longest

    def _passed_over(self, tenant: str) -> Iterator[tuple[str, int]]:
        """For each such second, the oldest waiting mail and the count of seconds so far."""
        served = self._served[tenant]
        served_seconds = sorted(served)
        sign_seconds = {provider: sorted(signs) for provider, signs in self._signs.items()}

        def provider_at(second: int) -> str | None:
            """That of its next first attempt, or else of its last."""
            place = min(bisect_right(served_seconds, second), len(served_seconds) - 1)
            return served[served_seconds[place]] if served else None

        def is_free(provider: str | None, second: int) -> bool:
            seconds = sign_seconds.get(provider or "", [])
            place = bisect_right(seconds, second)
            return not place or self._signs[provider or ""][seconds[place - 1]][1]

        count, previous = 0, None
        for second, mail in self._waiting_seconds(tenant):
            if second - 1 != previous or second in served:
                count = 0
            previous, provider = second, provider_at(second)
            if (
                second not in served
                and self._went.get(second, set()) - {tenant}
                and is_free(provider, second)
                and not self._is_held(tenant, provider, second)
            ):
                count += 1
                yield mail, count

    def _waiting_seconds(self, tenant: str) -> Iterator[tuple[int, str]]:
        reached, end = 0, max(self._went, default=0)
        for first, last, mail in sorted(self._waits[tenant]):
            for second in range(max(first, reached), int(min(last, end)) + 1):
                reached = second + 1
                yield second, mail

    def _is_held(self, tenant: str, provider: str | None, second: int) -> bool:
        return any(
            hold_tenant in (None, tenant)
            and hold_provider in (None, provider)
            and any(began - 1 < at <= ended for at in self._terms.clock.times_of(second))
            for hold_tenant, hold_provider, began, ended in self._terms.holds
        )
