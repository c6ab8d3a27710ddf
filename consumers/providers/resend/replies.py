"""What a reply from Resend means. The status decides, and the error's name refines."""

import re
from typing import Any

import httpx
import orjson

from ...mail.message import one_line
from ..contract import MAX_NOTE_CHARACTERS, Outcome, Result, Scope
from ..http.retry_after import retry_after_seconds

# The ID becomes evidence, so nothing that could be prose or an address passes for one.
_MESSAGE_ID = re.compile(r"[A-Za-z0-9_-]{1,128}")


def read_reply(status: int, headers: httpx.Headers, body: bytes) -> Result:
    document = _json_object(body)
    message_id = document.get("id")
    if 200 <= status < 300 and isinstance(message_id, str) and _MESSAGE_ID.fullmatch(message_id):
        return Result(Outcome.ACCEPTED, provider_message_id=message_id)

    name = str(document.get("name") or "")
    prose = str(document.get("message") or body.decode(errors="replace"))
    result = _classify(status, name, prose)
    result.retry_after_seconds = retry_after_seconds(headers)
    result.note = one_line(f"HTTP {status} {name}\n{prose}"[:MAX_NOTE_CHARACTERS])
    return result


def read_lookup_reply(status: int, headers: httpx.Headers, body: bytes) -> Result | None:
    """None when the key is good. One that may only send is refused by a name of its own."""
    document = _json_object(body)
    if status == 401 and document.get("name") == "restricted_api_key":
        return None
    if 200 <= status < 300:
        listed = isinstance(document.get("data"), list)
        return None if listed else Result(Outcome.BLOCKED, "wrong_endpoint")
    return read_reply(status, headers, body)


def _json_object(body: bytes) -> dict[str, Any]:
    try:
        document = orjson.loads(body)
    except orjson.JSONDecodeError:
        return {}
    return document if isinstance(document, dict) else {}


def _classify(status: int, name: str, prose: str) -> Result:
    match status, name:
        case 400 | 403, "validation_error" if prose.lower().startswith("api key is invalid"):
            return Result(Outcome.BLOCKED, "bad_api_key")
        case 400, "invalid_idempotency_key":
            return Result(Outcome.PERMANENT, "invalid_idempotency_key")
        case 400, "":
            # Resend names its errors, so this is a proxy's refusal and says nothing of the mail.
            return Result(Outcome.TRANSIENT, "refused_by_proxy")
        case 422, "invalid_attachment":
            return Result(Outcome.PERMANENT, "invalid_attachment")
        case 422, "invalid_from_address":
            return Result(Outcome.PERMANENT, "invalid_sender")
        case 400 | 422, _:
            return Result(Outcome.PERMANENT, "invalid_message")
        case 413, _:
            return Result(Outcome.PERMANENT, "message_too_large")
        case 451, _:
            return Result(Outcome.PERMANENT, "flagged_by_provider")

        case 403, "validation_error" if "domain is not verified" in prose.lower():
            return Result(Outcome.BLOCKED, "unverified_domain", scope=Scope.DOMAIN)
        case 403, "validation_error":
            # Such as the test sender, which may write to some recipients and not to others.
            return Result(Outcome.BLOCKED, "sender_refused", scope=Scope.DOMAIN)
        case (401, _) | (403, "invalid_api_key" | "restricted_api_key" | "suspended_api_key"):
            return Result(Outcome.BLOCKED, "bad_api_key")
        case 402 | 403, _:
            return Result(Outcome.BLOCKED, "forbidden")
        case 301 | 307 | 308 | 404 | 405, _:
            return Result(Outcome.BLOCKED, "wrong_endpoint")

        case 409, "resource_locked":
            return Result(Outcome.TRANSIENT, "resource_locked")
        case 409, "invalid_idempotent_request":
            return Result(Outcome.UNKNOWN, "payload_conflict", needs_decision=True)
        case 409, _:
            return Result(Outcome.UNKNOWN, "concurrent_request")

        case 429, "daily_quota_exceeded":
            return Result(Outcome.BLOCKED, "daily_quota")
        case 429, "monthly_quota_exceeded":
            return Result(Outcome.BLOCKED, "monthly_quota")
        case 429, _:
            return Result(Outcome.THROTTLED, "rate_limited")

        case _ if 200 <= status < 300:
            return Result(Outcome.UNKNOWN, "no_message_id")
        case _ if status >= 500:
            return Result(Outcome.UNKNOWN, "server_error")
        case _:
            return Result(Outcome.UNKNOWN, "unexpected_reply")
