"""The replication slot. Debezium makes it; this module looks at it and drops it."""

from dataclasses import dataclass

import psycopg

from ..store.connection import Connection
from ..store.errors import OperatorError
from ..store.locks import retry_while_held
from ..store.queries import named_queries
from ..store.settings import Names

QUERIES = named_queries(__file__, "replication")

NO_WAL_CAP = "max_slot_wal_keep_size is not set, so a dead connector can fill the database's disk."
SET_WAL_CAP = (
    "Run ALTER SYSTEM SET max_slot_wal_keep_size = '10GB'; with a size that the disk can spare, "
    "and SELECT pg_reload_conf(); (on RDS, set it in the parameter group, in MB)."
)

_RELEASE_SECONDS = 15


@dataclass(frozen=True)
class SlotStatus:
    exists: bool
    active: bool
    # Invalidated by the server. It cannot be read again.
    lost: bool
    retained_bytes: int
    # max_slot_wal_keep_size, or None when a dead connector can fill the disk.
    cap_bytes: int | None
    database: str | None
    # Slot names are shared by the whole server, and this one is another database's.
    foreign: bool
    # The process IDs of the open transactions that hold up its creation.
    waits_for: list[int]


def slot_status(connection: Connection, names: Names) -> SlotStatus:
    [row] = connection.execute(QUERIES["slot"], {"name": names.slot})
    return SlotStatus(**row)


def drop_slot(connection: Connection, names: Names, former_database: str | None = None) -> None:
    """Drop the slot of this database, or of the one that it replaces.

    A stopped connector takes a moment to let go.
    """
    parameters = {"name": names.slot, "former_database": former_database}
    try:
        retry_while_held(
            lambda: connection.execute(QUERIES["drop_slot"], parameters),
            psycopg.errors.ObjectInUse,
            _RELEASE_SECONDS,
            f"Something still reads the replication slot {names.slot}. "
            "Find it in pg_stat_replication, stop it, and run this command again.",
        )
    except psycopg.errors.InsufficientPrivilege:
        raise OperatorError(
            "This login may not drop a replication slot. As a role with REPLICATION, run "
            f"SELECT pg_drop_replication_slot('{names.slot}'); then run this command again."
        ) from None


def in_megabytes(wal_bytes: int) -> str:
    """As Postgres counts them, so that a cap reads as it was set."""
    return f"{wal_bytes / 2**20:,.0f} MB"
