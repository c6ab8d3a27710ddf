"""The part of the ledger that a lookup can see."""

import math
import time
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from operator import attrgetter
from typing import Literal

from .ledger import Accepted, Ledger

_ARRIVAL = attrgetter("at")


class Search:
    """Mail younger than `delay` seconds is not indexed yet."""

    def __init__(self, ledger: Ledger, delay: float) -> None:
        self._ledger = ledger
        self.count = bisect_right(ledger.accepted, time.time() - delay, key=_ARRIVAL)

    def rows(
        self,
        having: tuple[Literal["id", "recipient", "tag_value"], str] | None = None,
        since: float = 0,
        until: float = math.inf,
    ) -> Sequence[Accepted]:
        """Oldest first."""
        accepted = self._ledger.accepted
        start = bisect_left(accepted, since, key=_ARRIVAL)
        end = min(self.count, bisect_right(accepted, until, key=_ARRIVAL))
        if having is None:
            return accepted[start:end]
        return [accepted[one] for one in self._ledger.positions(*having) if start <= one < end]

    def between(self, start: int, end: int) -> Sequence[Accepted]:
        """That slice of `rows()`."""
        return self._ledger.accepted[start : min(end, self.count)]

    def position(self, mail_id: str) -> int | None:
        """Its place in `rows()`."""
        found = self._ledger.positions("id", mail_id)
        return found[0] if found and found[0] < self.count else None

    def with_body(self, mail_id: str) -> Accepted | None:
        return None if self.position(mail_id) is None else self._ledger.find(mail_id)
