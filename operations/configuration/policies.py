"""Policies: named, versioned and never changed in place."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from psycopg.types.json import Jsonb

from ...store.connection import Connection
from ...store.queries import named_queries
from ..decision import Decision

_QUERIES = named_queries(__file__, "policies")


def set_policy(
    connection: Connection,
    policy: str,
    settings: Mapping[str, Any],
    decision: Decision,
    based_on: str | None = None,
) -> None:
    """Add a version that differs in the named columns of `sendonce.policies`."""
    stored = {
        name: f"{value.total_seconds():f} seconds" if isinstance(value, timedelta) else value
        for name, value in settings.items()
    }
    parameters = {"policy": policy, "based_on": based_on, "settings": Jsonb(stored)}
    with connection.transaction():
        connection.execute(_QUERIES["set"], {**parameters, **vars(decision)})


def list_policies(
    connection: Connection, policy: str | None = None, all_versions: bool = False
) -> list[dict[str, Any]]:
    parameters = {"policy": policy, "all_versions": all_versions}
    return connection.execute(_QUERIES["list"], parameters).fetchall()
