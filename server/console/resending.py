"""Mail that the provider did not send, and sending a mail again."""

from uuid import UUID

from starlette.responses import Response

from ...operations.resending import WHY_NOT, list_provider_failures, resend
from .notifications import no_such_mail
from .rendering import link, redirect
from .visits import Pages, Visit

pages = Pages()

_MOST_LISTED = 100


@pages.page("GET", "/provider-failures")
def provider_failures(visit: Visit) -> Response:
    found = list_provider_failures(visit.connection, _MOST_LISTED)
    return visit.show("provider_failures", found=found, most=_MOST_LISTED)


@pages.page("GET", "/notifications/{id:uuid}/resend", "writer")
def preview(visit: Visit) -> Response:
    return _show_preview(visit)


@pages.page("POST", "/notifications/{id:uuid}/resend", "writer")
def confirm(visit: Visit) -> Response:
    if not visit.field("note"):
        return _show_preview(visit, 400, "Say why in the note. Nothing has changed yet.")
    mail: UUID = visit.request.path_params["id"]
    resends = resend(visit.connection, [mail], visit.decision())
    # A second click ends on the same page as the first.
    if any(one.verdict in ("resent", "already_resent") for one in resends):
        return redirect(link(f"/notifications/{mail}"))
    return _show_preview(visit)


def _show_preview(visit: Visit, status: int = 200, problem: str = "") -> Response:
    ids = [visit.request.path_params["id"]]
    if not (plans := resend(visit.connection, ids, visit.decision(), dry_run=True)):
        raise no_such_mail()
    [plan] = plans
    return visit.show(
        "resend", status, plan=plan, why_not=WHY_NOT.get(plan.verdict), problem=problem
    )
