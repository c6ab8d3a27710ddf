"""`sendonce resend`."""

from collections import Counter
from datetime import datetime
from typing import Annotated

import typer

from ...operations.support import resending
from ...operations.support.notifications import look_up_one
from ...operations.support.resending import WHY_NOT, Failure, Resend
from ...operations.typed import reason_code
from ...store.errors import OperatorError
from ..options import Actor, DryRun, Note, OnlyTenant, decided_by, parse_past_time
from ..output import AsJson, print_table, report, say
from ..progress import progress_bar
from ..settings import open_database

EnqueuedAt = Annotated[
    datetime | None,
    typer.Option(
        parser=parse_past_time, metavar="TIME", help="Of the enqueue: 2030-01-31T09:00Z, or 2h ago."
    ),
]


def resend(
    named: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="IDs or keys.")
    ] = None,
    status: Annotated[
        list[Failure] | None,
        typer.Option(case_sensitive=False, help="Recipients with this status. Repeat for more."),
    ] = None,
    reason: Annotated[
        str | None, typer.Option(help="Recipients with this reason, as reached_daily_quota.")
    ] = None,
    tenant: OnlyTenant = None,
    since: EnqueuedAt = None,
    until: EnqueuedAt = None,
    dry_run: DryRun = False,
    note: Note = None,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Each copy is a new notification, linked to its original. Safe to repeat."""
    reason = reason_code(reason or "") or None
    if not (named or status or reason):
        raise OperatorError("Name IDs, or choose mail with --status or --reason.")
    if named and (since or until):
        raise OperatorError("--since and --until choose mail, so leave them out with IDs.")
    with open_database() as connection, progress_bar("Mail") as progress:
        if named:
            ids = list(dict.fromkeys(look_up_one(connection, one, tenant) for one in named))
        else:
            statuses = status or list(Failure)
            ids = resending.undelivered_mail(connection, statuses, reason, tenant, since, until)
        resends = resending.resend(
            connection,
            ids,
            decided_by(actor, note),
            statuses=status or (),
            reason=reason,
            dry_run=dry_run,
            progress=progress,
        )
    report(resends, as_json, lambda _: _print(resends, dry_run), if_empty="No mail matches.")


def _print(resends: list[Resend], dry_run: bool) -> None:
    done = [one for one in resends if one.verdict == "resent"]
    if done:
        print_table(
            ["ID", "Tenant", "To", "Copy"],
            (
                (one.id, one.tenant, ", ".join(one.to), ", ".join(map(str, one.copies)) or None)
                for one in done
            ),
        )
        say()
    say(f"{'Would be queued' if dry_run else 'Queued'} again: {len(done):,} of {len(resends):,}.")
    if suppressed := sum(one.suppressed for one in resends):
        say(f"Recipients left out because they are suppressed: {suppressed:,}.")
    for verdict, count in Counter(one.verdict for one in resends).items():
        if verdict in WHY_NOT:
            say(f"Skipped {count:,}: {WHY_NOT[verdict]}")
    if dry_run:
        say("This was a dry run. Nothing has changed.")
