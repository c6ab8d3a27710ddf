"""Reads timelines into what the checker needs of them, so that the events need not be kept."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from sys import intern
from typing import Any, NamedTuple

from .starvation import Starvation
from .timing import Start


class Event(NamedTuple):
    notification_id: str
    event: str
    detail: dict[str, Any]
    at: datetime | None = None


class Ending(NamedTuple):
    state: str
    reason: str | None
    in_doubt: bool


@dataclass(slots=True)
class Summary:
    """What one timeline comes to."""

    enqueued: bool = False
    is_copy: bool = False
    first_path: str | None = None
    # Attempts may have been lost with the database's last commits.
    is_restored: bool = False
    risks_accepted: int = 0
    ending: Ending | None = None
    # The state and the stamp of each closing.
    closings: tuple[tuple[str, float], ...] = ()
    reported_at: float | None = None  # The stamp of the provider's last report.
    doubted_at_provider: str | None = None
    proof: str | None = None
    waits_since: float | None = None
    last_start: Start | None = None


class Summaries:
    """Each notification's events must come in the order in which they happened."""

    def __init__(
        self, events: Iterable[Event], tenants: Mapping[str, str], starvation: Starvation
    ) -> None:
        self.by_id: defaultdict[str, Summary] = defaultdict(Summary)
        self.starts: list[Start] = []
        self._tenants = tenants
        self._starvation = starvation
        for mail, event, detail, at in events:
            self._add(mail, self.by_id[mail], event, detail, at.timestamp() if at else 0)
        for mail, summary in self.by_id.items():
            self._end_wait(mail, summary, math.inf)

    def _add(
        self, mail: str, summary: Summary, event: str, detail: dict[str, Any], stamp: float
    ) -> None:
        match event:
            case "message.accepted":
                summary.enqueued = True
                if stamp and "send_at" not in detail:
                    summary.waits_since = stamp
            case "attempt.started":
                self._start(mail, summary, detail, stamp)
            case "attempt.finished" if start := summary.last_start:
                if detail["attempt_id"] == start.attempt_id:
                    self._starvation.note_outcome(start, detail["outcome"])
                if detail["outcome"] == "unknown":
                    summary.doubted_at_provider = summary.doubted_at_provider or start.provider
            case "message.closed":
                self._close(mail, summary, detail, stamp)
            case "delivery.reported":
                summary.reported_at = stamp
            case "message.copied":
                summary.is_copy = True
            case "message.replayed":
                summary.risks_accepted += detail.get("accepted_duplicate_risk") is True
                summary.ending = None
            case "message.restored":
                summary.is_restored = True
                summary.doubted_at_provider = summary.doubted_at_provider or detail.get("provider")
                self._end_wait(mail, summary, stamp)
                self._set_doubt(summary, True)
            case "message.rescheduled":
                summary.waits_since = None
            case "doubt.cleared":
                self._set_doubt(summary, False)

    def _start(self, mail: str, summary: Summary, detail: dict[str, Any], stamp: float) -> None:
        via, is_first = intern(detail["via"]), summary.first_path is None
        summary.first_path = summary.first_path or via
        # After a failover, the provider's event can close a mail before its attempt is recalled.
        if not (via == "recall" and summary.ending and summary.ending.state == "accepted"):
            summary.ending = None
        if not stamp or mail not in self._tenants:
            return
        provider, request = intern(detail["provider"]), intern(detail["attempt_id"])
        summary.last_start = Start(stamp, mail, self._tenants[mail], provider, request)
        if via == "recall":
            # Its stamp is that of the recall. When it started was lost with the database.
            summary.waits_since = None
            return
        self.starts.append(summary.last_start)
        self._starvation.note_start(summary.last_start, via, is_first)
        self._end_wait(mail, summary, stamp)

    def _close(self, mail: str, summary: Summary, detail: dict[str, Any], stamp: float) -> None:
        state = intern(detail["state"])
        summary.ending = Ending(state, detail.get("reason"), detail["in_doubt"])
        summary.closings += ((state, stamp),)
        summary.proof = detail.get("proof")
        if detail["in_doubt"] and summary.last_start:
            summary.doubted_at_provider = summary.doubted_at_provider or summary.last_start.provider
        self._end_wait(mail, summary, stamp)

    def _end_wait(self, mail: str, summary: Summary, stamp: float) -> None:
        if summary.waits_since and mail in self._tenants:
            self._starvation.note_wait(mail, self._tenants[mail], summary.waits_since, stamp)
        summary.waits_since = None

    @staticmethod
    def _set_doubt(summary: Summary, in_doubt: bool) -> None:
        if summary.ending:
            summary.ending = summary.ending._replace(in_doubt=in_doubt)
