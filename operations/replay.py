"""Replays, discards or marks as sent a selection of dead letters, in batches."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from ..consumers.mail.masking import mask_addresses_in
from ..store.connection import Connection
from ..store.queries import named_queries
from .dead_letters import Selection, select
from .decision import Decision
from .templates.checks import render_process
from .templates.moves import TemplateMoves

Action = Literal["replay", "discard", "mark_sent"]
Progress = Callable[[int, int], None]

_DECIDE = named_queries(__file__, "dead_letters")["decide"]
_BATCH = 500


@dataclass(frozen=True)
class Tally:
    """What happened, or in a dry run would. All counts but `in_doubt` add up to `selected`."""

    dry_run: bool
    selected: int
    # Whose dead letters they are, the tenant with the most first.
    tenants: dict[str, int]
    done: int
    # Of `done`, the replayed or discarded mail that may have been sent before.
    in_doubt: int
    skipped_in_doubt: int
    # Only mail in doubt can be marked as sent.
    skipped_never_sent: int
    expired: int
    cancelled: int
    # No longer dead letters when their turn came.
    already_dealt_with: int


@dataclass(frozen=True)
class TemplateTally(Tally):
    """For a replay on the newest templates. These counts are among `done`."""

    moved: int
    # An attempt had started, so they go as they were first rendered.
    cannot_move: int
    # Only a dry run renders.
    would_fail_again: int | None
    first_failure: str | None


def decide(
    connection: Connection,
    action: Action,
    selection: Selection,
    decision: Decision,
    *,
    accept_duplicate_risk: bool = False,
    newest_template: bool = False,
    dry_run: bool = False,
    at_once: bool = False,
    progress: Progress = lambda done, total: None,
) -> Tally:
    """Each batch commits by itself, so an interrupted run can simply be repeated.

    Inside a transaction, ask for it `at_once`: only one batch takes its locks in a safe order.
    """
    if not dry_run:
        decision.require_note()
    [found] = select(connection, selection, "ids")
    ids = found["ids"]
    as_of: datetime = found["as_of"]
    size = max(len(ids), 1) if at_once else _BATCH
    options = {"action": action, "accept_duplicate_risk": accept_duplicate_risk, "dry_run": dry_run}

    verdicts: Counter[str] = Counter()
    with render_process() as process:
        is_moving = newest_template and action == "replay"
        templates = TemplateMoves(connection, process) if is_moving else None
        for first in range(0, len(ids), size):
            batch = ids[first : first + size]
            with connection.transaction():
                parameters = {"ids": batch, "as_of": as_of, **options, **vars(decision)}
                moves = templates.move(parameters) if templates else []
                [answer] = connection.execute(_DECIDE, parameters)
            if templates and dry_run:
                templates.count_failures(moves)
            verdicts.update(answer["verdicts"])
            progress(first + len(batch), len(ids))

    selected = len(ids) if selection.ids is None else len(set(selection.ids))
    tally = Tally(
        dry_run=dry_run,
        selected=selected,
        tenants=dict(Counter(found["tenants"]).most_common()),
        done=verdicts["done"] + verdicts["done_in_doubt"],
        in_doubt=verdicts["done_in_doubt"],
        skipped_in_doubt=verdicts["skipped_in_doubt"],
        skipped_never_sent=verdicts["skipped_never_sent"],
        expired=verdicts["expired"],
        cancelled=verdicts["cancelled"],
        already_dealt_with=selected - verdicts.total(),
    )
    if templates is None:
        return tally
    return TemplateTally(
        **vars(tally),
        moved=templates.verdicts["moved"],
        cannot_move=templates.verdicts["cannot_move"],
        would_fail_again=templates.failures if dry_run else None,
        first_failure=templates.first_failure and mask_addresses_in(templates.first_failure),
    )
