"""Brings the Debezium connector to a running state from any other, or removes it."""

import time

import structlog

from ..store.connection import Connection
from ..store.errors import OperatorError
from ..store.schema import set_streaming
from ..store.settings import Names, StoreSettings
from .config import connector_config, database_address
from .connect_api import CHECK_THE_LOGIN, ConnectApi, ConnectorStatus
from .publication import drop_publication, ensure_publication, publishes_outbox
from .settings import ConnectorSettings
from .slot import NO_WAL_CAP, QUERIES, SET_WAL_CAP, SlotStatus, drop_slot, slot_status

log = structlog.get_logger()

_ADDRESS = ("database.hostname", "database.port", "database.dbname")


def ensure_connector(
    settings: ConnectorSettings,
    store: StoreSettings,
    connection: Connection,
    wait_seconds: float = 90,
) -> None:
    """Make the publication and the connector, and return once it streams. The topics must exist."""
    names = store.names
    with ConnectApi(settings, names) as api:
        wanted = connector_config(settings, store)
        current = api.config()
        slot = slot_status(connection, names)
        _require_ours(connection, names, slot, current, wanted)
        _require_grant(connection, names, wanted["database.user"])
        require_safe_slot(connection, names)
        # A slot cannot read past the time in which its publication was missing.
        new_publication = ensure_publication(connection, names)
        start_afresh = new_publication or slot.lost or not slot.exists

        if current is None and start_afresh:
            drop_slot(connection, names)
        if current != wanted:
            api.put_config(wanted)
        if current is not None and (current != wanted or start_afresh or not api.status().running):
            api.stop()
            if start_afresh:
                # With no offsets it takes a snapshot, which publishes the whole outbox again.
                api.forget_offsets()
                drop_slot(connection, names)
            api.resume()
        _wait_until_streaming(api, connection, names, wait_seconds)


def require_safe_slot(connection: Connection, names: Names) -> None:
    """No slot is made or replaced without a cap. Refusing one that works would protect nothing."""
    slot = slot_status(connection, names)
    stays = slot.exists and not slot.lost and publishes_outbox(connection, names)
    if slot.cap_bytes is None and not stays:
        raise OperatorError(
            f"No replication slot was made. {NO_WAL_CAP} {SET_WAL_CAP} "
            "Then run `sendonce setup` again. Meanwhile the workers' sweep sends the mail."
        )


def remove_connector(
    settings: ConnectorSettings, store: StoreSettings, connection: Connection
) -> None:
    """Remove the connector, its stored offsets, its slot and its publication."""
    names = store.names
    with ConnectApi(settings, names) as api:
        current = api.config()
        [server] = connection.execute(QUERIES["server"])
        # A pooler may know the database by another name.
        ours = database_address(settings.connector_database_url or store.database_url)
        ours["database.dbname"] = server["database"]
        _require_ours(connection, names, slot_status(connection, names), current, ours)
        if current is not None:
            api.stop()
            api.forget_offsets()
            api.delete()
    drop_slot(connection, names)
    drop_publication(connection, names)


def reads_elsewhere(settings: ConnectorSettings, store: StoreSettings) -> bool:
    """Whether there is a connector, and it reads another address than this database's."""
    wanted = connector_config(settings, store)
    with ConnectApi(settings, store.names) as api:
        current = api.config()
    return current is not None and _address(current) != _address(wanted)


def discard_connector(
    settings: ConnectorSettings, store: StoreSettings, connection: Connection
) -> str | None:
    """After a restore, remove the connector with its offsets and slot, whichever database it read.

    Returns the address that it read, if that is another server, where its slot may be left.
    """
    names = store.names
    wanted = connector_config(settings, store)
    _require_same_database(connection, wanted)
    with ConnectApi(settings, names) as api:
        current = api.config()
        if current is None:
            drop_slot(connection, names)
            return None
        host, port, database = _address(current)
        api.stop()
        api.forget_offsets()
        drop_slot(connection, names, former_database=database)
        # Last, so that a repeat still learns from it whose slot to drop.
        api.delete()
    same_server = (host, port) == (wanted["database.hostname"], wanted["database.port"])
    return None if same_server else f"{host}:{port}"


def stop_streaming(
    settings: ConnectorSettings, store: StoreSettings, connection: Connection
) -> None:
    """Remove all that reads the outbox, and write no more rows to it. Mail is left alone.

    Without `connect_url` only Postgres is cleared, which needs the connector to be gone.
    """
    if settings.connect_url:
        remove_connector(settings, store, connection)
    else:
        drop_slot(connection, store.names)
        drop_publication(connection, store.names)
    set_streaming(connection, False)


def _address(config: dict[str, str]) -> tuple[str | None, ...]:
    return tuple(map(config.get, _ADDRESS))


def _require_same_database(connection: Connection, wanted: dict[str, str]) -> None:
    [server] = connection.execute(QUERIES["server"])
    if wanted["database.dbname"] != server["database"]:
        raise OperatorError(
            f"Debezium would read the database '{wanted['database.dbname']}', but sendonce is in "
            f"'{server['database']}'. Set `connector_database_url` under [kafka] to its direct URL."
        )


def _require_ours(
    connection: Connection,
    names: Names,
    slot: SlotStatus,
    current: dict[str, str] | None,
    wanted: dict[str, str],
) -> None:
    _require_same_database(connection, wanted)
    if slot.foreign:
        raise OperatorError(
            f"The replication slot {names.slot} belongs to another database ('{slot.database}'). "
            "Give each database a `namespace` of its own."
        )
    if current is None:
        return
    host, port, database = _address(current)
    same_address = _address(current) == _address(wanted)
    # The slot shows that the connector was reading this database under another address.
    moved = slot.exists and database == wanted["database.dbname"]
    if not (same_address or moved):
        raise OperatorError(
            f"The connector {names.connector} reads another database ({host}:{port}/{database}). "
            "Give each database a `namespace` of its own. If this database replaces that one, "
            "delete the connector in Kafka Connect and run `sendonce setup` again. "
            "If it was restored from a backup, run `sendonce setup --after-restore`."
        )


def _require_grant(connection: Connection, names: Names, user: str) -> None:
    """Without it Debezium would try its snapshot for ever, and say RUNNING all the while."""
    if connection.execute(QUERIES["login_without_grant"], {"user": user}).fetchone():
        raise OperatorError(
            "Debezium's login may not read sendonce.outbox. "
            f'Run GRANT {names.role("connector")} TO "{user}"; then `sendonce setup` again.'
        )


def _wait_until_streaming(
    api: ConnectApi, connection: Connection, names: Names, seconds: float
) -> None:
    deadline = time.monotonic() + seconds
    announced = False
    while True:
        status, slot = api.status(), slot_status(connection, names)
        if status.running and slot.active:
            return
        if "FAILED" in (status.state, status.task_state):
            raise OperatorError(
                f"The connector {names.connector} failed: {status.problem} {CHECK_THE_LOGIN}"
            )
        if slot.waits_for and not announced:
            announced = True
            log.warning("connector.waiting_for_open_transactions", pids=slot.waits_for)
        if time.monotonic() > deadline:
            raise OperatorError(_why_not_streaming(names, status, slot))
        time.sleep(0.1)


def _why_not_streaming(names: Names, status: ConnectorStatus, slot: SlotStatus) -> str:
    if slot.waits_for:
        pids = ", ".join(map(str, slot.waits_for))
        return (
            f"Postgres cannot make the slot {names.slot} until open transactions end (process "
            f"{pids} in pg_stat_activity). Let them end, then run `sendonce setup` again."
        )
    if slot.exists:
        return (
            f"The connector {names.connector} does not read its slot yet. It may still be copying "
            "a large outbox: see Connect's log, and run `sendonce setup` again."
        )
    return (
        f"The connector {names.connector} is {status.task_state or status.state}, but has made no "
        f"slot in this database. See Connect's log. {CHECK_THE_LOGIN}"
    )
