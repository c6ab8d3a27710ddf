"""Fills the placeholders of outbox.json."""

import json
import re
from pathlib import Path

from ..store.connection import connection_options
from ..store.errors import OperatorError
from ..store.settings import Names, StoreSettings
from .settings import ConnectorSettings

_TEMPLATE = Path(__file__).with_name("outbox.json")
_PLACEHOLDER = re.compile(r"\{\{(\w+)\}\}")


def connector_config(settings: ConnectorSettings, store: StoreSettings) -> dict[str, str]:
    """The config as Connect takes it, password included. Keys with no value are left out."""
    return _filled(_read_template(), _names(store.names) | _database(settings, store))


def config_without_database(names: Names) -> dict[str, str]:
    """All but the database's address and login."""
    template = _read_template()
    rest = {key: text for key, text in template.items() if not key.startswith("database.")}
    return _filled(rest, _names(names))


def _read_template() -> dict[str, str]:
    return json.loads(_TEMPLATE.read_text(encoding="utf-8"))


def _filled(template: dict[str, str], values: dict[str, str]) -> dict[str, str]:
    config = {
        key: _PLACEHOLDER.sub(lambda found: values[found[1]], text)
        for key, text in template.items()
    }
    return {key: value for key, value in config.items() if value}


def _names(names: Names) -> dict[str, str]:
    return {
        "namespace": names.namespace,
        "connector": names.connector,
        "slot": names.slot,
        "publication": names.publication,
        "heartbeat_topic": names.heartbeat_topic,
    }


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
