"""CPU time and memory of the processes that a benchmark involves."""

import contextlib
from collections.abc import Mapping, Sequence

import psutil

Pids = Mapping[str, Sequence[int]]


def cpu_seconds(pids: Pids) -> dict[str, float]:
    """For each name, of its processes and their children, ended ones included."""
    seconds = dict.fromkeys(pids, 0.0)
    for name, process in _processes(pids):
        with contextlib.suppress(psutil.Error):
            seconds[name] += sum(process.cpu_times()[:4])
    return seconds


def megabytes(pids: Sequence[int]) -> float:
    """Resident now, of these processes alone."""
    return sum(psutil.Process(pid).memory_info().rss for pid in pids) / 1e6


def _processes(pids: Pids) -> list[tuple[str, psutil.Process]]:
    parents = [(name, psutil.Process(pid)) for name, group in pids.items() for pid in group]
    return [(name, one) for name, parent in parents for one in (parent, *parent.children())]
