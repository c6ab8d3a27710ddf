"""What a reply from Mailgun means. Its errors have no codes, so their words refine the status."""

import re

from ..contract import Outcome, Result, Scope
from ..http.client import Reply
from ..http.replies import bounded_wait, by_status, explained, wait_until_date, wait_until_reset
from ..json_reading import as_text
from .message_ids import made_by_mailgun

_NOT_ALLOWED = "is not allowed to send"
_WAIT = re.compile(r"try again after (?:([0-9]+) sec|(.+? (?:UTC|GMT)))", re.IGNORECASE)


def read_reply(reply: Reply) -> Result:
    document = reply.json_object()
    message_id = document.get("id")
    if reply.is_success and isinstance(message_id, str) and message_id:
        return Result(Outcome.ACCEPTED, provider_message_id=made_by_mailgun(message_id))
    if reply.is_success and b"Mailgun Magnificent API" in reply.body:
        # Its answer to a path that it does not know.
        return explained(Result(Outcome.BLOCKED, "wrong_endpoint"), reply)
    prose = as_text(document.get("message"))
    result = _classify(reply.status, prose.lower())
    if result.outcome in (Outcome.THROTTLED, Outcome.BLOCKED):
        result.retry_after_seconds = _seconds_to_wait(reply, prose)
    return explained(result, reply, prose=prose)


def read_check_reply(reply: Reply) -> Result | None:
    """Mailgun finds fault with the empty mail only once it has taken the key and the domain."""
    if reply.is_success:
        return explained(Result(Outcome.BLOCKED, "wrong_endpoint"), reply)
    result = read_reply(reply)
    return None if result.outcome is Outcome.PERMANENT else result


def _classify(status: int, prose: str) -> Result:
    if status in (402, 403, 420, 429) or (status == 400 and _NOT_ALLOWED in prose):
        # What comes before those words is the domain, which can hold any word.
        return _refusal(status, prose.rpartition(_NOT_ALLOWED)[2])
    if status != 400:
        return by_status(status)
    if not prose:
        # Mailgun gives a message, so this is a proxy's refusal.
        return Result(Outcome.TRANSIENT, "refused_by_proxy")
    if "for test purposes only" in prose:
        return Result(Outcome.BLOCKED, "forbidden")
    is_about_sender = prose.lstrip("'").startswith("from")
    return Result(Outcome.PERMANENT, "invalid_sender" if is_about_sender else "invalid_message")


def _refusal(status: int, cause: str) -> Result:
    if re.search(r"\bdaily\b|\bper.day\b", cause):
        return Result(Outcome.BLOCKED, "daily_quota")
    if re.search(r"\bmonthly\b|\bper.month\b", cause):
        return Result(Outcome.BLOCKED, "monthly_quota")
    if status in (420, 429) or "try again after" in cause:
        return Result(Outcome.THROTTLED, "rate_limited")
    if re.search(r"domain is (unverified|not verified)", cause):
        return Result(Outcome.BLOCKED, "unverified_domain", scope=Scope.DOMAIN)
    # A disabled account, or one recipient that a free account has not listed.
    return Result(Outcome.BLOCKED, "forbidden")


def _seconds_to_wait(reply: Reply, prose: str) -> float | None:
    if said := _WAIT.search(prose):
        return bounded_wait(float(said[1])) if said[1] else wait_until_date(said[2], reply.headers)
    return wait_until_reset(reply.headers, units_in_a_second=1000) if reply.status == 429 else None
