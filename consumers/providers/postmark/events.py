"""Postmark's webhook events. They are not signed, so the password of Basic auth is the proof."""

import base64
import hmac
import json
from collections.abc import Mapping
from typing import Any

from ..events import Event, EventReader, Forged, Status, event_from
from ..json_reading import as_text, json_object
from .metadata import our_id_in

# Postmark also files auto-replies, unsubscribes and the like as bounces. Those are left out.
_BOUNCE_TYPES = {
    "Transient": (Status.DELAYED, "transient"),
    "DnsError": (Status.DELAYED, "dns_error"),
    "SoftBounce": (Status.SOFT_BOUNCED, "soft_bounce"),
    # A filter's verdict on one mail, and no complaint by a person.
    "SpamNotification": (Status.SOFT_BOUNCED, "spam_notification"),
    "VirusNotification": (Status.SOFT_BOUNCED, "virus_notification"),
    "Unknown": (Status.SOFT_BOUNCED, "unknown"),
    "BadEmailAddress": (Status.FAILED, "bad_email_address"),
    "Blocked": (Status.FAILED, "blocked"),
    "DMARCPolicy": (Status.FAILED, "dmarc_policy"),
    # Over SMTP, Postmark takes every mail and reports a refusal afterwards.
    "SMTPApiError": (Status.FAILED, "smtp_api_error"),
    "Unconfirmed": (Status.FAILED, "unconfirmed"),
    "ManuallyDeactivated": (Status.SUPPRESSED, "manually_deactivated"),
    "HardBounce": (Status.BOUNCED, "hard_bounce"),
    "SpamComplaint": (Status.COMPLAINED, None),
}


class PostmarkEvents(EventReader):
    def __init__(self, secrets: list[str]) -> None:
        self._secrets = [secret.encode() for secret in secrets]

    async def read(self, headers: Mapping[str, str], body: bytes) -> list[Event]:
        password = _password(headers.get("authorization", ""))
        matches = [hmac.compare_digest(password, secret) for secret in self._secrets]
        if not any(matches):
            raise Forged("The password of Basic auth is missing or wrong.")
        return [event] if (event := _read_event(json_object(body), password)) else []


def _password(authorization: str) -> bytes:
    scheme, _, login = authorization.strip().partition(" ")
    try:
        return base64.b64decode(login).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""


def _read_event(record: dict[str, Any], secret: bytes) -> Event | None:
    match record:
        case {"RecordType": "Delivery"}:
            status, code = Status.DELIVERED, None
            recipient, moment, prose = record.get("Recipient"), record.get("DeliveredAt"), None
        case {"RecordType": "Bounce" | "SpamComplaint", "Type": str(kind)} if kind in _BOUNCE_TYPES:
            status, code = _BOUNCE_TYPES[kind]
            recipient, moment = record.get("Email"), record.get("BouncedAt")
            prose = record.get("Details") or record.get("Description")
        case _:
            return None
    return event_from(
        our_id_in(record),
        status,
        recipients=[recipient],
        webhook_id=_repeat_key(record, secret),
        provider_message_id=record.get("MessageID"),
        occurred_at=moment,
        code=code,
        prose=prose,
    )


def _repeat_key(record: dict[str, Any], secret: bytes) -> str:
    kind = record["RecordType"].lower()
    if type(number := record.get("ID")) is int and number:
        return f"{kind}-{number}"
    # A delivery has no ID. The digest is keyed because it becomes evidence, which outlives an
    # erasure: with a plain one, anybody could test a guess at the address.
    parts = [as_text(record.get(name)) for name in ("MessageID", "Type", "Recipient", "Email")]
    digest = hmac.digest(secret, json.dumps(parts).encode(), "sha256")
    return f"{kind}-{digest.hex()[:32]}"
