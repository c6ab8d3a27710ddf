"""What operators change about a provider while workers run: its rate, and whether it is paused."""

from collections.abc import Mapping
from typing import Any

from psycopg.types.json import Jsonb

from ...consumers.settings import DeliverySettings
from ...store.connection import Connection
from ...store.errors import OperatorError
from ...store.queries import named_queries
from ..decision import Decision

_QUERIES = named_queries(__file__, "providers")


def list_providers(connection: Connection, settings: DeliverySettings) -> list[dict[str, Any]]:
    """Those in these settings and those that any worker has used, with the rate in force."""
    stored = {row["name"]: row for row in connection.execute(_QUERIES["overrides"])}
    providers = []
    for name in {**settings.providers, **stored}:
        override = stored.get(name, {}).get("rate")
        configured = settings.providers.get(name)
        providers.append(
            {
                "name": name,
                "rate": override or (configured and configured.requests_per_second),
                "rate_from": "operator" if override else "settings",
                "paused": stored.get(name, {}).get("paused", False),
            }
        )
    return providers


def known_provider(connection: Connection, settings: DeliverySettings, name: str) -> str:
    """The name as it is stored. A mistyped one would pause nothing, and nobody would know."""
    known = [provider["name"] for provider in list_providers(connection, settings)]
    plain = name.strip().lower()
    if plain not in known:
        raise OperatorError(f"No provider is named '{name}'. There are: {', '.join(known)}.")
    return plain


def parse_route(connection: Connection, settings: DeliverySettings, text: str) -> list[str] | None:
    """The providers in order, or None for `default`."""
    if text.strip().lower() == "default":
        return None
    route = [known_provider(connection, settings, name) for name in text.replace(",", " ").split()]
    if not route or len(set(route)) < len(route):
        raise OperatorError("Name each provider once, as in main,backup, or write default.")
    return route


def set_provider(
    connection: Connection, provider: str, changes: Mapping[str, Any], decision: Decision
) -> None:
    set_providers(connection, {provider: dict(changes)}, decision)


def set_providers(
    connection: Connection, changes: dict[str, dict[str, Any]], decision: Decision
) -> None:
    """Their claims wait from here until the commit, so do this last in a transaction."""
    with connection.transaction():
        connection.execute(_QUERIES["set"], {"wanted": Jsonb(changes), **vars(decision)})
