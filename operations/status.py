"""How the installation is doing, in numbers that stay cheap however much mail is stored."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from ..store.connection import Connection
from ..store.queries import named_queries

_QUERIES = named_queries(__file__, "status")

RECENT = timedelta(minutes=15)
_MOST_LABELS = 10


@dataclass(frozen=True)
class Status:
    backlog: dict[str, Any]
    quarantine: list[dict[str, Any]]
    closed_last_day: dict[str, int]
    recent_attempts_by_path: dict[str, int]
    recent_retries_by_tenant: dict[str, int]
    workers: dict[str, Any]
    pauses: list[dict[str, Any]]
    paused_tenants: list[str]


def read_status(connection: Connection) -> Status:
    [backlog] = connection.execute(_QUERIES["backlog"])
    [workers] = connection.execute(_QUERIES["workers"])
    return Status(
        backlog=backlog,
        quarantine=connection.execute(_QUERIES["quarantine"]).fetchall(),
        closed_last_day=activity(connection, "closed", timedelta(days=1)),
        recent_attempts_by_path=activity(connection, "started", RECENT),
        recent_retries_by_tenant=activity(connection, "retried", RECENT),
        workers=workers,
        pauses=connection.execute(_QUERIES["pauses"]).fetchall(),
        paused_tenants=[row["name"] for row in connection.execute(_QUERIES["paused_tenants"])],
    )


def activity(connection: Connection, measure: str, period: timedelta) -> dict[str, int]:
    """The largest counts of a measure, by label."""
    parameters = {"measure": measure, "period": period, "most": _MOST_LABELS}
    rows = connection.execute(_QUERIES["activity"], parameters)
    return {row["label"]: row["count"] for row in rows}


def count_group(connection: Connection, group: str, tenant: str) -> dict[str, int]:
    """How much of a group is in each state."""
    rows = connection.execute(_QUERIES["group"], {"group": group, "tenant": tenant})
    return {row["state"]: row["count"] for row in rows}
