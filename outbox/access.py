"""Verifies the call with which a worker asks whether a mail may still be sent.

The signature is that of Standard Webhooks, so any library for it works in other languages.
"""

import base64
import hmac
import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

TOLERANCE_SECONDS = 300
_SHORTEST_KEY_BYTES = 24


class InvalidSignature(Exception):
    """The request is not from sendonce, or is too old. Answer 401."""


@dataclass(frozen=True, slots=True)
class AccessCheck:
    notification_id: UUID
    tenant: str
    access: dict[str, Any]
    """What was passed to `enqueue` as `access`."""


def verify_access_check(
    body: bytes, headers: Mapping[str, str], secret: str | Sequence[str]
) -> AccessCheck:
    """Read a callback from its raw body and its headers. Give two secrets while you rotate."""
    secrets = [secret] if isinstance(secret, str) else secret
    verify_signature(body, headers, [signing_key(one) for one in secrets])
    check = json.loads(body)
    return AccessCheck(UUID(check["notification_id"]), check["tenant"], check["access"])


def verify_signature(
    body: bytes, headers: Mapping[str, str], keys: Sequence[bytes], prefix: str = "webhook"
) -> str:
    """Return the ID of a fresh request that one of the keys signed."""
    given = {name.lower(): value for name, value in headers.items()}
    call_id, timestamp = given.get(f"{prefix}-id", ""), given.get(f"{prefix}-timestamp", "")
    if not (timestamp.isascii() and timestamp.isdigit() and len(timestamp) < 20):
        raise InvalidSignature(f"The {prefix}-timestamp header is missing or unreadable.")
    if abs(time.time() - int(timestamp)) > TOLERANCE_SECONDS:
        raise InvalidSignature("The request is more than five minutes old, or a clock is wrong.")

    expected = [signature(key, call_id, timestamp, body) for key in keys]
    offered = given.get(f"{prefix}-signature", "").encode(errors="replace").split()
    if not any(
        hmac.compare_digest(ours.encode(), theirs) for ours in expected for theirs in offered
    ):
        raise InvalidSignature("The signature does not match.")
    return call_id


def signature(key: bytes, call_id: str, timestamp: str, body: bytes) -> str:
    signed = f"{call_id}.{timestamp}.".encode(errors="replace") + body
    return "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()


def signing_key(secret: str) -> bytes:
    try:
        key = base64.b64decode(secret.strip().removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if len(key) < _SHORTEST_KEY_BYTES:
        raise ValueError(
            "the secret must be 24 bytes or more in base64; make one with `openssl rand -base64 32`"
        )
    return key
