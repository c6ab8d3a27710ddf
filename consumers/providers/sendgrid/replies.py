"""What a reply from SendGrid means. Its errors have no codes, so their words refine the status."""

import re
from typing import Any

from ..contract import Outcome, Result, Scope
from ..events import plain_id
from ..http.client import Reply
from ..http.replies import by_status, explained, wait_until_reset
from ..json_reading import as_text, objects_in

_SPENT_QUOTA = re.compile(r"maximum credits exceeded|exceeded your messaging limits", re.IGNORECASE)


def read_reply(reply: Reply) -> Result:
    if reply.is_success and (message_id := request_id(reply.headers.get("x-message-id"))):
        return Result(Outcome.ACCEPTED, provider_message_id=message_id)
    errors = objects_in(reply.json_object().get("errors"))
    prose = " ".join(as_text(error.get("message")) for error in errors)
    fields = [field for error in errors if (field := as_text(error.get("field")))]
    result = _classify(reply.status, prose, fields)
    if result.outcome is Outcome.THROTTLED:
        result.retry_after_seconds = wait_until_reset(reply.headers)
    return explained(result, reply, ", ".join(fields), prose)


def read_check_reply(reply: Reply) -> Result | None:
    """Any key may list its own permissions."""
    if not reply.is_success:
        return read_reply(reply)
    scopes = reply.json_object().get("scopes")
    if not isinstance(scopes, list):
        return Result(Outcome.BLOCKED, "wrong_endpoint")
    if "mail.send" not in scopes:
        note = "The key lacks the permission Mail Send."
        return Result(Outcome.BLOCKED, "bad_api_key", note=note)
    return None


def request_id(message_id: Any) -> str | None:
    """`X-Message-ID`. In events and logs, a dot and a part for each recipient follow it."""
    return plain_id(message_id.strip().partition(".")[0]) if isinstance(message_id, str) else None


def _classify(status: int, prose: str, fields: list[str]) -> Result:
    parts_at_fault = {field.partition(".")[0] for field in fields}
    match status:
        case 401 | 403 | 429 if _SPENT_QUOTA.search(prose):
            return Result(Outcome.BLOCKED, "daily_quota")
        case 403 if "verified sender identity" in prose.lower():
            # One address of a domain can be verified, and another not.
            return Result(Outcome.BLOCKED, "sender_refused", scope=Scope.DOMAIN)
        case 400 if not (prose or fields):
            # SendGrid lists its errors, so this is a proxy's refusal.
            return Result(Outcome.TRANSIENT, "refused_by_proxy")
        case 400 if parts_at_fault & {"from", "reply_to", "reply_to_list"}:
            return Result(Outcome.PERMANENT, "invalid_sender")
        case 400 if "attachments" in parts_at_fault:
            return Result(Outcome.PERMANENT, "invalid_attachment")
        case 400:
            return Result(Outcome.PERMANENT, "invalid_message")
        case _:
            return by_status(status)
