"""Search, and one notification's story."""

from typing import Any
from uuid import UUID

from starlette.responses import Response

from ...operations.notifications import describe_notification, look_up, summarise
from ...operations.recipients import find_mail
from ...store.connection import Connection
from ...store.errors import OperatorError
from .rendering import link, redirect
from .visits import Pages, Refusal, Visit

pages = Pages()

_MOST_FOUND = 100
_LONGEST_SEARCH = 1000


@pages.page("GET", "/search")
def ask(visit: Visit) -> Response:
    return visit.show("search", found=None, problem=None)


# A POST, so that an address reaches no URL, history or proxy's log.
@pages.page("POST", "/search")
def search(visit: Visit) -> Response:
    wanted = visit.field("wanted")
    if not wanted:
        return ask(visit)
    try:
        found = _find(visit.connection, wanted)
    except OperatorError as error:
        return visit.show("search", 400, found=None, problem=str(error))
    if len(found) == 1:
        return redirect(link(f"/notifications/{found[0]['id']}"))
    return visit.show("search", found=found, most=_MOST_FOUND, problem=None)


@pages.page("GET", "/notifications/{id:uuid}")
def notification(visit: Visit) -> Response:
    notification_id: UUID = visit.request.path_params["id"]
    story = describe_notification(visit.connection, notification_id)
    if story is None:
        raise Refusal(404, "No notification has this ID", "Retention may have removed it.")
    return visit.show("notification", mail=story)


def _find(connection: Connection, wanted: str) -> list[dict[str, Any]]:
    if len(wanted) > _LONGEST_SEARCH:
        raise OperatorError("That is too long for an ID, a key or an address.")
    found = summarise(connection, look_up(connection, wanted))
    if "@" in wanted:
        try:
            found += find_mail(connection, wanted, most=_MOST_FOUND)
        except OperatorError:
            # A key can hold an @ and be no address.
            if not found:
                raise
    return list({mail["id"]: mail for mail in found}.values())
