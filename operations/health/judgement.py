"""The one judgement of health, which the console, `status`, `doctor` and the alerts all give."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ..doctor.findings import Finding
from ..status import Status
from .concerns import Concern
from .holds import hold_concerns, worker_concerns
from .outcomes import outcome_concerns
from .stream import stream_concerns, with_known_fix
from .waits import LATE_SECONDS

# Tenants and domains are unbounded, and each concern is a line on a page and a series of a metric.
_MOST_OF_A_CAUSE = 5


def judge(status: Status, stream_findings: Sequence[Finding] = ()) -> list[Concern]:
    """The gravest first. `stream_findings` are for a caller that has asked Kafka and Connect."""
    concerns = [
        *(with_known_fix(concern, stream_findings) for concern in hold_concerns(status)),
        *worker_concerns(status),
        *stream_concerns(status, stream_findings),
        *outcome_concerns(status),
    ]
    by_cause: dict[str, list[Concern]] = defaultdict(list)
    for concern in sorted(concerns, key=_gravity):
        by_cause[concern.cause].append(concern)
    return sorted((one for alike in by_cause.values() for one in _first_of(alike)), key=_gravity)


def _gravity(concern: Concern) -> tuple[bool, int, bool]:
    urgency = [*LATE_SECONDS, None].index(concern.late)
    return concern.level != "failed", urgency, not concern.stops_mail


def _first_of(alike: list[Concern]) -> list[Concern]:
    *first, last = alike[:_MOST_OF_A_CAUSE]
    if more := len(alike[_MOST_OF_A_CAUSE:]):
        last = replace(last, headline=f"{last.headline} (and {more:,} more like it)")
    return [*first, last]
