"""The tenant that is measured: a backlog that never runs dry, and a trickle of urgent mail."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from bench.rig import SHORT, Run

from .endings import ACCEPTED, Endings

GOOD = "good"
WINDOW_SECONDS = 8
# Begins what stands for the ID of a mail whose submission failed.
REFUSED = "refused"

# Takes a count, a pace and enqueue's options. Gives the time at which each mail was handed over.
Trickle = Callable[..., dict[str, float]]

_SECONDS_OF_BACKLOG = 3


@dataclass
class Window:
    opened_at: float = field(default_factory=time.time)
    urgent: dict[str, float] = field(default_factory=dict)
    # Later arrivals say nothing of latency, since the rate and the clock are then changed.
    watched_until: float = 0
    # Searches for the neighbours' mail in doubt, which the provider counts as requests too.
    lookups: int = 0

    def holds(self, moment: float) -> bool:
        return 0 <= moment - self.opened_at < WINDOW_SECONDS


class GoodTenant:
    def __init__(self, run: Run, rate: int, endings: Endings) -> None:
        self.trickle: Trickle = run.trickle
        self.urgent_options: dict[str, Any] = {}
        self._run = run
        self._rate = rate
        self._endings = endings

    def feed_backlog(self) -> None:
        """A head start, and then as fast as the provider's limit, until there is enough."""
        rate = self._rate
        head_start = _SECONDS_OF_BACKLOG * rate
        rest = (WINDOW_SECONDS + 1) * rate - head_start
        options = {"tenant": GOOD, "correlation_id": GOOD, "email": SHORT, "batch": rate // 4}
        self._endings.expect(GOOD, head_start + rest, ACCEPTED)
        self._run.enqueue(head_start, **options)
        self._run.enqueue(rest, per_second=rate, **options)

    def send_urgent(self) -> dict[str, float]:
        # It must leave most of a low rate to the backlogs.
        per_second = min(25, 3 * self._rate // 10)
        options = {"tenant": GOOD, "correlation_id": GOOD, "policy": "urgent"}
        return self.trickle(
            per_second * WINDOW_SECONDS, per_second, **options, **self.urgent_options
        )
