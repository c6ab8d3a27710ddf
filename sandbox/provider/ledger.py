"""The stand-in's own record of what it accepted and of every request."""

from collections import deque
from dataclasses import dataclass, replace
from typing import Any

import orjson


@dataclass(slots=True)
class Accepted:
    id: str
    notification_id: str | None  # From the tag sendonce_id.
    idempotency_key: str | None
    at: float  # Epoch seconds of arrival.
    sender: str  # Bare addresses, here and in `to`.
    to: list[str]
    subject: str
    body: dict[str, Any] | None = None  # When asked for, and not yet dropped for room.


@dataclass(slots=True)
class LoggedRequest:
    at: float
    idempotency_key: str | None
    digest: str  # SHA-256 of the body.
    status: int | None = None  # None while it waits, and when the reply was dropped.
    fault: str | None = None


class Ledger:
    def __init__(self) -> None:
        self.accepted: list[Accepted] = []
        self.requests: list[LoggedRequest] = []
        self._bodies: deque[tuple[str, bytes]] = deque()
        self._body_bytes = 0

    def accept(self, row: Accepted, body: bytes, max_body_bytes: int) -> None:
        self.accepted.append(row)
        self._bodies.append((row.id, body))
        self._body_bytes += len(body)
        while self._body_bytes > max_body_bytes:
            self._body_bytes -= len(self._bodies.popleft()[1])

    def find(self, mail_id: str) -> Accepted | None:
        """With its body, if that is still kept."""
        row = next((row for row in reversed(self.accepted) if row.id == mail_id), None)
        body = next((body for kept, body in reversed(self._bodies) if kept == mail_id), None)
        return replace(row, body=orjson.loads(body)) if row and body else row

    def with_bodies(self) -> list[Accepted]:
        bodies = dict(self._bodies)
        return [
            replace(row, body=orjson.loads(bodies[row.id])) if row.id in bodies else row
            for row in self.accepted
        ]
