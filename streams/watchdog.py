"""Tells a worker that has stopped consuming from one that has a good reason to be quiet."""

from dataclasses import dataclass


class StreamStalled(Exception):
    """The broker is healthy and this worker no longer consumes. It needs a new agent."""


@dataclass(frozen=True)
class Observation:
    at: float
    joined: bool
    commits_failing: bool
    received: int
    # Delivery holds records or is draining, so nothing new is expected.
    busy: bool
    # On this worker's own partitions.
    lag: int


class Watchdog:
    """Give it what is seen while the broker is healthy, and `reset` when it is not."""

    def __init__(self, tolerated_seconds: float) -> None:
        self._tolerated_seconds = tolerated_seconds
        self._previous: Observation | None = None
        self._symptoms: dict[str, Observation] = {}

    def reset(self) -> None:
        self._previous = None
        self._symptoms.clear()

    def check(self, now: Observation) -> None:
        previous, self._previous = self._previous, now
        if self._lasting("outside", now, not now.joined):
            raise StreamStalled("it is not a member of its consumer group")
        if self._lasting("uncommitted", now, now.commits_failing):
            raise StreamStalled("it cannot commit offsets")
        if previous is None:
            return
        quiet = now.received == previous.received and not now.busy
        behind = "not_receiving" in self._symptoms or now.lag > previous.lag
        # Lag that grew only once may be a transaction marker, which no consumer receives.
        first = self._lasting("not_receiving", now, quiet and behind)
        if first and now.lag > first.lag:
            raise StreamStalled("records wait in its partitions and none arrives")

    def _lasting(self, symptom: str, now: Observation, present: bool) -> Observation | None:
        """The observation with which a symptom began, once it has gone on for too long."""
        if not present:
            self._symptoms.pop(symptom, None)
            return None
        first = self._symptoms.setdefault(symptom, now)
        return first if now.at - first.at >= self._tolerated_seconds else None
