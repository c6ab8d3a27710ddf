"""Numbers in JSON: their digits as they were written, and their length once written out."""

import math
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from typing import Any, Self

# Enough for any float.
MAX_DIGITS = 400


class WrittenNumber(float):
    """A JSON number with digits that a float forgets, such as the last one of 19.90."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


def read_number(text: str) -> float:
    """For the `parse_float` of `json.loads`."""
    number = float(text)
    return number if repr(number) == text else WrittenNumber(text)


def digits_of(number: float) -> str:
    return number.text if isinstance(number, WrittenNumber) else float.__repr__(number)


def count_digits(number: str | Decimal) -> float:
    """How many it has without an exponent, which is how Postgres and templates write it."""
    try:
        number = Decimal(number)
    except InvalidOperation:
        return math.inf
    exponent = number.as_tuple().exponent
    if not isinstance(exponent, int):
        return math.inf
    return max(number.adjusted() + 1, 1) + max(-exponent, 0)


def numbers_in(value: Any) -> Iterator[int | float | Decimal]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            if not isinstance(item, str):
                yield from numbers_in(item)
    elif isinstance(value, int | float | Decimal):
        yield value


def require_short_numbers(value: Any, most_digits: int, limit: str) -> None:
    """Stops at the first number too many, so that a flood of 1e308 costs little to refuse."""
    total = 0
    for number in numbers_in(value):
        digits = count_digits(digits_of(number) if isinstance(number, float) else Decimal(number))
        if digits > MAX_DIGITS:
            raise ValueError(f"must hold only finite numbers of at most {MAX_DIGITS} digits")
        total += digits
        if total > most_digits:
            raise ValueError(f"must be at most {limit} as JSON, with its numbers written out")
