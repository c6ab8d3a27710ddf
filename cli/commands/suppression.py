"""`sendonce suppression`."""

from typing import Annotated, Any

import typer

from ...operations.configuration.tenants import unknown_tenant_warning
from ...operations.suppressions import add_suppression, list_suppressions, remove_suppression
from ..options import Actor, Limit, Note, OnlyTenant, decided_by
from ..output import AsJson, print_table, report, say, warn
from ..settings import open_database

app = typer.Typer()

Address = Annotated[str, typer.Argument(help="An email address.")]
Owner = Annotated[str, typer.Option("--tenant", help="The tenant whose list it is.")]


@app.command("list")
def list_entries(
    address: Annotated[str | None, typer.Argument(help="Only this address.")] = None,
    tenant: OnlyTenant = None,
    limit: Limit = 100,
    as_json: AsJson = False,
) -> None:
    """Show the newest entries, with the addresses masked."""
    with open_database() as connection:
        entries = list_suppressions(connection, tenant, address, limit)
    report(entries, as_json, _print, if_empty="No suppression was found.")


@app.command()
def add(address: Address, tenant: Owner, note: Note = None, actor: Actor = None) -> None:
    """Stop a tenant's mail to an address."""
    with open_database() as connection:
        added = add_suppression(connection, tenant, address, decided_by(actor, note))
        say("Suppressed." if added else "It was suppressed already.")
        warn(unknown_tenant_warning(connection, tenant))


@app.command()
def remove(address: Address, tenant: Owner, note: Note = None, actor: Actor = None) -> None:
    """Let a tenant mail an address again. For mail that it missed, use `sendonce resend`."""
    with open_database() as connection:
        reason = remove_suppression(connection, tenant, address, decided_by(actor, note))
    say(f"Removed. Its reason was: {reason}.")


def _print(entries: list[dict[str, Any]]) -> None:
    print_table(
        ["Tenant", "Address", "Reason", "Since"],
        ((row["tenant"], row["address"], row["reason"], row["created_at"]) for row in entries),
    )
