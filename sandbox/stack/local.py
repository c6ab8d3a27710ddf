"""The whole local stack, started side by side."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from .connect import Connect
from .jars import fetch_jars
from .kafka import Kafka
from .postgres import Postgres
from .programs import find_java, find_postgres
from .scratch import ScratchDirectory


class LocalStack:
    """Postgres and, unless `kafka` is false, Kafka and Connect.

    `directory` is a private folder for the caller's own files. It goes when the stack does.
    """

    directory: Path

    def __init__(self, kafka: bool = True, progress: Callable[[str], None] | None = None) -> None:
        self.postgres = Postgres()
        self.kafka = Kafka() if kafka else None
        self.connect = Connect(self.kafka.brokers) if self.kafka else None
        self._progress = progress or (lambda _: None)
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self.directory = cleanup.enter_context(ScratchDirectory("stack")).path
            for service in (self.postgres, self.kafka, self.connect):
                if service:
                    cleanup.callback(service.close)
            self._start()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _start(self) -> None:
        if self.kafka and self.connect:
            self._fetch_what_is_missing()
            self._progress("Starting Postgres, Kafka and Kafka Connect")
            # Connect loads its plugins while the broker comes up, and then waits for it.
            self.connect.launch()
            self.kafka.launch()
        self.postgres.start()
        self._progress("Postgres is ready")
        if self.kafka and self.connect:
            self.kafka.wait_ready()
            self._progress("Kafka is ready")
            self.connect.wait_ready()
            self._progress("Kafka Connect is ready, with Debezium")

    def _fetch_what_is_missing(self) -> None:
        # A missing program is reported before the download, not after it.
        find_postgres()
        find_java()
        fetch_jars(self._progress)
