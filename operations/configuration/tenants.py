"""Tenants' budgets and pauses."""

import math
from collections.abc import Mapping
from typing import Any

from psycopg.types.json import Jsonb

from ...store.connection import Connection
from ...store.queries import named_queries
from ..decision import Decision

_QUERIES = named_queries(__file__, "tenants")

DEFAULTS = "*"
_MOST_NAMED = 5


def set_tenant(
    connection: Connection, tenant: str, settings: Mapping[str, Any], decision: Decision
) -> None:
    """Change the named columns of `sendonce.tenants`. None is the default, and inf is no limit."""
    parameters = {"tenant": tenant, "settings": Jsonb(_as_json(settings)), **vars(decision)}
    with connection.transaction():
        connection.execute(_QUERIES["set"], parameters)


def set_tenants(
    connection: Connection, changes: Mapping[str, Mapping[str, Any]], decision: Decision
) -> None:
    """Like `set_tenant`, for any number in one statement."""
    wanted = {tenant: _as_json(settings) for tenant, settings in changes.items()}
    with connection.transaction():
        connection.execute(_QUERIES["set_many"], {"wanted": Jsonb(wanted), **vars(decision)})


def _as_json(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: "Infinity" if value == math.inf else value for name, value in settings.items()}


def list_tenants(
    connection: Connection, tenant: str | None = None, most: int = 100
) -> list[dict[str, Any]]:
    """The limits in force, where None is no limit, and what waits for them."""
    with connection.transaction():
        connection.execute(_QUERIES["without_jit"])
        return connection.execute(_QUERIES["list"], {"tenant": tenant, "most": most}).fetchall()


def unknown_tenant_warning(connection: Connection, *tenants: str) -> str | None:
    """A tenant is never registered, so a mistyped name passes for a new one.

    It can be slow, so make the change first.
    """
    rows = connection.execute(_QUERIES["unknown"], {"tenants": list(tenants)})
    unknown = [f"'{row['name']}'" for row in rows]
    if not unknown:
        return None
    named = " or ".join(unknown[:_MOST_NAMED])
    if len(unknown) > _MOST_NAMED:
        named += f" (or {len(unknown) - _MOST_NAMED:,} more)"
    return (
        f"No tenant named {named} is known: it has no mail and no token. "
        "Unless it is new, check the spelling. Case matters."
    )
