"""Reads a file that a person has written, and says what is wrong with it."""

from pathlib import Path

from ..outbox.model import MEGABYTE
from ..store.errors import OperatorError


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
