"""Dead letters: the list, the dry run, and the decision that is bound to it."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import cast, get_args
from uuid import UUID

from starlette.responses import Response

from ...operations.dead_letters import Selection, count_by_reason, list_dead_letters, select
from ...operations.decision import Decision
from ...operations.replay import Action, decide
from ...operations.status import database_time
from ...store.errors import OperatorError
from .visits import Pages, Refusal, Visit

pages = Pages()

_MOST_LISTED = 50
_MOST_DECIDED = 1000
_FILTERS = ("reason", "tenant", "policy", "within")
_PERIODS = {
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
    "week": timedelta(weeks=1),
}


@pages.page("GET", "/dead-letters")
def dead_letters(visit: Visit) -> Response:
    selection = _selection(visit)
    reasons = count_by_reason(visit.connection, selection)
    return visit.show(
        "dead_letters",
        filters=_filters(visit),
        periods=_PERIODS,
        reasons=reasons,
        total=sum(row["count"] for row in reasons),
        letters=list_dead_letters(visit.connection, selection, _MOST_LISTED),
    )


@pages.page("POST", "/dead-letters/preview", "writer")
def preview(visit: Visit) -> Response:
    [found] = select(visit.connection, _selection(visit), "ids")
    ids = found["ids"][:_MOST_DECIDED]
    plan = " ".join([_action(visit.field("action")), found["as_of"].isoformat(), *map(str, ids)])
    return _show_preview(visit, plan, left_over=len(found["ids"]) - len(ids))


@pages.page("POST", "/dead-letters/decide", "writer")
def confirm(visit: Visit) -> Response:
    plan = visit.field("plan")
    if not visit.session.signed(visit.field("signature"), "plan", plan):
        raise Refusal(403, "That was not previewed", "Nothing has changed. Preview it again.")
    if not visit.field("note"):
        return _show_preview(visit, plan, problem="Say why in the note. Nothing has changed yet.")
    action, selection = _read_plan(plan)
    tally = decide(
        visit.connection,
        action,
        selection,
        visit.decision(),
        accept_duplicate_risk=visit.field("duplicate_risk") == "accept",
    )
    return visit.show("decided", action=action, tally=tally, ids=selection.ids)


def _show_preview(visit: Visit, plan: str, left_over: int = 0, problem: str = "") -> Response:
    action, selection = _read_plan(plan)
    decision = Decision(visit.session.name)
    return visit.show(
        "preview",
        400 if problem else 200,
        action=action,
        tally=decide(visit.connection, action, selection, decision, dry_run=True),
        reasons=count_by_reason(visit.connection, selection),
        filters=_filters(visit),
        plan=plan,
        signature=visit.session.sign("plan", plan),
        left_over=left_over,
        problem=problem,
    )


def _read_plan(plan: str) -> tuple[Action, Selection]:
    """Its time leaves out mail that was replayed meanwhile, and has failed again."""
    action, as_of, *ids = plan.split()
    until = datetime.fromisoformat(as_of) + timedelta.resolution
    return _action(action), Selection([UUID(one) for one in ids], until=until)


def _action(name: str) -> Action:
    if name not in get_args(Action):
        raise OperatorError("Choose to replay, discard or mark as sent.")
    return cast(Action, name)


def _filters(visit: Visit) -> dict[str, str]:
    return {name: visit.field(name) for name in _FILTERS}


def _selection(visit: Visit) -> Selection:
    reason, tenant, policy, within = (visit.field(name) or None for name in _FILTERS)
    selection = Selection(tenant=tenant, reason=reason and "_".join(reason.split()), policy=policy)
    try:
        if within:
            since = database_time(visit.connection) - _PERIODS[within]
            selection = replace(selection, since=since)
        if one := visit.field("id"):
            selection = replace(selection, ids=[UUID(one)])
    except (KeyError, ValueError):
        raise OperatorError("That period or ID cannot be read. Start from the list.") from None
    return selection
