"""The output of `sendonce setup --print schema`, saved beside an application's migration."""

import codecs
import re
from pathlib import Path

from .drivers import Statement

_ONE_BLOCK = re.compile(r"(\s*--.*\n)*\s*DO (\$\w*\$)(?s:.*)\2;\s*")


def statements_in(path: Path) -> list[str]:
    """What a migration runs: each by itself, in autocommit, with no parameters."""
    return [Statement("refuse_default_schema", {}).sql, _read(path)]


def _read(path: Path) -> str:
    """The statement as it was printed, however a shell or git has saved it."""
    advice = f"Make it with `sendonce setup --print schema > {path}`."
    if not path.is_file():
        raise ValueError(f"The file with sendonce's schema is missing. {advice}")
    # Windows PowerShell redirects in UTF-16.
    is_wide = path.read_bytes().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    statement = path.read_text(encoding="utf-16" if is_wide else "utf-8-sig")
    if not _ONE_BLOCK.fullmatch(statement):
        raise ValueError(f"The file does not hold sendonce's schema, whole and alone. {advice}")
    return statement.strip()
