"""`sendonce apply` and `sendonce export`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from ...operations.amounts import counted
from ...operations.configuration.applying import Outcome, apply_configuration, read_configuration
from ...operations.configuration.changes import Change, key_path
from ...operations.configuration.tenants import unknown_tenant_warning
from ...store.errors import OperatorError
from ...store.schema import open_installation
from ..configuration_file import as_toml, as_written, read_file
from ..options import Actor, Note, decided_by
from ..output import AsJson, printable, report, say, warn
from ..settings import load_settings, open_database


def apply(
    file: Annotated[Path, typer.Argument(help="TOML, as `sendonce export` prints it.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the difference, and change nothing.")
    ] = False,
    prune: Annotated[
        bool, typer.Option("--prune", help="Reset the settings that the file leaves out.")
    ] = False,
    note: Note = None,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """It makes all of the changes or none. It never removes a policy or lifts a pause."""
    settings = load_settings()
    decision = decided_by(actor, note)
    with open_installation(settings) as connection:
        written = read_file(file, connection, settings)
        outcome = apply_configuration(connection, written, decision, prune=prune, dry_run=dry_run)
        report(_as_report(outcome), as_json, lambda _: _print(outcome))
        changed = {change.name for change in outcome.changes}
        warn(unknown_tenant_warning(connection, *changed.intersection(written["tenants"])))
    if not prune and any(change.left_out for change in outcome.changes):
        raise OperatorError(
            f"{file} leaves out settings that are in force, so nothing was changed. "
            "Add them to the file, or reset them with --prune."
        )


def export() -> None:
    """Save it, and change it with `sendonce apply`: sendonce export > limits.toml"""
    with open_database() as connection:
        typer.echo(as_toml(read_configuration(connection)).encode(), nl=False)


def _as_report(outcome: Outcome) -> dict[str, Any]:
    changes = [
        {
            "section": change.section,
            "name": change.name,
            "key": change.key,
            "before": as_written(change.before),
            "after": as_written(change.after),
            "left_out": change.left_out,
        }
        for change in outcome.changes
    ]
    return {"applied": outcome.applied, "changes": changes, "kept_policies": outcome.kept_policies}


def _print(outcome: Outcome) -> None:
    for change in outcome.changes:
        # Rich would take seconds over the lines of a large file.
        print(printable(_line(change)))
    if outcome.kept_policies:
        say(f"Policies that the file does not name are kept: {', '.join(outcome.kept_policies)}.")
    settings = counted(len(outcome.changes), "setting")
    if not outcome.changes:
        say("Nothing to change.")
    elif outcome.applied:
        say(f"Changed {settings}.")
    else:
        say(f"Would change {settings}.")


def _line(change: Change) -> str:
    before, after = (
        "not set" if value is None else json.dumps(as_written(value))
        for value in (change.before, change.after)
    )
    remark = " (left out of the file)" if change.left_out else ""
    return f"{key_path(change.section, change.name, change.key)}: {before} -> {after}{remark}"
