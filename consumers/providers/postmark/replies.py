"""What a reply from Postmark means. Most refusals are HTTP 422, so `ErrorCode` decides."""

import re
from typing import Any

from ...mail.message import one_line
from ..contract import Outcome, Result, Scope, as_note
from ..events import plain_id
from ..http.client import Reply
from ..http.replies import by_status, explained
from ..json_reading import as_text, objects_in

_MAINTENANCE = 100
_SEVERAL_ERRORS = 11
_SERVER_ERROR = 101
_FAULTY_FIELD = re.compile(r"(?:Invalid|Error parsing) '(From|Reply-?To|To|Cc|Bcc)'", re.IGNORECASE)


def read_reply(reply: Reply) -> Result:
    return read_result(reply.json_object(), reply)


def read_result(answer: dict[str, Any], reply: Reply, in_batch: bool = False) -> Result:
    """`answer` is the object in `reply` that is about one mail."""
    code, prose = _code_and_prose(answer)
    # While Postmark is delayed, an acceptance has no code.
    is_ok = reply.is_success and answer.get("ErrorCode") in (0, None)
    if is_ok and (message_id := plain_id(answer.get("MessageID"))):
        refused = _inactive_addresses(prose)
        note = as_note(prose) if refused else None
        return Result(Outcome.ACCEPTED, provider_message_id=message_id, refused=refused, note=note)

    errors = (code == _SEVERAL_ERRORS and _each_error(answer.get("Errors"))) or [(code, prose)]
    status = _status_alone(code) if in_batch and code else reply.status
    results = [_classify(status, *error) for error in errors]
    # A fault of the account comes first, so that the mail is kept.
    result = next((one for one in results if one.outcome is not Outcome.PERMANENT), results[0])
    words = " ".join(text for _, text in errors)
    return explained(result, reply, f"ErrorCode {code}" if code else "", words)


def read_check_reply(reply: Reply) -> Result | None:
    """The reply describes the message stream."""
    if not reply.is_success:
        return read_reply(reply)
    stream = reply.json_object()
    if "MessageStreamType" not in stream:
        return Result(Outcome.BLOCKED, "wrong_endpoint")
    if as_text(stream["MessageStreamType"]).lower() == "inbound" or stream.get("ArchivedAt"):
        note = "The message stream is archived, or is for inbound mail."
        return Result(Outcome.BLOCKED, "wrong_message_stream", note=note)
    return None


def _code_and_prose(answer: dict[str, Any]) -> tuple[int | None, str]:
    """A code that is no number proves no refusal: the mail could then be sent twice."""
    code = answer.get("ErrorCode")
    return code if type(code) is int else None, as_text(answer.get("Message"))


def _status_alone(code: int) -> int:
    """A batch gets HTTP 200 whatever became of its members. This is what the code comes with."""
    if code == _SERVER_ERROR:
        return 500
    return 429 if code == 429 else 422


def _inactive_addresses(prose: str) -> tuple[str, ...]:
    """Postmark names the recipients that it skipped only in its prose."""
    words = one_line(prose).lower().partition("inactive addresses:")[2].replace(",", " ").split()
    return tuple(word.rstrip(".") for word in words if "@" in word)


def _each_error(errors: Any) -> list[tuple[int | None, str]]:
    """`Errors` holds a list of errors for each faulty field."""
    groups = errors.values() if isinstance(errors, dict) else [errors]
    return [_code_and_prose(error) for group in groups for error in objects_in(group)]


def _classify(status: int, code: int | None, prose: str) -> Result:
    if code == _MAINTENANCE:
        return Result(Outcome.TRANSIENT, "maintenance")
    if status == 429 or status >= 500:
        return by_status(status)
    match code:
        case 10:
            return Result(Outcome.BLOCKED, "bad_api_key")
        case 400 | 401:  # The sender has no signature, or one that is not confirmed.
            return Result(Outcome.BLOCKED, "sender_refused", scope=Scope.DOMAIN)
        case 405:
            return Result(Outcome.BLOCKED, "no_credits")
        case 412:  # Until it is approved, an account may write only to its own domain.
            return Result(Outcome.BLOCKED, "forbidden")
        case 413 if status != 413:
            return Result(Outcome.BLOCKED, "sending_disabled")
        case 1226 | 1235 | 1236:
            return Result(Outcome.BLOCKED, "wrong_message_stream")
        case _ if code == 409 or status == 415:  # Our JSON headers were lost on the way.
            return Result(Outcome.BLOCKED, "wrong_endpoint")

        case _ if status == 413:
            return by_status(status)
        case 300:
            return Result(Outcome.PERMANENT, _invalid_part(prose))
        case 11 | 402 | 403 | 410:
            return Result(Outcome.PERMANENT, "invalid_message")
        case 406:
            return Result(Outcome.PERMANENT, "inactive_recipient")
        case 411:
            return Result(Outcome.PERMANENT, "unsupported_attachment")

        case _ if code and status == 422:
            # Certainly refused, but a code that we do not know may mean the mail or the account.
            return Result(Outcome.BLOCKED, "forbidden")
        case _:
            return by_status(status)


def _invalid_part(prose: str) -> str:
    if not (named := _FAULTY_FIELD.match(prose)):
        return "invalid_message"
    return "invalid_recipient" if named[1].lower() in ("to", "cc", "bcc") else "invalid_sender"
