"""Installs and upgrades the schema, and checks that a database is this installation's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import psycopg
from psycopg import sql

from .connection import Connection, connect, connect_read_committed, connection_options
from .errors import OperatorError
from .locks import retry_while_held
from .queries import named_queries, read_sql
from .settings import DUTIES, Duty, Names, StoreSettings

VERSION = "0001"
_INITIAL_VERSION = "0001"
QUERIES = named_queries(__file__, "installation")

# In the order of their dependencies.
_SCHEMA_FILES = (
    "tables_settings",
    "tables_mail",
    "tables_pacing",
    "tables_upkeep",
    "guards",
    "hashing",
    "views",
    "email_shape",
    "enqueue_checks",
    "enqueue",
    "closing",
    "budgets",
    "routes",
    "sharing",
    "refusals",
    "troubles",
    "lanes",
    "start",
    "start_prepared",
    "claim",
    "suppressions",
    "deliveries",
    "record",
    "sweep",
    "worker_calls",
    "configuring",
    "decisions",
    "templates",
    "retention",
    "retention_objects",
    "erasure",
    "tokens",
    "submitting",
    "restoring",
    "probe",
    "planning",
)
_GRANTS = named_queries(__file__, "roles")
_LOCK_PATIENCE_SECONDS = 120


def initial_sql() -> str:
    files = [read_sql(__file__, name) for name in _SCHEMA_FILES]
    return "\n".join(["SET LOCAL search_path = sendonce;", *files, _GRANTS["public"]])


def installation_script(names: Names, streaming: bool, events: bool) -> str:
    """What `install` does to an empty database, as statements for one transaction."""
    stamp = sql.SQL(QUERIES["stamp_by_script"]).format(
        version=_INITIAL_VERSION, namespace=names.namespace, streaming=streaming, events=events
    )
    parts = [QUERIES["create_schema"], initial_sql(), stamp.as_string()]
    for duty in DUTIES:
        create = sql.SQL(QUERIES["create_missing_role"])
        parts.append(create.format(role=sql.Identifier(names.role(duty))).as_string())
        parts.append(grants_sql(names, duty).as_string())
    return "\n".join(parts)


def install(settings: StoreSettings) -> list[Duty]:
    """Bring the schema up to date. Returns the duties whose roles this login may not create."""
    with connect(settings.database_url) as connection:
        _require_usable_server(connection)
        if _found(connection, "is_installed"):
            stamp = _read_stamp(connection)
            _require_namespace(stamp, settings.namespace)
            if stamp["version"] >= VERSION and not _found(connection, "owns_tables"):
                return []  # Someone else keeps the schema, and it is up to date.
        _migrate_patiently(settings)
        with connection.transaction():
            connection.execute(QUERIES["wait_for_other_setups"])
            # One of them may have stamped the database since the check above.
            _require_namespace(_read_stamp(connection), settings.namespace)
            # Again, since a restore without privileges opens every function to everybody.
            connection.execute(_GRANTS["public"])
            return [duty for duty in DUTIES if not _grant(connection, settings.names, duty)]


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
    """Connect, and refuse a database that is not set up or that belongs to another namespace."""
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
    require_stamp(_read_stamp(connection), namespace)


def require_stamp(stamp: Mapping[str, str], namespace: str) -> None:
    _require_namespace(stamp, namespace)
    if stamp["version"] < VERSION:
        raise OperatorError("The database schema is older than this release. Run `sendonce setup`.")


def grants_sql(names: Names, duty: Duty) -> sql.Composed:
    return sql.SQL(_GRANTS[duty]).format(role=sql.Identifier(names.role(duty)))


def _require_namespace(stamp: Mapping[str, str], namespace: str) -> None:
    if stamp["namespace"] != namespace:
        raise OperatorError(
            f"This database belongs to the namespace '{stamp['namespace']}', not '{namespace}'. "
            "It may be a copy that holds another installation's mail. Check `database_url` and "
            "`namespace`; to use a copy, drop its sendonce schema and run `sendonce setup`."
        )


def _require_usable_server(connection: Connection) -> None:
    [server] = connection.execute(QUERIES["server"])
    if server["version"] < 150_000:
        raise OperatorError("sendonce needs Postgres 15 or later.")
    if server["encoding"] != "UTF8":
        raise OperatorError(f"sendonce needs a UTF8 database; this one is {server['encoding']}.")


def _read_stamp(connection: Connection) -> dict[str, str]:
    [row] = connection.execute(QUERIES["read_stamp"])
    return row["stamp"]


def _found(connection: Connection, query: str, **parameters: Any) -> bool:
    [row] = connection.execute(QUERIES[query], parameters)
    return row["found"]


def _migrate_patiently(settings: StoreSettings) -> None:
    try:
        retry_while_held(
            lambda: _migrate(settings),
            psycopg.errors.LockNotAvailable,
            _LOCK_PATIENCE_SECONDS,
            "An open transaction holds a lock on sendonce's tables. End it and try again.",
        )
    except psycopg.errors.InsufficientPrivilege:
        raise OperatorError(
            "This login may not create or change the sendonce schema. Run `sendonce setup` "
            "as the owner of the database, or of a schema named sendonce."
        ) from None


def _migrate(settings: StoreSettings) -> None:
    # Imported here because they are slow to load and only `setup` needs them.
    import sqlalchemy
    from alembic import command
    from alembic.config import Config
    from sqlalchemy.exc import DBAPIError

    options: dict[str, Any] = {**connection_options(settings.database_url), "autocommit": False}
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://",
        creator=lambda: psycopg.connect(**options),
        poolclass=sqlalchemy.NullPool,
        isolation_level="READ COMMITTED",
    )
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent / "migrations"))
    try:
        with engine.begin() as connection:
            connection.exec_driver_sql(QUERIES["wait_for_other_setups"])
            connection.exec_driver_sql(QUERIES["limit_lock_waits"])
            # A DBA may have made the schema for a login that cannot create one.
            if not connection.exec_driver_sql(QUERIES["schema_exists"]).scalar():
                connection.exec_driver_sql(QUERIES["create_schema"])
            config.attributes.update(connection=connection, initial_sql=initial_sql())
            command.upgrade(config, "head")
            connection.exec_driver_sql(QUERIES["stamp"], {"namespace": settings.namespace})
    except DBAPIError as error:
        raise cast(psycopg.Error, error.orig) from None


def _grant(connection: Connection, names: Names, duty: Duty) -> bool:
    role = names.role(duty)
    if not _found(connection, "role_exists", role=role):
        create = sql.SQL(QUERIES["create_role"]).format(role=sql.Identifier(role))
        try:
            with connection.transaction():
                connection.execute(create)
        except psycopg.errors.InsufficientPrivilege:
            return False
    connection.execute(grants_sql(names, duty))
    return True
