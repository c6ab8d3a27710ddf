"""Reads the Retry-After header."""

import re
import time
from datetime import UTC
from email.utils import parsedate_to_datetime

import httpx

MAX_RETRY_AFTER_SECONDS = 3600.0

_SECONDS = re.compile(r"[0-9]+(\.[0-9]+)?")


def retry_after_seconds(headers: httpx.Headers) -> float | None:
    """How long the server asks us to wait, bounded; None leaves it to ordinary backoff."""
    value = headers.get("retry-after", "").strip()
    if _SECONDS.fullmatch(value):
        seconds = float(value)
    elif (until := _timestamp(value)) is not None:
        # Measured on the server's own clock, where it tells the time.
        seconds = until - (_timestamp(headers.get("date", "")) or time.time())
    else:
        return None
    return min(seconds, MAX_RETRY_AFTER_SECONDS) if seconds > 0 else None


def _timestamp(http_date: str) -> float | None:
    try:
        moment = parsedate_to_datetime(http_date)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
