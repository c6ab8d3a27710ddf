"""Judges a campaign that has drained, and shows the result."""

import gc
import math
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sendonce.sandbox.checker import Announcements, check
from sendonce.sandbox.stack.processes import wait_until
from sendonce.sandbox.timing import Terms

from . import evidence, recovery
from .faults import Faults
from .load import Load
from .plan import LEASE_SECONDS, Plan
from .providers import NAMES
from .queries import QUERIES
from .stage import Stage
from .tenants import BAD_NEIGHBOURS, tenant_limits
from .topic import Topic

_DOUBT_COLUMNS = {
    "arose": "In doubt",
    "repeat": "Repeat",
    "event": "Event",
    "lookup": "Lookup",
    "late_reply": "Late reply",
    "withdrawn": "Withdrawn",
    "left": "For a person",
    "left_but_sent": "Of those, sent",
}
_IN_TABLES = ("doubt", "doubt_of_bad_neighbours", "faults_by_kind", "longest_recovery", "problems")


def judge(
    plan: Plan, stage: Stage, load: Load, faults: Faults, topic: Topic, folder: Path
) -> dict[str, Any]:
    """`problems` lists each reason why the campaign failed. An error in here is one of them."""
    problems: list[str] = []
    report: dict[str, Any] = {"plan": vars(plan), "committed": 0}
    began = time.monotonic()

    @contextmanager
    def part(name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            problems.append(f"{name} failed: {error!r}")
            with (folder / "judge.log").open("a") as log:
                traceback.print_exc(file=log)

    terms, records = _terms(plan, stage, load, faults), {}
    with part("the check"), _without_collections():
        records["application"] = application = load.application(faults.losses)
        records["announcements"] = announcements = _announcements(stage)
        stand_ins = stage.providers.stand_ins.values()
        verdict = check(
            application, stage.database_url, *stand_ins, terms=terms, announcements=announcements
        )
        # Here faults are what was injected. The verdict's own are called broken.
        report |= vars(verdict) | {"faults": 0, "broken": verdict.faults.counts()}
        report["forgotten_in_failovers"] = len(application.forgotten)
        problems += [f"{count} {name}" for name, count in report["broken"].items() if count]
        with stage.connect() as connection:
            evidence.keep_broken_promises(verdict, terms, stage.providers, connection, folder)
        records.clear()
    if (folder / "judge.log").exists():
        with part("keeping the records"):
            records |= {"terms": terms, "committed_at": load.committed_at}
            evidence.keep_records(records, stage.providers, stage.database_url, folder)
    with part("counting"), _without_collections():
        report |= _counts(stage, load)
        if plan.stream_only and report["recovered_by_sweep"]:
            problems.append(f"{report['recovered_by_sweep']} recovered by the sweep")
    with part("measuring recoveries"), _without_collections():
        struck, report["failed_injections"] = faults.outcome()
        report["faults"] = len(struck)
        report["faults_by_kind"] = dict(sorted(Counter(one.kind for one in struck).items()))
        report["recovery_means"] = recovery.DEFINITION
        report["longest_recovery"] = longest = recovery.longest(struck, stage, load, topic)
        problems += [f"no recovery from {kind}" for kind, took in longest.items() if took is None]
    return report | {"seconds_to_judge": round(time.monotonic() - began), "problems": problems}


def show(report: dict[str, Any]) -> None:
    for name, value in report.items():
        if name not in _IN_TABLES:
            print(f"{name.replace('_', ' '):<24}{_in_words(value)}")
    _show_doubt("Doubt", report.get("doubt", {}))
    _show_doubt("Bad neighbours", report.get("doubt_of_bad_neighbours", {}))
    print(f"\n{'Fault':<32}{'Times':>6}{'Longest recovery, s':>22}")
    for kind, count in report.get("faults_by_kind", {}).items():
        print(f"{kind:<32}{count:>6}{report.get('longest_recovery', {}).get(kind)!s:>22}")
    print(f"\nFAILED: {'; '.join(report['problems'])}" if report["problems"] else "\nPASSED")


def _terms(plan: Plan, stage: Stage, load: Load, faults: Faults) -> Terms:
    return Terms(
        lease_seconds=LEASE_SECONDS,
        expires_at=load.expires_at,
        cancelled_at=load.cancelled_at,
        revoked_at=stage.access.revoked_at,
        denied_at=stage.access.denied_at,
        schedules=load.schedules,
        tenant_limits=tenant_limits(plan),
        provider_limits=stage.providers.limits,
        freezes=faults.freezes,
        clock_steps=faults.clock_steps,
        bad_neighbours=sorted(BAD_NEIGHBOURS),
        holds=faults.holds,
        stream_only=plan.stream_only,
    )


def _announcements(stage: Stage) -> Announcements:
    """Providers may still report. Events are owed for all that they had when none was waiting."""
    until = math.inf
    with stage.connect() as connection, suppress(TimeoutError):
        are_posted = QUERIES["events_are_posted"]
        wait_until(lambda: connection.execute(are_posted).fetchone() == (True,), "the events")
        until = time.time() - 1
    return Announcements(stage.events.taken, stage.upgraded_at or 0, until)


def _counts(stage: Stage, load: Load) -> dict[str, Any]:
    with stage.connect() as connection:
        connection.execute("SET statement_timeout = 0; SET work_mem = '512MB'; SET jit = off")
        [(recovered,)] = connection.execute(QUERIES["recovered"])
        batches = dict(connection.execute(QUERIES["batches"]).fetchall())
    stand_ins, events = stage.providers.stand_ins, stage.events
    return {
        "accepted_by": {name: stand_ins[kind].accepted_count() for kind, name in NAMES.items()},
        "resend_requests": stage.providers.resend.request_count(),
        "batches": batches,
        "status_events": {
            "taken": events.taken.total(),
            "repeated": events.repeated,
            "turned_away": events.turned_away,
            "badly_signed": events.badly_signed,
        },
        "recovered_by_sweep": recovered,
        "replayed": load.replayed,
        "cancellations": len(load.cancelled_at),
        "revocations": len(stage.access.revoked_at),
        "reschedulings": sum(schedule.asked_at > 0 for schedule in load.schedules.values()),
        "worker_starts": stage.worker_starts,
    }


@contextmanager
def _without_collections() -> Iterator[None]:
    """They would walk millions of records again and again, and find no garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _show_doubt(title: str, doubt: dict[str, Counter[str]]) -> None:
    print(f"\n{title:<16}", *_DOUBT_COLUMNS.values(), sep="  ")
    for provider, counts in doubt.items():
        cells = (f"{counts[end]:>{len(heading)}}" for end, heading in _DOUBT_COLUMNS.items())
        print(f"{provider:<16}", *cells, sep="  ")


def _in_words(value: object) -> str:
    if isinstance(value, dict):
        value = [f"{name} {count}" for name, count in value.items()]
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "none"
    return str(value)
