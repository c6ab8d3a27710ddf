"""The worker processes, and the most memory that one of them held."""

import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from sendonce.sandbox.installation import SENDONCE, Installation, has_started
from sendonce.sandbox.stack.processes import Process

WORKERS = 2

_SAMPLE_SECONDS = 0.05


class Workers:
    def __init__(self, installation: Installation) -> None:
        self.processes: list[Process] = []
        self.peak_megabytes = 0.0
        self._installation = installation
        self._done = threading.Event()
        self._sampler = threading.Thread(target=self._sample)

    def __enter__(self) -> Self:
        self._sampler.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._sampler.join()

    def launch(self, program: Sequence[str] = SENDONCE, **settings: object) -> Process:
        environment = self._installation.environment(**settings)
        worker = Process("sendonce worker", [*program, "worker"], environment)
        self._installation.processes.append(worker)
        self.processes.append(worker.start())
        return worker

    def start(self, **settings: object) -> None:
        """Launch those that are still missing, and wait for all."""
        while len(self.processes) < WORKERS:
            self.launch(**settings)
        for worker in self.processes:
            worker.wait_ready(lambda worker=worker: has_started(worker))

    def retire(self, worker: Process) -> None:
        self.processes.remove(worker)
        worker.stop()

    def _sample(self) -> None:
        while not self._done.wait(_SAMPLE_SECONDS):
            peaks = [_peak_with_children(worker.pid) for worker in list(self.processes)]
            self.peak_megabytes = max([self.peak_megabytes, *peaks])


def _peak_with_children(pid: int) -> float:
    """The sum of each living process's own peak: an upper bound, which no short spike escapes."""
    megabytes = 0.0
    with suppress(OSError):
        folder = Path(f"/proc/{pid}")
        for kilobytes in re.findall(r"VmHWM:\s*(\d+)", (folder / "status").read_text()):
            megabytes += int(kilobytes) * 1024 / 1e6
        # psutil would read every process of the machine to find the children.
        for children in folder.glob("task/*/children"):
            megabytes += sum(_peak_with_children(int(one)) for one in children.read_text().split())
    return megabytes
