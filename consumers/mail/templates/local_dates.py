"""Dates and times as a locale writes them, in a time zone."""
# ruff: noqa: A001, A002 - templates pass `format` by name.

import contextlib
import re
from datetime import date, datetime, time
from typing import Any
from zoneinfo import ZoneInfo

from babel import Locale, dates
from jinja2 import TemplateRuntimeError

from ....outbox.locales import normal_time_zone

_STYLES = ("short", "medium", "long", "full")
# Habits from strftime, Moment, .NET, PHP and spreadsheets, which would print a wrong date.
_FOREIGN_PATTERN = re.compile(
    r"""
    % | [CfIiJjlNnoPpRrtU]                  # No field at all.
    | ^(?!.*w).*Y                           # The week's year.
    | ^(?=.*M).*D | (?<!D)DD(?!D) | ddd     # The day of the year, and a padded day.
    | ^(?!.*[HhKk])(?=.*[dy]).*m | mmm      # The minute, where the month belongs.
    | [dy][-/. ]m | (?<![:.m])m+[-/.][dy]
    | [HhKk][:.]M                           # The month, where the minute belongs.
    | :S | A                                # Fractions of a second, and the day's milliseconds.
    """,
    re.VERBOSE,
)
_TIME_FIELD = re.compile("[aBbHhKkmsSAzZOvVxX]")
_ZONE_FIELD = re.compile("[zZOvVxX]")
_QUOTED = re.compile(r"'[^']*'")


def in_zone(value: Any, zone: str | None) -> date | time:
    """A date stays the day that it is, and a time without an offset is already local."""
    moment = _read(value)
    if not isinstance(moment, datetime):
        return moment
    # A plain one, as the template's own compares and prints as text.
    moment = datetime.combine(moment.date(), moment.timetz())
    if not zone:
        return moment
    tzinfo = _time_zone(zone)
    return moment.astimezone(tzinfo) if moment.tzinfo else moment.replace(tzinfo=tzinfo)


def write_date(locale: Locale, moment: date | time, format: str = "medium") -> str:
    if not isinstance(moment, date):
        raise TemplateRuntimeError("this filter needs a date, and was given only a time")
    format = _checked(format)
    if format not in _STYLES and _TIME_FIELD.search(_fields(format)):
        return _write_pattern_with_time(locale, moment, format)
    return dates.format_date(moment, format, locale)


def write_time(locale: Locale, moment: date | time, format: str = "short") -> str:
    format = _checked(format)
    if format in _STYLES:
        format = locale.time_formats[format].pattern
    return _write_pattern_with_time(locale, moment, format)


def write_datetime(
    locale: Locale, moment: date | time, format: str = "medium", time_format: str = "short"
) -> str:
    day, clock = write_date(locale, moment, format), write_time(locale, moment, time_format)
    if (format := _checked(format)) not in _STYLES:
        return day
    both = str(dates.get_datetime_format(format, locale))  # pyright: ignore[reportArgumentType]
    return both.replace("'", "").format(clock, day)


def _write_pattern_with_time(locale: Locale, moment: date | time, pattern: str) -> str:
    if not isinstance(moment, datetime | time):
        raise TemplateRuntimeError("this filter needs a time, and was given only a date")
    if moment.tzinfo is None and _ZONE_FIELD.search(_fields(pattern)):
        # Babel would say UTC.
        raise TemplateRuntimeError("this format names a time zone, and the value has none")
    return dates.parse_pattern(pattern).apply(moment, locale)


def _fields(pattern: str) -> str:
    return _QUOTED.sub("", pattern)


def _read(value: Any) -> date | time:
    if isinstance(value, date | time):
        return value
    text = str(value).strip().upper()
    # Digits alone could be a Unix time, in seconds or in milliseconds.
    if "-" in text[1:] or ":" in text:
        for kind in (time,) if text[2:3] == ":" else (date, datetime):
            with contextlib.suppress(ValueError):
                return kind.fromisoformat(text)
    raise TemplateRuntimeError(
        "this filter takes a date or ISO 8601 text, such as 2030-01-31 or 2030-01-31T09:00:00Z"
    )


def _checked(format: str) -> str:
    if (name := str(format).strip().lower()) in _STYLES:
        return name
    if _FOREIGN_PATTERN.search(_fields(format)):
        raise TemplateRuntimeError(
            "a format is short, medium, long, full, or a pattern of CLDR such as "
            "'EEEE dd.MM.yyyy HH:mm:ss' or 'h:mm a'. M is the month and m the minute, "
            "words go in single quotes, and there is no %"
        )
    return format


def _time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(normal_time_zone(str(name)))
    except ValueError:
        raise TemplateRuntimeError("the time zone is unknown; write one like Asia/Tokyo") from None
