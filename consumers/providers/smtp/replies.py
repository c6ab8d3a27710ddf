"""What an SMTP server's reply means. The code and the stage decide, and the words refine."""

import re
from enum import Enum, auto

from ...mail.message import one_line
from ..contract import MAX_NOTE_CHARACTERS, Outcome, Result, Scope


class Stage(Enum):
    GREETING = auto()
    STARTTLS = auto()
    LOGIN = auto()
    SENDER = auto()
    RECIPIENT = auto()
    DATA = auto()
    DOT = auto()  # The final dot is written, so the server may have the mail.


# The ID becomes evidence, so nothing that could be prose or an address passes for one.
_QUEUE_ID = re.compile(r"(?:^Ok|queued as) ([A-Za-z0-9_-]{6,128})$")
_QUOTA = re.compile(r"daily (message|sending) quota|maximum credits exceeded", re.IGNORECASE)
_RATE = re.compile(r"throttling failure|too many concurrent smtp conn", re.IGNORECASE)
_ACCOUNT = re.compile(r"^access denied: user|sending (paused|suspended)", re.IGNORECASE)
# SES and SendGrid judge the sender after the dot, and Postfix with each recipient.
_SENDER = re.compile(
    r"email address is not verified|verified sender identity|sender address rejected",
    re.IGNORECASE,
)
_RELAY = re.compile(
    r"relay(ing)? (access )?(denied|not permitted)|unable to relay|client host rejected",
    re.IGNORECASE,
)
# RFC 3463: the recipient's address or mailbox, the mail's size, or its content.
_ABOUT_THE_MAIL = re.compile(r"5\.(1\.[1-46]|2\.[1-3]|3\.4|6\.\d+) ")
# RFC 5321 4.5.3.1.10: old servers say 552 where they mean 452.
_TOO_MANY_RECIPIENTS = re.compile(r"^5\.5\.3 |too many recipients", re.IGNORECASE)


def queue_id(text: str) -> str | None:
    found = _QUEUE_ID.search(text)
    return found[1] if found else None


def read_refusal(stage: Stage, code: int, text: str) -> Result:
    result = _classify(stage, code, text)
    result.note = one_line(f"SMTP {code} {text}"[:MAX_NOTE_CHARACTERS])
    return result


def refuses_one_recipient(code: int, text: str) -> bool:
    reason = _classify(Stage.RECIPIENT, code, text).reason
    return code >= 500 and reason in ("invalid_recipient", "relay_denied")


def _classify(stage: Stage, code: int, text: str) -> Result:
    if not 400 <= code < 600:
        outcome = Outcome.UNKNOWN if stage is Stage.DOT else Outcome.TRANSIENT
        return Result(outcome, "unexpected_reply")
    if _QUOTA.search(text):
        return Result(Outcome.BLOCKED, "daily_quota")
    # Postfix denies relaying with 454 or with 554.
    if stage is Stage.RECIPIENT and _RELAY.search(text):
        return Result(Outcome.BLOCKED, "relay_denied")
    if code < 500:
        if _RATE.search(text):
            return Result(Outcome.THROTTLED, "rate_limited")
        # 450 is about a mailbox or its domain, and 452 about a full one or too many recipients.
        is_about_one = stage is Stage.RECIPIENT and code in (450, 452)
        return Result(Outcome.TRANSIENT, "try_later", scope=Scope.MAIL if is_about_one else None)

    # No list of replies is complete. What is not plainly about the mail may be the account.
    scope = Scope.MAIL if _ABOUT_THE_MAIL.match(text) else Scope.CREDENTIAL

    match stage, code:
        case Stage.STARTTLS, _:
            return Result(Outcome.BLOCKED, "tls_unavailable")
        case (Stage.LOGIN, _) | (Stage.GREETING | Stage.SENDER, 530 | 535):
            return Result(Outcome.BLOCKED, "login_refused")
        # Later on, a server may want a login for some recipients only.
        case _ if stage is Stage.GREETING or code in (530, 535) or _ACCOUNT.search(text):
            return Result(Outcome.BLOCKED, "forbidden")
        case Stage.SENDER | Stage.DATA | Stage.DOT, 552:
            return Result(Outcome.PERMANENT, "message_too_large")
        case _ if stage is Stage.SENDER or _SENDER.search(text):
            return Result(Outcome.BLOCKED, "sender_refused", scope=Scope.DOMAIN)
        case Stage.RECIPIENT, _ if _TOO_MANY_RECIPIENTS.search(text):
            return Result(Outcome.TRANSIENT, "try_later", scope=Scope.MAIL)
        case Stage.RECIPIENT, _:
            return Result(Outcome.PERMANENT, "invalid_recipient", scope=scope)
        case _:
            return Result(Outcome.PERMANENT, "invalid_message", scope=scope)
