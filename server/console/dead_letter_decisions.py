"""A decision about dead letters: its dry run, its confirmation, and how it went."""

from collections import Counter
from dataclasses import replace
from datetime import datetime
from typing import Any, cast, get_args
from uuid import UUID

from pydantic import BaseModel
from starlette.responses import Response

from ...operations.dead_letters import (
    Selection,
    count_by_reason,
    count_dead_letters,
    list_outcomes,
    select,
    with_keys_and_actors,
)
from ...operations.decision import Decision
from ...operations.replay import Action, decide
from ...operations.status import database_time
from ...store.errors import OperatorError
from .dead_letters import bookmark, filters_of, read_selection
from .decisions import Decided, asks_for_decision, decide_once, decision_page
from .paging import paged
from .refusals import Refusal
from .visits import Pages, Visit

pages = Pages()

_KIND = "dead-letters"
_MOST_DECIDED = 1000
# The tone and the words for each outcome, in the order of the page.
_OUTCOMES = {
    "sent": ("ok", "Sent"),
    "waiting": ("unused", "Still waiting"),
    "failed_again": ("failed", "Failed again"),
    "undelivered": ("failed", "Sent, and not delivered"),
    "marked_sent": ("ok", "Marked as sent"),
    "discarded": ("unused", "Discarded"),
    "untouched": ("warning", "Still a dead letter"),
    "expired": ("unused", "Expired"),
    "cancelled": ("unused", "Cancelled"),
    "failed": ("failed", "Given up"),
    "removed": ("unused", "Removed by retention"),
}


class Plan(BaseModel):
    """What a dry run covered. Its form carries this, signed, and its decision keeps it."""

    action: Action
    ids: list[UUID]
    # This leaves out mail that was replayed since the dry run, and has failed again.
    until: datetime
    filters: dict[str, str]
    # Where the next dry run begins, if this one could not take all that matched.
    after: str | None

    @property
    def selection(self) -> Selection:
        return Selection(self.ids, until=self.until)


@pages.page("GET", "/dead-letters/preview", "writer")
@asks_for_decision
def preview(visit: Visit) -> Response:
    plan, connection = _make_plan(visit), visit.connection
    reasons = count_by_reason(connection, plan.selection)
    text = plan.model_dump_json()
    return visit.show(
        "preview",
        plan=plan,
        tally=decide(
            connection, plan.action, plan.selection, Decision(visit.session.name), dry_run=True
        ),
        reasons=reasons,
        left=_count_left(visit, plan),
        signed_plan={"plan": text, "signature": visit.session.sign("plan", text)},
    )


@pages.page("POST", "/dead-letters/decide", "writer")
def confirm(visit: Visit) -> Response:
    text = visit.field("plan")
    if not visit.session.signed(visit.field("signature"), "plan", text):
        raise Refusal(403, "That was not previewed", "Nothing has changed. Preview it again.")
    plan = Plan.model_validate_json(text)

    def act() -> dict[str, Any]:
        tally = decide(
            visit.connection,
            plan.action,
            plan.selection,
            visit.decision(),
            accept_duplicate_risk=visit.field("duplicate_risk") == "accept",
            at_once=True,
        )
        return {"plan": plan.model_dump(), "tally": tally}

    return decide_once(visit, _KIND, act, needs_note=True)


@decision_page(pages, _KIND)
def how_it_went(visit: Visit, decided: Decided) -> Response:
    plan = Plan.model_validate(decided.facts["plan"])
    mails = list_outcomes(visit.connection, plan.ids, plan.until)
    only = visit.field("outcome")
    listed = [mail for mail in mails if only in ("", mail["outcome"])]

    def fetch(most: int, skip: int) -> list[dict[str, Any]]:
        return with_keys_and_actors(visit.connection, listed[skip : skip + most], plan.until)

    return visit.show(
        "decided",
        decided=decided,
        plan=plan,
        tally=decided.facts["tally"],
        outcomes=_OUTCOMES,
        counts=Counter(mail["outcome"] for mail in mails),
        mails=paged(visit, fetch),
        only=only,
        left=_count_left(visit, plan),
        live=bool(visit.field("live")),
        address=visit.address,
    )


def _make_plan(visit: Visit) -> Plan:
    action = visit.field("action")
    if action not in get_args(Action):
        raise OperatorError("Choose to replay, discard or mark as sent.")
    filters = filters_of(visit)
    narrowing = {name: visit.field(name) for name in ("id", "after")}
    selection = read_selection(visit.connection, filters | narrowing)
    now = database_time(visit.connection)
    until = min(selection.until or now, now)
    found = select(
        visit.connection, replace(selection, until=until), "oldest", most=_MOST_DECIDED + 1
    )
    taken, after = found[:_MOST_DECIDED], None
    if len(found) > len(taken):
        after = bookmark(taken[-1]["closed_at"], taken[-1]["id"], until)
    ids = [mail["id"] for mail in taken]
    return Plan(action=cast(Action, action), ids=ids, until=until, filters=filters, after=after)


def _count_left(visit: Visit, plan: Plan) -> int:
    if plan.after is None:
        return 0
    rest = read_selection(visit.connection, plan.filters | {"after": plan.after})
    return count_dead_letters(visit.connection, rest)
