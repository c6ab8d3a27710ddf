"""`sendonce tenant`."""

from typing import Annotated, Any

import typer

from ...operations.amounts import spoken
from ...operations.configuration.providers import parse_route
from ...operations.configuration.tenants import (
    DEFAULTS,
    list_tenants,
    set_tenant,
    unknown_tenant_warning,
)
from ...store.errors import OperatorError
from ..configuration_values import TENANT_KEYS
from ..options import Actor, Limit, Note, Route, decided_by
from ..output import AsJson, print_table, report, warn
from ..settings import load_settings, open_database

app = typer.Typer()


@app.command("set")
def set_limits(
    name: Annotated[str, typer.Argument(help="A tenant, or '*' for the defaults.")],
    rate: Annotated[str | None, typer.Option(metavar="N", help="Attempts a second.")] = None,
    burst: Annotated[
        str | None,
        typer.Option(metavar="N", help="How many more one second may hold. Default: rate / 5."),
    ] = None,
    daily_cap: Annotated[
        str | None, typer.Option(metavar="N", help="Attempts a day (UTC).")
    ] = None,
    submission_rate: Annotated[
        str | None, typer.Option(metavar="N", help="New notifications a second over HTTP.")
    ] = None,
    route: Route = None,
    note: Note = None,
    actor: Actor = None,
) -> None:
    """Set a tenant's limits, at once for all workers. Each is a number, unlimited or default."""
    given = {
        "rate": rate,
        "burst": burst,
        "daily_cap": daily_cap,
        "submission_rate": submission_rate,
    }
    settings = {key: TENANT_KEYS[key](text) for key, text in given.items() if text is not None}
    if not settings and route is None:
        raise OperatorError(
            "Name what to change: --rate, --submission-rate, --burst, --daily-cap or --route."
        )

    with open_database() as connection:
        if route is not None:
            settings["route"] = parse_route(connection, load_settings(), route)
        set_tenant(connection, name, settings, decided_by(actor, note))
        _print(list_tenants(connection, name))
        warn(unknown_tenant_warning(connection, name))


@app.command("list")
def list_limits(limit: Limit = 100, as_json: AsJson = False) -> None:
    """Show the limits in force and the mail that waits for them."""
    with open_database() as connection:
        report(list_tenants(connection, most=limit), as_json, _print)


def _print(tenants: list[dict[str, Any]]) -> None:
    print_table(
        [
            "Tenant",
            "Rate/s",
            "Burst",
            "Daily cap",
            "Submissions/s",
            "Route",
            "Today",
            "Paused",
            "Waiting",
            "Oldest",
        ],
        (
            (
                "* (defaults)" if row["name"] == DEFAULTS else row["name"],
                row["rate"] or "unlimited",
                row["burst"],
                "unlimited" if row["daily_cap"] is None else row["daily_cap"],
                row["submission_rate"] or "unlimited",
                ",".join(row["route"] or ["default"]),
                None if row["name"] == DEFAULTS else row["started_today"],
                row["paused"],
                row["waiting"],
                spoken(row["oldest_waiting_seconds"]),
            )
            for row in tenants
        ),
    )
