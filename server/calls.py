"""The API's statements. Each is safe to repeat, and a caller waits only so long for it."""

import asyncio
from typing import Any

import psycopg

from ..store.database import Database
from ..store.queries import named_queries

PATIENCE_SECONDS = 10

QUERIES = named_queries(__file__, "calls")


class Calls:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def call(self, name: str, **parameters: Any) -> Any:
        """Raises psycopg.Error or TimeoutError, after which it may or may not have committed."""
        running = asyncio.ensure_future(self._call(name, parameters))
        try:
            # Shielded, because psycopg waits for a silent database to confirm a cancellation.
            return await asyncio.wait_for(asyncio.shield(running), PATIENCE_SECONDS)
        finally:
            running.cancel()

    async def _call(self, name: str, parameters: dict[str, Any]) -> Any:
        try:
            return await self._database.call(QUERIES[name], parameters)
        except psycopg.OperationalError:
            # The connection may have died while it was idle. The next one is new.
            return await self._database.call(QUERIES[name], parameters)
