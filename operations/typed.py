"""Reads text as people type or paste it, and says what is wrong with it."""

import re
from datetime import datetime

from pydantic_core import ErrorDetails

_INVISIBLE = "\ufeff\u200b"


def trimmed(text: str) -> str:
    """Without the spaces and invisible marks that come along when text is copied."""
    return text.strip().strip(_INVISIBLE).strip()


def read_iso_time(text: str) -> datetime:
    """In any case, and with `UTC` for `Z`. It may have no zone. Raises ValueError."""
    return datetime.fromisoformat(re.sub(r" ?(UTC|Z)$", "Z", trimmed(text).upper()))


def complaint(fault: ErrorDetails) -> str:
    """A validator's own words, without the prefix that pydantic gives them."""
    return fault["msg"].removeprefix("Value error, ")
