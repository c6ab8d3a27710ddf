"""Fills the placeholders of outbox.json."""

import json
import re
from pathlib import Path

from pydantic import SecretStr

from ..store.connection import connection_options
from ..store.errors import OperatorError
from ..store.settings import Names, StoreSettings
from .settings import ConnectorSettings

# Debezium holds a record until its batch is full or the poll ends, so batches there are of one.
# Kafka's producer still groups the records that come close together.
_TEMPLATE = Path(__file__).with_name("outbox.json")
_PLACEHOLDER = re.compile(r"\{\{([\w.]+)\}\}")


def connector_config(settings: ConnectorSettings, store: StoreSettings) -> dict[str, str]:
    """The config as Connect takes it, password included. Keys with no value are left out."""
    url = require_login(settings, store.names)
    return _filled(_read_template(), _names(store.names) | _database(url))


def config_to_fill_in(settings: ConnectorSettings, store: StoreSettings) -> dict[str, str]:
    """With blanks for the password and, unless the settings name one, for the login."""
    url = settings.connector_database_url
    blanks = {"password": "<password>"} | ({} if url else {"user": "<login>"})
    values = _names(store.names) | _database(url or store.database_url) | blanks
    return _filled(_read_template(), values)


def require_login(settings: ConnectorSettings, names: Names) -> SecretStr:
    """`database_url` never stands in for it, since Connect shows a connector's password."""
    if settings.connector_database_url is None:
        raise OperatorError(
            "Debezium needs a login of its own, because Kafka Connect shows its password to "
            f"whoever can reach it. Run CREATE ROLE {names.role('connector')}; if that role is "
            "missing, and CREATE ROLE debezium LOGIN REPLICATION PASSWORD '...' IN ROLE "
            f"{names.role('connector')}; then set `connector_database_url` under [kafka] to "
            "postgresql://debezium:...@host:5432/database."
        )
    return settings.connector_database_url


def database_address(url: SecretStr) -> dict[str, str]:
    """The keys of a config that say which database it reads."""
    given = connection_options(url)
    host = given.get("host", "")
    return {
        "database.hostname": f"[{host}]" if ":" in host else host,
        "database.port": given.get("port") or "5432",
        "database.dbname": given.get("dbname") or given.get("user", ""),
    }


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


def _database(url: SecretStr) -> dict[str, str]:
    given = connection_options(url)
    host, user = given.get("host", ""), given.get("user", "")
    if not user or not host or host.startswith("/") or "," in host:
        raise OperatorError(
            "Debezium needs a user and one host that it reaches over TCP. Under [kafka], set "
            "`connector_database_url` to postgresql://user:password@host:5432/database."
        )
    return database_address(url) | {
        "user": user,
        "password": given.get("password", ""),
        "sslmode": given.get("sslmode", "prefer"),
        "sslrootcert": given.get("sslrootcert", ""),
    }
