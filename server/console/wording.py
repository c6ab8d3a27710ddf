"""The words that only the console uses."""

from collections.abc import Mapping
from typing import Any

from ...operations.support.reasons import ADVICE, plain

# What to ask for, and what has then happened.
ACTIONS = {
    "replay": ("Replay", "Queued again"),
    "discard": ("Discard", "Discarded"),
    "mark_sent": ("Mark as sent", "Marked as sent"),
}
LEVELS = {
    "failed": "Down",
    "warning": "Check",
    "checking": "Asking",
    "ok": "OK",
    "unused": "Off",
}
STATES = {
    "queued": "Waiting to be sent",
    "attempting": "Being sent",
    "accepted": "Accepted by the provider",
    "quarantined": "Waiting for a decision",
    "expired": "Expired",
    "cancelled": "Cancelled",
    "failed": "Given up",
}
_USUAL_ADVICE = "The mail's page shows the last refusal. Remove the cause, then replay."

_SHOWN_APART = {"note", "tenant", "copy_id", "original_id"}
_TOO_FINE = {"attempt_id", "fingerprint", "proof", "searched"}


def advice(reason: str) -> str:
    return ADVICE.get(reason, _USUAL_ADVICE)


def particulars(detail: Mapping[str, Any]) -> list[str]:
    return [
        plain(name) if value is True else f"{plain(name)}: {_listed(value)}"
        for name, value in detail.items()
        if name not in _SHOWN_APART | _TOO_FINE and value is not False
    ]


def _listed(value: Any) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
