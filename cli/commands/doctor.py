"""`sendonce doctor`."""

from collections import Counter

import typer

from ...operations.doctor.examination import examine
from ...operations.doctor.findings import Finding, Health, failure, ok
from ...store.errors import OperatorError
from ..output import AsJson, print_json, say
from ..settings import load_settings

_STYLES = {Health.WARNING: "yellow", Health.FAILED: "bold red", Health.SKIPPED: "dim"}


def doctor(as_json: AsJson = False) -> None:
    """It sends no mail. It exits 1 on a failure, and 0 with warnings only."""
    findings = _findings()
    counts = Counter(finding.health for finding in findings)
    if as_json:
        print_json({"healthy": not counts[Health.FAILED], "checks": findings})
    else:
        for finding in findings:
            line = f"{finding.health:8} {finding.check:14} {finding.detail}"
            say(line, style=_STYLES.get(finding.health, ""))
            if finding.fix:
                say(f"{'':23} Fix: {finding.fix}")
        say()
        say(f"Failures: {counts[Health.FAILED]}. Warnings: {counts[Health.WARNING]}.")
    if counts[Health.FAILED]:
        raise typer.Exit(1)


def _findings() -> list[Finding]:
    try:
        settings = load_settings()
    except OperatorError as error:
        return [failure("settings", str(error), "Correct them. Every other check needs them.")]
    readable = ok("settings", f"The namespace is {settings.namespace}.")
    return [readable, *examine(settings, settings, settings.kafka, settings.kafka)]
