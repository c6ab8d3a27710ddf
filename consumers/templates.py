"""Renders one version of a template: sandboxed Jinja, HTML escaped, nothing left undefined."""

import json
from collections.abc import Callable, Mapping, Sized
from typing import Any

import jinja2
from jinja2 import meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ..outbox.model import storable
from .message import Unsendable
from .template_null import NULL, as_json, is_null, is_same, with_null, with_nulls
from .template_steps import (
    COUNTING_FILTERS,
    MAX_CHARACTERS,
    Allowance,
    Counting,
    allowance,
    counted,
    spend_on_call,
)

PARTS = ("subject", "text", "html")
_LARGEST_FACTOR = 10**100


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def getattr(self, obj: Any, attribute: str) -> Any:
        # Jinja prefers attributes, and `order.items` would be the method of a dict.
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def call(  # pyright: ignore[reportIncompatibleMethodOverride]
        self, context: Any, function: Any, /, *arguments: Any, **options: Any
    ) -> Any:
        spend_on_call(function, arguments)
        return with_null(super().call(context, function, *arguments, **options))

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        # The numbers can be a caller's, and these two would take all of a worker's memory.
        if operator == "**":
            too_large = abs(right) > 64 or abs(left) > _LARGEST_FACTOR
        elif isinstance(left, Sized):
            too_large = len(left) * right > MAX_CHARACTERS
        elif isinstance(right, Sized):
            too_large = len(right) * left > MAX_CHARACTERS
        else:
            too_large = max(abs(left), abs(right)) > _LARGEST_FACTOR
        if too_large:
            raise jinja2.TemplateRuntimeError(f"the result of {operator} is too large")
        return super().call_binop(context, operator, left, right)


def _fit_to_print(value: Any) -> Any:
    if value is None:
        return NULL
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
    environment.filters = {
        name: counted(name, function) for name, function in environment.filters.items()
    } | COUNTING_FILTERS
    environment.tests["in"] = counted("in", environment.tests["in"])
    environment.tests |= {"none": is_null, "sameas": is_same}
    environment.policies["json.dumps_kwargs"] = {"sort_keys": True, "default": as_json}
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
        data_json = data_json or "{}"
        data = _explained("data", json.loads, data_json)
        return self.render_data(data) if "null" in data_json else self._render_parts(data)

    def render_data(self, data: Mapping[str, Any]) -> dict[str, str]:
        return self._render_parts(with_nulls(dict(data)))

    def _render_parts(self, data: Mapping[str, Any]) -> dict[str, str]:
        return {
            part: _explained(part, _render, template, data)
            for part, template in self._parts.items()
        }


def _compile(environment: _Sandbox, source: str) -> jinja2.Template:
    tree = environment.parse(source)
    if list(meta.find_referenced_templates(tree)):
        raise jinja2.TemplateError("a version stands alone: it cannot extend, include or import")
    return environment.from_string(Counting().visit(tree).set_environment(environment))


def _render(template: jinja2.Template, data: Mapping[str, Any]) -> str:
    pieces, length = [], 0
    token = allowance.set(Allowance())
    try:
        for piece in template.generate(data):
            length += len(piece)
            if length > MAX_CHARACTERS:
                raise jinja2.TemplateRuntimeError("it renders to more than 2 MB")
            pieces.append(piece)
    finally:
        allowance.reset(token)
    return storable("".join(pieces))


def _explained(part: str, step: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return step(*arguments)
    except Exception as error:
        line = f", line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
        raise Unsendable("template_failed", f"{part}{line}: {error}"[:500], "data") from None
