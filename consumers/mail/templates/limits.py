"""Holds the process that renders to its limits. Time is CPU time, which no neighbour can use up."""

import importlib
import os
import resource
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from ....outbox.model import MEGABYTE

T = TypeVar("T")

# Its default action ends a process, also inside an operation that never looks for signals.
OUT_OF_TIME = signal.SIGVTALRM
GRACE_SECONDS = 0.1

_SECONDS_BETWEEN_CHECKS = 0.02


class Limits(NamedTuple):
    compile_seconds: float
    render_seconds: float
    # Beyond what the process needs to start.
    megabytes: int

    def note_on_time(self, is_compiling: bool) -> str:
        seconds = self.compile_seconds if is_compiling else self.render_seconds
        step = "compile" if is_compiling else "render"
        return f"it takes more than {seconds:g} s of CPU time to {step}"

    def note_on_memory(self) -> str:
        return f"it needs more than {self.megabytes} MB of memory"


LIMITS = Limits(compile_seconds=3, render_seconds=3, megabytes=64)


class OutOfTime(BaseException):
    """Jinja would catch an Exception in places, and go on."""


class OutOfMemory(BaseException):
    """Only where the kernel sets no limit. Elsewhere Python raises MemoryError."""


class Guard:
    """Changes the limits and signals of the whole process, for good."""

    def __init__(self, megabytes: int) -> None:
        self._parent = os.getppid()
        self._deadline: float | None = None
        # A core file would hold the mail.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        self._limit_memory(_used_bytes() + megabytes * MEGABYTE)
        signal.signal(signal.SIGPROF, self._check)
        signal.signal(OUT_OF_TIME, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF, OUT_OF_TIME])

    @property
    def has_outgrown_memory(self) -> bool:
        """A peak never falls, so the process is of no use after this."""
        return sys.platform != "linux" and _used_bytes() > self._most_bytes

    def run(self, seconds: float, step: Callable[..., T], *arguments: Any) -> T:
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds + GRACE_SECONDS)
        signal.setitimer(signal.ITIMER_PROF, _SECONDS_BETWEEN_CHECKS, _SECONDS_BETWEEN_CHECKS)
        self._deadline = time.process_time() + seconds
        try:
            result = step(*arguments)
        finally:
            self._deadline = None
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.setitimer(signal.ITIMER_PROF, 0)
        if self.has_outgrown_memory:
            raise OutOfMemory
        return result

    def load(self, module: str) -> None:
        """Imports it. Like the rest of the program, it counts against no limit."""
        if module not in sys.modules:
            limit, before = self._most_bytes, _used_bytes()
            self._limit_memory(sys.maxsize)
            importlib.import_module(module)
            self._limit_memory(limit + _used_bytes() - before)

    def _limit_memory(self, size: int) -> None:
        self._most_bytes = size
        if sys.platform == "linux":
            _, hard = resource.getrlimit(resource.RLIMIT_AS)
            size = size if hard == resource.RLIM_INFINITY else min(size, hard)
            resource.setrlimit(resource.RLIMIT_AS, (size, hard))

    def _check(self, *_: object) -> None:
        if os.getppid() != self._parent:
            os._exit(0)
        if self._deadline is not None:
            if self.has_outgrown_memory:
                raise OutOfMemory
            if time.process_time() > self._deadline:
                raise OutOfTime


def _used_bytes() -> int:
    """What the kernel limits, or else the peak so far."""
    if sys.platform == "linux":
        return int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024
