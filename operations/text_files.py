"""Reads a file that a person has written, and says what is wrong with it."""

import re
import tomllib
from pathlib import Path
from typing import Any

from ..outbox.model import MEGABYTE
from ..store.errors import OperatorError

# What a web page or a word processor puts in. An editor shows most of it as ordinary text.
_PASTED = {
    r"[\u00a0\u200b\u202f]": "Type that line again: it has a no-break or invisible space.",
    r"^\s*```": "Remove the lines with ```.",
}
_QUOTING = (
    'Words need straight quotes, as in key = "value", and so do names with spaces, dots or accents.'
)


def read_text(path: Path, most_bytes: int) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(most_bytes + 1)
    except OSError as error:
        raise OperatorError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise OperatorError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    if "\0" in text:
        raise OperatorError(f"{path} holds a NUL character. Save it as UTF-8 text.")
    if len(text.encode()) > most_bytes:
        is_small = most_bytes < MEGABYTE
        most = f"{most_bytes // 1024} kB" if is_small else f"{most_bytes / MEGABYTE:.0f} MB"
        raise OperatorError(f"{path} is larger than {most}.")
    return text


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    """No message quotes the text, which may hold a secret."""
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise OperatorError(f"{path} is nested too deeply.") from None
    except ValueError as error:
        place = re.search(r"at line (\d+),", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else ""
        causes = (advice for pattern, advice in _PASTED.items() if re.search(pattern, line))
        advice = next(causes, _QUOTING)
        raise OperatorError(f"{path} is not valid TOML: {error}. {advice}") from None
