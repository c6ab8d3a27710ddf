"""The arguments of `enqueue` for a Django message, from the backend's options and its headers."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from django.core.mail import EmailMessage
from django.utils.encoding import force_str

HEADER_PREFIX = "x-sendonce-"
_NAMES = ("key", "tenant", "policy", "group_name", "correlation_id")
_TIMES = ("send_at", "expires_at")
OPTIONS = (*_NAMES, *_TIMES, "expires_in")


def options_of(message: EmailMessage, defaults: Mapping[str, Any]) -> dict[str, Any]:
    options = _read(defaults) | _read(_in_headers(message))
    if options.keys() >= set(_TIMES):
        send_at, expires_at = (options[name].timestamp() for name in _TIMES)
        if expires_at <= send_at:
            raise ValueError("The mail would expire before its send_at. Give it a later expiry.")
    return options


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
    options: dict[str, Any] = {name: force_str(given[name]) for name in _NAMES if name in given}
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
        duration = value if isinstance(value, timedelta) else timedelta(seconds=float(value))
        return datetime.now(UTC) + duration
    except (TypeError, ValueError, OverflowError):
        raise ValueError("expires_in must be a number of seconds, or a timedelta.") from None
