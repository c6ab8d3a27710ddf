"""Reads a provider's JSON. What is missing or has another shape counts as empty."""

import json
import re
from typing import Any

import orjson

# An escaped backslash and a whole pair come first, so that only half a character is left over.
_HALF_A_CHARACTER = re.compile(
    r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE
)
_LONGEST_INTEGER = 20


def parse_json(text: Any) -> Any:
    """None for anything that is not JSON. Every text in the result can be encoded."""
    if not isinstance(text, str | bytes):
        return None
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return _parse_damaged(text)


def json_object(text: Any) -> dict[str, Any]:
    return as_object(parse_json(text))


def as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: Any) -> str:
    """A whole number counts as its digits. `str` would fail on a deeply nested value."""
    return str(value) if type(value) in (str, int) else ""


def objects_in(array: Any) -> list[dict[str, Any]]:
    return [one for one in as_list(array) if isinstance(one, dict)]


def _parse_damaged(given: str | bytes) -> Any:
    """Providers quote others' words, which may be in any encoding or cut inside a character.

    One such value must not cost the event or the batch that holds it.
    """
    text = given.decode("utf-8-sig", errors="replace") if isinstance(given, bytes) else given
    whole = _HALF_A_CHARACTER.sub(lambda found: "\ufffd" if found[1] else found[0], text)
    try:
        return json.loads(whole, parse_int=_integer)
    except (ValueError, RecursionError):
        return None


def _integer(digits: str) -> int | float:
    """As orjson reads it. Python refuses an integer of thousands of digits."""
    return int(digits) if len(digits) <= _LONGEST_INTEGER else float(digits)
