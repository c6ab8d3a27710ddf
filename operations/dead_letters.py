"""Quarantined mail, and the filters that pick from it."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from datetime import MAXYEAR, datetime, timedelta
from typing import Any
from uuid import UUID

from ..store.connection import Connection
from ..store.queries import named_queries
from .decision import Decision

_QUERIES = named_queries(__file__, "dead_letters")


@dataclass(frozen=True)
class Selection:
    """Every field that is set must match. The times are those of the quarantine."""

    ids: list[UUID] | None = None
    tenant: str | None = None
    reason: str | None = None
    policy: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    # Of the mail that was quarantined just at `since`, only that with a higher ID.
    after_id: UUID | None = None


def list_dead_letters(
    connection: Connection, selection: Selection, most: int, skip: int = 0
) -> list[dict[str, Any]]:
    """The newest first."""
    return select(connection, selection, "newest", most=most, skip=skip)


def count_by_reason(connection: Connection, selection: Selection) -> list[dict[str, Any]]:
    return select(connection, selection, "by_reason")


def count_dead_letters(connection: Connection, selection: Selection) -> int:
    parts = [selection]
    if selection.after_id and selection.since and selection.since.year < MAXYEAR:
        # IDs matter only within one moment. An index alone can count the mail after that.
        later = selection.since + timedelta.resolution
        parts = [
            replace(selection, until=min(later, selection.until or later)),
            replace(selection, since=later, after_id=None),
        ]
    return sum(select(connection, part, "count")[0]["count"] for part in parts)


def select(
    connection: Connection, selection: Selection, query: str, **parameters: Any
) -> list[dict[str, Any]]:
    statement = _QUERIES["selection"] + _QUERIES[query]
    return connection.execute(statement, vars(selection) | parameters).fetchall()


def states_now(connection: Connection, ids: Iterable[UUID]) -> dict[UUID, dict[str, Any]]:
    return {row["id"]: row for row in connection.execute(_QUERIES["states"], {"ids": list(ids)})}


def list_outcomes(connection: Connection, ids: list[UUID], until: datetime) -> list[dict[str, Any]]:
    """What has become of mail that was quarantined before `until`."""
    return connection.execute(_QUERIES["outcomes"], {"ids": ids, "until": until}).fetchall()


def with_keys_and_actors(
    connection: Connection, outcomes: list[dict[str, Any]], until: datetime
) -> list[dict[str, Any]]:
    """These are the costly columns, so they are read only for the rows that are shown."""
    parameters = {"ids": [mail["id"] for mail in outcomes], "until": until}
    found = {row["id"]: row for row in connection.execute(_QUERIES["keys_and_actors"], parameters)}
    return [mail | found[mail["id"]] for mail in outcomes]


def end_searches(connection: Connection, ids: list[UUID] | None, decision: Decision) -> int:
    """Make dead letters of mail that awaits proof: of all of it if `ids` is None."""
    with connection.transaction():
        [row] = connection.execute(_QUERIES["end_searches"], {"ids": ids, **asdict(decision)})
    return row["ended"]
