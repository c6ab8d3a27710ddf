"""Runs every check, in the order in which mail travels."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import ExitStack

from ...connectors.settings import ConnectorSettings
from ...consumers.settings import DeliverySettings, EventSettings
from ...store.connection import Connection, connect_read_committed
from ...store.errors import OperatorError
from ...store.settings import Names, StoreSettings
from ...streams.settings import KafkaSettings
from .database import check_grants, check_schema
from .delivery import check_attachments, check_providers, check_workers_and_mail
from .events import check_events
from .findings import Finding, attempt, failure, ok, passed, skipped
from .replication import (
    check_publication,
    check_slot,
    check_unused_slot,
    check_wal_cap,
    check_wal_level,
)
from .stream import check_arrival, check_connect_and_kafka, check_group


def examine(
    store: StoreSettings,
    delivery: DeliverySettings,
    kafka: KafkaSettings | None = None,
    connector: ConnectorSettings | None = None,
) -> list[Finding]:
    """It blocks, and runs an event loop of its own: from async code, call it in a thread."""
    with ExitStack() as cleanup:
        try:
            connection = cleanup.enter_context(connect_read_committed(store.database_url))
            reached = ok("database", f"Postgres {connection.info.server_version // 10_000}.")
        except OperatorError as error:
            connection = None
            reached = failure("database", str(error), "Check the server, and `database_url`.")
        examination = _Examination(connection, store.names)
        examination.findings.append(reached)
        examination.run(kafka, connector or ConnectorSettings(), delivery.events)
    stored = attempt("attachments", lambda: check_attachments(delivery, store.namespace))
    return examination.findings + stored + asyncio.run(check_providers(delivery))


class _Examination:
    def __init__(self, connection: Connection | None, names: Names) -> None:
        self._connection = connection
        self._names = names
        self.findings: list[Finding] = []

    def run(
        self,
        kafka: KafkaSettings | None,
        connector: ConnectorSettings,
        events: EventSettings | None,
    ) -> None:
        names = self._names
        self._ask("schema", lambda db: check_schema(db, names))
        self._ask("grants", lambda db: check_grants(db, names))
        if kafka is None:
            self._ask("slot", lambda db: check_unused_slot(db, names))
        else:
            self._ask("wal_level", check_wal_level)
            self._ask("publication", lambda db: check_publication(db, names), "schema")
            self._ask("slot", lambda db: check_slot(db, names))
            self._ask("wal_cap", lambda db: check_wal_cap(db, names))
            self.findings += check_connect_and_kafka(kafka, connector, names, self._connection)
            on_the_way = ("schema", "publication", "slot", "connector", "topics")
            self._ask("arrival", lambda db: check_arrival(db, kafka, names), *on_the_way)
            self._ask("group", lambda _: check_group(kafka, names), "topics")
        stream = self._of("connector", "topics", "arrival", "group")
        self._ask("workers", lambda db: check_workers_and_mail(db, stream), "schema")
        if events or passed(self._of("schema")):
            self._ask("events", lambda db: check_events(db, events), "schema")

    def _of(self, *checks: str) -> list[Finding]:
        return [found for found in self.findings if found.check in checks]

    def _ask(self, check: str, run: Callable[[Connection], Iterable[Finding]], *needs: str) -> None:
        connection = self._connection
        unmet = [need for need in ("database", *needs) if not passed(self._of(need))]
        if unmet or connection is None:
            self.findings.append(skipped(check, f"the {unmet[0]}"))
        else:
            self.findings += attempt(check, lambda: run(connection))
