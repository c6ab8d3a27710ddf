"""The database as a long-running process sees it: single statements, and outages ridden out."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, LiteralString

import orjson
import psycopg
import structlog
from psycopg.types.json import set_json_dumps, set_json_loads
from pydantic import SecretStr

from .connection import connection_options
from .errors import cannot_pass, describe, is_refusal
from .log_budget import LogBudget

log = structlog.get_logger()

_MAX_CONNECTIONS = 6
_LONGEST_PAUSE_SECONDS = 1.0


class Database:
    """Runs one autocommitted statement at a time, so a frozen process never holds a lock."""

    def __init__(self, url: SecretStr) -> None:
        self._options = connection_options(url)
        self._idle: list[psycopg.AsyncConnection] = []
        self._turns = asyncio.Semaphore(_MAX_CONNECTIONS)
        self._log_budget = LogBudget(lines_per_minute=1)
        self._reported_unavailable = False

    async def call(self, query: LiteralString, parameters: Mapping[str, Any] | None = None) -> Any:
        """Return the statement's one value, or its row if it has several.

        After an error it may or may not have committed.
        """
        async with self._connection() as connection:
            cursor = await connection.execute(query, parameters, binary=True)
            row = await cursor.fetchone() if cursor.description else None
        return row[0] if row and len(row) == 1 else row

    async def rows(self, script: LiteralString, parameters: Mapping[str, Any]) -> list[Any]:
        """Send several statements as one transaction, and return the rows of the last."""
        async with self._connection() as connection:
            cursor = await psycopg.AsyncClientCursor(connection).execute(script, parameters)
            while cursor.nextset():
                pass
            return await cursor.fetchall()

    async def insist(
        self, query: LiteralString, parameters: Mapping[str, Any] | None = None
    ) -> Any:
        """Repeat a statement that is safe to repeat until it has committed, if it ever can."""
        pause = 0.02
        while True:
            try:
                return await self.call(query, parameters)
            except psycopg.Error as error:
                if is_refusal(error) or cannot_pass(error):
                    raise
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().close()

    def on_error(self, error: psycopg.Error) -> None:
        if self._log_budget.allows("unavailable"):
            self._reported_unavailable = True
            log.error("database.unavailable", error=describe(error))

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[psycopg.AsyncConnection]:
        connection = None
        try:
            async with self._turns:
                connection = self._idle.pop() if self._idle else await self._connect()
                yield connection
                self._idle.append(connection)
        except BaseException as error:
            if connection is not None:
                await connection.close()
            if isinstance(error, psycopg.Error) and not is_refusal(error):
                self.on_error(error)
            raise
        if self._reported_unavailable:
            self._reported_unavailable = False
            log.info("database.available")

    async def _connect(self) -> psycopg.AsyncConnection:
        connection = await psycopg.AsyncConnection.connect(**self._options)
        set_json_dumps(orjson.dumps, connection)
        set_json_loads(orjson.loads, connection)
        return connection
