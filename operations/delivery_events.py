"""Reads Resend's webhook events. What follows from them is in mail/deliveries.sql."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from ..consumers.addresses import parse_mailbox
from ..consumers.message import Unsendable
from ..consumers.providers.resend_request import ID_TAG
from .masking import mask_mailbox

_STATUSES = {
    "email.sent": "sent",
    "email.delivery_delayed": "delayed",
    "email.delivered": "delivered",
    "email.failed": "failed",
    "email.suppressed": "suppressed",
    "email.bounced": "bounced",
    "email.complained": "complained",
}
_PLAIN_ID = re.compile(r"[\w.-]{1,200}", re.ASCII)


@dataclass(frozen=True, slots=True)
class Report:
    """The type `report` of deliveries.sql."""

    id: UUID
    provider: str
    status: str
    address: str | None
    hint: str | None
    webhook_id: str | None
    provider_message_id: str | None
    occurred_at: datetime | None


def read_event(provider: str, webhook_id: str, body: bytes) -> Report | None:
    """None for an event that is not about the delivery of mail with our tag."""
    try:
        event = json.loads(body)
        status, data = _STATUSES[event["type"]], event["data"]
        notification_id = UUID(data["tags"][ID_TAG])
    except (ValueError, LookupError, TypeError, AttributeError):
        return None

    if status == "bounced" and not _is_permanent(data.get("bounce")):
        status = "soft_bounced"
    address = _only_recipient(data.get("to"))
    return Report(
        id=notification_id,
        provider=provider,
        status=status,
        address=address,
        hint=address and mask_mailbox(address),
        webhook_id=_plain_id(webhook_id),
        provider_message_id=_plain_id(data.get("email_id")),
        occurred_at=_time(event.get("created_at")),
    )


def _is_permanent(bounce: Any) -> bool:
    return isinstance(bounce, dict) and bounce.get("type") == "Permanent"


def _only_recipient(to: Any) -> str | None:
    """An event that lists several does not say whose mailbox bounced."""
    match to:
        case [str(mailbox)] | str(mailbox):
            try:
                return parse_mailbox(mailbox).address.lower()
            except Unsendable:
                return None
        case _:
            return None


def _plain_id(value: Any) -> str | None:
    """IDs become evidence, and one that Postgres refused would fail its whole group."""
    return value if isinstance(value, str) and _PLAIN_ID.fullmatch(value) else None


def _time(value: Any) -> datetime | None:
    try:
        moment = datetime.fromisoformat(value)
        return moment.astimezone(UTC) if moment.tzinfo else None
    except (TypeError, ValueError, OverflowError):
        return None
