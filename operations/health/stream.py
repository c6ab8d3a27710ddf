"""Concerns about the way from the outbox to the workers."""

from collections.abc import Iterator

from ...connectors.slot import SlotStatus, in_megabytes
from ..amounts import counted
from ..doctor.findings import RUN_SETUP, Finding, Health
from ..status import Status, slot_state
from .concerns import Concern, Level

_BYPASSING_SHARE = 0.1
_MOST_WAL_BYTES = 5 * 2**30
_SWEEP_SENDS = "It stops no mail: the sweep sends what the stream does not bring."


def stream_concerns(status: Status) -> Iterator[Concern]:
    if status.slot:
        yield from slot_concerns(status.slot, status.slot_name, status.streaming)
        yield from wal_concerns(status.slot)
    bypassing, attempts = status.recent_bypassing_stream or 0, status.recent_attempts_by_path
    if bypassing > _BYPASSING_SHARE * sum(attempts.values()) and not status.stream_is_back:
        yield _concern(
            "bypassing",
            "warning",
            f"The stream is missing mail: the sweep took {counted(bypassing, 'mail')} in 15 min",
            "`sendonce doctor` tells whether the connector, a topic or the broker is at fault. "
            "If none is, add workers.",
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


def concern_from(finding: Finding) -> Concern:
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
        return problem, "Run `sendonce setup` to restart the connector."
    return None


def _concern(cause: str, level: Level, headline: str, fix: str) -> Concern:
    return Concern(cause, level, headline, fix, "stream", effect=_SWEEP_SENDS)
