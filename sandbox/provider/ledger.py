"""The stand-in's own record of what it accepted and of every request to send."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from .invitation import with_calendar


@dataclass(slots=True)
class Accepted:
    id: str
    notification_id: str | None  # From the tag sendonce_id.
    idempotency_key: str | None
    at: float  # Epoch seconds of arrival.
    sender: str  # Bare addresses, here and in `to` and `recipients`.
    to: list[str]
    subject: str
    body: dict[str, Any] | None = None  # When asked for, and not yet dropped for room.
    tags: dict[str, str] = field(default_factory=dict)  # All of them, sendonce_id too.
    recipients: list[str] = field(default_factory=list)  # To, cc and bcc.
    route: str | None = None  # SES's configuration set, Postmark's stream or Mailgun's domain.

    @property
    def arrival(self) -> datetime:
        return datetime.fromtimestamp(self.at, UTC)


class Copy(NamedTuple):
    """As much of a row as the checker needs."""

    id: str
    notification_id: str | None
    at: float


@dataclass(slots=True)
class LoggedRequest:
    at: float
    idempotency_key: str | None
    digest: str  # SHA-256 of the body.
    status: int | None = None  # None while it waits, and when the reply was dropped.
    fault: str | None = None
    notification_ids: list[str] = field(default_factory=list)  # Of its mails, in their order.


class Ledger:
    def __init__(self, read_body: Callable[[bytes], dict[str, Any]]) -> None:
        self.accepted: list[Accepted] = []
        self.requests: list[LoggedRequest] = []
        self._read_body = read_body
        self._bodies: OrderedDict[str, bytes] = OrderedDict()
        self._body_bytes = 0
        self._positions: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        self._indexed = 0

    def accept(self, row: Accepted, body: bytes, max_body_bytes: int) -> None:
        self.accepted.append(row)
        self._bodies[row.id] = body
        self._body_bytes += len(body)
        while self._body_bytes > max_body_bytes:
            self._body_bytes -= len(self._bodies.popitem(last=False)[1])
        # Not before the first lookup, so that sending alone is quick.
        if self._indexed:
            self._index()

    def positions(self, by: Literal["id", "recipient", "tag_value"], value: str) -> list[int]:
        """Places in `accepted`, oldest first."""
        self._index()
        return self._positions.get((by, value.lower() if by == "recipient" else value), [])

    def find(self, mail_id: str) -> Accepted | None:
        """With its body, if that is still kept."""
        found = self.positions("id", mail_id)
        return self._with_body(self.accepted[found[0]]) if found else None

    def with_bodies(self) -> list[Accepted]:
        return [self._with_body(row) for row in self.accepted]

    def _index(self) -> None:
        for position in range(self._indexed, len(self.accepted)):
            row = self.accepted[position]
            self._positions["id", row.id].append(position)
            for recipient in set(map(str.lower, row.recipients)):
                self._positions["recipient", recipient].append(position)
            for tag_value in set(row.tags.values()):
                self._positions["tag_value", tag_value].append(position)
        self._indexed = len(self.accepted)

    def _with_body(self, row: Accepted) -> Accepted:
        body = self._bodies.get(row.id)
        return replace(row, body=with_calendar(self._read_body(body))) if body else row
