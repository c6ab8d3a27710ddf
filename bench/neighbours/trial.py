"""Runs one case at one rate, in a database of its own."""

import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from bench.rig import fresh_run, sleep_until
from sendonce.sandbox.provider.client import SandboxProvider
from sendonce.sandbox.stack.local import LocalStack
from sendonce.sandbox.stack.processes import wait_until

from .endings import ACCEPTED, Finding
from .figures import Figures, read_figures
from .good_tenant import GOOD, REFUSED, WINDOW_SECONDS, Window
from .report import MOST_URGENT_SECONDS
from .stage import QUERIES, Stage

Case = Callable[[Stage], None]

_SECONDS_TO_END = 30
_RATE_TO_END = 3000


def run_trial(
    stack: LocalStack, provider: SandboxProvider, case: Case, rate: int, batch_size: int
) -> Figures:
    # Mail in doubt is followed to its dead letter, which an hour's search would put off.
    main = {"requests_per_second": rate, "batch_size": batch_size, "proof_seconds": 1}
    with fresh_run(stack, provider, main=main) as run, ExitStack() as cleanup:
        provider.configure(max_body_bytes=0)
        stage = Stage(run, rate, Path(tempfile.mkdtemp(dir=stack.directory)), cleanup)
        case(stage)
        stage.workers.start()
        window = _measure(stage)
        return read_figures(stage, window, _finish(stage))


def _measure(stage: Stage) -> Window:
    earlier_lookups = stage.provider.lookup_count()
    window, began = Window(), time.monotonic()

    def happen(seconds: float, event: Callable[[], object]) -> None:
        sleep_until(began + seconds)
        event()

    events = [(0, stage.good.feed_backlog), *stage.events]
    with ThreadPoolExecutor(len(events)) as threads:
        under_way = [threads.submit(happen, *event) for event in events]
        window.urgent = stage.good.send_urgent()
        for event in under_way:
            event.result()
    sleep_until(began + WINDOW_SECONDS)
    window.lookups = stage.provider.lookup_count() - earlier_lookups

    stored = [mail for mail in window.urgent if not mail.startswith(REFUSED)]
    stage.endings.expect(GOOD, len(stored), ACCEPTED)
    with suppress(TimeoutError):
        wait_until(
            lambda: stage.run.value(QUERIES["accepted_among"], ids=stored) == len(stored),
            "the urgent mail",
            MOST_URGENT_SECONDS,
        )
    window.watched_until = time.time()
    return window


def _finish(stage: Stage) -> list[Finding]:
    """The good tenant's ending is worth a mention only if some of its mail was not sent."""
    stage.command("provider", "set", "main", "--rate", max(stage.rate, _RATE_TO_END))
    findings = stage.wait_for_endings(_SECONDS_TO_END)
    return [one for name, one in findings.items() if not (name == GOOD and one.holds)]
