"""A worker's duty to remove what is past its time. The rules are in admin/retention.sql."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from ...outbox.attachments import AttachmentStore
from ...store.database import Database
from ...store.errors import describe
from ...store.queries import named_queries
from .objects import ObjectRetention
from .settings import RetentionSettings

log = structlog.get_logger()

_RETAIN = named_queries(__file__, "retention")["retain"]
_BATCH = 500
_ROWS_EVERY_SECONDS = 5
# Only asks whether a round is due. The database grants one an hour.
_OBJECTS_EVERY_SECONDS = 60


class Retention:
    def __init__(
        self, database: Database, settings: RetentionSettings, store: AttachmentStore | None
    ) -> None:
        self._database = database
        self._periods = settings.periods
        self.use_store(store)

    def use_store(self, store: AttachmentStore | None) -> None:
        """From the next round on."""
        period = self._periods["attachments"]
        self._objects = store and ObjectRetention(self._database, store, period)

    async def run(self) -> None:
        """Until cancelled, which is safe at any point. No failure here stops the mail."""
        await asyncio.gather(
            _repeat(self.remove_rows, _ROWS_EVERY_SECONDS),
            _repeat(self.remove_objects, _OBJECTS_EVERY_SECONDS),
        )

    async def remove_rows(self) -> None:
        """The classes take turns, so a backlog in one holds up no other."""
        while any([await self._remove_batch(data_class) for data_class in self._periods]):
            pass

    async def remove_objects(self) -> None:
        if self._objects:
            await self._objects.make_round()

    async def _remove_batch(self, data_class: str) -> bool:
        """Return whether more may be waiting."""
        seconds = self._periods[data_class].total_seconds()
        parameters = {"data_class": data_class, "seconds": seconds, "batch": _BATCH}
        return await self._database.call(_RETAIN, parameters) >= _BATCH


async def _repeat(work: Callable[[], Awaitable[None]], seconds: float) -> None:
    while True:
        try:
            await work()
        except Exception as error:
            log.warning("retention.failed", step=work.__name__, error=describe(error))
        await asyncio.sleep(seconds)
