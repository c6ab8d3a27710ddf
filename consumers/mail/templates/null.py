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


def with_null(value: Any) -> Any:
    return NULL if value is None else value
