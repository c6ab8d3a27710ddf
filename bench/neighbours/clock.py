"""Moves the database's clock, and the provider's with it."""

import time

from bench.rig import Run
from sendonce.store.queries import named_queries

MINUTE = 60
HOUR = 3600

_QUERIES = named_queries(__file__, "clock")
# More than a sweep's interval and a request, so that what fell due is tried before the next step.
_STEP_SECONDS = 0.15


class Clock:
    """The shipped clock stays until a case first moves it."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._seconds_ahead: int | None = None

    def set_ahead(self, seconds: int) -> None:
        if self._seconds_ahead is None:
            self._run.db.execute(_QUERIES["replace"])
        self._run.value(_QUERIES["set"], seconds=seconds)
        self._seconds_ahead = seconds

    def advance(self, seconds: int, steps: int = 1) -> None:
        for _ in range(steps):
            self._let_sends_finish()
            self.set_ahead((self._seconds_ahead or 0) + seconds)
            self._run.provider.advance_clock(seconds)

    def _let_sends_finish(self) -> None:
        """A step ends every lease. One that does not end by itself is taken for a dead one."""
        time.sleep(_STEP_SECONDS)
        for _ in range(10):
            if not self._run.value(_QUERIES["leased"]):
                return
            time.sleep(0.04)
