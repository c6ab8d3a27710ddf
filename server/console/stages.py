"""The health of each stage, in the order in which mail travels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ...operations.amounts import counted, spoken
from ...operations.doctor.findings import Finding, Health
from ...operations.health.concerns import Concern
from ...operations.status import Status

Level = Literal["failed", "warning", "checking", "ok", "unused"]

# The gravest first.
_LEVELS: dict[Health, Level] = {
    Health.FAILED: "failed",
    Health.WARNING: "warning",
    Health.OK: "ok",
    Health.SKIPPED: "unused",
}


@dataclass(frozen=True)
class Stage:
    name: str
    level: Level
    detail: str
    fix: str | None = None


def stream_stages(status: Status, slot: list[Finding], found: list[Finding] | None) -> list[Stage]:
    """`found` is what Kafka and Connect have told, or None while they are being asked."""

    def of(*checks: str) -> list[Finding] | None:
        return found and [one for check in checks for one in found if one.check == check]

    return [
        _stream_stage(status, "Replication slot", slot),
        _stream_stage(status, "Connector", of("connector")),
        _stream_stage(status, "Kafka", of("group", "topics")),
    ]


def sweep_stage(status: Status) -> Stage:
    alive, ago = status.workers["alive"], spoken(status.workers["last_sweep_seconds"])
    last = f" Last sweep {ago} ago." if ago else ""
    if alive:
        return Stage("Sweep", "ok", f"{counted(alive, 'worker')}.{last}")
    return Stage("Sweep", "failed", f"No worker is running.{last}")


def provider_stage(concerns: list[Concern], provider: Mapping[str, Any]) -> Stage:
    """By what the workers have met, so that looking spends none of the provider's rate."""
    name = f"Provider {provider['name']}"
    own = [concern for concern in concerns if concern.provider == provider["name"]]
    if not own:
        rate = f" Up to {provider['rate']:,g} a second." if provider["rate"] else ""
        return Stage(name, "ok", f"Not paused.{rate}")
    is_down = any(concern.cause in ("credential", "outage", "cut_off") for concern in own)
    return Stage(name, "failed" if is_down else "warning", f"{own[0].headline}.")


def _stream_stage(status: Status, name: str, findings: list[Finding] | None) -> Stage:
    if findings is None:
        return Stage(name, "checking", "Asked, with no answer yet.")
    if findings:
        worst = min(findings, key=lambda finding: list(_LEVELS).index(finding.health))
        return Stage(name, _LEVELS[worst.health], worst.detail, worst.fix)
    if status.streaming:
        return Stage(name, "unused", "Not checked: its address is not in [kafka].")
    return Stage(name, "unused", "Not used without Kafka.")
