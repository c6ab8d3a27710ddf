"""Installs and upgrades the schema, and checks that a database is this installation's."""

from typing import Any

import psycopg
from psycopg import sql

from .connection import Connection, connect_read_committed
from .errors import OperatorError
from .queries import named_queries
from .script import GRANTS, VERSION, install_script, release
from .settings import DUTIES, Duty, Names, StoreSettings

QUERIES = named_queries(__file__, "installation")

_REFUSED_BY_THE_SCRIPT = "SO000"


def install(settings: StoreSettings) -> list[Duty]:
    """Bring the schema up to date. Returns the duties whose roles this login may not create."""
    names = settings.names
    with connect_read_committed(settings.database_url) as connection:
        if _found(connection, "is_installed"):
            stamp = _read_stamp(connection)
            _require_namespace(stamp, settings.namespace)
            is_ready = stamp["namespace"] and stamp.get("release") == release()
            if is_ready and not _found(connection, "owns_tables"):
                return []  # Someone else keeps the schema, and it is up to date.
        run_script(connection, install_script(settings.namespace))
        return [
            duty for duty in DUTIES if not _found(connection, "role_exists", role=names.role(duty))
        ]


def run_script(connection: Connection, script: str) -> None:
    try:
        # By a cursor, which opens no transaction.
        connection.cursor().execute(script.encode())
    except psycopg.errors.InsufficientPrivilege:
        raise OperatorError(
            "This login may not create or change the sendonce schema. Run `sendonce setup` "
            "as the owner of the database, or of a schema named sendonce."
        ) from None
    except psycopg.errors.DependentObjectsStillExist as error:
        raise OperatorError(
            "Nothing was changed, because your own objects depend on sendonce's internal ones. "
            f"Drop them, and try again:\n{error.diag.message_detail}"
        ) from None
    except psycopg.Error as error:
        if error.sqlstate != _REFUSED_BY_THE_SCRIPT:
            raise
        raise OperatorError(error.diag.message_primary) from None


def set_streaming(connection: Connection, streaming: bool) -> None:
    """Say whether a connector reads the outbox, and so whether rows are written to it."""
    # Only the owner may run the update, even one that changes nothing.
    if is_streaming(connection) != streaming:
        with connection.transaction():
            connection.execute(QUERIES["set_streaming"], {"streaming": streaming})


def set_events(connection: Connection, events: bool) -> None:
    """Say whether status events are written to the outbox."""
    if _found(connection, "has_events") != events:
        with connection.transaction():
            connection.execute(QUERIES["set_events"], {"events": events})


def is_streaming(connection: Connection) -> bool:
    return _found(connection, "is_streaming")


def open_installation(settings: StoreSettings) -> Connection:
    """Connect, and refuse a database that is not set up for this release and namespace."""
    connection = connect_read_committed(settings.database_url)
    try:
        require_installed(connection, settings.namespace)
    except BaseException:
        connection.close()
        raise
    return connection


def require_installed(connection: Connection, namespace: str) -> None:
    if not _found(connection, "is_installed"):
        raise OperatorError("This database has no sendonce schema. Run `sendonce setup`.")
    stamp = _read_stamp(connection)
    _require_namespace(stamp, namespace)
    if stamp["version_num"] > VERSION:
        raise OperatorError("A newer release of sendonce has upgraded this database. Use that one.")
    if stamp.get("release") != release():
        raise OperatorError(
            "The schema in this database belongs to another release of sendonce. "
            "Run `sendonce setup` to make it this one's."
        )
    if stamp["namespace"] is None:
        raise OperatorError("This database has no namespace yet. Run `sendonce setup`.")


def grants_sql(names: Names, duty: Duty) -> sql.Composed:
    return sql.SQL(GRANTS[duty]).format(role=sql.Identifier(names.role(duty)))


def _require_namespace(stamp: dict[str, Any], namespace: str) -> None:
    if stamp["namespace"] not in (namespace, None):
        raise OperatorError(
            f"This database belongs to the namespace '{stamp['namespace']}', not '{namespace}'. "
            "It may be a copy that holds another installation's mail. Check `database_url` and "
            "`namespace`; to use a copy, drop its sendonce schema and run `sendonce setup`."
        )


def _read_stamp(connection: Connection) -> dict[str, Any]:
    [row] = connection.execute(QUERIES["read_stamp"])
    return row["stamp"]


def _found(connection: Connection, query: str, **parameters: Any) -> bool:
    [row] = connection.execute(QUERIES[query], parameters)
    return row["found"]
