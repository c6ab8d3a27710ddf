"""What Postgres needs for the stream, and the WAL that its slot holds back."""

from collections.abc import Iterator

from ...connectors.publication import publishes_outbox, require_logical_wal
from ...connectors.slot import NO_WAL_CAP, SET_WAL_CAP, in_megabytes, slot_status
from ...store.connection import Connection
from ...store.schema import is_streaming
from ...store.settings import Names
from .findings import RUN_SETUP, Finding, failure, ok, warning


def check_wal_level(connection: Connection) -> Iterator[Finding]:
    require_logical_wal(connection)
    yield ok("wal_level", "It is logical.")


def check_publication(connection: Connection, names: Names) -> Iterator[Finding]:
    if not publishes_outbox(connection, names):
        detail = f"No publication {names.publication} publishes the outbox."
        yield failure("publication", detail, RUN_SETUP)
    elif not is_streaming(connection):
        detail = "New mail gets no outbox row: the last `setup` ran without [kafka]."
        yield failure("publication", detail, RUN_SETUP)
    else:
        yield ok("publication", f"{names.publication} publishes the outbox.")


def check_slot(connection: Connection, names: Names) -> Iterator[Finding]:
    slot, name = slot_status(connection, names), names.slot
    held = in_megabytes(slot.retained_bytes)
    if slot.foreign:
        detail = f"The slot {name} belongs to the database '{slot.database}'."
        yield failure("slot", detail, "Give each database a `namespace` of its own.")
    elif not slot.exists:
        yield failure("slot", f"The slot {name} does not exist.", RUN_SETUP)
    elif slot.lost:
        detail = f"The slot {name} is lost: Postgres invalidated it. No mail is lost with it."
        yield failure("slot", detail, RUN_SETUP)
    elif slot.waits_for:
        detail = f"The slot {name} waits for the open transactions of processes {slot.waits_for}."
        yield failure("slot", detail, "End them. See pg_stat_activity.")
    elif not slot.active:
        detail = f"Nothing reads the slot {name}, which holds back {held} of WAL."
        yield failure("slot", detail, "Run `sendonce setup` to restart the connector.")
    else:
        yield ok("slot", f"{name} is being read, and holds back {held} of WAL.")


def check_wal_cap(connection: Connection, names: Names) -> Iterator[Finding]:
    slot = slot_status(connection, names)
    if slot.cap_bytes is None:
        yield failure("wal_cap", NO_WAL_CAP, SET_WAL_CAP)
    elif slot.retained_bytes > slot.cap_bytes / 2:
        held = in_megabytes(slot.retained_bytes)
        detail = f"The slot holds {held} of the {in_megabytes(slot.cap_bytes)} allowed."
        fix = "See why the connector is behind, or raise max_slot_wal_keep_size."
        yield warning("wal_cap", detail, fix)
    else:
        yield ok("wal_cap", f"A slot may hold back {in_megabytes(slot.cap_bytes)}.")


def check_unused_slot(connection: Connection, names: Names) -> Iterator[Finding]:
    """For an installation without Kafka. It finds nothing when there is no slot."""
    slot = slot_status(connection, names)
    if slot.exists and not slot.foreign:
        yield warning(
            "slot",
            f"[kafka] is not set, but the slot {names.slot} remains. It holds back "
            f"{in_megabytes(slot.retained_bytes)} of WAL, and more whenever nothing reads it.",
            "Run `sendonce teardown`, with the [kafka] settings if the connector still exists.",
        )
