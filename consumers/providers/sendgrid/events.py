"""SendGrid's event webhook: an array of events, signed with ECDSA."""

import asyncio
import base64
import hashlib
import json
from collections.abc import Mapping
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ec import ECDSA, EllipticCurvePublicKey
from cryptography.hazmat.primitives.hashes import SHA256

from ....outbox.model import MEGABYTE
from ..contract import ID_TAG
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
from ..json_reading import as_text, objects_in, parse_json
from .replies import request_id

# SendGrid repeats a request for 24 hours, and does not say that it signs it anew.
_OLDEST_MINUTES = 25 * 60
_SIGNATURE = "x-twilio-email-event-webhook-signature"
_TIMESTAMP = "x-twilio-email-event-webhook-timestamp"

_STATUSES = {
    "processed": Status.SENT,
    "deferred": Status.DELAYED,
    "delivered": Status.DELIVERED,
    "spamreport": Status.COMPLAINED,
}
# Why SendGrid drops mail to an address on one of its own lists.
_LISTED = frozenset({"bounced_address", "spam_reporting_address", "unsubscribed_address"})
# Classes of bounce that say nothing against the address.
_ABOUT_THE_SENDER = frozenset({"content", "reputation", "frequency_or_volume_too_high"})


class SendGridEvents(EventReader):
    # SendGrid posts once it has gathered 768 kB, which the last events can take well past.
    max_body_bytes = 4 * MEGABYTE

    def __init__(self, keys: list[EllipticCurvePublicKey]) -> None:
        self._keys = keys

    async def read(self, headers: Mapping[str, str], body: bytes) -> list[Event]:
        # Thousands of events in one post would hold up every other request.
        return await asyncio.to_thread(self._read, headers, body)

    def _read(self, headers: Mapping[str, str], body: bytes) -> list[Event]:
        self._verify(headers, body)
        return [event for record in objects_in(parse_json(body)) if (event := _event(record))]

    def _verify(self, headers: Mapping[str, str], body: bytes) -> None:
        timestamp = headers.get(_TIMESTAMP, "")
        require_recent(unix_seconds(timestamp), _OLDEST_MINUTES)
        signature, signed = headers.get(_SIGNATURE, ""), timestamp.encode() + body
        if not any(_has_signed(key, signature, signed) for key in self._keys):
            raise Forged("The signature does not match.")


def _has_signed(key: EllipticCurvePublicKey, signature: str, signed: bytes) -> bool:
    try:
        key.verify(base64.b64decode(signature), signed, ECDSA(SHA256()))
    except (InvalidSignature, ValueError):
        return False
    return True


def _event(record: dict[str, Any]) -> Event | None:
    status, code = _meaning(record)
    if status is None:
        return None
    is_trouble = status is not Status.DELIVERED
    return event_from(
        record.get(ID_TAG),
        status,
        recipients=[record.get("email")],
        webhook_id=plain_id(record.get("sg_event_id")) or _digest(record),
        provider_message_id=request_id(record.get("sg_message_id")),
        occurred_at=record.get("timestamp"),
        code=code,
        prose=record.get("reason") or record.get("response") if is_trouble else None,
    )


def _meaning(record: dict[str, Any]) -> tuple[Status | None, str | None]:
    match record.get("event"):
        case "bounce":
            cause = _code(record.get("bounce_classification"))
            may_exist = address_may_exist(record.get("status")) or cause in _ABOUT_THE_SENDER
            if record.get("type") != "bounce" or may_exist:
                return Status.SOFT_BOUNCED, cause or _code(record.get("type"))
            return Status.BOUNCED, cause
        case "dropped":
            cause = _code(record.get("reason"))
            return (Status.SUPPRESSED, cause) if cause in _LISTED else (Status.FAILED, "dropped")
        case kind:
            return _STATUSES.get(as_text(kind)), None


def _code(words: Any) -> str | None:
    return "_".join(words.lower().split()) if isinstance(words, str) else None


def _digest(record: dict[str, Any]) -> str:
    texts = {name: as_text(value) for name, value in record.items()}
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()
