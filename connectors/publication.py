"""The publication, which shows Debezium the inserts into the outbox and nothing else."""

import psycopg
from psycopg import sql

from ..store.connection import Connection
from ..store.errors import OperatorError
from ..store.locks import retry_while_held
from ..store.settings import Names
from .slot import NO_WAL_CAP, QUERIES, SET_WAL_CAP

_LOCK_PATIENCE_SECONDS = 60


def ensure_publication(connection: Connection, names: Names) -> bool:
    """Return whether it had to be made or repaired. If so, an older slot must be replaced."""
    require_logical_wal(connection)
    publishes = publishes_outbox(connection, names)
    if publishes:
        return False
    _change(connection, names, "create_publication" if publishes is None else "repair_publication")
    return True


def publishes_outbox(connection: Connection, names: Names) -> bool | None:
    """None when there is no publication."""
    found = connection.execute(QUERIES["publication"], {"name": names.publication}).fetchone()
    return found["publishes_outbox"] if found else None


def publication_sql(names: Names, query: str = "create_publication") -> sql.Composed:
    return sql.SQL(QUERIES[query]).format(
        name=sql.Identifier(names.publication),
        slot=names.slot,
        no_wal_cap=NO_WAL_CAP,
        set_wal_cap=SET_WAL_CAP,
    )


def drop_publication(connection: Connection, names: Names) -> None:
    _change(connection, names, "drop_publication")


def require_logical_wal(connection: Connection) -> None:
    [server] = connection.execute(QUERIES["server"])
    if server["wal_level"] != "logical":
        raise OperatorError(
            f"Debezium needs wal_level = logical, and this server has '{server['wal_level']}'. "
            "Run ALTER SYSTEM SET wal_level = logical; (on RDS, set rds.logical_replication = 1) "
            "and restart Postgres. To send without Kafka, remove the [kafka] settings."
        )


def _change(connection: Connection, names: Names, query: str) -> None:
    statement = publication_sql(names, query)

    def change() -> None:
        with connection.transaction():
            connection.execute(QUERIES["wait_briefly_for_locks"])
            connection.execute(statement)

    advice = "A transaction or a vacuum holds a lock on sendonce.outbox. Try again later."
    try:
        retry_while_held(change, psycopg.errors.LockNotAvailable, _LOCK_PATIENCE_SECONDS, advice)
    except (psycopg.errors.DuplicateObject, psycopg.errors.UniqueViolation):
        pass  # another `setup` was quicker
    except psycopg.errors.InsufficientPrivilege:
        raise OperatorError(
            "This login must own sendonce.outbox and its publication, and have CREATE on the "
            f"database. Grant that, or have the owner run: {statement.as_string().strip()}"
        ) from None
