"""How the installation is doing, in numbers that stay cheap however much mail is stored."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from ..connectors.slot import SlotStatus, slot_status
from ..store.connection import Connection
from ..store.queries import named_queries
from ..store.settings import Names
from .amounts import spoken
from .health.waits import Route, Wait, backlog_of, read_open_mail, read_routes, waits_of

_QUERIES = named_queries(__file__, "status")

RECENT = timedelta(minutes=15)
_MOST_LABELS = 10
_MOST_EVENTS_COUNTED = 1_000_000

SlotState = Literal["active", "inactive", "lost", "missing"]


@dataclass(frozen=True)
class EventBacklog:
    """Status events that the application's endpoint has not taken."""

    waiting: int
    oldest_seconds: float | None
    last_failure: str | None
    last_failure_seconds: float | None
    given_up_last_day: int

    def summary(self) -> str:
        if not self.waiting:
            return "None is waiting"
        more = " or more" if self.waiting == _MOST_EVENTS_COUNTED else ""
        waiting = f"{self.waiting:,}{more} waiting, the oldest for {spoken(self.oldest_seconds)}"
        if self.last_failure is None:
            return waiting
        return (
            f"{waiting}. Last failure: {self.last_failure}, {spoken(self.last_failure_seconds)} ago"
        )


@dataclass(frozen=True)
class Status:
    backlog: dict[str, Any]
    waits: list[Wait]
    routes: list[Route]
    quarantine: list[dict[str, Any]]
    closed_last_day: dict[str, int]
    deliveries_last_day: dict[str, int]
    # Recipients to whom the provider did not send in the last day, and who have no copy yet.
    provider_failures: list[dict[str, Any]]
    recent_attempts_by_path: dict[str, int]
    recent_attempts_by_outcome: dict[str, int]
    recent_retries_by_tenant: dict[str, int]
    recent_quarantines_by_reason: dict[str, int]
    # By the provider that was passed over.
    recent_failovers: dict[str, int]
    recent_unreadable_records: int
    # New mail that the sweep took because the stream had not brought it. None without Kafka.
    recent_bypassing_stream: int | None
    # Whether the stream has brought mail since the sweep last had to.
    stream_is_back: bool
    slot_name: str
    # None without Kafka, unless a slot was left behind and still holds WAL back.
    slot: SlotStatus | None
    workers: dict[str, Any]
    cut_off_workers: list[dict[str, Any]]
    pauses: list[dict[str, Any]]
    paused_tenants: list[str]
    # Unsafe to repeat after a restore or failover, until an operator decides.
    held_mail: int
    # In doubt, while an event or a lookup may still show that the provider has it.
    awaiting_proof: int
    # None unless events are posted to the application.
    events: EventBacklog | None

    @property
    def streaming(self) -> bool:
        return self.recent_bypassing_stream is not None


def read_status(connection: Connection) -> Status:
    with connection.transaction():
        connection.execute(_QUERIES["stay_quick"])
        [installation] = connection.execute(_QUERIES["installation"])
        open_mail = read_open_mail(connection)
        [workers] = connection.execute(_QUERIES["workers"])
        [held] = connection.execute(_QUERIES["held_mail"])
        [stream] = connection.execute(_QUERIES["stream_is_back"], {"period": RECENT})
        streaming = installation["streaming"]
        names = Names(installation["namespace"])
        slot = slot_status(connection, names)
        return Status(
            backlog=backlog_of(open_mail),
            waits=waits_of(open_mail),
            routes=read_routes(connection),
            quarantine=connection.execute(_QUERIES["quarantine"]).fetchall(),
            closed_last_day=_activity(connection, "closed", timedelta(days=1)),
            deliveries_last_day=_activity(connection, "delivery", timedelta(days=1)),
            provider_failures=connection.execute(
                _QUERIES["provider_failures"], {"most": _MOST_LABELS}
            ).fetchall(),
            recent_attempts_by_path=_activity(connection, "started", RECENT),
            recent_attempts_by_outcome=_activity(connection, "finished", RECENT),
            recent_retries_by_tenant=_activity(connection, "retried", RECENT),
            recent_quarantines_by_reason=_activity(connection, "quarantined", RECENT),
            recent_failovers=_activity(connection, "failover", RECENT),
            recent_unreadable_records=sum(_activity(connection, "unreadable", RECENT).values()),
            recent_bypassing_stream=(
                sum(_activity(connection, "recovered", RECENT).values()) if streaming else None
            ),
            stream_is_back=stream["is_back"],
            slot_name=names.slot,
            slot=slot if streaming or (slot.exists and not slot.foreign) else None,
            workers=workers,
            cut_off_workers=connection.execute(_QUERIES["cut_off_workers"]).fetchall(),
            pauses=read_pauses(connection),
            paused_tenants=[row["name"] for row in connection.execute(_QUERIES["paused_tenants"])],
            held_mail=held["count"],
            awaiting_proof=sum(kind["count"] for kind in open_mail if kind["cause"] == "proof"),
            events=read_event_backlog(connection),
        )


def read_pauses(connection: Connection) -> list[dict[str, Any]]:
    return connection.execute(_QUERIES["pauses"]).fetchall()


def read_event_backlog(connection: Connection) -> EventBacklog | None:
    row = connection.execute(_QUERIES["event_backlog"], {"most": _MOST_EVENTS_COUNTED}).fetchone()
    if row is None:
        return None
    given_up = _activity(connection, "events_given_up", timedelta(days=1))
    return EventBacklog(**row, given_up_last_day=sum(given_up.values()))


def database_time(connection: Connection) -> datetime:
    """The clock that stamps all mail. This machine's may differ."""
    [row] = connection.execute(_QUERIES["now"])
    return row["now"]


def slot_state(slot: SlotStatus) -> SlotState:
    if not slot.exists or slot.foreign:
        return "missing"
    if slot.lost:
        return "lost"
    return "active" if slot.active else "inactive"


def count_group(connection: Connection, group: str, tenant: str) -> dict[str, int]:
    """How much of a group is in each state."""
    rows = connection.execute(_QUERIES["group"], {"group": group, "tenant": tenant})
    return {row["state"]: row["count"] for row in rows}


def _activity(connection: Connection, measure: str, period: timedelta) -> dict[str, int]:
    """The largest counts of a measure, by label."""
    parameters = {"measure": measure, "period": period, "most": _MOST_LABELS}
    rows = connection.execute(_QUERIES["activity"], parameters)
    return {row["label"]: row["count"] for row in rows}
