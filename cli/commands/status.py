"""`sendonce status`."""

from collections.abc import Mapping
from typing import Annotated

import typer

from ...connectors.slot import SlotStatus, in_megabytes
from ...operations.amounts import spoken
from ...operations.doctor.findings import Finding
from ...operations.health.concerns import Concern
from ...operations.health.judgement import judge
from ...operations.status import Status, count_group, read_status, slot_state
from ...store.errors import OperatorError
from ...store.schema import open_installation
from ..output import AsJson, print_fields, print_table, report, say
from ..settings import Settings, load_settings

_STYLES = {"failed": "bold red", "warning": "yellow"}
_MOST_WAITS = 10


def status(
    group: Annotated[str | None, typer.Option(help="Count one group by state instead.")] = None,
    tenant: Annotated[str | None, typer.Option(help="The group's tenant.")] = None,
    as_json: AsJson = False,
) -> None:
    if tenant is not None and group is None:
        raise OperatorError("--tenant goes with --group. For tenants, run `sendonce tenant list`.")
    settings = load_settings()
    with open_installation(settings) as connection:
        if group is None:
            findings = _ask_the_stream(settings)
            state = read_status(connection)
            concerns = judge(state, findings)
            report(vars(state) | {"concerns": concerns}, as_json, lambda _: _print(state, concerns))
        else:
            tenant = tenant or "default"
            nothing = f"The tenant {tenant} has no mail in that group."
            report(count_group(connection, group, tenant), as_json, print_fields, nothing)


def _ask_the_stream(settings: Settings) -> list[Finding]:
    if settings.kafka is None:
        return []
    from ...operations.doctor.stream import check_stream  # Its clients are slow to import.

    return check_stream(settings.kafka, settings.kafka, settings.names)


def _print(state: Status, concerns: list[Concern]) -> None:
    _print_numbers(state)
    if state.waits:
        say()
        rows = [(one.count, spoken(one.seconds), one.what) for one in state.waits[:_MOST_WAITS]]
        print_table(["Mails", "Longest wait", "Why"], rows)
    say()
    for concern in concerns:
        say(concern.detail, style=_STYLES[concern.level])
        say(f"  Fix: {concern.fix}")
    if not concerns:
        say("All is well.")


def _print_numbers(state: Status) -> None:
    backlog, workers = state.backlog, state.workers
    places = {
        "new": backlog["new"],
        "waiting for budget or paused": backlog["waiting_for_budget"],
        "scheduled or backing off": backlog["scheduled"],
    }
    queued = _listed({place: count for place, count in places.items() if count})
    last_sweep = spoken(workers["last_sweep_seconds"])
    print_fields(
        {
            "Workers": f"{workers['alive']} alive"
            + (f", last sweep {last_sweep} ago" if last_sweep else ""),
            "Queued": queued or "none",
            "Oldest sendable": spoken(backlog["oldest_actionable_seconds"]),
            "Sendable now": backlog["actionable"] or None,
            "Attempting": backlog["attempting"],
            "Awaiting proof": state.awaiting_proof or None,
            "Dead letters": _listed({row["reason"]: row["count"] for row in state.quarantine})
            or "none",
            "Closed, 24 h": _listed(state.closed_last_day) or "none",
            "Attempts, 15 min": _listed(
                {f"by {path}": count for path, count in state.recent_attempts_by_path.items()}
            ),
            "Outcomes, 15 min": _listed(state.recent_attempts_by_outcome),
            "Quarantined, 15 min": _listed(state.recent_quarantines_by_reason),
            "Retries, 15 min": _listed(
                {f"for {tenant}": n for tenant, n in state.recent_retries_by_tenant.items()}
            ),
            "Failovers, 15 min": _listed(
                {f"from {provider}": n for provider, n in state.recent_failovers.items()}
            ),
            "Bypassed stream, 15 min": state.recent_bypassing_stream,
            "Unreadable, 15 min": state.recent_unreadable_records or None,
            "Events": state.events and state.events.summary(),
            "Slot": state.slot and slot_state(state.slot),
            "Retained WAL": state.slot and _retained(state.slot),
        }
    )


def _retained(slot: SlotStatus) -> str | None:
    if slot_state(slot) in ("missing", "lost"):
        return None
    cap = ", with no cap" if slot.cap_bytes is None else f" of {in_megabytes(slot.cap_bytes)}"
    return in_megabytes(slot.retained_bytes) + cap


def _listed(counts: Mapping[str, int]) -> str:
    """`12 accepted, 1 expired`."""
    return ", ".join(f"{count:,} {label}" for label, count in counts.items())
