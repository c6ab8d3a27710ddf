"""Processes that are started again when they end, and the wall clock that each of them sees."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from glob import glob
from pathlib import Path

from sendonce.sandbox.stack.processes import Process

_LIBFAKETIME = "/usr/lib/*/faketime/libfaketimeMT.so.1"


class Supervised:
    def __init__(self) -> None:
        self.processes: list[Process] = []
        self._lock = threading.Lock()

    def start_those_ended(self) -> None:
        with self._lock:
            for process in self.processes:
                if not process.running:
                    process.start()

    @contextmanager
    def left_alone(self) -> Iterator[None]:
        with self._lock:
            yield

    def kill(self) -> None:
        for process in self.processes:
            process.kill()


def find_libfaketime() -> str | None:
    return next(iter(glob(_LIBFAKETIME)), None)


class WallClock:
    """A process with `environment` follows a step within a second. Its timers are not touched."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.set_ahead(0)
        self.environment = {
            "LD_PRELOAD": find_libfaketime() or "",
            "FAKETIME_TIMESTAMP_FILE": os.fspath(path),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            # Or a thread that waits for Python's lock would spin.
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
            "NO_FAKE_STAT": "1",
        }

    def set_ahead(self, seconds: int) -> None:
        draft = self._path.with_suffix(".draft")
        draft.write_text(f"{seconds:+d}\n")
        draft.replace(self._path)
