"""A mail's timeline, in plain words."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from .reasons import in_words, plain

_OUTCOMES = {
    "accepted": "The provider accepted it",
    "transient": "The attempt failed, and nothing was sent",
    "throttled": "The provider asked for a slower pace",
    "blocked": "The provider refused the account or the sender",
    "permanent": "The provider refused it for good",
    "unknown": "No clear answer came, so it may have been sent",
}
_PROOFS = {
    "event": "an event from the provider",
    "lookup": "a lookup at the provider",
    "late_reply": "a reply that came late",
}
_EVENTS = {
    "message.accepted": "Enqueued",
    "message.conflict": "The key came again with other content, which was ignored",
    "message.deferred": "Put off",
    "message.rescheduled": "The application moved it to another time",
    "lease.expired": "Its worker died or froze while preparing it",
    "search.started": "sendonce began to seek proof that the provider has it",
    "doubt.cleared": "The provider turned out never to have taken its batch",
    "message.replayed": "Replayed",
    "message.resent": "Sent again as a new notification",
    "message.copied": "Made as a copy of an earlier notification",
    "message.restored": "Put in doubt by a restore of the database",
    "message.erased": "Its content was erased",
    "attachment.bound": "An attachment was bound to it",
    "access.granted": "The application allowed it",
    "access.denied": "The application no longer allows it",
    "provider.failover": "Moved to another provider",
    "recipients.withheld": "Recipients were left out",
    "template.moved": "Moved to a newer template",
}
_TOLD = {"actor", "reason", "outcome", "state", "number", "status", "no_request"}
_OVERTAKEN = "An attempt's own result came late, and changes nothing: the provider has the mail"


@dataclass(frozen=True)
class Step:
    at: datetime
    event: str
    sentence: str
    detail: Mapping[str, Any]

    @property
    def particulars(self) -> dict[str, Any]:
        """What the sentence leaves out."""
        given = self.detail.items()
        return {name: value for name, value in given if name not in _TOLD and value is not None}


def steps_of(timeline: Iterable[Mapping[str, Any]]) -> list[Step]:
    steps: list[Step] = []
    is_accepted = False
    for row in timeline:
        event, detail = row["event"], row["detail"]
        # A provider's event can overtake the failure of the very request that it is about.
        is_overtaken = is_accepted and detail.get("outcome", "accepted") != "accepted"
        sentence = _OVERTAKEN if is_overtaken else _sentence(event, detail)
        # To a person, "accepted" says that the provider has the mail.
        name = "enqueued" if event == "message.accepted" else event
        steps.append(Step(row["at"], name, sentence, detail))
        is_accepted |= event == "message.closed" and detail["state"] == "accepted"
    return steps


def _sentence(event: str, detail: Mapping[str, Any]) -> str:
    match event:
        case "attempt.started":
            told = f"Attempt {detail['number']} started"
        case "attempt.finished" if detail.get("no_request"):
            told = "sendonce made no request"
        case "attempt.finished":
            told = _OUTCOMES.get(detail["outcome"], "The attempt ended")
        case "message.closed" if "proof" in detail:
            told = f"Closed as accepted, on the proof of {_PROOFS[detail['proof']]}"
        case "message.closed" if "searched" in detail:
            told = f"No proof was found at {detail['searched']}. Closed as {detail['state']}"
        case "message.closed":
            told = "Closed as " + detail["state"]
        case "delivery.reported":
            told = f"The provider reported: {plain(detail['status'])}"
        case _:
            told = _EVENTS.get(event, event)
    if actor := detail.get("actor"):
        told += f" by {actor}"
    return f"{told}: {in_words(detail['reason'])}" if detail.get("reason") else told
