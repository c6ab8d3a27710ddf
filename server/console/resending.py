"""Mail that the provider did not send, and sending a mail again."""

from typing import Any
from uuid import UUID

from starlette.responses import Response

from ...operations.support.resending import WHY_NOT, Resend, list_provider_failures, resend
from ...operations.support.search import Match, summarise
from .decisions import Decided, asks_for_decision, decide_once, decision_page
from .notifications import no_such_mail
from .paging import paged
from .visits import Pages, Visit

pages = Pages()


@pages.page("GET", "/provider-failures")
def provider_failures(visit: Visit) -> Response:
    def fetch(most: int, skip: int) -> list[dict[str, Any]]:
        failures = list_provider_failures(visit.connection, most, skip)
        matches = [Match(one["id"], "address", [one["address_hash"]]) for one in failures]
        return summarise(visit.connection, matches)

    return visit.show("provider_failures", listing=paged(visit, fetch))


@pages.page("GET", "/notifications/{id:uuid}/resend", "writer")
@asks_for_decision
def preview(visit: Visit) -> Response:
    plan = _resend(visit, dry_run=True)
    return visit.show("resend", plan=plan, why_not=WHY_NOT.get(plan.verdict))


@pages.page("POST", "/notifications/{id:uuid}/resend", "writer")
def confirm(visit: Visit) -> Response:
    def send_again() -> dict[str, Any]:
        done = _resend(visit, dry_run=False)
        return {"id": done.id, "verdict": done.verdict, "copies": done.copies}

    return decide_once(visit, "resend", send_again, needs_note=True)


@decision_page(pages, "resend")
def resent(visit: Visit, decided: Decided) -> Response:
    copies = [Match(UUID(copy), "ID") for copy in decided.facts["copies"]]
    return visit.show(
        "resent",
        decided=decided,
        why_not=WHY_NOT.get(decided.facts["verdict"]),
        copies=summarise(visit.connection, copies),
    )


def _resend(visit: Visit, *, dry_run: bool) -> Resend:
    ids = [visit.request.path_params["id"]]
    if not (resends := resend(visit.connection, ids, visit.decision(), dry_run=dry_run)):
        raise no_such_mail()
    return resends[0]
