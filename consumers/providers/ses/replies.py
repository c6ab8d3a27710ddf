"""What a reply from AWS means. Most errors have the status 400, so the name decides."""

import re
from dataclasses import replace

from ..contract import Outcome, Result, Scope
from ..events import plain_id
from ..http.client import Reply
from ..http.replies import by_status, explained
from ..json_reading import as_text

_XML_CODE = re.compile(rb"<Code>([\w.]{1,100})</Code>")
# After a wrong signature, AWS quotes the signed headers, and the session token is among them.
_QUOTED_REQUEST = "The Canonical String"
_WRONG_CLOCK = ("signature expired", "signature not yet current")
_NO_CONFIGURATION_SET = re.compile(r"configuration set \S+ does not exist")


def read_reply(reply: Reply) -> Result:
    if reply.is_success and (message_id := plain_id(reply.json_object().get("MessageId"))):
        return Result(Outcome.ACCEPTED, provider_message_id=message_id)
    return read_failure(reply)


def read_check_reply(reply: Reply) -> Result | None:
    """None when the login is good. AWS denies an action only once it has verified the signature."""
    if reply.is_success:
        match reply.json_object().get("SendingEnabled"):
            case True:
                return None
            case False:
                return Result(Outcome.BLOCKED, "sending_paused")
            case _:
                return Result(Outcome.BLOCKED, "wrong_endpoint")
    failure = read_failure(reply)
    is_denied = _error_of(reply)[0] == "AccessDenied" and failure.reason == "forbidden"
    return None if is_denied else failure


def read_failure(reply: Reply) -> Result:
    """For SQS and SNS too, which refuse a login in the same words."""
    name, prose = _error_of(reply)
    is_refusal = 400 <= reply.status < 500
    result = _classify(reply.status, name, prose.lower()) if is_refusal else by_status(reply.status)
    note = explained(result, reply, name, prose).note or ""
    return replace(result, note=note.partition(_QUOTED_REQUEST)[0].rstrip())


def _error_of(reply: Reply) -> tuple[str, str]:
    """The name comes without "Exception", which only some services add."""
    document = reply.json_object()
    in_xml = _XML_CODE.search(reply.body)
    label = (
        reply.headers.get("x-amzn-errortype")
        or document.get("__type")
        or document.get("code")
        or document.get("Code")
        or (in_xml[1].decode() if in_xml else "")
    )
    name = as_text(label).partition(":")[0].rpartition("#")[2].removesuffix("Exception")
    return name, as_text(document.get("message") or document.get("Message"))


def _classify(status: int, name: str, prose: str) -> Result:
    match name:
        case "TooManyRequests" | "Throttling" | "LimitExceeded" if "daily" in prose:
            return Result(Outcome.BLOCKED, "daily_quota")
        case "TooManyRequests" | "Throttling" | "RequestThrottled":
            return Result(Outcome.THROTTLED, "rate_limited")
        case "LimitExceeded" if "sending rate" in prose:
            return Result(Outcome.THROTTLED, "rate_limited")
        case "LimitExceeded":
            return Result(Outcome.BLOCKED, "limit_exceeded")

        case "ExpiredToken":
            return Result(Outcome.BLOCKED, "login_expired")
        case "RequestExpired" | "RequestTimeTooSkewed":
            return Result(Outcome.BLOCKED, "wrong_clock")
        case "InvalidSignature" | "SignatureDoesNotMatch" if prose.startswith(_WRONG_CLOCK):
            return Result(Outcome.BLOCKED, "wrong_clock")
        case (
            "UnrecognizedClient"
            | "InvalidClientTokenId"
            | "InvalidSignature"
            | "SignatureDoesNotMatch"
            | "IncompleteSignature"
            | "MissingAuthenticationToken"
        ):
            return Result(Outcome.BLOCKED, "bad_api_key")
        case "AccessDenied" if prose.startswith("unable to determine service"):
            return Result(Outcome.BLOCKED, "wrong_endpoint")
        case "AccessDenied":
            # A policy may allow some senders or recipients and not others.
            return Result(Outcome.BLOCKED, "forbidden")

        case "AccountSuspended":
            return Result(Outcome.BLOCKED, "account_suspended")
        case "SendingPaused":
            return Result(Outcome.BLOCKED, "sending_paused")
        case "NotFound" | "BadRequest" if _NO_CONFIGURATION_SET.match(prose):
            return Result(Outcome.BLOCKED, "no_configuration_set")
        case "NotFound":
            return Result(Outcome.BLOCKED, "not_found")
        case "QueueDoesNotExist":
            return Result(Outcome.BLOCKED, "no_queue")
        case "MailFromDomainNotVerified":
            return Result(Outcome.BLOCKED, "unverified_domain", scope=Scope.DOMAIN)
        case "MessageRejected" if prose.startswith(("sending paused", "sending suspended")):
            return Result(Outcome.BLOCKED, "sending_paused")
        case "MessageRejected" if "not verified" in prose or "not have authority" in prose:
            # In SES's sandbox this may be about one recipient instead.
            return Result(Outcome.BLOCKED, "sender_refused", scope=Scope.DOMAIN)
        case "MessageRejected" | "BadRequest":
            return Result(Outcome.PERMANENT, "invalid_message")

        case "" if status == 400:
            # AWS names its errors, so this is a proxy's refusal and says nothing of the mail.
            return Result(Outcome.TRANSIENT, "refused_by_proxy")
        case _ if status == 400 and name not in ("RequestAborted", "RequestTimeout"):
            # A refusal for a cause that we do not know, which may hold for all mail.
            return Result(Outcome.BLOCKED, "forbidden")
        case _:
            return by_status(status)
