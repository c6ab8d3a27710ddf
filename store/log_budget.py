"""Keeps a lasting trouble from flooding the log."""

import time
from collections.abc import Hashable


class LogBudget:
    """Allows each subject one line a minute, and only so many lines in all."""

    def __init__(self, lines_per_minute: int) -> None:
        self._lines = lines_per_minute
        self._subjects: set[Hashable] = set()
        self._renews_at = 0.0

    def allows(self, subject: Hashable) -> bool:
        now = time.monotonic()
        if now >= self._renews_at:
            self._subjects.clear()
            self._renews_at = now + 60
        if subject in self._subjects or len(self._subjects) >= self._lines:
            return False
        self._subjects.add(subject)
        return True
