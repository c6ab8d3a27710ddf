"""What each fault is given, and where it notes what the checker must know."""

import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from sendonce.sandbox.installation import has_started
from sendonce.sandbox.stack.processes import Process
from sendonce.sandbox.timing import ClockStep

from .stage import Stage
from .topic import Topic

T = TypeVar("T")


class NotSeen(RuntimeError):
    """A fault left no trace, so it is not counted."""


@dataclass
class Scene:
    stage: Stage
    topic: Topic
    dice: random.Random
    # From when to when a request could be held up between a worker and a provider.
    freezes: list[tuple[float, float]] = field(default_factory=list)
    # From when to when commits could be lost.
    losses: list[tuple[float, float]] = field(default_factory=list)
    clock_steps: list[ClockStep] = field(default_factory=list)
    # What the upgrade and each failover met, for the report.
    notes: dict[str, Any] = field(default_factory=dict)
    # A rewind keeps every worker down, and would wait for a broker that is down too.
    broker: threading.Lock = field(default_factory=threading.Lock)
    # Held to end or freeze workers, and while they must witness a failover.
    witnesses: threading.Lock = field(default_factory=threading.Lock)
    # Held while the database's clock is wrong, which `setup` would put right.
    schema: threading.Lock = field(default_factory=threading.Lock)

    def working_workers(self) -> list[Process]:
        working = [one for one in self.stage.workers if one.running and has_started(one)]
        if not working:
            raise NotSeen("No worker is running.")
        return working

    def lasts(self, shortest: float, longest: float) -> None:
        time.sleep(self.dice.uniform(shortest, longest))


def insist(action: Callable[[], T], seconds: float) -> T:
    """Another lane's fault may be in the way for a while."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return action()
        except Exception:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.5)
