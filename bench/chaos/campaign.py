"""One campaign, from top to bottom."""

import json
import math
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from sendonce.sandbox.stack.service import Service

from .. import rig
from .background import Repeating
from .doubt import DoubtfulBatches
from .faults import Faults
from .load import Load
from .plan import Plan
from .queries import QUERIES
from .report import judge
from .stage import FAULT_QUERIES, Stage
from .topic import Topic

# How far past the plan the faults and the load may run, on a machine that cannot keep the pace.
_OVERTIME_SECONDS = 90
_OVERTIME_SHARE = 0.5


class Campaign:
    """Whatever goes wrong on the way, Ctrl-C included, the mail so far is judged."""

    def __init__(self, plan: Plan, folder: Path, cleanup: ExitStack) -> None:
        self._plan = plan
        self._folder = folder
        self._stage = Stage(plan, folder, cleanup)
        self._topic = cleanup.enter_context(closing(Topic(self._stage.stack.kafka.brokers)))
        self._faults = Faults(plan, self._stage, self._topic)
        self._load = cleanup.enter_context(closing(Load(plan, self._stage)))
        self._began = time.monotonic()
        self._phase = "running"
        self._problems: list[str] = []

    def run(self) -> dict[str, Any]:
        plan, stage, load = self._plan, self._stage, self._load
        with (
            Repeating(self._say, 15),
            Repeating(self._topic.note_progress, 0.5),
            Repeating(self._faults.repair_connector, 5),
        ):
            with Repeating(load.step, 0.15) as loading, Repeating(load.replay, 5) as replaying:
                doubting = Repeating(DoubtfulBatches(stage, load).step, 0.3)
                with doubting, self._phase_of("running"):
                    self._cause_faults()
                with self._phase_of("healing"):
                    self._heal()
            with self._phase_of("draining"):
                self._drain()
        report = {"problems": []}
        seconds = round(time.monotonic() - self._began)
        with self._phase_of("checking"):
            report = judge(plan, stage, load, self._faults, self._topic, self._folder)

        errors = loading.errors + replaying.errors + doubting.errors
        report |= {"seconds": seconds, "application_errors": errors, **self._faults.notes}
        if not replaying.successes:
            self._problems.append("no replay could be run")
        committed = report.get("committed", 0) + report.get("forgotten_in_failovers", 0)
        if committed < plan.notifications:
            self._problems.append("fewer notifications were committed than planned")
        report["problems"] += self._problems
        (self._folder / "report.json").write_text(json.dumps(report, indent=1, default=str))
        return report

    @contextmanager
    def _phase_of(self, phase: str) -> Iterator[None]:
        self._phase = phase
        with suppress(Exception):
            self._say()
        with self._noting_errors():
            yield

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        try:
            yield
        except (Exception, KeyboardInterrupt) as error:
            traceback.print_exc()
            self._problems.append(f"the campaign broke while {self._phase}: {error!r}")

    def _say(self) -> None:
        backlog = "the backlog unknown"
        with suppress(Exception):
            backlog = "{:,} open, {:,} events to post".format(*self._backlog())
        print(
            f"{time.monotonic() - self._began:4.0f} s  {self._phase}: "
            f"{len(self._load.committed_at):,} committed, "
            f"{self._stage.providers.accepted_count():,} accepted, {backlog}, "
            f"{self._faults.injected} of {self._plan.faults} faults",
            flush=True,
        )

    def _backlog(self) -> tuple[int, int]:
        with self._stage.connect() as connection:
            return connection.execute(FAULT_QUERIES["backlog"]).fetchone()

    def _cause_faults(self) -> None:
        plan = self._plan
        faulting = threading.Thread(target=self._noting_errors()(self._faults.run), daemon=True)

        def is_over() -> bool:
            is_loaded = len(self._load.committed_at) >= plan.notifications
            return not faulting.is_alive() and (is_loaded or bool(self._problems))

        with Repeating(self._stage.providers.prompt_waiting_faults, 2):
            faulting.start()
            try:
                overtime = max(_OVERTIME_SECONDS, _OVERTIME_SHARE * plan.seconds)
                _eventually(is_over, plan.seconds + overtime)
            finally:
                self._faults.ending.set()
                faulting.join(2 * _OVERTIME_SECONDS)

    def _heal(self) -> None:
        """The load goes on a little longer, so that each recovery can be measured."""
        stage, committed = self._stage, self._load.committed_at
        stage.providers.clear_faults()
        for service in (stage.stack.postgres, stage.stack.kafka, stage.stack.connect):
            _eventually(partial(_is_started, service), 60)
        # Enough to reach every partition and every tenant.
        wanted = len(committed) + 300
        _eventually(lambda: len(committed) >= wanted, 30)

    def _drain(self) -> None:
        """For as long as the backlog keeps falling."""
        least = math.inf

        def has_fallen() -> bool:
            nonlocal least
            before, least = least, min(least, sum(self._backlog()) + self._topic.lag())
            return least < before

        while not _eventually(self._is_drained, self._plan.drain_seconds):
            if not _eventually(has_fallen, 5) or least == 0:
                self._problems.append("the mail, its events or the topic did not drain")
                return

    def _is_drained(self) -> bool:
        with self._stage.connect() as connection:
            connection.execute(QUERIES["hasten_lookups"])
            if any(self._backlog()) or not connection.execute(QUERIES["is_settled"]).fetchone()[0]:
                return False
            [(position,)] = connection.execute(rig.QUERIES["wal_position"])

            # The sweep may have sent mail that the connector has yet to publish.
            def is_published() -> bool:
                return connection.execute(QUERIES["has_published"], [position]).fetchone()[0]

            return (
                _eventually(is_published, 5)
                and self._topic.lag() == 0
                and connection.execute(QUERIES["events_are_posted"]).fetchone()[0]
            )

    def keep_logs(self) -> None:
        stack = self._stage.stack
        for service in (stack.postgres, stack.kafka, stack.connect):
            self._stage.keep_log(service)


def run_campaign(plan: Plan, folder: Path) -> dict[str, Any]:
    """Leaves the logs and report.json in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as cleanup:
        campaign = Campaign(plan, folder, cleanup)
        try:
            return campaign.run()
        finally:
            campaign.keep_logs()


def _is_started(service: Service) -> bool:
    service.start()
    return service.running


def _eventually(condition: Callable[[], bool], seconds: float) -> bool:
    """An error is a no, and running out of time is for the checker to judge."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(Exception):
            if condition():
                return True
        time.sleep(0.5)
    return False
