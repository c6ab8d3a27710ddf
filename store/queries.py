"""Reads SQL that ships as files."""

import re
from pathlib import Path
from typing import LiteralString, cast

_NAME_LINE = re.compile(r"^-- name: (\w+)\n", re.MULTILINE)


def read_sql(module_file: str, name: str) -> LiteralString:
    """The text of sql/<name>.sql beside a module."""
    path = Path(module_file).parent / "sql" / f"{name}.sql"
    return cast(LiteralString, path.read_text(encoding="utf-8"))


def named_queries(module_file: str, name: str) -> dict[str, LiteralString]:
    """The statements of sql/<name>.sql, each under the `-- name: ...` line that precedes it."""
    _, *parts = _NAME_LINE.split(read_sql(module_file, name))
    return cast(dict[str, LiteralString], dict(zip(parts[::2], parts[1::2], strict=True)))
