"""Asks Kafka and Connect in the background, so that no page waits for one that is dead."""

import threading
import time

from ...connectors.settings import ConnectorSettings
from ...operations.doctor.findings import Finding
from ...operations.doctor.stream import check_stream
from ...store.settings import Names
from ...streams.settings import KafkaSettings

_FRESH_SECONDS = 5
_SHOWN_SECONDS = 60
_PATIENCE_SECONDS = 0.1


class StreamWatch:
    def __init__(
        self, names: Names, kafka: KafkaSettings | None, connector: ConnectorSettings | None
    ) -> None:
        self._names, self._kafka, self._connector = names, kafka, connector or ConnectorSettings()
        self._running = threading.Lock()
        self._answered = threading.Event()
        self._answer: tuple[float, list[Finding]] = (-float("inf"), [])

    def findings(self) -> list[Finding] | None:
        """None while there is no recent answer."""
        if self._kafka is None:
            return []
        age = time.monotonic() - self._answer[0]
        if age > _FRESH_SECONDS and self._running.acquire(blocking=False):
            if age > _SHOWN_SECONDS:
                self._answered.clear()
            threading.Thread(target=self._ask, args=[self._kafka], daemon=True).start()
        return self._answer[1] if self._answered.wait(_PATIENCE_SECONDS) else None

    def _ask(self, kafka: KafkaSettings) -> None:
        try:
            findings = check_stream(kafka, self._connector, self._names)
            self._answer = (time.monotonic(), findings)
            self._answered.set()
        finally:
            self._running.release()
