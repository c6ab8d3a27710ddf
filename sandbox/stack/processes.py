"""Child processes that never outlive their owner, and waiting for them."""

import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

from .scratch import ScratchDirectory

T = TypeVar("T")

LOOPBACK = "127.0.0.1"
SUPERVISOR = Path(__file__).with_name("supervisor.py")
LOG_TAIL_LINES = 30
# Below the ports of outgoing connections, one of which could take a restarting service's port.
PORTS = range(15_000, 32_000)

_ports_given: set[int] = set()


class StackError(RuntimeError):
    """A local service cannot run. The message is written for the person at the terminal."""


def free_port() -> int:
    """A loopback port that nothing listens on, and that this process has not been given before."""
    for port in random.SystemRandom().sample(PORTS, 200):
        if port not in _ports_given:
            with socket.socket() as probe, suppress(OSError):
                probe.bind((LOOPBACK, port))
                _ports_given.add(port)
                return port
    raise StackError(f"Found no free port on {LOOPBACK} between {PORTS.start} and {PORTS.stop}.")


def python_module(name: str) -> list[str]:
    """The command that runs it. -P keeps a file like email.py in the current folder out of it."""
    return [sys.executable, "-P", "-m", name]


def wait_until(condition: Callable[[], T | None], what: str, timeout: float = 30) -> T:
    """Return the first truthy result of `condition`, or raise TimeoutError naming `what`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Gave up after {timeout:g} s waiting for {what}.")
        time.sleep(0.05)
    return result


class Process:
    """A supervised program. It can be started again after it ends, and its log is appended to.

    As in `subprocess`, `env` is the whole environment. The program works in `directory`, which
    is kept until it has ended. If the owner dies the program gets `halt_signal`, then SIGKILL.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        env: Mapping[str, str] | None = None,
        log_path: Path | None = None,
        *,
        directory: ScratchDirectory | None = None,
        user: str | None = None,
        stop_signal: int = signal.SIGTERM,
        halt_signal: int = signal.SIGKILL,
    ) -> None:
        self.name = name
        self.command = command
        self.env = env
        self.log_path = log_path
        self.pid = 0
        self._directory = directory
        self._user = user
        self._stop_signal = stop_signal
        self._halt_signal = halt_signal
        self._supervisor: subprocess.Popen[bytes] | None = None
        self._exit_code: int | None = None
        self._log = (
            open(log_path, "a+b") if log_path else tempfile.TemporaryFile("a+b")  # noqa: SIM115
        )
        weakref.finalize(self, self._log.close)
        self._run_offset = 0

    @property
    def running(self) -> bool:
        return self._supervisor is not None and self._supervisor.poll() is None

    def start(self) -> Self:
        if self.running:
            raise StackError(f"{self.name} is already running.")
        self.stop()
        self.pid = 0
        self._run_offset = self._log_size()
        options = [str(int(self._halt_signal)), self._user or ""]
        self._supervisor = subprocess.Popen(
            [sys.executable, "-I", "-S", SUPERVISOR, *options, *self.command],
            env=self.env,
            cwd=self._directory.path if self._directory else None,
            pass_fds=[self._directory.in_use_fd] if self._directory else [],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            # Ctrl-C reaches only the owner, which then stops things in its own order.
            start_new_session=True,
        )
        assert self._supervisor.stdout
        reported_pid = self._supervisor.stdout.readline()
        if not reported_pid:
            self.wait()
            raise self.failure("could not be started")
        self.pid = int(reported_pid)
        return self

    def run(self, timeout: float = 120) -> None:
        """Run the program to its end, and raise with the tail of its log unless it succeeds."""
        try:
            exit_code = self.start().wait(timeout)
        except TimeoutError:
            raise self.failure(f"did not finish within {timeout:g} s") from None
        finally:
            self.kill()
        if exit_code != 0:
            raise self.failure(f"failed with exit code {exit_code}")

    def wait_ready(self, is_ready: Callable[[], object], timeout: float = 120) -> None:
        """Wait for `is_ready`. Raise with the tail of the log if the program ends or hangs."""
        try:
            wait_until(lambda: not self.running or is_ready(), self.name, timeout)
        except TimeoutError:
            raise self.failure(f"was not ready within {timeout:g} s") from None
        if not self.running:
            raise self.failure(f"exited with code {self.wait()} before it was ready")

    def wait(self, timeout: float | None = None) -> int:
        """Return the exit code (minus the signal, if one ended it), or raise TimeoutError."""
        if supervisor := self._supervisor:
            try:
                supervisor.wait(timeout)
            except subprocess.TimeoutExpired:
                raise TimeoutError(f"{self.name} still runs after {timeout:g} s.") from None
            assert supervisor.stdin
            assert supervisor.stdout
            with supervisor.stdin, supervisor.stdout:
                self._exit_code = int(supervisor.stdout.readline() or supervisor.returncode)
            self._supervisor = None
        if self._exit_code is None:
            raise StackError(f"{self.name} was never started.")
        return self._exit_code

    def send_signal(self, number: int) -> None:
        if self.running and self.pid:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def stop(self, timeout: float = 30) -> None:
        """Ask the program to end, and kill it if it has not after `timeout` seconds."""
        self._end(self._stop_signal, timeout)

    def kill(self) -> None:
        """End the program at once, as a crash would."""
        self._end(self._halt_signal, timeout=10)

    def log_text(self, *, this_run: bool = False) -> str:
        return self._log_from(self._run_offset if this_run else 0)

    def follow_log(self) -> Callable[[], str]:
        """The result reads all that is logged from now on."""
        return partial(self._log_from, self._log_size())

    def failure(self, what_happened: str) -> StackError:
        tail = "\n".join(self.log_text(this_run=True).splitlines()[-LOG_TAIL_LINES:])
        return StackError(f"{self.name} {what_happened}. The end of its log:\n{tail}")

    def _log_from(self, offset: int) -> str:
        content = os.pread(self._log.fileno(), self._log_size() - offset, offset)
        return content.decode(errors="replace")

    def _log_size(self) -> int:
        return os.fstat(self._log.fileno()).st_size

    def _end(self, number: int, timeout: float) -> None:
        if self._supervisor is None:
            return
        if not self.pid and self._supervisor.stdin:
            # Interrupted inside start(): only the supervisor knows the program's ID.
            self._supervisor.stdin.close()
        self.send_signal(number)
        self.send_signal(signal.SIGCONT)
        try:
            self.wait(timeout)
        except TimeoutError:
            self.send_signal(signal.SIGKILL)
            self.wait()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()
