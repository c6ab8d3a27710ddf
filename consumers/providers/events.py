"""What a provider reports about mail that it took. mail/deliveries.sql says what follows."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any
from uuid import UUID

from ...outbox.message import MAX_RECIPIENTS
from ...outbox.model import MEGABYTE
from ...outbox.signatures import TOLERANCE_SECONDS
from ..mail.addresses import parse_mailbox
from ..mail.message import Unsendable
from .contract import as_note
from .json_reading import as_text

_PLAIN_ID = re.compile(r"[\w.=+/-]{1,200}", re.ASCII)
_CODE = re.compile(r"[A-Za-z_-]{1,64}")
_UNIX_TIME = re.compile(r"[0-9]{1,12}")
# RFC 3463: a passing failure, a full mailbox, the mail's size or content, or a policy.
_NOT_ABOUT_THE_ADDRESS = re.compile(r"4|5\.(2\.[23]|3\.4)\b|5\.[67]\.")
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|-")


class Status(StrEnum):
    """Any of them proves that the provider took the mail. Only the last two suppress."""

    SENT = "sent"
    DELAYED = "delayed"
    DELIVERED = "delivered"
    SOFT_BOUNCED = "soft_bounced"
    FAILED = "failed"  # The provider did not send it after all.
    SUPPRESSED = "suppressed"  # The same, because the address is on the provider's own list.
    BOUNCED = "bounced"
    COMPLAINED = "complained"


@dataclass(frozen=True)
class Event:
    id: UUID | None = None  # The notification's.
    status: Status | None = None
    # Empty where the provider does not say for certain who is meant. Nobody is then suppressed.
    addresses: tuple[str, ...] = ()
    webhook_id: str | None = None  # A repeat of the event has the same.
    # Where the signature covers only `webhook_id`, that is spent even by an event of no interest.
    is_single_use: bool = False
    provider_message_id: str | None = None
    occurred_at: datetime | None = None
    reason: str | None = None  # A code, for the evidence.
    note: str | None = None  # Prose, which stays with the content.


class Forged(Exception):
    """A request that is not the provider's, or not for these settings. The text is shown to it."""


class EventReader(ABC):
    """Takes the events that a provider posts to /webhooks/NAME."""

    max_body_bytes = MEGABYTE

    @abstractmethod
    async def read(self, headers: Mapping[str, str], body: bytes) -> list[Event]:
        """Verify, then read. Leaves out what is not about the delivery of mail with our ID.

        Header names are in lower case. Raises Forged, or RequestFailed if it cannot tell now.
        """

    async def close(self) -> None:
        return None


class EventQueue(ABC):
    """A queue of events at the provider, which workers poll."""

    @abstractmethod
    async def poll(self, store: Callable[[list[Event]], Awaitable[None]]) -> None:
        """Wait a while for events, and remove them once `store` returns. Raises RequestFailed."""

    @abstractmethod
    async def check(self) -> None:
        """Raises RequestFailed unless the queue can be read. Takes no event."""

    @abstractmethod
    async def close(self) -> None: ...


def event_from(
    notification_id: Any,
    status: Status,
    *,
    recipients: Iterable[Any],
    webhook_id: Any,
    provider_message_id: Any,
    occurred_at: Any,
    code: Any = None,
    prose: Any = None,
) -> Event | None:
    """Makes an event of values as a provider's JSON has them. None without an ID of ours.

    `occurred_at` is an ISO time with a zone, or seconds since 1970.
    """
    try:
        ours = UUID(notification_id)
    except (ValueError, TypeError, AttributeError):
        return None
    is_code = isinstance(code, str) and _CODE.fullmatch(code)
    return Event(
        id=ours,
        status=status,
        addresses=_addresses(list(recipients)),
        webhook_id=plain_id(webhook_id),
        provider_message_id=plain_id(provider_message_id),
        occurred_at=read_time(occurred_at),
        reason=_WORD_BREAK.sub("_", code).lower() if is_code else None,
        note=_note(prose) or (None if is_code else _note(code)),
    )


def address_may_exist(smtp_status: Any) -> bool:
    """Whether a status such as 5.2.2 speaks against a provider's verdict of a hard bounce."""
    return bool(_NOT_ABOUT_THE_ADDRESS.match(as_text(smtp_status).strip()))


def unix_seconds(timestamp: str) -> int | None:
    return int(timestamp) if _UNIX_TIME.fullmatch(timestamp) else None


def require_recent(signed_at: float | None, oldest_minutes: int) -> None:
    """`signed_at` is in seconds since 1970, and None where the request has no readable time."""
    if signed_at is None:
        raise Forged("The request has no readable timestamp. Is the webhook set to be signed?")
    if not -TOLERANCE_SECONDS <= time.time() - signed_at <= oldest_minutes * 60:
        raise Forged("The request is too old, or a clock is wrong.")


def plain_id(value: Any) -> str | None:
    """IDs become evidence, so nothing that could be prose or an address passes for one."""
    return value if isinstance(value, str) and _PLAIN_ID.fullmatch(value) else None


def read_time(value: Any) -> datetime | None:
    try:
        if type(value) in (int, float):
            return datetime.fromtimestamp(value, UTC)
        moment = datetime.fromisoformat(value)
        return moment.astimezone(UTC) if moment.tzinfo else None
    except (TypeError, ValueError, OverflowError, OSError):
        return None


def _addresses(mailboxes: list[Any]) -> tuple[str, ...]:
    if len(mailboxes) > MAX_RECIPIENTS:
        return ()
    texts = (one for one in mailboxes if isinstance(one, str))
    try:
        return tuple(parse_mailbox(text).address.lower() for text in texts)
    except Unsendable:
        return ()


def _note(prose: Any) -> str | None:
    return as_note(prose) or None if isinstance(prose, str) else None
