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
class Story:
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


class Stories:
    """Each notification's events must come in the order in which they happened."""

    def __init__(
        self, events: Iterable[Event], tenants: Mapping[str, str], starvation: Starvation
    ) -> None:
        self.by_id: defaultdict[str, Story] = defaultdict(Story)
        self.starts: list[Start] = []
        self._tenants = tenants
        self._starvation = starvation
        for mail, event, detail, at in events:
            self._add(mail, self.by_id[mail], event, detail, at.timestamp() if at else 0)
        for mail, story in self.by_id.items():
            self._end_wait(mail, story, math.inf)

    def _add(
        self, mail: str, story: Story, event: str, detail: dict[str, Any], stamp: float
    ) -> None:
        match event:
            case "message.accepted":
                story.enqueued = True
                if stamp and "send_at" not in detail:
                    story.waits_since = stamp
            case "attempt.started":
                self._start(mail, story, detail, stamp)
            case "attempt.finished" if start := story.last_start:
                if detail["attempt_id"] == start.attempt_id:
                    self._starvation.note_outcome(start, detail["outcome"])
                if detail["outcome"] == "unknown":
                    story.doubted_at_provider = story.doubted_at_provider or start.provider
            case "message.closed":
                self._close(mail, story, detail, stamp)
            case "delivery.reported":
                story.reported_at = stamp
            case "message.copied":
                story.is_copy = True
            case "message.replayed":
                story.risks_accepted += detail.get("accepted_duplicate_risk") is True
                story.ending = None
            case "message.restored":
                story.is_restored = True
                story.doubted_at_provider = story.doubted_at_provider or detail.get("provider")
                self._end_wait(mail, story, stamp)
                self._set_doubt(story, True)
            case "message.rescheduled":
                story.waits_since = None
            case "doubt.cleared":
                self._set_doubt(story, False)

    def _start(self, mail: str, story: Story, detail: dict[str, Any], stamp: float) -> None:
        via, is_first = intern(detail["via"]), story.first_path is None
        story.first_path = story.first_path or via
        # After a failover, the provider's event can close a mail before its attempt is recalled.
        if not (via == "recall" and story.ending and story.ending.state == "accepted"):
            story.ending = None
        if not stamp or mail not in self._tenants:
            return
        provider, request = intern(detail["provider"]), intern(detail["attempt_id"])
        story.last_start = Start(stamp, mail, self._tenants[mail], provider, request)
        if via == "recall":
            # Its stamp is that of the recall. When it started was lost with the database.
            story.waits_since = None
            return
        self.starts.append(story.last_start)
        self._starvation.note_start(story.last_start, via, is_first)
        self._end_wait(mail, story, stamp)

    def _close(self, mail: str, story: Story, detail: dict[str, Any], stamp: float) -> None:
        state = intern(detail["state"])
        story.ending = Ending(state, detail.get("reason"), detail["in_doubt"])
        story.closings += ((state, stamp),)
        story.proof = detail.get("proof")
        if detail["in_doubt"] and story.last_start:
            story.doubted_at_provider = story.doubted_at_provider or story.last_start.provider
        self._end_wait(mail, story, stamp)

    def _end_wait(self, mail: str, story: Story, stamp: float) -> None:
        if story.waits_since and mail in self._tenants:
            self._starvation.note_wait(mail, self._tenants[mail], story.waits_since, stamp)
        story.waits_since = None

    @staticmethod
    def _set_doubt(story: Story, in_doubt: bool) -> None:
        if story.ending:
            story.ending = story.ending._replace(in_doubt=in_doubt)
