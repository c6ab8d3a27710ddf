"""Whether a worker is ready, and whether it is so stuck that a restart would help."""

import asyncio
import math
import time

import psycopg

from ..consumers.metrics import DATABASE_ERRORS
from ..consumers.worker import Sender
from ..store.database import Database
from ..store.queries import read_sql
from .settings import Settings

BEAT_SECONDS = 1.0
# Longer than it takes a connection to notice that its peer has vanished.
PATIENCE_BEATS = 30
_STALL_BEATS = 10

_DATABASE_IS_WELL = read_sql(__file__, "health")


class WatchedDatabase(Database):
    """Remembers its last error, which tells an outage from a worker that no longer tries."""

    failed_at = -math.inf

    def on_error(self, error: psycopg.Error) -> None:
        super().on_error(error)
        self.failed_at = time.monotonic()
        DATABASE_ERRORS.inc()


class Health:
    """Watches from inside the event loop. Its verdicts never block, and any thread may ask."""

    def __init__(self, sender: Sender, database: WatchedDatabase, settings: Settings) -> None:
        self.sender = sender
        self.draining = False
        self._database = database
        # Connections of its own, so that it cannot share the worker's trouble.
        self._own_database = Database(settings.database_url)
        self._stall_seconds = _STALL_BEATS * BEAT_SECONDS + settings.sweep_seconds
        self._began_at = self._beat_at = time.monotonic()
        self._stuck_beats = 0
        self._tasks: list[asyncio.Task[None]] = []

    def watch(self) -> None:
        self._tasks = [asyncio.create_task(self._beat()), asyncio.create_task(self._judge())]

    def adopt(self, settings: Settings) -> None:
        self._own_database.log_in_with(settings.database_url)

    def why_not_alive(self) -> str | None:
        if time.monotonic() - self._beat_at > PATIENCE_BEATS * BEAT_SECONDS:
            return "the event loop is blocked"
        if self._stuck_beats >= PATIENCE_BEATS:
            return "the database is well, but the sweep or a delivery is stuck"
        return None

    def why_not_ready(self) -> str | None:
        if self.draining:
            return "draining"
        swept_at = self.sender.swept_at
        if swept_at is None or time.monotonic() - swept_at > self._stall_seconds:
            return "not sweeping"
        return None

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self._own_database.close()

    async def _beat(self) -> None:
        while True:
            self._beat_at = time.monotonic()
            await asyncio.sleep(BEAT_SECONDS)

    async def _judge(self) -> None:
        while True:
            await asyncio.sleep(BEAT_SECONDS)
            stuck = self._is_stalled() and await self._database_is_well()
            self._stuck_beats = self._stuck_beats + 1 if stuck else 0

    def _is_stalled(self) -> bool:
        swept_at = self.sender.swept_at or self._began_at
        expected_at = min(swept_at, self.sender.dispatcher.first_lease_ends_at)
        # A drain has a deadline of its own.
        return not self.draining and time.monotonic() - expected_at > self._stall_seconds

    async def _database_is_well(self) -> bool:
        if time.monotonic() - self._database.failed_at < self._stall_seconds:
            return False
        try:
            return await self._own_database.call(_DATABASE_IS_WELL)
        except psycopg.Error:
            return False
