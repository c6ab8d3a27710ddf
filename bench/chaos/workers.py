"""Processes that are started again when they end, and the wall clock that each of them sees."""

import os
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sendonce.sandbox.stack.processes import Process

_SOURCE = Path(__file__).with_name("wall_clock.c")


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


class WallClock:
    """The clock of the process that is given `environment()`. Its timers are not touched."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.touch()
        self.set_ahead(0)

    def environment(self) -> dict[str, str]:
        library = self._path.with_name("wall_clock.so")
        if not library.exists():
            command = ["cc", "-shared", "-fPIC", "-o", library, _SOURCE, "-ldl"]
            Process("The C compiler", command).run()
        return {"LD_PRELOAD": os.fspath(library), "WALL_CLOCK_FILE": os.fspath(self._path)}

    def set_ahead(self, seconds: int) -> None:
        # In place, since processes have the file mapped.
        with self._path.open("r+b") as file:
            file.write(struct.pack("q", seconds))
