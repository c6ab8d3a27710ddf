"""The life cycle that Postgres, Kafka and Connect share."""

from abc import ABC, abstractmethod
from typing import Self

from .processes import Process, StackError
from .scratch import ScratchDirectory


class Service(ABC):
    """A server with a data folder of its own. Ports and data last until `close`."""

    label: str

    def __init__(self) -> None:
        self._directory: ScratchDirectory | None = None
        self._process: Process | None = None

    def _make_directory(self) -> ScratchDirectory:
        return ScratchDirectory(self.label)

    @abstractmethod
    def _prepare(self, directory: ScratchDirectory) -> Process:
        """Fill the new folder, and return the server's process, not yet started."""

    @abstractmethod
    def _is_ready(self) -> bool: ...

    @property
    def process(self) -> Process:
        if self._process is None:
            raise StackError(f"The local {self.label} has not been started.")
        return self._process

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.running

    def log_text(self) -> str:
        return self.process.log_text()

    def launch(self) -> None:
        """Start without waiting, so that several services can come up side by side."""
        if self._process is None:
            self._directory = self._make_directory()
            try:
                self._process = self._prepare(self._directory)
            except BaseException:
                self.close()
                raise
        if not self.running:
            self._process.start()

    def wait_ready(self) -> None:
        self.process.wait_ready(self._is_ready)

    def start(self) -> None:
        """Return once it serves. Does nothing to a service that already does."""
        self.launch()
        self.wait_ready()

    def stop(self) -> None:
        """Shut down cleanly, and keep the data."""
        self.process.stop()

    def kill(self) -> None:
        """Crash, and keep the data."""
        self.process.kill()

    def close(self) -> None:
        """End the server and remove its data."""
        if self._process:
            self._process.kill()
        if self._directory:
            self._directory.remove()
        self._process = self._directory = None

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
