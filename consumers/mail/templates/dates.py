"""Dates, times and durations that read as ISO 8601 wherever a template treats them as text."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from typing import Any

from pydantic_core import to_jsonable_python


def _comparison(name: str) -> Callable[[Any, Any], bool]:
    def compare(self: Any, other: Any) -> bool:
        return getattr(str(self) if isinstance(other, str) else super(IsoText, self), name)(other)

    return compare


class IsoText:
    __eq__, __ne__ = _comparison("__eq__"), _comparison("__ne__")
    __lt__, __le__ = _comparison("__lt__"), _comparison("__le__")
    __gt__, __ge__ = _comparison("__gt__"), _comparison("__ge__")

    def __hash__(self) -> int:
        return super().__hash__()

    def __str__(self) -> str:
        return to_jsonable_python(self)

    def __repr__(self) -> str:
        return repr(str(self))

    def __len__(self) -> int:
        return len(str(self))

    def __getitem__(self, place: int | slice) -> str:
        return str(self)[place]

    def __contains__(self, text: str) -> bool:
        return text in str(self)


class Date(IsoText, date):
    pass


class DateTime(IsoText, datetime):
    pass


class Time(IsoText, time):
    pass


class Duration(IsoText, timedelta):
    pass


def with_iso_text(value: date | time | timedelta) -> IsoText:
    match value:
        case datetime():
            return DateTime.combine(value.date(), value.timetz())
        case date():
            return Date(value.year, value.month, value.day)
        case time():
            return Time(value.hour, value.minute, value.second, value.microsecond, value.tzinfo)
        case timedelta():
            return Duration(value.days, value.seconds, value.microseconds)
