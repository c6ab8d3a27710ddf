"""The search box, and its results."""

from typing import Any
from uuid import UUID

from starlette.responses import Response

from ...operations.support import search as searching
from ...operations.support.answers import Suppression, suppression_in_words
from ...operations.suppressions import list_suppressions
from ...operations.typed import pasted_address
from ...outbox.mailboxes import is_mistyped
from ...store.errors import OperatorError
from .paging import paged
from .rendering import link, redirect
from .sealing import seal, unseal
from .suppressions import lift_link
from .visits import Pages, Visit

pages = Pages()

_LONGEST_TENANT = 128
_OF_ANOTHER_SESSION = "That search was made under another sign-in. Type it again."


# A POST, so that an address reaches no URL, history or proxy's log.
@pages.page("POST", "/search")
def ask(visit: Visit) -> Response:
    wanted, tenant = visit.field("wanted"), visit.field("tenant")
    if len(wanted) > searching.LONGEST_SEARCH or len(tenant) > _LONGEST_TENANT:
        raise OperatorError("That is too long for an address, a key, an ID or a tenant.")
    return redirect(link("/search", q=wanted and seal(visit.session, "search", wanted, tenant)))


@pages.page("GET", "/search")
def results(visit: Visit) -> Response:
    sealed = visit.field("q")
    asked = unseal(visit.session, "search", sealed)
    if asked is None:
        return visit.show("search", wanted="", tenant="", problem=sealed and _OF_ANOTHER_SESSION)
    wanted, tenant = asked
    try:
        found = _find(visit, wanted, tenant or None)
    except OperatorError as error:
        return visit.show("search", 400, wanted=wanted, tenant=tenant, problem=str(error))
    return visit.show("search", wanted=wanted, tenant=tenant, problem=None, **found)


def _find(visit: Visit, wanted: str, tenant: str | None) -> dict[str, Any]:
    first_ref = _first_ref(visit)
    found = searching.Found()

    def fetch(most: int, skip: int) -> list[dict[str, Any]]:
        nonlocal found
        found = searching.search(visit.connection, wanted, tenant, skip + most, first_ref)
        return searching.summarise(visit.connection, found.matches[skip : skip + most])

    listing = paged(visit, fetch)
    return {
        "listing": listing,
        "found": found,
        "limits": searching,
        "is_continued": first_ref is not None,
        "further_back": found.next_ref and visit.address(older=found.next_ref, page=None),
        "suppressions": _suppressions(visit, pasted_address(wanted), tenant),
    }


def _first_ref(visit: Visit) -> UUID | None:
    try:
        return UUID(older) if (older := visit.field("older")) else None
    except ValueError:
        raise OperatorError("That link is cut short. Search again.") from None


def _suppressions(visit: Visit, address: str, tenant: str | None) -> list[dict[str, str]]:
    """An entry outlives the mail that led to it."""
    if is_mistyped(address):
        return []
    try:
        entries = list_suppressions(visit.connection, tenant, address)
    except OperatorError:  # Its domain is one that no worker would send to.
        return []
    return [
        {
            "tenant": entry["tenant"],
            "words": suppression_in_words(Suppression(entry["reason"], entry["created_at"])),
            "lift": lift_link(visit, entry["tenant"], entry["address_hash"]),
        }
        for entry in entries
    ]
