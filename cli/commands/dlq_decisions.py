"""`sendonce dlq replay`, `discard`, `mark-sent` and `end-search`."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import typer

from ...operations.dead_letters import Selection, end_searches
from ...operations.replay import Action, Tally, TemplateTally, decide
from ...operations.support.notifications import look_up_one
from ...store.errors import OperatorError
from ..options import Actor, DryRun, Note, OnlyPolicy, OnlyReason, OnlyTenant, PastTime, decided_by
from ..output import AsJson, print_fields, report, say
from ..progress import progress_bar
from ..settings import open_database

Named = Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="IDs or keys.")]
Everything = Annotated[bool, typer.Option("--all", help="Every dead letter, with no filter.")]
AcceptRisk = Annotated[
    bool, typer.Option("--accept-duplicate-risk", help="Also mail that may have been sent.")
]
NewestTemplate = Annotated[
    bool, typer.Option("--newest-template", help="Move mail to its template's newest version.")
]

_MOST_TENANTS = 10
_ONLY_FOR_REPLAY = ("accept_duplicate_risk", "newest_template")
_HELP: dict[Action, str] = {
    "replay": "Queue dead letters again, under the same ID. Workers send them within the budgets.",
    "discard": "Give dead letters up for good.",
    "mark_sent": "Close dead letters in doubt that you have found at the provider.",
}
_WORDS: dict[Action, tuple[str, str]] = {
    "replay": ("Replayed", "Would be sent"),
    "discard": ("Discarded", "Would be discarded"),
    "mark_sent": ("Marked as sent", "Would be marked as sent"),
}


def decision_command(action: Action) -> Callable[..., None]:
    def command(
        named: Named = None,
        tenant: OnlyTenant = None,
        reason: OnlyReason = None,
        policy: OnlyPolicy = None,
        since: PastTime = None,
        until: PastTime = None,
        everything: Everything = False,
        accept_duplicate_risk: AcceptRisk = False,
        newest_template: NewestTemplate = False,
        dry_run: DryRun = False,
        note: Note = None,
        actor: Actor = None,
        as_json: AsJson = False,
    ) -> None:
        selection = Selection(None, tenant, reason, policy, since, until)
        if not (named or everything) and selection == Selection():
            raise OperatorError("Name IDs, or a filter such as --tenant or --reason, or say --all.")
        with open_database() as connection, progress_bar("Dead letters") as progress:
            if named:
                ids = [look_up_one(connection, one, tenant) for one in named]
                selection = replace(selection, ids=ids)
            tally = decide(
                connection,
                action,
                selection,
                decided_by(actor, note),
                accept_duplicate_risk=accept_duplicate_risk,
                newest_template=newest_template,
                dry_run=dry_run,
                progress=progress,
            )
        report(tally, as_json, lambda _: _print(action, tally))

    command.__doc__ = _HELP[action]
    if action != "replay":
        _drop_options(command, _ONLY_FOR_REPLAY)
    return command


def end_search(
    named: Named = None,
    tenant: Annotated[str | None, typer.Option(help="The tenant whose keys are named.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="All that awaits proof.")] = False,
    note: Note = None,
    actor: Actor = None,
) -> None:
    """Stop waiting for proof. The mail becomes a dead letter in doubt, for you to decide on."""
    if not (named or everything):
        raise OperatorError("Name IDs or keys, or say --all.")
    if tenant is not None and not named:
        raise OperatorError("--tenant says whose keys are meant. Name IDs or keys with it.")
    with open_database() as connection:
        ids = [look_up_one(connection, one, tenant) for one in named] if named else None
        ended = end_searches(connection, ids, decided_by(actor, note))
    say(f"No longer awaiting proof, and now dead letters: {ended:,}.")


def _drop_options(command: Callable[..., None], names: tuple[str, ...]) -> None:
    """Typer makes the options from the signature. Those left out keep their defaults."""
    signature = inspect.signature(command)
    kept = [one for one in signature.parameters.values() if one.name not in names]
    vars(command)["__signature__"] = signature.replace(parameters=kept)


def _print(action: Action, tally: Tally) -> None:
    print_fields(
        {
            "Selected": tally.selected,
            "Tenants": _whose(tally.tenants),
            _WORDS[action][tally.dry_run]: tally.done,
            "  of which may already have been sent": tally.in_doubt or None,
            **(_template_fields(tally) if isinstance(tally, TemplateTally) else {}),
            "Skipped: may already have been sent": tally.skipped_in_doubt or None,
            "Skipped: never sent": tally.skipped_never_sent or None,
            "Expired, so not sent": tally.expired or None,
            "Cancelled, so not sent": tally.cancelled or None,
            "Not a dead letter that matches": tally.already_dealt_with or None,
        }
    )
    if action == "discard" and tally.in_doubt and tally.dry_run:
        say("Discarding calls no mail back. Use mark-sent for any that you find at the provider.")
    if tally.skipped_in_doubt:
        say("Check those with the provider, then use mark-sent or --accept-duplicate-risk.")
    if tally.skipped_never_sent:
        say("Only mail in doubt can be marked as sent. Replay or discard the skipped mail.")
    if tally.dry_run:
        say("This was a dry run. Nothing has changed.")


def _whose(tenants: dict[str, int]) -> str:
    named = [f"{tenant} ({count:,})" for tenant, count in tenants.items()]
    if unnamed := named[_MOST_TENANTS:]:
        named[_MOST_TENANTS:] = [f"and {len(unnamed):,} more, which --json lists"]
    return ", ".join(named)


def _template_fields(tally: TemplateTally) -> dict[str, object]:
    return {
        "  of which move to the newest template": tally.moved,
        "  of which cannot move: an attempt had started": tally.cannot_move or None,
        "  of which would fail to render again": tally.would_fail_again,
        "  the first of those with": tally.first_failure,
    }
