"""Reads Resend's webhook events. What follows from them is in mail/deliveries.sql."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from ..consumers.mail.addresses import parse_mailbox
from ..consumers.mail.compose import MAX_RECIPIENTS
from ..consumers.mail.message import Unsendable, one_line
from ..consumers.providers.contract import MAX_NOTE_CHARACTERS
from ..consumers.providers.resend.request import ID_TAG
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
# For each event that has a cause: its object, and the member of that which holds a code.
_CAUSES = {
    "failed": ("failed", "reason"),
    "suppressed": ("suppressed", "type"),
    "bounced": ("bounce", "subType"),
}
_CODE = re.compile(r"[A-Za-z_]{1,64}")
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])")


@dataclass(frozen=True, slots=True)
class Report:
    """The type `report` of deliveries.sql."""

    id: UUID
    provider: str
    status: str
    addresses: list[str]
    hint: str | None
    webhook_id: str | None
    provider_message_id: str | None
    occurred_at: datetime | None
    reason: str | None
    note: str | None


def read_event(provider: str, webhook_id: str, body: bytes) -> Report | None:
    """None for an event that is not about the delivery of mail with our tag."""
    try:
        event = json.loads(body)
        status, data = _STATUSES[event["type"]], event["data"]
        notification_id = UUID(data["tags"][ID_TAG])
    except (ValueError, LookupError, TypeError, AttributeError):
        return None

    reason, note = _cause(status, data)
    if status == "bounced" and not _is_permanent(data.get("bounce")):
        status = "soft_bounced"
    addresses = _recipients(status, data.get("to"))
    return Report(
        id=notification_id,
        provider=provider,
        status=status,
        addresses=addresses,
        hint=mask_mailbox(addresses[0]) if len(addresses) == 1 else None,
        webhook_id=_plain_id(webhook_id),
        provider_message_id=_plain_id(data.get("email_id")),
        occurred_at=_time(event.get("created_at")),
        reason=reason,
        note=note,
    )


def _is_permanent(bounce: Any) -> bool:
    return isinstance(bounce, dict) and bounce.get("type") == "Permanent"


def _cause(status: str, data: dict[str, Any]) -> tuple[str | None, str | None]:
    """A code for the evidence, and prose that stays with the content, as it may quote the mail."""
    if status not in _CAUSES or not isinstance(cause := data.get(_CAUSES[status][0]), dict):
        return None, None
    code, prose = cause.get(_CAUSES[status][1]), cause.get("message")
    if isinstance(code, str) and _CODE.fullmatch(code):
        return _WORD_BREAK.sub("_", code).lower(), _note(prose)
    return None, _note(prose) or _note(code)


def _note(prose: Any) -> str | None:
    if not isinstance(prose, str):
        return None
    # JSON can hold half a character, which Postgres would refuse with its whole group.
    return one_line(prose[:MAX_NOTE_CHARACTERS]).encode(errors="replace").decode() or None


def _recipients(status: str, to: Any) -> list[str]:
    """A mail that failed went to none of them. Other events must name one, to say whose it is."""
    mailboxes = to if isinstance(to, list) else [to]
    if len(mailboxes) > (MAX_RECIPIENTS if status == "failed" else 1):
        return []
    try:
        return [parse_mailbox(one).address.lower() for one in mailboxes if isinstance(one, str)]
    except Unsendable:
        return []


def _plain_id(value: Any) -> str | None:
    """IDs become evidence, and one that Postgres refused would fail its whole group."""
    return value if isinstance(value, str) and _PLAIN_ID.fullmatch(value) else None


def _time(value: Any) -> datetime | None:
    try:
        moment = datetime.fromisoformat(value)
        return moment.astimezone(UTC) if moment.tzinfo else None
    except (TypeError, ValueError, OverflowError):
        return None
