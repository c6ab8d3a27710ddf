"""Limits on HTTP connections. uvicorn waits for ever for a client that stalls, and has no bound."""

import asyncio
from collections import OrderedDict
from functools import partial
from itertools import islice
from typing import Any

import structlog
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ..store.log_budget import LogBudget

log = structlog.get_logger()

MAX_CONNECTIONS = 1000
# The rest are for connections just accepted, the database and the attachment store.
FILES_FOR_A_CONNECTION = 3

_HEAD_SECONDS = 10
# Longer than load balancers keep an idle connection, so that they close it first.
_IDLE_SECONDS = 75
# To read an answer, or to finish a body that was refused.
_LINGER_SECONDS = 30
_MAX_HEAD_BYTES = 64 * 1024
_MAX_PIPELINED = 32

_HEAD_TOO_LARGE = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\n"
    b"content-length: 0\r\nconnection: close\r\n\r\n"
)


def connection_options(open_files: int) -> dict[str, Any]:
    """For uvicorn, in a process that may open so many files."""
    most = min(MAX_CONNECTIONS, open_files // FILES_FOR_A_CONNECTION)
    return {
        "http": partial(_Connection, _OpenConnections(most)),
        # Less than the bound, or one burst could push out a client that has yet to be read.
        "backlog": most // 2,
        "timeout_keep_alive": _IDLE_SECONDS,
        "ws": "none",
    }


class _OpenConnections:
    """When full, it drops a quiet connection. Refusing the new one would lock out health probes."""

    def __init__(self, most: int) -> None:
        self._most = most
        self.quietest_first = OrderedDict["_Connection", None]()
        self._log_budget = LogBudget(lines_per_minute=1)

    def admit(self, newcomer: "_Connection") -> None:
        if len(self.quietest_first) >= self._most:
            quieter_half = islice(self.quietest_first, self._most // 2)
            stalled = (one for one in quieter_half if not one.awaits_answer)
            next(stalled, next(iter(self.quietest_first))).drop()
            if self._log_budget.allows("full"):
                log.warning("server.connections_full", most=self._most)
        self.quietest_first[newcomer] = None


class _Connection(HttpToolsProtocol):
    """Has a deadline whenever no request is being served. `Bodies` times those that routes read."""

    def __init__(self, others: _OpenConnections, **options: Any) -> None:
        super().__init__(**options)
        self._open = others
        self._unanswered = 0
        self._in_body = self._is_idle = False
        self._head_bytes = 0
        self._deadlines: dict[str, asyncio.TimerHandle] = {}

    @property
    def awaits_answer(self) -> bool:
        return self._unanswered > 0 and not self._in_body and "write" not in self._deadlines

    def drop(self) -> None:
        self._open.quietest_first.pop(self, None)
        # `close` would wait until the client has read what is buffered.
        self.transport.abort()

    def connection_made(self, transport: asyncio.Transport) -> None:
        super().connection_made(transport)
        self._open.admit(self)
        self._allow("read", _HEAD_SECONDS)

    def connection_lost(self, exc: Exception | None) -> None:
        self._open.quietest_first.pop(self, None)
        for deadline in self._deadlines.values():
            deadline.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._is_idle:
            self._is_idle = False
            self._allow("read", _HEAD_SECONDS)
        # The parser keeps headers and trailers of any length.
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > _MAX_HEAD_BYTES and not self.transport.is_closing():
            self.transport.write(_HEAD_TOO_LARGE)
            self.transport.close()

    def on_headers_complete(self) -> None:
        if self._unanswered >= _MAX_PIPELINED:
            self.drop()
            return
        super().on_headers_complete()
        self._unanswered += 1
        self._in_body, self._is_idle, self._head_bytes = True, False, 0
        self._allow("read", None)
        self._note_progress()

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        self._head_bytes = 0
        self._note_progress()

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._in_body = False
        self._wait_for_the_client()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._unanswered -= 1
        self._note_progress()
        self._wait_for_the_client()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._allow("write", _LINGER_SECONDS)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._allow("write", None)

    def _wait_for_the_client(self) -> None:
        if not self._unanswered:
            self._is_idle = not self._in_body
            self._allow("read", _IDLE_SECONDS if self._is_idle else _LINGER_SECONDS)

    def _note_progress(self) -> None:
        if self in self._open.quietest_first:
            self._open.quietest_first.move_to_end(self)

    def _allow(self, step: str, seconds: float | None) -> None:
        if earlier := self._deadlines.pop(step, None):
            earlier.cancel()
        if seconds is not None and self in self._open.quietest_first:
            self._deadlines[step] = self.loop.call_later(seconds, self.drop)
