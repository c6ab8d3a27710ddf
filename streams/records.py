"""Reads the value of a Kafka record. Its bytes may be anything, so no error ever quotes them."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any, Literal

import orjson

MAX_RECORD_BYTES = 64 * 1024

Problem = Literal[
    "tombstone", "too_large", "not_json", "not_an_object", "bad_version", "bad_id", "bad_fields"
]

_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")


@dataclass(frozen=True)
class Unreadable:
    reason: Problem
    digest: str


def read_fields(value: bytes | None) -> dict[str, Any] | Unreadable:
    """The fields of a record of any version, known or not."""
    if value is None:
        return unreadable("tombstone", value)
    if len(value) > MAX_RECORD_BYTES:
        return unreadable("too_large", value)
    try:
        fields = orjson.loads(value)
    except orjson.JSONDecodeError:  # also for nesting past 1,024 levels
        return unreadable("not_json", value)
    if not isinstance(fields, dict):
        return unreadable("not_an_object", value)
    version = fields.get("version")
    if type(version) is not int or version < 1:
        return unreadable("bad_version", value)
    return fields


def read_notification_id(value: bytes | None) -> str | Unreadable:
    """The ID is all that a worker needs: the tenant and everything else come from Postgres."""
    fields = read_fields(value)
    if isinstance(fields, Unreadable):
        return fields
    found = fields.get("id")
    if isinstance(found, str) and _UUID.fullmatch(found):
        return found.lower()
    return unreadable("bad_id", value)


def unreadable(reason: Problem, value: bytes | None) -> Unreadable:
    return Unreadable(reason, hashlib.sha256(value or b"").hexdigest())
