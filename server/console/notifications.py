"""Search, and one notification's story."""

import re
from typing import Any
from uuid import UUID

from starlette.responses import Response

from ...operations.notifications import (
    describe_notification,
    describe_recipient,
    look_up,
    summarise,
)
from ...operations.recipients import find_mail
from ...operations.resending import Failure
from ...store.connection import Connection
from ...store.errors import OperatorError
from .rendering import mail_link, redirect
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
        return redirect(mail_link(found[0]))
    return visit.show("search", found=found, most=_MOST_FOUND, problem=None)


@pages.page("GET", "/notifications/{id:uuid}")
def notification(visit: Visit) -> Response:
    notification_id: UUID = visit.request.path_params["id"]
    story = describe_notification(visit.connection, notification_id)
    if story is None:
        raise no_such_mail()
    number = visit.field("recipient")
    asked = None
    if re.fullmatch("[0-9]{1,4}", number):
        asked = describe_recipient(visit.connection, notification_id, int(number))
    return visit.show("notification", mail=story, asked=asked, missed=_was_missed(story))


def no_such_mail() -> Refusal:
    return Refusal(404, "No notification has this ID", "Retention may have removed it.")


def _was_missed(story: dict[str, Any]) -> bool:
    """Whether to offer sending it again. The dry run has the last word."""
    return story["reason"] == "suppressed" or any(
        one["status"] in ("withheld", *Failure) and not (one["resent_as"] or one["may_have_it"])
        for one in story["deliveries"]
    )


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
