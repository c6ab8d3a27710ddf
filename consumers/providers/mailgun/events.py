"""Mailgun's webhooks. The signature covers a time and a token, and not the event."""

import hmac
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..events import (
    Event,
    EventReader,
    Forged,
    Status,
    address_may_exist,
    event_from,
    plain_id,
    require_recent,
    unix_seconds,
)
from ..json_reading import as_object, as_text, json_object
from .message_ids import recorded_id
from .variables import notification_id_in

# Mailgun repeats a request for eight hours, and does not say that it signs it anew.
_OLDEST_MINUTES = 9 * 60

# "rejected" is left out: it records a refused request, and any status would prove acceptance.
_STATUSES = {
    "accepted": Status.SENT,
    "delivered": Status.DELIVERED,
    "complained": Status.COMPLAINED,
}


class MailgunEvents(EventReader):
    def __init__(self, keys: list[bytes]) -> None:
        self._keys = keys

    async def read(self, headers: Mapping[str, str], body: bytes) -> list[Event]:
        if not (envelope := json_object(body)):
            raise Forged("The body is no JSON event. Legacy webhooks are not supported.")
        token = self._verified_token(as_object(envelope.get("signature")))
        # A token that was left unspent could be sent again, with any event.
        event = _event(token, as_object(envelope.get("event-data"))) or Event(webhook_id=token)
        return [replace(event, is_single_use=True)]

    def _verified_token(self, block: dict[str, Any]) -> str:
        token, timestamp = plain_id(block.get("token")), as_text(block.get("timestamp"))
        if token is None:
            raise Forged("The signature lacks its token.")
        require_recent(unix_seconds(timestamp), _OLDEST_MINUTES)

        signed, offered = f"{timestamp}{token}".encode(), as_text(block.get("signature")).encode()
        expected = (hmac.digest(key, signed, "sha256").hex().encode() for key in self._keys)
        if not any(hmac.compare_digest(ours, offered) for ours in expected):
            raise Forged("The signature does not match.")
        return token


def _event(token: str, record: dict[str, Any]) -> Event | None:
    kind = as_text(record.get("event"))
    is_failure = kind == "failed"
    delivery = as_object(record.get("delivery-status")) if is_failure else {}
    status = _failure(record, delivery) if is_failure else _STATUSES.get(kind)
    if status is None:
        return None
    notification_id = notification_id_in(record.get("user-variables"))
    return event_from(
        notification_id,
        status,
        recipients=[record.get("recipient")],
        webhook_id=token,
        provider_message_id=recorded_id(record, notification_id),
        occurred_at=record.get("timestamp"),
        code=record.get("reason") if is_failure else None,
        prose=delivery.get("message") or delivery.get("description"),
    )


def _failure(record: dict[str, Any], delivery: dict[str, Any]) -> Status:
    severity, reason = record.get("severity"), as_text(record.get("reason"))
    if severity == "temporary":
        return Status.DELAYED
    if reason.startswith("suppress-"):
        return Status.SUPPRESSED
    # A full mailbox is "permanent" too, once Mailgun has given up.
    is_final = (severity, reason) == ("permanent", "bounce")
    is_soft = delivery.get("bounce-type") == "soft" or address_may_exist(_status_in(delivery))
    return Status.BOUNCED if is_final and not is_soft else Status.SOFT_BOUNCED


def _status_in(delivery: dict[str, Any]) -> Any:
    """The receiving server's words begin with its status, which not every event has apart."""
    return delivery.get("enhanced-code") or delivery.get("message")
