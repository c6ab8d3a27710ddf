"""Renders one version of a template: sandboxed Jinja, HTML escaped, nothing left undefined."""

import json
from collections.abc import Callable, Mapping, Sized
from typing import Any

import jinja2
from jinja2 import meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ..outbox.model import MEGABYTE, storable
from .message import Unsendable

PARTS = ("subject", "text", "html")
MAX_RENDERED_CHARACTERS = 2 * MEGABYTE


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def getattr(self, obj: Any, attribute: str) -> Any:
        # Jinja prefers attributes, and `order.items` would be the method of a dict.
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        # The numbers can be a caller's, and these two would take all of a worker's memory.
        if operator == "**":
            too_large = abs(right) > 64
        elif isinstance(left, Sized):
            too_large = len(left) * right > MAX_RENDERED_CHARACTERS
        else:
            too_large = isinstance(right, Sized) and len(right) * left > MAX_RENDERED_CHARACTERS
        if too_large:
            raise jinja2.TemplateRuntimeError(f"the result of {operator} is too large")
        return super().call_binop(context, operator, left, right)


def _fit_to_print(value: Any) -> Any:
    """Nobody wants to read "Dear None"."""
    if value is None:
        raise jinja2.UndefinedError("a value is null; write {{ value or '' }} if that is fine")
    if callable(value) and not isinstance(value, jinja2.Undefined):
        raise jinja2.UndefinedError(f"'{getattr(value, '__name__', 'a value')}' is undefined")
    return value


def _environment(autoescape: bool) -> _Sandbox:
    environment = _Sandbox(
        undefined=jinja2.StrictUndefined,
        finalize=_fit_to_print,
        autoescape=autoescape,
        keep_trailing_newline=True,
    )
    # Jinja copies its globals for each render. Mail needs no others, least of all `lipsum`.
    environment.globals = {name: environment.globals[name] for name in ("range", "namespace")}
    return environment


_PLAIN, _HTML = _environment(autoescape=False), _environment(autoescape=True)


class Template:
    """Made from the sources of `subject`, and of `text`, `html` or both. Raises Unsendable."""

    def __init__(self, sources: Mapping[str, str | None]) -> None:
        self._parts: dict[str, jinja2.Template] = {}
        for part in PARTS:
            if (source := sources.get(part)) is not None:
                environment = _HTML if part == "html" else _PLAIN
                self._parts[part] = _explained(part, _compile, environment, source)

    def render(self, data_json: str | None) -> dict[str, str]:
        """The same parts, rendered. Python's own parser keeps every digit of a large number."""
        return self.render_data(_explained("data", json.loads, data_json or "{}"))

    def render_data(self, data: Mapping[str, Any]) -> dict[str, str]:
        return {
            part: _explained(part, _render, template, data)
            for part, template in self._parts.items()
        }


def _compile(environment: _Sandbox, source: str) -> jinja2.Template:
    tree = environment.parse(source)
    if list(meta.find_referenced_templates(tree)):
        raise jinja2.TemplateError("a version stands alone: it cannot extend, include or import")
    return environment.from_string(tree)


def _render(template: jinja2.Template, data: Mapping[str, Any]) -> str:
    pieces, length = [], 0
    for piece in template.generate(data):
        length += len(piece)
        if length > MAX_RENDERED_CHARACTERS:
            raise jinja2.TemplateRuntimeError("it renders to more than 2 MB")
        pieces.append(piece)
    return storable("".join(pieces))


def _explained(part: str, step: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return step(*arguments)
    except Exception as error:
        line = f", line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
        raise Unsendable("template_failed", f"{part}{line}: {error}"[:500], "data") from None
