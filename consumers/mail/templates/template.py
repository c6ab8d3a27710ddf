"""Renders one version of a template: sandboxed Jinja, HTML escaped, nothing left undefined."""

from collections.abc import Callable, Mapping
from typing import Any

import jinja2
from jinja2 import meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ....outbox.data import read_data
from ....outbox.model import MEGABYTE, storable
from ..message import Unsendable
from .arithmetic import NUMBER_FILTERS, OPERATORS, ExactLiterals, calculate, signed
from .braces import advice_on_braces, with_css_as_text
from .dates import IsoText
from .null import NULL, OPERAND_FILTERS, NullOperands, is_null, is_same, taking_null
from .numbers import Number
from .values import from_data, from_python, to_json

PARTS = ("subject", "text", "html")

_MAX_CHARACTERS = 2 * MEGABYTE


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(OPERATORS)
    intercepted_unops = frozenset("+-")

    def getattr(self, obj: Any, attribute: str) -> Any:
        # Jinja prefers attributes, and `order.items` would be the method of a dict.
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        if isinstance(obj, Number | IsoText) and not hasattr(obj, attribute):
            obj = str(obj)  # As in price.replace('.', ',').
        return super().getattr(obj, attribute)

    def call(  # pyright: ignore[reportIncompatibleMethodOverride]
        self, context: Any, function: Any, /, *arguments: Any, **options: Any
    ) -> Any:
        return from_python(super().call(context, function, *arguments, **options))

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        return calculate(operator, left, right)

    def call_unop(self, context: Any, operator: str, arg: Any) -> Any:
        return signed(operator, arg)


def _fit_to_print(value: Any) -> Any:
    if value is None:
        return NULL
    if callable(value) and not isinstance(value, jinja2.Undefined):
        raise jinja2.UndefinedError(f"'{getattr(value, '__name__', 'a value')}' is undefined")
    return value


def _is_fraction(value: Any) -> bool:
    return isinstance(value, Number)


def _environment(autoescape: bool) -> _Sandbox:
    environment = _Sandbox(
        undefined=jinja2.StrictUndefined,
        finalize=_fit_to_print,
        autoescape=autoescape,
        keep_trailing_newline=True,
        optimized=False,  # Or it would work out constants in branches that no mail takes.
    )
    # Jinja copies its globals for each render. Mail needs no others, least of all `lipsum`.
    environment.globals = {name: environment.globals[name] for name in ("range", "namespace")}
    environment.filters |= NUMBER_FILTERS
    environment.filters = {
        name: function if name in ("d", "default") else taking_null(function)
        for name, function in environment.filters.items()
    } | OPERAND_FILTERS
    environment.tests |= {"none": is_null, "sameas": is_same, "float": _is_fraction}
    environment.policies["json.dumps_function"] = to_json
    return environment


_PLAIN, _HTML = _environment(autoescape=False), _environment(autoescape=True)


class Template:
    """Made from the sources of `subject`, and of `text`, `html` or both. Raises Unsendable.

    Nothing here limits time or memory, so only the child of a `RenderProcess` may use it.
    """

    def __init__(self, sources: Mapping[str, str | None]) -> None:
        self._parts: dict[str, jinja2.Template] = {}
        for part in PARTS:
            if (source := sources.get(part)) is not None:
                environment = _HTML if part == "html" else _PLAIN
                self._parts[part] = _explained(part, _compile, environment, source)

    def render(self, data_text: str | None) -> dict[str, str]:
        """The same parts, rendered from what `write_data`, or `data_text` in SQL, has written."""
        data = _explained("data", lambda: from_data(read_data(data_text or "{}")))
        return {
            part: _explained(part, _render, template, data)
            for part, template in self._parts.items()
        }


def _compile(environment: _Sandbox, source: str) -> jinja2.Template:
    try:
        tree = ExactLiterals().visit(environment.parse(with_css_as_text(source)))
    except jinja2.TemplateSyntaxError as error:
        problem = str(error.message).rstrip(".") + advice_on_braces(source, error.lineno)
        raise jinja2.TemplateSyntaxError(problem, error.lineno) from None
    if list(meta.find_referenced_templates(tree)):
        raise jinja2.TemplateError("a version stands alone: it cannot extend, include or import")
    return environment.from_string(NullOperands().visit(tree).set_environment(environment))


def _render(template: jinja2.Template, data: Mapping[str, Any]) -> str:
    pieces, length = [], 0
    for piece in template.generate(data):
        length += len(piece)
        if length > _MAX_CHARACTERS:
            raise jinja2.TemplateRuntimeError("it renders to more than 2 MB")
        pieces.append(piece)
    return storable("".join(pieces))


def _explained(part: str, step: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return step(*arguments)
    except MemoryError:
        raise
    except Exception as error:
        line = f", line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
        raise Unsendable("template_failed", f"{part}{line}: {error}"[:500], "data") from None
