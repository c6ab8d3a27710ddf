"""Reads templates and their data from files, however an editor has saved them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from ..consumers.mail.templates.process import Sources
from ..outbox.data import checked_data
from ..outbox.json_numbers import read_number
from ..outbox.model import MAX_EMAIL_BYTES, MEGABYTE
from ..store.errors import OperatorError

Data = Annotated[
    str | None,
    typer.Option(metavar="JSON|FILE", help="The template's data: a JSON object, or its file."),
]

_PARTS = {"subject.txt": "subject", "body.txt": "text", "body.html": "html"}
_LAYOUT = "A template is a folder with subject.txt, and body.txt, body.html or both."
_MAX_SOURCE_BYTES = MEGABYTE


def read_templates(paths: Sequence[Path]) -> dict[str, Sources]:
    """Each path is a template's folder, or a folder of them. A folder's name is its template's."""
    templates: dict[str, Sources] = {}
    for path in paths:
        entries = _entries(path)
        is_template = any(entry.name.lower() in _PARTS for entry in entries)
        inner = [] if is_template else [entry for entry in entries if entry.is_dir()]
        for folder in inner or [path]:
            # A link keeps its own name, and `.` has none.
            name = (folder.resolve() if folder.name in ("", "..") else folder).name.lower()
            if name in templates:
                raise OperatorError(f"Two folders give the template '{name}'.")
            templates[name] = read_sources(folder)
    return templates


def read_sources(folder: Path) -> Sources:
    sources: dict[str, str] = {}
    for path in _entries(folder):
        if part := _PARTS.get(path.name.lower()):
            # Editors differ on the last line break, which must not make a new version.
            source = _read_text(path, _MAX_SOURCE_BYTES).rstrip("\n")
            if source.strip():
                sources[part] = source
        elif path.suffix.lower() in (".txt", ".html", ".htm", ".j2", ".jinja"):
            # Passing over a misnamed body would send mail without it.
            raise OperatorError(f"{path} is no part of a template. {_LAYOUT}")
    if "subject" not in sources or len(sources) == 1:
        lacking = "body" if "subject" in sources else "subject"
        raise OperatorError(f"{folder} has no {lacking}. {_LAYOUT}")
    return sources


def read_data(given: str) -> dict[str, Any]:
    is_json = given.lstrip().startswith(("{", "["))
    try:
        text = given if is_json else _read_text(Path(given), MAX_EMAIL_BYTES)
        data = json.loads(text, parse_float=read_number)
        if not isinstance(data, dict):
            raise ValueError("it is not an object")
        return checked_data(data)
    except (ValueError, RecursionError) as error:
        raise OperatorError(f"--data is not usable JSON: {error}.") from None


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise OperatorError(f"Cannot read {folder}: {error.strerror}. {_LAYOUT}") from None


def _read_text(path: Path, most_bytes: int) -> str:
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
        raise OperatorError(f"{path} must be at most {most_bytes // MEGABYTE} MB.")
    return text
