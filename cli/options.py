"""Options that several commands share, and how people type their values."""

import getpass
import math
import os
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Annotated

import typer

from ..operations.decision import Decision
from ..operations.typed import read_iso_time, reason_code

Limit = Annotated[int, typer.Option(min=1, max=1_000_000, metavar="N", help="The most to show.")]
Note = Annotated[str | None, typer.Option("--note", help="Why. It goes on the record.")]
Actor = Annotated[
    str | None,
    typer.Option("--actor", envvar="SENDONCE_ACTOR", help="Who decides. Default: your login."),
]
OnlyTenant = Annotated[str | None, typer.Option(help="Only this tenant's.")]
OnlyReason = Annotated[
    str | None, typer.Option(parser=reason_code, metavar="CODE", help="Only with this reason code.")
]
OnlyPolicy = Annotated[str | None, typer.Option(help="Only under this policy.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Count, and change nothing.")]
AllVersions = Annotated[bool, typer.Option("--all", help="Older versions too.")]
Route = Annotated[
    str | None, typer.Option(metavar="A,B", help="Providers in order of choice, or default.")
]

_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) *([a-z]+)")
_UNITS = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], "seconds"),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], "minutes"),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], "hours"),
    **dict.fromkeys(["d", "day", "days"], "days"),
}
_LONGEST = timedelta(days=36_500)


def decided_by(actor: str | None, note: str | None) -> Decision:
    try:
        return Decision((actor or "").strip() or getpass.getuser(), note)
    except (KeyError, OSError):
        # A container's user often has no name.
        return Decision(f"uid {os.getuid()}", note)


def parse_duration(text: str) -> timedelta:
    match = _DURATION.fullmatch(text.strip().lower())
    if not match or match[2] not in _UNITS:
        raise typer.BadParameter("write a number and a unit, such as 30s, 15m, 2h or 7d")
    duration = timedelta(**{_UNITS[match[2]]: float(match[1])})
    if not timedelta(0) < duration <= _LONGEST:
        raise typer.BadParameter("it must be more than nothing, and at most 100 years")
    return duration


def parse_past_time(text: str) -> datetime:
    return _parse_time(text, direction=-1)


def parse_future_time(text: str) -> datetime:
    return _parse_time(text, direction=1)


def _parse_time(text: str, direction: int) -> datetime:
    text = text.strip()
    if _DURATION.fullmatch(text.lower()):
        return datetime.now(UTC) + direction * parse_duration(text)
    try:
        moment = read_iso_time(text)
    except ValueError:
        raise typer.BadParameter("write it as 2030-01-31T09:00Z, or as 15m, 2h or 7d") from None
    if moment.tzinfo is None:
        raise typer.BadParameter("add the time zone, as in 2030-01-31T09:00Z or ...T09:00+01:00")
    if abs(moment - datetime.now(UTC)) > _LONGEST:
        raise typer.BadParameter("it must be within 100 years of today")
    return moment


def parse_limit(text: str, option: str, *, lowest: float, whole: bool = False) -> float | None:
    """A number, inf for `unlimited`, or None for `default`."""
    word = text.strip().lower().removesuffix("/s")
    if word == "default":
        return None
    if word in ("unlimited", "none"):
        return math.inf
    try:
        number = float(word)
    except ValueError:
        number = math.nan
    if not lowest <= number <= 1e9 or (whole and not number.is_integer()):
        kind = "whole" if whole else "plain"
        raise typer.BadParameter(
            f"write a {kind} number from {Decimal(str(lowest)):f} to 1000000000, "
            "`unlimited` or `default`",
            param_hint=option,
        )
    return number


PastTime = Annotated[
    datetime | None,
    typer.Option(
        parser=parse_past_time, metavar="TIME", help="2030-01-31T09:00Z, or 2h for two hours ago."
    ),
]
