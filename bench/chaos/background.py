"""Threads that outlast their own errors, since errors are what a campaign causes."""

import threading
from collections import Counter
from collections.abc import Callable
from typing import Self


class Repeating:
    """Calls `step` with a pause between calls, for as long as the context lasts."""

    def __init__(self, step: Callable[[], object], pause: float) -> None:
        self.errors: Counter[str] = Counter()
        self.successes = 0
        self._step = step
        self._pause = pause
        self._ending = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ending.set()
        self._thread.join(30)

    def _run(self) -> None:
        while not self._ending.wait(self._pause):
            try:
                self._step()
                self.successes += 1
            except Exception as error:
                kind = f"{self._step.__name__}: {type(error).__name__}"
                self.errors[kind] += 1
                if self.errors[kind] == 1:
                    first_line = str(error).partition("\n")[0]
                    print(f"        The first {kind}: {first_line:.200}", flush=True)
