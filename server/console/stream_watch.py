"""Asks Kafka and Connect in the background, so that no page waits for one that is dead."""

import threading
import time
from collections.abc import Callable, Iterable

from ...connectors.settings import ConnectorSettings
from ...operations.doctor.findings import Finding, attempt
from ...operations.doctor.stream import check_connector, check_group
from ...store.settings import Names
from ...streams.settings import KafkaSettings

_FRESH_SECONDS = 5
_SHOWN_SECONDS = 60
_PATIENCE_SECONDS = 0.1


class _Check:
    def __init__(self, name: str, run: Callable[[], Iterable[Finding]]) -> None:
        self._name, self._run = name, run
        self._running = threading.Lock()
        self._answered = threading.Event()
        self._answer: tuple[float, list[Finding]] = (-float("inf"), [])

    def refresh(self) -> None:
        age = time.monotonic() - self._answer[0]
        if age > _FRESH_SECONDS and self._running.acquire(blocking=False):
            if age > _SHOWN_SECONDS:
                self._answered.clear()
            threading.Thread(target=self._ask, daemon=True).start()

    def findings(self, deadline: float) -> list[Finding] | None:
        answered = self._answered.wait(max(0, deadline - time.monotonic()))
        return self._answer[1] if answered else None

    def _ask(self) -> None:
        try:
            findings = attempt(self._name, self._run)
            self._answer = (time.monotonic(), findings)
            self._answered.set()
        finally:
            self._running.release()


class StreamWatch:
    def __init__(
        self, names: Names, kafka: KafkaSettings | None, connector: ConnectorSettings | None
    ) -> None:
        self._checks: dict[str, _Check] = {}
        if connector and connector.connect_url:
            self._add("connector", lambda: check_connector(connector, names, None))
        if kafka:
            self._add("group", lambda: check_group(kafka, names))

    def findings(self) -> dict[str, list[Finding] | None]:
        """For each check that the settings allow. None while there is no recent answer."""
        for check in self._checks.values():
            check.refresh()
        deadline = time.monotonic() + _PATIENCE_SECONDS
        return {name: check.findings(deadline) for name, check in self._checks.items()}

    def _add(self, name: str, run: Callable[[], Iterable[Finding]]) -> None:
        self._checks[name] = _Check(name, run)
