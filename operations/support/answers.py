"""What happened to a mail for one recipient, and what to do next, for every page and report."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple
from uuid import UUID

from ..health.waits import Wait
from .reasons import ADVICE, in_words
from .resending import Failure


@dataclass(frozen=True)
class Suppression:
    reason: str
    since: datetime
    # A complaint lets high-priority mail through.
    stops_this_mail: bool = True


@dataclass(frozen=True)
class Recipient:
    """A row of `recipient_results`, with what else is known about the address."""

    # None for somebody whom the provider's report did not name.
    number: int | None
    address_hash: UUID
    recipient: str | None
    status: str | None
    reason: str | None
    may_have_it: bool
    resent_as: UUID | None
    # Masked, and None once the content is gone.
    address: str | None = None
    suppression: Suppression | None = None

    @property
    def field(self) -> str | None:
        """`To`, `Cc` or `Bcc`."""
        return self.recipient and self.recipient.partition(".")[0].capitalize()

    @property
    def name(self) -> str:
        if self.number is None:
            return "a recipient whom the provider did not name"
        return self.address or f"recipient {self.number}"


@dataclass(frozen=True)
class Answer:
    level: str
    headline: str
    explanation: str
    next_step: str
    can_be_sent_again: bool = False


class _Words(NamedTuple):
    level: str
    title: str
    explanation: str
    advice: str = ""


_GRAVEST_FIRST = ("failed", "warning", "unused", "ok")
_LOOK_IN_SPAM = "If the person cannot find it, ask them to look in their spam folder"
_WORDS = {
    "delivered": _Words(
        "ok",
        "Delivered",
        "The recipient's mail server took it.",
        f"{_LOOK_IN_SPAM}, or to ask whoever runs their mail server.",
    ),
    "complained": _Words(
        "warning",
        "Marked as spam",
        "It arrived, and the recipient marked it as spam.",
        f"{_LOOK_IN_SPAM}.",
    ),
    "delayed": _Words(
        "warning",
        "Delayed",
        "The recipient's mail server has not taken it yet. The provider is still trying.",
        "Wait for the provider's next report.",
    ),
    "unknown": _Words(
        "unused",
        "Delivery unknown",
        "The provider has the mail, and has reported no arrival at this address.",
        f"{_LOOK_IN_SPAM}, and look the mail up at the provider.",
    ),
    "in_doubt": _Words(
        "warning",
        "Unknown whether it was sent",
        "An attempt got no clear answer, so the provider may have it.",
        "Look for it at the provider, where its tag `sendonce_id` holds the mail's ID.",
    ),
    "bounced": _Words(
        "failed",
        "Bounced",
        "The recipient's mail server refused the address for good.",
        "Check the address with the person, and that their mailbox works.",
    ),
    "soft_bounced": _Words(
        "failed",
        "Bounced for now",
        "The recipient's mail server refused it, for a cause that may pass.",
        "Ask the person to check their mailbox.",
    ),
    "refused": _Words(
        "failed",
        "Refused",
        "The mail server refused this address, and took the others.",
        "Check the address with the person.",
    ),
    "failed": _Words(
        "failed",
        "Not sent by the provider",
        "The provider accepted it, and then did not send it.",
        "Remove the cause at the provider.",
    ),
    "suppressed": _Words(
        "failed",
        "Suppressed by the provider",
        "The provider did not send it, because the address is on its own list.",
        "Take the address off the provider's list.",
    ),
    "withheld": _Words(
        "failed", "Suppressed", "The address was suppressed, so it was left out of the mail."
    ),
    "nobody_left": _Words(
        "failed", "Suppressed", "Every address in To was suppressed, so the mail went to nobody."
    ),
    "given_up": _Words("failed", "Not sent", "It was given up, and went to nobody."),
    "quarantined": _Words(
        "failed", "Not sent yet", "It is a dead letter, and waits for an operator's decision."
    ),
    "withdrawn": _Words(
        "warning",
        "Not sent",
        "It was no longer wanted, and went to nobody.",
        "If the person still needs it, have the application send it under a new key.",
    ),
    "waiting": _Words("unused", "Still waiting", "It has not been sent yet."),
}
_MISSED = {*Failure, "withheld", "nobody_left", "given_up"}
_GROUNDS = {
    "bounced": "mail to it bounced",
    "complained": "its owner marked a mail as spam",
    "manual": "an operator or the application asked for that",
}


def answer_for(mail: Mapping[str, Any], recipient: Recipient, wait: Wait | None = None) -> Answer:
    """`mail` is a row of `sendonce.status`, with `has_expired`. A list needs no `wait`."""
    result, reason = _result(mail, recipient)
    words = _WORDS[result]
    headline = f"{words.title}: {in_words(reason)}" if reason else words.title
    answer = Answer(words.level, headline, words.explanation, words.advice)
    if wait and result in ("waiting", "in_doubt"):
        answer = _for_waiting_mail(answer, wait)
    if recipient.suppression:
        answer = _explained(answer, suppression_in_words(recipient.suppression))
    elif result == "withheld":
        answer = _explained(answer, "That suppression has been lifted since.")
    if result in _MISSED:
        return _for_missed_mail(answer, mail, recipient)
    if result == "quarantined":
        return _advised(answer, ADVICE.get(mail["reason"], "Remove the cause, then replay it."))
    if result == "in_doubt" and mail["state"] == "quarantined":
        return _advised(answer, "Mark it as sent if it is there, and otherwise replay it.")
    return answer


def gravest(answers: Iterable[Answer]) -> Answer:
    """One person's delivery must not hide another's bounce."""
    return min(answers, key=lambda answer: _GRAVEST_FIRST.index(answer.level))


def suppression_in_words(suppression: Suppression) -> str:
    since = _in_utc(suppression.since)
    return f"The address has been suppressed since {since}, as {_GROUNDS[suppression.reason]}."


def _result(mail: Mapping[str, Any], recipient: Recipient) -> tuple[str, str | None]:
    """A key of `_WORDS`, and its reason."""
    if recipient.status not in (None, "sent"):
        return recipient.status, recipient.reason
    match mail["state"]:
        case "accepted":
            return "unknown", mail["reason"]
        case "queued" | "attempting":
            return ("in_doubt" if mail["in_doubt"] else "waiting"), None
        case _ if mail["in_doubt"]:
            return "in_doubt", mail["reason"]
        case "failed" if mail["reason"] == "suppressed":
            return "nobody_left", None
        case "failed":
            return "given_up", mail["reason"]
        case "quarantined":
            return "quarantined", mail["reason"]
        case _:
            return "withdrawn", mail["reason"]


def _for_waiting_mail(answer: Answer, wait: Wait) -> Answer:
    until = f" It waits until {_in_utc(wait.until)}." if wait.until else ""
    level = "warning" if wait.is_long else answer.level
    return replace(_explained(answer, f"{wait.what}.{until}"), level=level, next_step=wait.fix)


def _for_missed_mail(answer: Answer, mail: Mapping[str, Any], recipient: Recipient) -> Answer:
    """Says whether to offer a copy. The last word is with admin/resending.sql."""
    if recipient.resent_as:
        again = "See what became of the copy."
        return replace(answer, headline=f"{answer.headline} (sent again)", next_step=again)
    if recipient.may_have_it:
        answer = _explained(answer, "A delivery was reported too, so it may have arrived.")
        return replace(answer, next_step=f"{_LOOK_IN_SPAM}.")
    is_stopped = recipient.suppression is not None and recipient.suppression.stops_this_mail
    if is_stopped:
        answer = _advised(answer, "If the person wants mail again, lift the suppression.")
    if obstacle := _obstacle_to_a_copy(mail, recipient):
        return _advised(answer, obstacle)
    step = "Then send the mail again." if answer.next_step else "Send the mail again."
    return replace(_advised(answer, step), can_be_sent_again=not is_stopped)


def _obstacle_to_a_copy(mail: Mapping[str, Any], recipient: Recipient) -> str | None:
    only_anew = "so only the application can send it again, under a new key."
    if mail["key"] is None:
        return f"Its content is gone, {only_anew}"
    if mail["has_expired"]:
        return f"It has expired, {only_anew}"
    if recipient.number is None:
        return f"The provider did not say who missed it, {only_anew}"
    match mail["state"]:
        case "quarantined":
            return "The mail is a dead letter: replay or discard it."
        case "queued" | "attempting":
            return "It can be sent again once it has gone to the others."
        case "accepted":
            return None
        case "failed" if not mail["in_doubt"]:
            return None
        case _:
            return f"It has been closed, {only_anew}"


def _in_utc(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _explained(answer: Answer, sentence: str) -> Answer:
    return replace(answer, explanation=f"{answer.explanation} {sentence}")


def _advised(answer: Answer, sentence: str) -> Answer:
    return replace(answer, next_step=f"{answer.next_step} {sentence}".strip())
