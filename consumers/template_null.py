"""A null that can be tested and replaced but never becomes text. Nobody wants "Dear None"."""

from typing import Any, NoReturn

import jinja2


class _Null:
    def __bool__(self) -> bool:
        return False

    def __eq__(self, other: object) -> bool:
        return is_null(other)

    def __hash__(self) -> int:
        return hash(None)

    def __repr__(self) -> NoReturn:
        # str() and format() end up here too.
        raise jinja2.UndefinedError("a value is null; write {{ value or '' }} if that is fine")


NULL = _Null()


def is_null(value: Any) -> bool:
    return value is None or value is NULL


def is_same(value: Any, other: Any) -> bool:
    return value is other or (is_null(value) and is_null(other))


def as_json(value: Any) -> None:
    """For what `json.dumps` does not know."""
    if value is not NULL:
        raise TypeError(f"{type(value).__name__} cannot be written as JSON")


def with_null(value: Any) -> Any:
    return NULL if value is None else value


def with_nulls(data: Any) -> Any:
    """A copy of a JSON object or array, with NULL for each None."""
    copy = data.copy()
    for key, value in copy.items() if isinstance(copy, dict) else enumerate(copy):
        if value is None:
            copy[key] = NULL
        elif type(value) is dict or type(value) is list:
            copy[key] = with_nulls(value)
    return copy
