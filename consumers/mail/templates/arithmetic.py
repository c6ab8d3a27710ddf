"""A template's operators and its filters for numbers. They are exact, also on a number in text."""

import operator
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any

import jinja2
from jinja2 import filters, nodes
from jinja2.visitor import NodeTransformer

from .dates import IsoText
from .numbers import Number, Numeral, as_number, places_of, rounded
from .values import from_python

OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
}

_EXACT = int | Fraction
# Such as "19,90" and "$1,299.00". Which mark is the decimal point cannot be known.
_AMOUNT = re.compile(r"[-+\s]*+([$€£¥]|[A-Z]{3})?[-\s]*+\d[\d.,'\s]*+([$€£¥%]|[A-Z]{3})?\s*")
_CONVERSION = re.compile(
    r"%(?P<name>\([^)]*\))?(?P<flags>[-+ #0]*)(?P<width>\*|\d*)(\.(?P<places>\*|\d*))?(?P<kind>.)"
)


def calculate(symbol: str, left: Any, right: Any) -> Any:
    if symbol == "%" and isinstance(left, str) and not isinstance(left, Numeral):
        return _formatted(left, right)
    if isinstance(left, str) or isinstance(right, str):
        left, right = _operands(symbol, left, right)
    operate = OPERATORS[symbol]
    if not (isinstance(left, _EXACT) and isinstance(right, _EXACT)):
        # A duration can be multiplied by a float, but not by a fraction.
        inexact = (float(one) if isinstance(one, Number) else one for one in (left, right))
        return from_python(operate(*inexact))
    if isinstance(left, int) and isinstance(right, int):
        if symbol == "/" and right != 0:
            return Number(Fraction(left, right), 1)
        return from_python(operate(left, right))
    if right == 0 and symbol in ("/", "//", "%"):
        raise ZeroDivisionError("division by zero")  # Fraction's own message quotes the number.
    result, places = operate(left, right), max(places_of(left), places_of(right))
    if not isinstance(result, _EXACT):
        return from_python(result)
    return Number(result, min(places, 1) if symbol == "//" else places)


def _operands(symbol: str, left: Any, right: Any) -> tuple[Any, Any]:
    """Python would join or repeat text, so that 2 * "19.90" gave 19.9019.90."""
    texts = [one for one in (left, right) if isinstance(one, str)]
    numbers = as_number(left), as_number(right)
    words = [one for one in numbers if isinstance(one, str)]
    if symbol == "+":
        has_point = any("." in text or "," in text for text in texts)
        if len(texts) == 2 and not words and not has_point:
            if not all(isinstance(text, Numeral) for text in texts):
                return left, right  # Such as '0' + month.
            raise jinja2.TemplateRuntimeError(
                "+ could add or join two numbers that came as text; write a | int + b, or a ~ b"
            )
        if words and all(_AMOUNT.fullmatch(text) and re.search("[.,]", text) for text in texts):
            raise _no_number(symbol)
        if words or any(isinstance(one, IsoText) for one in numbers):
            return _as_text(left), _as_text(right)
    elif symbol == "*":
        if any(type(text) is str and text == "0" for text in texts):
            return left, right  # Padding.
        if any(_AMOUNT.fullmatch(word) for word in words):
            raise _no_number(symbol)
    return numbers


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, Number | IsoText) else value


def _no_number(symbol: str) -> Exception:
    return jinja2.TemplateRuntimeError(
        f"{symbol} was given an amount as formatted text; send a plain number, such as 1299.90"
    )


def _formatted(form: str, values: Any) -> str:
    """`form % values`, whose %f would go through a float and round 2.675 down."""
    by_name = values if isinstance(values, Mapping) else {}
    remaining = iter(values if isinstance(values, tuple) else [values])

    def with_digits(conversion: re.Match[str]) -> str:
        name, flags, width, places, kind = conversion.group(*_CONVERSION.groupindex)
        if kind == "%":
            return conversion[0]
        stars = [next(remaining, 0) for one in (width, places) if one == "*"]
        number = as_number(by_name.get(name[1:-1]) if name else next(remaining, None))
        if kind not in "fFdi" or not isinstance(number, _EXACT):
            return conversion[0]
        # Each %.0s takes a value and prints nothing.
        skipped = f"%{name or ''}.0s" * (1 + len(stars))
        width = stars.pop(0) if width == "*" else width
        places = stars.pop(0) if places == "*" else 6 if places is None else int(places or 0)
        if kind in "di":
            digits = "" if conversion["places"] is None else f".{places}"
            return f"%{flags}{width}{digits}d" % int(number) + skipped
        align = "<" if "-" in flags else ""
        sign = "+" if "+" in flags else " " if " " in flags else ""
        zeros = "0" if "0" in flags and not align else ""
        return f"{Number(number, 0):{align}{sign}{zeros}{width}.{places}f}" + skipped

    # HTML that is marked as safe stays so, and goes on escaping its values.
    return type(form)(_CONVERSION.sub(with_digits, form)) % values


def _format(value: Any, *positional: Any, **named: Any) -> str:
    if positional and named:
        raise jinja2.TemplateRuntimeError("format takes values by position or by name, not both")
    return _formatted(value if isinstance(value, str) else str(value), named or positional)


@jinja2.pass_environment
def _sum(
    environment: jinja2.Environment,
    iterable: Iterable[Any],
    attribute: str | int | None = None,
    start: Any = 0,
) -> Any:
    items = list(map(filters.make_attrgetter(environment, attribute), iterable))
    if all(type(one) is int for one in (start, *items)):
        return sum(items, start)
    for item in items:
        is_first_duration = isinstance(item, IsoText) and start == 0
        start = item if is_first_duration else calculate("+", start, item)
    return start


def signed(symbol: str, value: Any) -> Any:
    value = as_number(value)
    return _like(value, -value if symbol == "-" else +value)


def _abs(value: Any) -> Any:
    value = as_number(value)
    return _like(value, abs(value))


def _like(operand: Any, result: Any) -> Any:
    return Number(result, operand.places) if isinstance(operand, Number) else from_python(result)


def _float(value: Any, default: Any = 0.0) -> Any:
    number = as_number(value)
    if isinstance(number, _EXACT):
        return Number(number, 1)
    return from_python(filters.do_float(value, default))


NUMBER_FILTERS = {"abs": _abs, "float": _float, "format": _format, "round": rounded, "sum": _sum}


class ExactLiterals(NodeTransformer):
    """Makes the 1.19 in a template exactly that."""

    def visit_Const(self, node: nodes.Const) -> nodes.Expr:
        if isinstance(node.value, float):
            return nodes.Filter(nodes.Const(repr(node.value)), "float", [], [], None, None)
        return node
