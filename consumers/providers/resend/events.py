"""Resend's webhook events, which Svix signs."""

from collections.abc import Mapping
from typing import Any

from ....outbox.signatures import InvalidSignature, verify_signature
from ..contract import ID_TAG
from ..events import Event, EventReader, Forged, Status, event_from
from ..json_reading import as_object, as_text, json_object

_STATUSES = {
    "email.sent": Status.SENT,
    "email.delivery_delayed": Status.DELAYED,
    "email.delivered": Status.DELIVERED,
    "email.failed": Status.FAILED,
    "email.suppressed": Status.SUPPRESSED,
    "email.bounced": Status.BOUNCED,
    "email.complained": Status.COMPLAINED,
}
# For each event that has a cause: its object, and the member of that which holds a code.
_CAUSES = {
    Status.FAILED: ("failed", "reason"),
    Status.SUPPRESSED: ("suppressed", "type"),
    Status.BOUNCED: ("bounce", "subType"),
}


class ResendEvents(EventReader):
    def __init__(self, keys: list[bytes]) -> None:
        self._keys = keys

    async def read(self, headers: Mapping[str, str], body: bytes) -> list[Event]:
        try:
            webhook_id = verify_signature(body, headers, self._keys, prefix="svix")
        except InvalidSignature as error:
            raise Forged(str(error)) from None
        return [event] if (event := read_event(webhook_id, body)) else []


def read_event(webhook_id: str, body: bytes) -> Event | None:
    envelope = json_object(body)
    if (status := _STATUSES.get(as_text(envelope.get("type")))) is None:
        return None

    data = as_object(envelope.get("data"))
    member, code = _CAUSES.get(status, ("", ""))
    cause = as_object(data.get(member))
    if status is Status.BOUNCED and cause.get("type") != "Permanent":
        status = Status.SOFT_BOUNCED
    return event_from(
        as_object(data.get("tags")).get(ID_TAG),
        status,
        recipients=_recipients(status, data.get("to")),
        webhook_id=webhook_id,
        provider_message_id=data.get("email_id"),
        occurred_at=envelope.get("created_at"),
        code=cause.get(code),
        prose=cause.get("message"),
    )


def _recipients(status: Status, to: Any) -> list[Any]:
    """A mail that failed went to none of them. Other events must name one, to say whose it is."""
    mailboxes = to if isinstance(to, list) else [to]
    return mailboxes if status is Status.FAILED or len(mailboxes) == 1 else []
