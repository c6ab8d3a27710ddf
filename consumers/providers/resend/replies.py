"""What a reply from Resend means. The status decides, and the error's name refines."""

from ..contract import Outcome, Result, Scope, as_note
from ..events import plain_id
from ..http.client import Reply
from ..http.replies import by_status, explained
from ..json_reading import as_text

# An error about one member of a batch has only prose. These stand for the status and name that the
# same fault has alone, in case Resend lists there what is not the member's fault.
_PHRASES = {
    "your api key is not verified": (400, "validation_error"),
    "domain is not verified": (403, "validation_error"),
    "only send testing emails": (403, "validation_error"),
    "daily email sending quota": (429, "daily_quota_exceeded"),
    "monthly email sending quota": (429, "monthly_quota_exceeded"),
}


def read_reply(reply: Reply) -> Result:
    document = reply.json_object()
    if reply.is_success and (message_id := plain_id(document.get("id"))):
        return Result(Outcome.ACCEPTED, provider_message_id=message_id)
    name, prose = as_text(document.get("name")), as_text(document.get("message"))
    return explained(_classify(reply.status, name, prose), reply, name, prose)


def read_member_error(prose: str) -> Result:
    known = (error for phrase, error in _PHRASES.items() if phrase in prose.lower())
    status, name = next(known, (422, "validation_error"))
    result = _classify(status, name, prose)
    result.note = as_note(f"Refused in a batch: {prose}")
    return result


def read_check_reply(reply: Reply) -> Result | None:
    """None when the key is good. One that may only send is refused by a name of its own."""
    document = reply.json_object()
    if reply.status == 401 and document.get("name") == "restricted_api_key":
        return None
    if reply.is_success:
        listed = isinstance(document.get("data"), list)
        return None if listed else Result(Outcome.BLOCKED, "wrong_endpoint")
    return read_reply(reply)


def _classify(status: int, name: str, prose: str) -> Result:
    match status, name:
        case 400 | 403, "validation_error" if prose.lower().startswith("api key is invalid"):
            return Result(Outcome.BLOCKED, "bad_api_key")
        case 400, "invalid_idempotency_key":
            return Result(Outcome.PERMANENT, "invalid_idempotency_key")
        case 400, _ if "your api key is not verified" in prose.lower():
            # The key may send for one domain only, so no mail can go out with it.
            return Result(Outcome.BLOCKED, "unverified_key_domain")
        case 400, "":
            # Resend names its other errors, so this is a proxy's and says nothing of the mail.
            return Result(Outcome.TRANSIENT, "refused_by_proxy")
        case 422, "invalid_attachment":
            return Result(Outcome.PERMANENT, "invalid_attachment")
        case 422, "invalid_from_address":
            return Result(Outcome.PERMANENT, "invalid_sender")
        case 400 | 422, _:
            return Result(Outcome.PERMANENT, "invalid_message")
        case 451, _:
            return Result(Outcome.PERMANENT, "flagged_by_provider")

        case 403, "validation_error" if "domain is not verified" in prose.lower():
            return Result(Outcome.BLOCKED, "unverified_domain", scope=Scope.DOMAIN)
        case 403, "validation_error":
            # Such as the test sender, which may write to some recipients and not to others.
            return Result(Outcome.BLOCKED, "sender_refused", scope=Scope.DOMAIN)
        case 403, "invalid_api_key" | "restricted_api_key" | "suspended_api_key":
            return Result(Outcome.BLOCKED, "bad_api_key")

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
        case _:
            return by_status(status)
