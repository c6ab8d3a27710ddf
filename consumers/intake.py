"""Notification IDs that the stream has brought and no claim has settled yet."""

import asyncio
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass

import structlog

from ..store.log_budget import LogBudget

log = structlog.get_logger()

# Debezium reads the WAL, so a record can arrive before its commit is visible to queries.
_VISIBILITY_PATIENCE_SECONDS = 2.0
_VISIBILITY_POLL_SECONDS = 0.05


@dataclass(slots=True)
class Offer:
    on_finished: list[Callable[[], None]]
    missing_since: float | None = None

    def finish(self) -> None:
        for callback in self.on_finished:
            callback()


class Intake:
    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._offers: dict[str, Offer] = {}
        self._log_budget = LogBudget(lines_per_minute=1)

    def __len__(self) -> int:
        return len(self._offers)

    def add(self, notification_id: str, offer: Offer) -> None:
        earlier = self._offers.setdefault(notification_id, offer)
        if earlier is not offer:
            earlier.on_finished += offer.on_finished
        self._wake()

    def oldest(self, most: int) -> list[str]:
        return list(itertools.islice(self._offers, most))

    def remove(self, notification_id: str) -> Offer:
        return self._offers.pop(notification_id)

    def look_again_later(self, notification_id: str) -> None:
        """For an ID that the database does not know. In the end it counts as finished."""
        offer = self.remove(notification_id)
        now = time.monotonic()
        offer.missing_since = offer.missing_since or now
        if now - offer.missing_since < _VISIBILITY_PATIENCE_SECONDS:
            loop = asyncio.get_running_loop()
            loop.call_later(_VISIBILITY_POLL_SECONDS, self.add, notification_id, offer)
            return
        if self._log_budget.allows("unknown"):
            log.warning("stream.unknown_notification", notification_id=notification_id)
        offer.finish()
