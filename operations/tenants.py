"""Tenants' budgets and pauses."""

import math
from collections.abc import Mapping
from typing import Any

from psycopg.types.json import Jsonb

from ..store.connection import Connection
from ..store.queries import named_queries
from .decision import Decision
from .typed import trimmed

_QUERIES = named_queries(__file__, "tenants")

DEFAULTS = "*"


def set_tenant(
    connection: Connection, tenant: str, settings: Mapping[str, Any], decision: Decision
) -> None:
    """Change the named columns of `sendonce.tenants`. None is the default, and inf is no limit."""
    stored = {name: "Infinity" if value == math.inf else value for name, value in settings.items()}
    with connection.transaction():
        connection.execute(
            _QUERIES["set"], {"tenant": tenant, "settings": Jsonb(stored), **vars(decision)}
        )


def list_tenants(
    connection: Connection, tenant: str | None = None, most: int = 100
) -> list[dict[str, Any]]:
    """The limits in force, where None is no limit, and what waits for them."""
    with connection.transaction():
        connection.execute(_QUERIES["without_jit"])
        return connection.execute(_QUERIES["list"], {"tenant": tenant, "most": most}).fetchall()


def unknown_tenant_warning(connection: Connection, tenant: str) -> str | None:
    """A tenant is never registered, so a mistyped name passes for a new one.

    It can be slow, so make the change first.
    """
    [found] = connection.execute(_QUERIES["is_known"], {"tenant": tenant})
    if found["known"]:
        return None
    return (
        f"No tenant named '{trimmed(tenant)}' is known: it has no mail and no token. "
        "Unless it is new, check the spelling. Case matters."
    )
