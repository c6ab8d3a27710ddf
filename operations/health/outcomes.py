"""Concerns about how attempts and mail have ended."""

from collections.abc import Iterator

from ..amounts import counted, spoken
from ..status import EventBacklog, Status
from .concerns import Concern
from .holds import sole_tenant

_FEWEST_FAILURES = 10
_QUARANTINED_SHARE = 0.05
_OLD_DEAD_LETTER_SECONDS = 24 * 3600
_EVENTS_LATE_SECONDS = 60
# For each status: the fewest recipients and the share of a day's accepted mail that are too many.
_REPUTATION = {
    "bounced": (10, 0.02, "bounce_rate", "Hard bounces"),
    "complained": (3, 0.0005, "complaint_rate", "Spam complaints"),
}


def outcome_concerns(status: Status) -> Iterator[Concern]:
    for rule in (_retries, _unsent, _dead_letters, _reputation):
        yield from rule(status)
    if status.events:
        yield from event_concerns(status.events)


def event_concerns(events: EventBacklog) -> Iterator[Concern]:
    fix = "Check `url` and `secret` under [events], and the endpoint."
    if (events.oldest_seconds or 0) > _EVENTS_LATE_SECONDS:
        headline = f"Events are not reaching the application: {events.summary()}"
        yield Concern("events_late", "failed", headline, fix)
    if events.given_up_last_day:
        headline = f"Events given up in 24 hours: {events.given_up_last_day:,}"
        yield Concern("events_given_up", "failed", headline, fix)


def _retries(status: Status) -> Iterator[Concern]:
    """Only while mail is backing off, so that a burst of failures is forgotten once it is over."""
    outcomes = status.recent_attempts_by_outcome
    failures = outcomes.get("transient", 0) + outcomes.get("unknown", 0)
    most_fail = failures >= _FEWEST_FAILURES and failures > sum(outcomes.values()) / 2
    for wait in status.waits:
        if wait.cause != "retry" or sole_tenant(status, wait.provider):
            continue
        effect = f"Mail is going out, and {counted(wait.count, 'mail')} will be tried again."
        if most_fail:
            yield Concern(
                "attempts_failing",
                "warning",
                f"Most attempts are failing, at the provider {wait.name}: {failures:,} in 15 min",
                "Check the provider's status page, the network and `timeout_seconds`.",
                "provider",
                wait.name,
                effect=effect,
                provider=wait.provider,
            )
        # The same mails fail again and again, while the provider takes most others.
        elif wait.tenant and wait.failed_often >= _FEWEST_FAILURES and outcomes.get("accepted"):
            yield Concern(
                "tenant_retries",
                "warning",
                f"Mail of the tenant {wait.tenant} keeps failing, while other mail is accepted",
                "Look at one with `sendonce show`. Large attachments can time out.",
                "tenant",
                wait.tenant,
                effect=effect,
            )


def _unsent(status: Status) -> Iterator[Concern]:
    for row in status.provider_failures:
        state, reason = row["status"], row["reason"]
        yield Concern(
            f"provider_{state}",
            "failed" if state == "failed" else "warning",
            f"The provider did not send to {counted(row['count'], 'recipient')}: {state}, {reason}",
            f"Remove that cause, then run `sendonce resend --status {state}`.",
            effect="It had accepted the mail, which stays unsent until you send it again.",
            reason=reason,
        )


def _dead_letters(status: Status) -> Iterator[Concern]:
    effect = "This mail waits for a person. It holds no other mail."
    decide = "Go through `sendonce dlq list --by-reason`, and replay or discard."
    attempts = sum(status.recent_attempts_by_path.values())
    waiting = {row["reason"]: row for row in status.quarantine}
    for reason, count in status.recent_quarantines_by_reason.items():
        is_many = count >= _FEWEST_FAILURES and count > _QUARANTINED_SHARE * attempts
        if is_many and reason in waiting:
            headline = f"{count:,} mails were quarantined as {reason} in 15 min"
            fix = "Find the tenant with `sendonce dlq list --since 15m`. Fix the cause, and replay."
            yield Concern("quarantine_rate", "warning", headline, fix, effect=effect, reason=reason)
    if count := sum(row["count"] for row in status.quarantine):
        headline = f"{counted(count, 'dead letter')} to decide"
        yield Concern("dead_letters", "warning", headline, decide, effect=effect)
    for reason, row in waiting.items():
        if reason == "outcome_unknown":
            headline = f"{counted(row['count'], 'dead letter')} may have been sent"
            fix = "Look for each at the provider, then mark it as sent, discard it or replay it."
            yield Concern(reason, "warning", headline, fix, effect=effect, reason=reason)
        if row["oldest_seconds"] > _OLD_DEAD_LETTER_SECONDS:
            headline = f"A dead letter ({reason}) has waited {spoken(row['oldest_seconds'])}"
            yield Concern(
                "old_dead_letters", "warning", headline, decide, effect=effect, reason=reason
            )


def _reputation(status: Status) -> Iterator[Concern]:
    accepted = status.closed_last_day.get("accepted", 0)
    for state, (fewest, share, cause, words) in _REPUTATION.items():
        count = status.deliveries_last_day.get(state, 0)
        if accepted and count >= fewest and count > share * accepted:
            yield Concern(
                cause,
                "warning",
                f"{words} are {count / accepted:.2%} of a day's accepted mail",
                "Providers suspend senders for this. Find the tenant with "
                "`sendonce suppression list`, and stop the mail that causes it.",
            )
