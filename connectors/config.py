"""Fills the placeholders of outbox.json."""

import json
import re
from pathlib import Path

from ..store.connection import connection_options
from ..store.errors import OperatorError
from ..store.settings import StoreSettings
from .settings import ConnectorSettings

_TEMPLATE = Path(__file__).with_name("outbox.json")
_PLACEHOLDER = re.compile(r"\{\{(\w+)\}\}")


def connector_config(settings: ConnectorSettings, store: StoreSettings) -> dict[str, str]:
    """The config as Connect takes it, password included. Keys with no value are left out."""
    names = store.names
    values = _database(settings, store) | {
        "namespace": names.namespace,
        "connector": names.connector,
        "slot": names.slot,
        "publication": names.publication,
        "heartbeat_topic": names.heartbeat_topic,
    }
    template: dict[str, str] = json.loads(_TEMPLATE.read_text(encoding="utf-8"))
    config = {
        key: _PLACEHOLDER.sub(lambda found: values[found[1]], text)
        for key, text in template.items()
    }
    return {key: value for key, value in config.items() if value}


def _database(settings: ConnectorSettings, store: StoreSettings) -> dict[str, str]:
    given = connection_options(settings.connector_database_url or store.database_url)
    host, user = given.get("host", ""), given.get("user", "")
    if not user or not host or host.startswith("/") or "," in host:
        raise OperatorError(
            "Debezium needs a user and one host that it reaches over TCP. Under [kafka], set "
            "`connector_database_url` to postgresql://user:password@host:5432/database."
        )
    return {
        "host": f"[{host}]" if ":" in host else host,
        "port": given.get("port") or "5432",
        "dbname": given.get("dbname") or user,
        "user": user,
        "password": given.get("password", ""),
        "sslmode": given.get("sslmode", "prefer"),
        "sslrootcert": given.get("sslrootcert", ""),
    }
