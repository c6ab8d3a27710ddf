"""Counts the work of a rendering in steps, so that it fails alike on every machine and retry.

Only repetition and large values cost anything. Text and plain `{{ values }}` outside a loop run no
code of this module.
"""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.visitor import NodeTransformer

from ....outbox.model import MEGABYTE
from .null import with_null

MAX_STEPS = 1_000_000
MAX_CHARACTERS = 2 * MEGABYTE

# Operators and methods run in C, where filters loop in Python.
_ITEMS_AN_OPERATOR_STEP = 10
_CHARACTERS_AN_ITEM = 10
# Most values are numbers or text below this length. The price of a body covers them.
_SHORT = 100
# These take no longer for a large value.
_QUICK_FILTERS = {"attr", "count", "d", "default", "first", "last", "length", "random"}
# These take as long for a character as others do for an item.
_SLOW_ON_TEXT = {"pprint", "striptags", "title", "urlencode", "urlize", "wordwrap"}
# These take as long as a number among their arguments says.
_SIZED_BY_A_NUMBER = {
    "batch", "center", "expandtabs", "indent", "ljust", "rjust", "round", "slice", "zfill"
}  # fmt: skip
_SIZED = (str, list, tuple, dict, range, type({}.keys()), type({}.values()), type({}.items()))
_NUMBERS = (int, float)
_REPEATED = (nodes.For, nodes.Macro, nodes.CallBlock, nodes.Block)


@dataclass(slots=True)
class Allowance:
    steps: int = MAX_STEPS


# Unset outside a rendering, which keeps Jinja from working out costly constants as it compiles.
allowance: ContextVar[Allowance] = ContextVar("allowance")


def spend(steps: int) -> bool:
    """Returns True, so that it can precede a condition."""
    left = allowance.get()
    left.steps -= steps
    if left.steps < 0:
        raise jinja2.TemplateRuntimeError(f"it takes more than {MAX_STEPS:,} steps to render")
    return True


def spend_on_call(function: Any, arguments: Iterable[Any]) -> None:
    owner = getattr(function, "__self__", None)
    if isinstance(owner, str | list | tuple):
        spend(_work(function.__name__, (owner, *arguments)) // _ITEMS_AN_OPERATOR_STEP)


def counted(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """A filter or a test that pays for the size of its arguments."""
    if name in _QUICK_FILTERS:
        return function
    free_types = () if name in _SIZED_BY_A_NUMBER else _NUMBERS

    @wraps(function)
    def counted_function(*arguments: Any, **options: Any) -> Any:
        for one in (*arguments, *options.values()) if options else arguments:
            if not (len(one) < _SHORT if type(one) is str else type(one) in free_types):
                spend(_work(name, (*arguments, *options.values())))
                return function(*map(with_null, arguments), **options)
        return function(*arguments, **options)

    return counted_function


def _work(name: str, arguments: tuple[Any, ...]) -> int:
    work = sum(map(_items, arguments))
    if name in _SLOW_ON_TEXT:
        work *= _CHARACTERS_AN_ITEM
    if name in _SIZED_BY_A_NUMBER:
        work += sum(abs(one) for one in arguments if isinstance(one, int))
    return work


def _items(value: Any) -> int:
    if not isinstance(value, _SIZED):
        return 0
    if len(value) > MAX_CHARACTERS:
        raise jinja2.TemplateRuntimeError("a value is too large")
    return len(value) // _CHARACTERS_AN_ITEM if isinstance(value, str) else len(value)


def _operand(value: Any) -> Any:
    if len(value) < _SHORT if type(value) is str else type(value) in _NUMBERS:
        return value
    spend(_items(value) // _ITEMS_AN_OPERATOR_STEP)
    return with_null(value)


# What `Counting` makes a template call. No template can spell a name with a space.
COUNTING_FILTERS = {"spend steps": spend, "as operand": _operand}


class Counting(NodeTransformer):
    """Makes a parsed template pay for each pass through a body, and for its operands."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        # Before the visit, which adds nodes that should cost nothing.
        price = _price(node.body) if isinstance(node, _REPEATED) else 0
        super().generic_visit(node)

        if isinstance(node, _REPEATED):
            node.body.insert(0, nodes.ExprStmt(_payment(price), lineno=node.lineno))
        match node:
            case nodes.For(test=nodes.Expr() as test):
                node.test = nodes.And(_payment(_price([test])), test)
            case nodes.Concat():
                node.nodes = [_as_operand(one) for one in node.nodes]
            case nodes.List() | nodes.Tuple(ctx="load"):
                node.items = [_as_operand(one) for one in node.items]
            case nodes.Add() | nodes.Mod():
                node.left, node.right = _as_operand(node.left), _as_operand(node.right)
            case nodes.Operand(op="in" | "notin"):
                node.expr = _as_operand(node.expr)
            case nodes.Mul() | nodes.Getitem(arg=nodes.Slice()):
                return _as_operand(node)
        return node


def _price(body: Iterable[nodes.Node]) -> int:
    """A step for the pass, for each element of syntax, and for each 100 characters of text."""
    elements = [one for node in body for one in (node, *node.find_all(nodes.Node))]
    text = sum(len(one.data) for one in elements if isinstance(one, nodes.TemplateData))
    return 1 + len(elements) + text // 100


def _payment(steps: int) -> nodes.Filter:
    return nodes.Filter(nodes.Const(steps), "spend steps", [], [], None, None)


def _as_operand(expression: nodes.Expr) -> nodes.Expr:
    if isinstance(expression, nodes.Const) and expression.value is not None:
        return expression
    return nodes.Filter(expression, "as operand", [], [], None, None)
