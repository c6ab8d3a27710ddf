"""Keeps a page's database connection for the next page.

A new backend has to read the catalogue, compile our functions and map the pages that it touches,
which costs more than most of a page's queries. A pool would make a page wait for a database that
is down, and this says so at once.
"""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import psycopg
from psycopg.pq import TransactionStatus
from pydantic import SecretStr

from ...store.connection import Connection, connect_read_committed

# An older one is not used again, so that a changed login or server is met in the end.
_LIFETIME_SECONDS = 300


class _Kept(NamedTuple):
    connection: Connection
    url: SecretStr
    opened_at: float


class Connections:
    """Any thread may borrow. It keeps no more than were ever in use at once."""

    def __init__(self) -> None:
        self._idle: deque[_Kept] = deque()

    @contextmanager
    def borrow(self, url: SecretStr) -> Iterator[Connection]:
        kept = self._take(url) or _Kept(connect_read_committed(url), url, time.monotonic())
        try:
            yield kept.connection
        finally:
            if kept.connection.info.transaction_status == TransactionStatus.IDLE:
                self._idle.append(kept)
            else:
                kept.connection.close()

    def close(self) -> None:
        for kept in self._popped():
            kept.connection.close()

    def _take(self, url: SecretStr) -> _Kept | None:
        for kept in self._popped():
            if kept.url == url and time.monotonic() - kept.opened_at < _LIFETIME_SECONDS:
                # The database may have ended it meanwhile.
                with suppress(psycopg.Error), kept.connection.transaction():
                    pass
                if not kept.connection.closed:
                    return kept
            kept.connection.close()
        return None

    def _popped(self) -> Iterator[_Kept]:
        with suppress(IndexError):
            while True:
                yield self._idle.pop()
