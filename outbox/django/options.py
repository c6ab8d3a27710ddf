"""The arguments of `enqueue` for a Django message, from the backend's options and its headers."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from django.core.mail import EmailMessage
from django.utils import timezone, translation
from django.utils.encoding import force_str

HEADER_PREFIX = "x-sendonce-"
_NAMES = ("key", "tenant", "policy", "group_name", "correlation_id", "replace_key")
_TIMES = ("send_at", "expires_at")
_OF_THE_READER = ("locale", "time_zone")
OPTIONS = (*_NAMES, *_TIMES, *_OF_THE_READER, "expires_in")


def options_of(
    message: EmailMessage, defaults: Mapping[str, Any], *, templated: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments of `enqueue`, and the Email's locale and time zone if it has a template."""
    options = _read(defaults) | _read(_in_headers(message))
    if options.keys() >= set(_TIMES):
        send_at, expires_at = (options[name].timestamp() for name in _TIMES)
        if expires_at <= send_at:
            raise ValueError("The mail would expire before its send_at. Give it a later expiry.")
    reader = {name: options.pop(name) for name in _OF_THE_READER if name in options}
    return options, _active_reader(reader) if templated else {}


def _active_reader(given: dict[str, str]) -> dict[str, Any]:
    reader = {"locale": translation.get_language()} | given
    if "time_zone" not in reader:
        reader["time_zone"] = _zone_name(timezone.get_current_timezone())
    return reader


def _zone_name(zone: tzinfo) -> str:
    if isinstance(zone, ZoneInfo) and zone.key:
        return zone.key
    offset = zone.utcoffset(None)
    if offset is None or offset % timedelta(hours=1):
        raise ValueError(
            "Django's current time zone has no name that a template can use. Activate a ZoneInfo, "
            "or give a name such as Europe/Vienna in an X-Sendonce-Time-Zone header."
        )
    # These zones count westwards.
    return f"Etc/GMT{-offset // timedelta(hours=1):+}" if offset else "UTC"


def _in_headers(message: EmailMessage) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for header, value in message.extra_headers.items():
        if header.lower().startswith(HEADER_PREFIX):
            name = header.lower().removeprefix(HEADER_PREFIX).replace("-", "_")
            if name not in OPTIONS:
                known = ", ".join(option.replace("_", "-").title() for option in OPTIONS)
                raise ValueError(f"{header} is unknown. After X-Sendonce- comes one of {known}.")
            options[name] = value
    return options


def _read(given: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in given.items() if value is not None}
    texts = (*_NAMES, *_OF_THE_READER)
    options: dict[str, Any] = {name: force_str(given[name]) for name in texts if name in given}
    options |= {name: _time(name, given[name]) for name in _TIMES if name in given}
    if "expires_in" in given:
        if "expires_at" in given:
            raise ValueError("Give expires_at or expires_in, not both.")
        options["expires_at"] = _from_now(given["expires_in"])
    return options


def _time(name: str, value: Any) -> datetime:
    try:
        return datetime.fromisoformat(force_str(value).strip())
    except ValueError:
        raise ValueError(f"{name} must be a datetime, or like 2030-01-31T09:00:00Z.") from None


def _from_now(value: Any) -> datetime:
    try:
        seconds = value.total_seconds() if isinstance(value, timedelta) else float(force_str(value))
        return datetime.now(UTC) + timedelta(seconds=seconds)
    except (ValueError, OverflowError):
        raise ValueError("expires_in must be a number of seconds, or a timedelta.") from None
