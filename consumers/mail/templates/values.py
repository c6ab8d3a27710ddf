"""Turns data into the values that a template works with, and those back into JSON."""

import json
import math
import re
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from ....outbox.json_numbers import digits_of
from .dates import IsoText, with_iso_text
from .null import NULL, with_null
from .numbers import NUMERAL, Number, Numeral, exact, from_digits

# `json.dumps` cannot be given a number's digits. No text in the data holds a NUL.
_MARKED_NUMBER = re.compile(r'"\\u0000([-0-9.]+)"')


def from_data(data: Any) -> Any:
    if isinstance(data, str):
        return Numeral(data) if NUMERAL.fullmatch(data) else data
    if isinstance(data, dict):
        return {name: from_data(item) for name, item in data.items()}
    if isinstance(data, list):
        return [from_data(item) for item in data]
    if isinstance(data, float):
        return from_digits(digits_of(data))
    return from_python(data)


def from_python(value: Any) -> Any:
    """For a single value, such as what a method or an operator returned."""
    if isinstance(value, float) and math.isfinite(value):
        return exact(Decimal(repr(value)))
    if isinstance(value, Decimal):
        return exact(value)
    if isinstance(value, date | time | timedelta):
        return with_iso_text(value)
    return with_null(value)


def to_json(value: Any, **options: Any) -> str:
    return _MARKED_NUMBER.sub(r"\1", json.dumps(value, default=_for_json, **options))


def _for_json(value: Any) -> str | None:
    if isinstance(value, Number):
        return f"\0{value}"
    if isinstance(value, IsoText):
        return str(value)
    if value is not NULL:
        raise TypeError(f"{type(value).__name__} cannot be written as JSON")
    return None
