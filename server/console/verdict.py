"""What is wrong and what to do about it, the gravest first."""

from collections.abc import Iterator
from dataclasses import dataclass

from ...operations.durations import spoken
from ...operations.status import HELD_MAIL, HOW_TO_RELEASE, Status
from ...operations.tenants import DEFAULTS
from ...operations.trends import Retries
from .rendering import link
from .stages import Level, Stage, describe_pause
from .wording import counted, plain

# As in the alerts.
_LATE_SECONDS = {"high": 60, "normal": 600, "low": 6 * 3600}
_FEWEST_FAILURES = 10


@dataclass(frozen=True)
class Concern:
    level: Level
    headline: str
    advice: str
    action: str | None = None
    url: str | None = None


def find_concerns(status: Status, stream: list[Stage], retries: list[Retries]) -> list[Concern]:
    concerns = [*_stoppages(status), *_delays(status), *_stream(status, stream)]
    concerns += _decisions(status, retries)
    return sorted(concerns, key=lambda concern: concern.level != "failed")


def longest_late_wait(status: Status) -> float | None:
    """In seconds. Mail of a lower priority may have waited longer, and not be late."""
    ages = status.backlog["oldest_actionable_by_priority"]
    late = [age for priority, age in ages.items() if age and age > _LATE_SECONDS[priority]]
    return max(late, default=None)


def _stoppages(status: Status) -> Iterator[Concern]:
    if not status.workers["alive"]:
        advice = "Start one with `sendonce worker`. Queued mail is kept until then."
        yield Concern("failed", "No mail is going out: no worker is running", advice)
    if status.held_mail:
        yield Concern("failed", HELD_MAIL, HOW_TO_RELEASE)
    if DEFAULTS in status.paused_tenants:
        url = link("/resume", tenant=DEFAULTS)
        yield Concern("failed", "All tenants are paused", "No mail is going out.", "Resume", url)
    for pause in status.pauses:
        headline = f"The provider {pause['provider']} is paused"
        url = link("/resume", provider=pause["provider"])
        if pause["seconds"] is None:
            yield Concern("warning", headline, describe_pause(pause), "Resume", url)
        else:
            advice = f"{describe_pause(pause)} Its mail is kept. Remove the cause and it resumes."
            yield Concern("failed", headline, advice, "Try it now", url)


def _delays(status: Status) -> Iterator[Concern]:
    if age := spoken(longest_late_wait(status)):
        advice = "Check the stages below, then the provider's rate and the number of workers."
        yield Concern("failed", f"Mail is {age} late", advice, "See who waits", link("/tenants"))
    outcomes = status.recent_attempts_by_outcome
    failures = outcomes.get("transient", 0) + outcomes.get("unknown", 0)
    if failures >= max(_FEWEST_FAILURES, outcomes.get("accepted", 0)):
        advice = f"{failures:,} in 15 minutes, which are retried. Check the provider's status page."
        yield Concern("warning", "Most attempts are failing", advice)


def _stream(status: Status, stream: list[Stage]) -> Iterator[Concern]:
    if broken := [stage for stage in stream if stage.level == "failed"]:
        meanwhile = " Meanwhile the sweep sends the mail." if status.workers["alive"] else ""
        yield Concern("failed", "The stream is down", f"{broken[0].detail}{meanwhile}")
        return
    if bypassing := status.recent_bypassing_stream:
        advice = f"The sweep took {counted(bypassing, 'mail')} in 15 min. Run `sendonce doctor`."
        yield Concern("warning", "The stream is missing mail", advice)
    for stage in stream:
        if stage.level == "warning":
            yield Concern("warning", f"{stage.name} needs a look", stage.detail)


def _decisions(status: Status, retries: list[Retries]) -> Iterator[Concern]:
    if failures := status.provider_failures:
        unsent = counted(sum(row["count"] for row in failures), "recipient")
        reasons = ", ".join(dict.fromkeys(plain(row["reason"]) for row in failures))
        yield Concern(
            "failed" if any(row["status"] == "failed" for row in failures) else "warning",
            f"The provider did not send to {unsent}",
            f"It had accepted the mail. Remove the cause ({reasons}), then send it again.",
            "Review",
            link("/provider-failures"),
        )
    if count := sum(row["count"] for row in status.quarantine):
        headline = f"{counted(count, 'dead letter')} to decide"
        advice = "This mail waits until a person replays or discards it."
        yield Concern("warning", headline, advice, "Review", link("/dead-letters"))
    if unusual := [one for one in retries if one.unusual]:
        first, advice = unusual[0], "Pause a tenant whose retries crowd out other mail."
        who = first.tenant + (f" and {len(unusual) - 1} more" if unusual[1:] else "")
        url = link("/tenants", name=first.tenant)
        yield Concern("warning", f"Unusual retries for {who}", advice, "See tenant", url)
    if paused := [name for name in status.paused_tenants if name != DEFAULTS]:
        who = f"The tenant {paused[0]} is" if len(paused) == 1 else f"{len(paused):,} tenants are"
        url = link("/tenants", name=paused[0] if len(paused) == 1 else None)
        yield Concern("warning", f"{who} paused", "Paused mail can expire.", "See tenants", url)
