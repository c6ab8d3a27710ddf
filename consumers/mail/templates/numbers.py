"""Numbers as a template has them: exact, and printed with the decimals that they were given."""

import math
import operator
import re
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Decimal, localcontext
from fractions import Fraction
from typing import Any, Self

import jinja2

# As Python writes an int or a Decimal. With a leading zero it is a code of some kind.
NUMERAL = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]{1,100})?([Ee][-+][0-9]{1,2})?")

# About as many digits as Python turns into text.
_MOST_BITS = 14_000


class Number(Fraction):
    """`places` is the fewest decimals to print."""

    __slots__ = ("places",)
    places: int

    def __new__(cls, value: Fraction | Decimal | int, places: int) -> Self:
        number = super().__new__(cls, value)
        if max(number.numerator.bit_length(), number.denominator.bit_length()) > _MOST_BITS:
            raise jinja2.TemplateRuntimeError("a number is too large, or has too many decimals")
        number.places = places
        return number

    def __str__(self) -> str:
        digits = self.numerator.bit_length() + self.denominator.bit_length() + 1
        with localcontext(prec=digits):
            decimal = Decimal(self.numerator) / self.denominator
        if Fraction(decimal) != self:  # Such as a third.
            decimal = Decimal(repr(float(self)))
        return f"{decimal:.{max(self.places, _decimals(decimal))}f}"

    __repr__ = __str__

    def __format__(self, form: str) -> str:
        if not form.endswith(("f", "F", "%")):
            if "." in form or form.endswith(tuple("deEgGn")):
                return format(float(self), form)
            form += "f"
        elif "." not in form:
            form = f"{form[:-1]}.6{form[-1]}"
        with localcontext(rounding=ROUND_HALF_UP):
            return format(Decimal(str(self)), form)

    def __eq__(self, other: object) -> bool:
        return super().__eq__(as_number(other))

    __hash__ = Fraction.__hash__

    def is_integer(self) -> bool:
        return self.denominator == 1


def _by_value(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def comparison(self: str, other: Any) -> bool:
        number = as_number(other)
        return compare(as_number(self) if isinstance(number, Fraction | int) else str(self), number)

    return comparison


class Numeral(str):
    """Text in the data that spells a number. It is ordered as one, so "9.50" is below "10.00"."""

    __slots__ = ()

    __lt__, __le__ = _by_value(operator.lt), _by_value(operator.le)
    __gt__, __ge__ = _by_value(operator.gt), _by_value(operator.ge)
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return str(self) == other if isinstance(other, str) else as_number(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __format__(self, form: str) -> str:
        return format(as_number(self) if form.endswith(("f", "F", "%", "d")) else str(self), form)

    def lower(self) -> str:
        # Jinja's sort, min and max compare what this returns.
        return Numeral(super().lower())


def exact(number: Decimal) -> Number:
    return Number(number, _decimals(number))


def from_digits(digits: str) -> Number | int:
    """Without decimals it is whole, as in jsonb, where 1e3 becomes 1000."""
    number = Decimal(digits)
    return exact(number) if _decimals(number) else int(number)


def as_number(value: Any) -> Any:
    """The number that a text spells. Anything else comes back as it is."""
    is_numeral = isinstance(value, str) and NUMERAL.fullmatch(value)
    return from_digits(value) if is_numeral else value


def places_of(number: Any) -> int:
    return number.places if isinstance(number, Number) else 0


def rounded(value: Any, precision: int = 0, method: str = "common") -> Any:
    """Jinja's `round`. A half goes away from zero, as on an invoice and in Postgres."""
    if method not in ("common", "ceil", "floor"):
        raise jinja2.TemplateRuntimeError("method must be common, ceil or floor")
    value = as_number(value)
    if not isinstance(value, Fraction | int):
        return round(value, precision)
    unit = Fraction(10) ** -precision
    if method == "common":
        units = math.floor(abs(value) / unit + Fraction(1, 2)) * (-1 if value < 0 else 1)
        if isinstance(value, int):
            return int(units * unit)
    else:
        units = getattr(math, method)(value / unit)
    return Number(units * unit, max(1, min(precision, places_of(value))))


def _decimals(number: Decimal) -> int:
    return max(0, -int(number.as_tuple().exponent))
