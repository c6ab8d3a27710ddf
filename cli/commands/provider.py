"""`sendonce provider`."""

from typing import Annotated, Any

import typer

from ...operations.configuration.providers import known_provider, list_providers, set_provider
from ...store.schema import open_installation
from ..configuration_values import PROVIDER_KEYS
from ..options import Actor, Note, decided_by
from ..output import AsJson, print_table, report
from ..settings import load_settings

app = typer.Typer()


@app.command("set")
def set_rate(
    name: Annotated[str, typer.Argument(help="As in [providers.NAME].")],
    rate: Annotated[str, typer.Option(help="Requests a second, or default for the settings'.")],
    note: Note = None,
    actor: Actor = None,
) -> None:
    """Override requests_per_second, at once for all workers."""
    limit = PROVIDER_KEYS["rate"](rate)
    settings = load_settings()
    with open_installation(settings) as connection:
        provider = known_provider(connection, settings, name)
        set_provider(connection, provider, {"rate": limit}, decided_by(actor, note))
        _print(list_providers(connection, settings))


@app.command("list")
def list_rates(as_json: AsJson = False) -> None:
    """Show each provider's rate, and whether an operator has paused it."""
    settings = load_settings()
    with open_installation(settings) as connection:
        report(list_providers(connection, settings), as_json, _print, if_empty="No providers.")


def _print(providers: list[dict[str, Any]]) -> None:
    print_table(["Provider", "Rate/s", "Set by", "Paused"], (list(p.values()) for p in providers))
