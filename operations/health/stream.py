"""Concerns about the way from the outbox to the workers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...connectors.slot import SlotStatus, in_megabytes
from ..amounts import counted
from ..doctor.findings import RUN_SETUP, Finding, Health
from ..status import Status, slot_state
from .concerns import Concern, Level

_BYPASSING_SHARE = 0.1
_MOST_WAL_BYTES = 5 * 2**30
_SWEEP_SENDS = "It stops no mail: the sweep sends what the stream does not bring."


def stream_concerns(status: Status, findings: Sequence[Finding]) -> Iterator[Concern]:
    """Where Kafka or Connect tells the cause, it stands in place of the database's symptoms."""
    is_down = any(finding.health is Health.FAILED for finding in findings)
    if status.slot:
        if not (is_down and status.streaming and _is_only_unread(status.slot)):
            yield from slot_concerns(status.slot, status.slot_name, status.streaming)
        yield from wal_concerns(status.slot)
    yield from (_concern_from(finding) for finding in findings if finding.fix)
    if not _causes_among(findings):
        yield from _bypassing(status)


def with_known_fix(concern: Concern, findings: Sequence[Finding]) -> Concern:
    """Mail that is late for the stream is mended by what mends the stream."""
    if concern.cause == "stream" and (causes := _causes_among(findings)):
        return replace(concern, fix=f"{causes[0].detail} {causes[0].fix}")
    return concern


def _causes_among(findings: Sequence[Finding]) -> list[Finding]:
    """Those that keep the stream from bringing mail. A group that is empty is only a warning."""
    return [
        finding
        for finding in findings
        if finding.health is Health.FAILED or (finding.check == "group" and finding.fix)
    ]


def _is_only_unread(slot: SlotStatus) -> bool:
    return slot_state(slot) == "inactive" and not slot.waits_for


def _bypassing(status: Status) -> Iterator[Concern]:
    bypassing, attempts = status.recent_bypassing_stream or 0, status.recent_attempts_by_path
    if bypassing > _BYPASSING_SHARE * sum(attempts.values()) and not status.stream_is_back:
        yield _concern(
            "bypassing",
            "warning",
            f"The stream is missing mail: the sweep took {counted(bypassing, 'mail')} in 15 min",
            "`sendonce doctor` sends a test record along the stream. If that arrives, add workers.",
        )


def slot_concerns(slot: SlotStatus, name: str, is_streaming: bool) -> Iterator[Concern]:
    held = in_megabytes(slot.retained_bytes)
    if is_streaming:
        if problem := _slot_problem(slot, name, held):
            yield _concern("slot", "failed", f"The stream is down: {problem[0]}", problem[1])
    elif slot.exists and not slot.foreign:
        yield Concern(
            "slot",
            "warning",
            f"[kafka] is not set, but the slot {name} remains. It holds back {held} of WAL, and "
            "more whenever nothing reads it",
            "Run `sendonce teardown`, with the [kafka] settings if the connector still exists.",
            "stream",
        )


def wal_concerns(slot: SlotStatus) -> Iterator[Concern]:
    most = _MOST_WAL_BYTES if slot.cap_bytes is None else min(slot.cap_bytes / 2, _MOST_WAL_BYTES)
    if slot.retained_bytes > most and slot_state(slot) in ("active", "inactive"):
        cap = "" if slot.cap_bytes is None else f" of the {in_megabytes(slot.cap_bytes)} allowed"
        headline = f"The slot holds {in_megabytes(slot.retained_bytes)}{cap}"
        fix = "See why the connector is behind, or raise max_slot_wal_keep_size."
        yield Concern("wal", "warning", headline, fix, "stream")


def _concern_from(finding: Finding) -> Concern:
    """For what only Kafka or Connect can tell."""
    detail, fix = finding.detail.rstrip("."), finding.fix or ""
    if finding.health is Health.FAILED:
        return _concern(finding.check, "failed", f"The stream is down. {detail}", fix)
    return _concern(finding.check, "warning", detail, fix)


def _slot_problem(slot: SlotStatus, name: str, held: str) -> tuple[str, str] | None:
    """What is wrong, and the fix."""
    if slot.foreign:
        fix = "Give each database a `namespace` of its own."
        return f"the slot {name} belongs to the database '{slot.database}'", fix
    if not slot.exists:
        return f"the slot {name} does not exist", RUN_SETUP
    if slot.lost:
        return f"the slot {name} is lost, as Postgres invalidated it", RUN_SETUP
    if slot.waits_for:
        problem = f"the slot {name} waits for the open transactions of processes {slot.waits_for}"
        return problem, "End them. See pg_stat_activity."
    if not slot.active:
        problem = f"no connector reads the slot {name}, which holds back {held} of WAL"
        return problem, "If Kafka and Connect run, `sendonce setup` restarts the connector."
    return None


def _concern(cause: str, level: Level, headline: str, fix: str) -> Concern:
    return Concern(cause, level, headline, fix, "stream", effect=_SWEEP_SENDS)
