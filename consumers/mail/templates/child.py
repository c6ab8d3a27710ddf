"""The program that renders. It reads groups of jobs, and writes a line of JSON for each job."""

import contextlib
import gc
import json
import pickle
import signal
import sys
import time
from typing import Any

from ....outbox.model import MEGABYTE, storable
from ..message import Unsendable
from .limits import Guard, Limits, OutOfMemory, OutOfTime
from .template import PARTS, Template

# A group ends early past either, so that another tenant gets a turn and the worker has room.
_SECONDS_A_GROUP = 0.05
_BYTES_A_GROUP = MEGABYTE
# For each megabyte of the limit. Kept templates must not take the memory of the one in use.
_CHARACTERS_KEPT = 100_000

# Those of PARTS, in that order.
Sources = tuple[str | None, ...]


class Child:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._guard = Guard(limits.megabytes)
        self._templates: dict[Sources, Template] = {}

    def serve(self) -> None:
        _write({"ready": True})
        while not self._guard.has_outgrown_memory:
            self._serve_group(pickle.load(sys.stdin.buffer))

    def _serve_group(self, jobs: list[tuple[Sources, str | None]]) -> None:
        began, written = time.process_time(), 0
        for sources, data in jobs:
            written += self._answer(sources, data)
            is_long = time.process_time() - began > _SECONDS_A_GROUP or written > _BYTES_A_GROUP
            if is_long or self._guard.has_outgrown_memory:
                break
        _write({"group_seconds": time.process_time() - began})

    def _answer(self, sources: Sources, data: str | None) -> int:
        began, template = time.process_time(), self._templates.pop(sources, None)
        was_crowded = False
        try:
            template = template or self._compile(sources)
            self._templates[sources] = template
            if data is None:
                return _write({"parts": {}})
            parts = self._guard.run(self._limits.render_seconds, template.render, data)
            return _write({"parts": parts, "seconds": time.process_time() - began})
        except Unsendable as problem:
            return _write({"note": storable(problem.note)})
        except OutOfTime:
            note = self._limits.note_on_time(is_compiling=template is None)
        except (MemoryError, OutOfMemory):
            note = self._limits.note_on_memory()
            was_crowded = bool(self._templates.keys() - {sources})
            self._templates.clear()
        gc.collect()
        if was_crowded and not self._guard.has_outgrown_memory:
            # The other templates may have had the memory that it lacked.
            return self._answer(sources, data)
        return _write({"note": note, "over_limit": True})

    def _compile(self, sources: Sources) -> Template:
        weight = sum(map(_weight, [sources, *self._templates]))
        while self._templates and weight > _CHARACTERS_KEPT * self._limits.megabytes:
            least_recent = next(iter(self._templates))
            del self._templates[least_recent]
            weight -= _weight(least_recent)
            gc.collect()  # A template is full of cycles.
        named = dict(zip(PARTS, sources, strict=True))
        return self._guard.run(self._limits.compile_seconds, Template, named)


def _weight(sources: Sources) -> int:
    """In characters. A tag becomes code, which takes as much memory as a hundred of them."""
    return sum(1000 + len(source) + 100 * source.count("{") for source in sources if source)


def _write(answer: dict[str, Any]) -> int:
    # orjson crashes when memory runs out.
    written = sys.stdout.buffer.write(json.dumps(answer, ensure_ascii=False).encode() + b"\n")
    # At once, so that the parent knows which job a death belongs to.
    sys.stdout.buffer.flush()
    return written


if __name__ == "__main__":
    # A service manager signals all of a worker's processes, and its drain still needs this one.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    gc.freeze()
    with contextlib.suppress(EOFError):
        Child(pickle.load(sys.stdin.buffer)).serve()
