"""Says which setting is wrong and how to put it right. It never repeats a value."""

import difflib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ..consumers.providers.registry import KINDS
from ..operations.typed import complaint


def explain_settings(error: ValidationError, model: type[BaseModel], path: Path) -> str:
    known_keys = sorted({*_keys(model), *_provider_keys()})
    problems = [_explain(problem, known_keys, path) for problem in error.errors()]
    return "\n  ".join(["The settings need fixing:", *problems])


def _explain(problem: ErrorDetails, known_keys: list[str], path: Path) -> str:
    parts = [str(part) for part in problem["loc"] if part != "[key]"]
    key = ".".join(parts)
    match problem["type"]:
        case "missing":
            variable = "SENDONCE_" + "__".join(parts).upper()
            return f"{key} is missing. Add it to {path}, or set {variable}."
        case "extra_forbidden" if parts[0] == "providers" and parts[-1] in _provider_keys():
            return (
                f"{key} is not a setting of this kind of provider. See docs/reference/providers.md."
            )
        case "extra_forbidden" if parts[-1] in known_keys:
            return f"{key} is in the wrong table. Top-level keys go above the first [table]."
        case "extra_forbidden":
            close = difflib.get_close_matches(parts[-1], known_keys, n=1)
            advice = f"Did you mean {close[0]}?" if close else "See docs/reference/settings.md."
            return f"{key} is not a setting. {advice}"
        case _:
            message = complaint(problem)
            return f"{key}: {message}." if key else f"{message}."


def _provider_keys() -> set[str]:
    return {"service", *(key for kind in KINDS.values() for key in kind.model_fields)}


def _keys(annotation: Any) -> Iterator[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield name
            yield from _keys(field.annotation)
    for argument in get_args(annotation):
        yield from _keys(argument)
