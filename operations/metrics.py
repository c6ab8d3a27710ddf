"""`Status` as Prometheus gauges. Every worker reports the same values, so take their max()."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import get_args

from prometheus_client.core import GaugeMetricFamily

from ..connectors.slot import SlotStatus
from .health.judgement import judge
from .health.waits import PLACES
from .status import EventBacklog, SlotState, Status, slot_state

_MOST_TENANTS = 5


@dataclass(frozen=True)
class _Gauge:
    name: str
    meaning: str
    # One number, or a number for each value of the labels.
    values: float | Mapping[str, float] | Mapping[tuple[str, ...], float]
    labels: list[str] = field(default_factory=list)


def status_metrics(namespace: str, status: Status | None) -> Iterator[GaugeMetricFamily]:
    """With no status, only the gauge that says so: a stale or zero value would mislead."""
    meaning = "1 if the database gave its status. At 0, the installation's other gauges are absent."
    gauges = [_Gauge("status_up", meaning, status is not None)]
    if status:
        gauges += [*_backlog(status), *_failures(status), *_pauses(status), *_stream(status)]
        gauges += [_concerns(status)]
        gauges += _events(status.events) if status.events else ()
    for gauge in gauges:
        labels = ["installation", *gauge.labels]
        family = GaugeMetricFamily(f"sendonce_{gauge.name}", gauge.meaning, labels=labels)
        values = gauge.values if isinstance(gauge.values, Mapping) else {(): gauge.values}
        for key, value in values.items():
            family.add_metric([namespace, *([key] if isinstance(key, str) else key)], value)
        yield family


def _concerns(status: Status) -> _Gauge:
    """Sender domains and workers are left unnamed: `status` names them."""
    labels = ["cause", "level", "scope", "priority", "provider", "tenant", "reason"]
    found: dict[tuple[str, ...], float] = {}
    for one in judge(status):
        tenant = one.name if one.scope == "tenant" else None
        values = (one.cause, one.level, one.scope, one.late, one.provider, tenant, one.reason)
        found[tuple(value or "" for value in values)] = 1
    meaning = (
        "1 for each concern that `sendonce status` lists, up to five of a cause. The label "
        "priority is the highest at which mail is late for it."
    )
    return _Gauge("concern", meaning, found, labels)


def _backlog(status: Status) -> Iterator[_Gauge]:
    backlog, last_sweep = status.backlog, status.workers["last_sweep_seconds"]
    places = {place: backlog[place] for place in PLACES}
    places["awaiting_proof"] = status.awaiting_proof
    ages = {name: age or 0 for name, age in backlog["oldest_actionable_by_priority"].items()}
    yield _Gauge(
        "open_mail",
        "Mail that is not closed. The place scheduled includes mail that waits for a retry, and "
        "waiting_for_budget includes paused mail.",
        places,
        ["place"],
    )
    yield _Gauge(
        "actionable_mail",
        "Mail that could be sent now: it is due and has a provider, and no pause, daily cap or "
        "tenant's rate holds it.",
        backlog["actionable"],
    )
    yield _Gauge(
        "oldest_actionable_seconds",
        "The longest wait of mail that could be sent now.",
        ages,
        ["priority"],
    )
    yield _Gauge("workers", "Workers that swept in the last 15 seconds.", status.workers["alive"])
    yield _Gauge(
        "last_sweep_seconds",
        "Time since any worker swept.",
        math.inf if last_sweep is None else last_sweep,
    )
    yield _Gauge(
        "closed_last_day",
        "Mail closed in 24 hours. A dead letter counts again when it closes after a decision.",
        status.closed_last_day,
        ["state"],
    )
    yield _Gauge(
        "recent_attempts",
        "Attempts in 15 minutes. First attempts at mail that Kafka brought count as stream, and "
        "all others as sweep.",
        status.recent_attempts_by_path,
        ["via"],
    )


def _failures(status: Status) -> Iterator[_Gauge]:
    for name, column, meaning in (
        ("quarantined_mail", "count", "Dead letters that wait for a decision."),
        ("oldest_quarantined_seconds", "oldest_seconds", "The age of the oldest dead letter."),
    ):
        by_reason = {row["reason"]: row[column] for row in status.quarantine}
        yield _Gauge(name, meaning, by_reason, ["reason"])
    quarantines, outcomes = status.recent_quarantines_by_reason, status.recent_attempts_by_outcome
    retries = dict(itertools.islice(status.recent_retries_by_tenant.items(), _MOST_TENANTS))
    reached = {"bounced": 0, "complained": 0} | status.deliveries_last_day
    yield _Gauge("deliveries_last_day", "Recipients' new statuses in a day.", reached, ["status"])
    unsent = {(row["status"], row["reason"]): row["count"] for row in status.provider_failures}
    yield _Gauge(
        "provider_failures",
        "Recipients in a day to whom the provider did not send accepted mail, until it is resent.",
        unsent or {("failed", "unspecified"): 0},
        ["status", "reason"],
    )
    yield _Gauge(
        "recent_quarantines",
        "New dead letters in 15 minutes, for the top ten reasons.",
        quarantines,
        ["reason"],
    )
    yield _Gauge("recent_outcomes", "Results of attempts in 15 minutes.", outcomes, ["outcome"])
    yield _Gauge("recent_retries", "Retries in 15 minutes, top five tenants.", retries, ["tenant"])


def _pauses(status: Status) -> Iterator[_Gauge]:
    # Sender domains are unbounded, so their pauses are taken together.
    longest: dict[tuple[str, ...], float] = defaultdict(float)
    by_operator: dict[str, float] = {}
    for pause in status.pauses:
        if pause["reason"] == "paused_by_operator":
            by_operator[pause["provider"]] = 1
            continue
        scope = "domain" if pause["sender_domain"] else "provider"
        key = (pause["provider"], scope, pause["reason"])
        longest[key] = max(longest[key], pause["seconds"])
    yield _Gauge(
        "provider_paused_seconds",
        "How long failures have kept a provider, or a sender domain there, paused.",
        longest,
        ["provider", "scope", "reason"],
    )
    yield _Gauge(
        "provider_paused_by_operator",
        "1 while an operator has paused the provider.",
        by_operator,
        ["provider"],
    )
    yield _Gauge(
        "recent_failovers",
        "Attempts in 15 minutes that passed over their route's first provider.",
        sum(status.recent_failovers.values()),
    )
    yield _Gauge("held_mail", "Mail held back after a restore or failover.", status.held_mail)
    yield _Gauge(
        "paused_tenants",
        "Tenants that an operator has paused. A pause of all tenants counts as one.",
        len(status.paused_tenants),
    )


def _events(events: EventBacklog) -> Iterator[_Gauge]:
    failure = {events.last_failure: events.last_failure_seconds or 0} if events.last_failure else {}
    yield _Gauge(
        "waiting_events",
        "Status events that the application has not taken, counted up to a million.",
        events.waiting,
    )
    yield _Gauge(
        "oldest_event_seconds", "The longest wait of an event.", events.oldest_seconds or 0
    )
    yield _Gauge(
        "last_event_failure_seconds", "Time since a post of an event failed.", failure, ["cause"]
    )
    yield _Gauge(
        "events_given_up_last_day",
        "Events dropped in 24 hours, because they had waited give_up_hours.",
        events.given_up_last_day,
    )


def _stream(status: Status) -> Iterator[_Gauge]:
    if status.recent_bypassing_stream is not None:
        yield _Gauge(
            "recent_bypassing_stream",
            "New mail in 15 minutes that the stream did not bring in time.",
            status.recent_bypassing_stream,
        )
        yield _Gauge(
            "recent_unreadable_records",
            "Kafka records set aside in 15 minutes.",
            status.recent_unreadable_records,
        )
    if status.slot:
        yield from _slot(status.slot)


def _slot(slot: SlotStatus) -> Iterator[_Gauge]:
    states = {state: state == slot_state(slot) for state in get_args(SlotState)}
    cap = math.inf if slot.cap_bytes is None else slot.cap_bytes
    yield _Gauge("slot_state", "1 for the replication slot's state.", states, ["state"])
    yield _Gauge("slot_retained_bytes", "WAL that the slot holds back.", slot.retained_bytes)
    yield _Gauge("slot_cap_bytes", "max_slot_wal_keep_size, or +Inf if there is no cap.", cap)
