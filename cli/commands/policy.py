"""`sendonce policy`."""

from datetime import timedelta
from typing import Annotated, Any

import typer

from ...operations.amounts import spoken
from ...operations.configuration.policies import list_policies, set_policy
from ...operations.configuration.providers import parse_route
from ...store.errors import OperatorError
from ..configuration_values import parse_attempts, parse_priority, parse_recipient_limit
from ..options import Actor, AllVersions, Note, Route, decided_by, parse_duration
from ..output import AsJson, print_table, report
from ..settings import load_settings, open_database

app = typer.Typer()


def _duration(meaning: str) -> Any:
    return typer.Option(parser=parse_duration, metavar="DURATION", help=meaning)


@app.command("set")
def add_version(
    name: Annotated[str, typer.Argument(help="A new name, or one that exists.")],
    based_on: Annotated[
        str | None, typer.Option("--from", help="Start from this policy. For a new name: default.")
    ] = None,
    priority: Annotated[
        str | None, typer.Option(parser=parse_priority, metavar="[high|normal|low]")
    ] = None,
    max_attempts: Annotated[int | None, typer.Option(parser=parse_attempts, metavar="N")] = None,
    backoff: Annotated[timedelta | None, _duration("The first wait, such as 2s.")] = None,
    max_backoff: Annotated[timedelta | None, _duration("Where the doubling stops.")] = None,
    max_age: Annotated[timedelta | None, _duration("From the first counted attempt.")] = None,
    recipient_limit: Annotated[
        str | None, typer.Option(help="Mails to one address in each --per, or unlimited.")
    ] = None,
    per: Annotated[timedelta | None, _duration("The recipient limit's window.")] = None,
    route: Route = None,
    note: Note = None,
    actor: Actor = None,
) -> None:
    """Add a version. Mail that is already enqueued keeps the version that it has."""
    given = {
        "priority": priority,
        "max_attempts": max_attempts,
        "backoff": backoff,
        "max_backoff": max_backoff,
        "max_age": max_age,
        "recipient_window": per,
    }
    settings: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    if recipient_limit is not None:
        limit = parse_recipient_limit(recipient_limit)
        if limit is None:
            settings |= {"recipient_limit": None, "recipient_window": None}
        elif per is None:
            raise OperatorError("Give the limit a window, as in --recipient-limit 3 --per 1h.")
        else:
            settings["recipient_limit"] = limit

    with open_database() as connection:
        if route is not None:
            settings["route"] = parse_route(connection, load_settings(), route)
        set_policy(connection, name, settings, decided_by(actor, note), based_on)
        _print(list_policies(connection, name))


@app.command("list")
def list_versions(all_versions: AllVersions = False, as_json: AsJson = False) -> None:
    """Show the versions that new mail gets."""
    with open_database() as connection:
        report(list_policies(connection, all_versions=all_versions), as_json, _print)


def _print(policies: list[dict[str, Any]]) -> None:
    print_table(
        [
            "Policy",
            "Version",
            "Priority",
            "Attempts",
            "Backoff",
            "Max age",
            "Per recipient",
            "Route",
        ],
        (
            (
                policy["name"],
                policy["version"],
                policy["priority"],
                policy["max_attempts"],
                f"{spoken(policy['backoff_seconds'])} to {spoken(policy['max_backoff_seconds'])}",
                spoken(policy["max_age_seconds"]),
                policy["recipient_limit"]
                and f"{policy['recipient_limit']} in {spoken(policy['recipient_window_seconds'])}",
                ",".join(policy["route"] or ["the tenant's"]),
            )
            for policy in policies
        ),
    )
