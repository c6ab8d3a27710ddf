"""A null that can be tested and replaced but never becomes text. Nobody wants "Dear None"."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.visitor import NodeTransformer


class _Null:
    def __bool__(self) -> bool:
        return False

    def __eq__(self, other: object) -> bool:
        return is_null(other)

    def __hash__(self) -> int:
        return hash(None)

    def __repr__(self) -> NoReturn:
        # str() and format() end up here too.
        raise jinja2.UndefinedError("a value is null; write {{ value or '' }} if that is fine")


NULL = _Null()


def is_null(value: Any) -> bool:
    return value is None or value is NULL


def is_same(value: Any, other: Any) -> bool:
    return value is other or (is_null(value) and is_null(other))


def with_null(value: Any) -> Any:
    return NULL if value is None else value


def taking_null(function: Callable[..., Any]) -> Callable[..., Any]:
    """A filter that gets NULL for a template's own `none`."""

    @wraps(function)
    def with_null_arguments(*arguments: Any, **options: Any) -> Any:
        return function(*map(with_null, arguments), **options)

    return with_null_arguments


# No template can spell a name with a space.
OPERAND_FILTERS = {"with null": with_null}


class NullOperands(NodeTransformer):
    """Turns a template's own `none` into NULL wherever it could become part of a text."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        super().generic_visit(node)
        match node:
            case nodes.Concat():
                node.nodes = [_as_operand(one) for one in node.nodes]
            case nodes.List() | nodes.Tuple(ctx="load"):
                node.items = [_as_operand(one) for one in node.items]
            case nodes.Mod():
                node.right = _as_operand(node.right)
        return node


def _as_operand(expression: nodes.Expr) -> nodes.Expr:
    if isinstance(expression, nodes.Const) and expression.value is not None:
        return expression
    return nodes.Filter(expression, "with null", [], [], None, None)
