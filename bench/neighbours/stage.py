"""What a case arranges: bad mail, faults, and what must be true of them in the end."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from bench.rig import SHORT, Run
from sendonce.store.queries import named_queries

from .clock import Clock
from .endings import Ending, Endings, Finding
from .good_tenant import GoodTenant
from .workers import Workers

QUERIES = named_queries(__file__, "stage")

BAD = "bad"
# The provider knows bad mail by this address. Its sender is the good tenant's too, so that
# nothing is kept apart by its domain alone.
BAD_ADDRESS = "bad@mail.example"
BAD_MAIL = SHORT | {"to": BAD_ADDRESS}


class Stage:
    def __init__(self, run: Run, rate: int, folder: Path, cleanup: ExitStack) -> None:
        self.run = run
        self.rate = rate
        self.folder = folder
        self.cleanup = cleanup
        self.provider = run.provider
        self.command = run.installation.run
        self.workers = cleanup.enter_context(Workers(run.installation))
        self.clock = Clock(run)
        self.endings = Endings(run)
        self.good = GoodTenant(run, rate, self.endings)
        # Whether the neighbour has sendable mail throughout, and so is owed half of the rate.
        self.has_rival = False
        # After the window, the clock moves by so many seconds at a time until all has ended.
        self.clock_step = 0
        # What happens so many seconds into the window.
        self.events: list[tuple[float, Callable[[], object]]] = []
        # What must hold in the end, apart from the states of the mail.
        self.checks: list[Callable[[], Finding]] = []

    def send(
        self,
        count: int,
        ending: Ending,
        *,
        at: float | None = None,
        group: str = BAD,
        tenant: str = BAD,
        email: Mapping[str, Any] = BAD_MAIL,
        **options: Any,
    ) -> None:
        """Enqueue a neighbour's mail now, or `at` so many seconds into the window."""

        def enqueue() -> None:
            self.run.enqueue(count, tenant=tenant, email=email, correlation_id=group, **options)

        self.endings.expect(group, count, ending)
        if at is None:
            enqueue()
        else:
            self.events.append((at, enqueue))

    def policy(self, *options: object) -> str:
        self.command("policy", "set", BAD, *options)
        return BAD

    def brief_policy(self) -> str:
        return self.policy("--max-attempts", 3, "--backoff", "1s", "--max-backoff", "1s")

    def results_with(self, field: str, value: str) -> int:
        return self.run.value(QUERIES["results_with"], field=field, value=value)

    def wait_for_endings(self, seconds: float) -> dict[str, Finding]:
        """Return what is found once all of it holds, or when the time is up."""
        deadline = time.monotonic() + seconds
        while True:
            findings = self.endings.findings()
            findings |= {finding.text: finding for finding in (check() for check in self.checks)}
            if all(one.holds for one in findings.values()) or time.monotonic() > deadline:
                return findings
            if self.clock_step:
                self.clock.advance(self.clock_step)
            else:
                time.sleep(0.2)
