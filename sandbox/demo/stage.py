"""The running installation that the scenes act on, and the ways to observe it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import psycopg
from sqlalchemy import Engine, column, create_engine, select, table

from ...outbox import Receipt
from ..installation import Installation, has_joined, local_settings
from ..provider.client import Accepted, LoggedRequest, SandboxProvider
from ..provider.options import DEFAULT_WEBHOOK_SECRET
from ..stack.local import LocalStack
from ..stack.processes import Process, wait_until
from .screen import Screen
from .shop import Shop

T = TypeVar("T")

_STATUS = table("status", column("id"), column("state"), schema="sendonce")
_TIMELINE = table(
    "timeline",
    *map(column, ("notification_id", "event", "detail", "sequence")),
    schema="sendonce",
)


@dataclass
class Stage:
    screen: Screen
    kafka: bool
    provider: SandboxProvider
    installation: Installation
    engine: Engine
    shop: Shop
    worker: Process = field(init=False)

    def start_worker(self) -> None:
        with self.screen.waiting("a worker to start"):
            self.worker = self.installation.start_worker()

    def wait_for(self, what: str, condition: Callable[[], T | None]) -> T:
        def met() -> T | None:
            if not self.worker.running:
                raise self.worker.failure("ended unexpectedly")
            return condition()

        with self.screen.waiting(what):
            return wait_until(met, what, timeout=45)

    def wait_for_state(self, state: str, *receipts: Receipt) -> None:
        mail = "the receipt" if len(receipts) == 1 else f"{len(receipts)} receipts"
        self.wait_for(
            f"{mail} to be {state}", lambda: all(self.state(r) == state for r in receipts)
        )

    def state(self, receipt: Receipt) -> str | None:
        with self.engine.connect() as connection:
            return connection.scalar(select(_STATUS.c.state).where(_STATUS.c.id == receipt.id))

    def details(self, receipt: Receipt, event: str) -> list[dict[str, Any]]:
        query = (
            select(_TIMELINE.c.detail)
            .where(_TIMELINE.c.notification_id == receipt.id, _TIMELINE.c.event == event)
            .order_by(_TIMELINE.c.sequence)
        )
        with self.engine.connect() as connection:
            return list(connection.scalars(query))

    def copies(self, *receipts: Receipt) -> list[Accepted]:
        """What the provider's own ledger holds of this mail."""
        ids = {str(receipt.id) for receipt in receipts}
        return [mail for mail in self.provider.ledger() if mail.notification_id in ids]

    def requests_under_key(self, receipt: Receipt) -> list[LoggedRequest]:
        return [
            sent for sent in self.provider.requests() if sent.idempotency_key == str(receipt.id)
        ]


@contextmanager
def open_stage(screen: Screen, kafka: bool) -> Iterator[Stage]:
    with ExitStack() as cleanup:
        with screen.waiting("the local stack"):
            stack = cleanup.enter_context(LocalStack(kafka, progress=screen.note))
            provider = cleanup.enter_context(SandboxProvider())
        installation = cleanup.enter_context(
            Installation(_settings(stack, provider), stack.directory)
        )
        with screen.waiting("sendonce setup"):
            installation.run("setup")
        engine = create_engine(
            "postgresql+psycopg://", creator=lambda: psycopg.connect(installation.database_url)
        )
        cleanup.callback(engine.dispose)

        stage = Stage(screen, kafka, provider, installation, engine, Shop(engine))
        stage.start_worker()
        if kafka:
            stage.wait_for("the worker to join", lambda: has_joined(stage.worker))
        screen.note("sendonce is set up, and a worker is running")
        yield stage


def _settings(stack: LocalStack, provider: SandboxProvider) -> dict[str, Any]:
    """Short timings, so that a killed worker is soon replaced."""
    settings = local_settings(stack, provider)
    settings["lease_seconds"] = 5
    settings["providers"]["main"] |= {
        "timeout_seconds": 4,
        "webhook_secret": DEFAULT_WEBHOOK_SECRET,
    }
    if stack.kafka:
        settings["kafka"] |= {"partitions": 4, "session_timeout_seconds": 6}
        # Otherwise the sweep would pick up new mail, and hide a stream that does not work.
        settings["recovery_seconds"] = 86_400
    return settings
