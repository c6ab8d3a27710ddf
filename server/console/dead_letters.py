"""The list of dead letters, and the filters that pick from it."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from uuid import UUID

from starlette.responses import Response

from ...operations.dead_letters import Selection, count_by_reason, list_dead_letters
from ...operations.status import database_time
from ...operations.typed import reason_code
from ...store.connection import Connection
from ...store.errors import OperatorError
from .paging import paged
from .visits import Pages, Visit

pages = Pages()

_FILTERS = ("reason", "tenant", "policy", "within")
_PERIODS = {
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
    "week": timedelta(weeks=1),
}


@pages.page("GET", "/dead-letters")
def dead_letters(visit: Visit) -> Response:
    filters = filters_of(visit)
    selection = read_selection(visit.connection, filters)
    reasons = count_by_reason(visit.connection, selection)
    return visit.show(
        "dead_letters",
        filters=filters,
        periods=_PERIODS,
        reasons=reasons,
        total=sum(row["count"] for row in reasons),
        letters=paged(visit, partial(list_dead_letters, visit.connection, selection)),
    )


def filters_of(visit: Visit) -> dict[str, str]:
    return {name: visit.field(name) for name in _FILTERS}


def read_selection(connection: Connection, fields: Mapping[str, str]) -> Selection:
    given = {name: value for name, value in fields.items() if value}
    reason = reason_code(given.get("reason", "")) or None
    selection = Selection(tenant=given.get("tenant"), reason=reason, policy=given.get("policy"))
    try:
        if "within" in given:
            since = database_time(connection) - _PERIODS[given["within"]]
            selection = replace(selection, since=since)
        if "id" in given:
            selection = replace(selection, ids=[UUID(given["id"])])
        if "after" in given:
            since, after_id, until = given["after"].split("_")
            since, until = (datetime.fromisoformat(one).astimezone() for one in (since, until))
            selection = replace(selection, since=since, after_id=UUID(after_id), until=until)
    except (KeyError, ValueError, OverflowError):
        raise OperatorError("That period or ID cannot be read. Start from the list.") from None
    return selection


def bookmark(quarantined_at: datetime, mail: UUID, until: datetime) -> str:
    """The field `after`, which selects what follows this mail, up to a time."""
    return f"{quarantined_at.isoformat()}_{mail}_{until.isoformat()}"
