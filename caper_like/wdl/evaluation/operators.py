"""Arithmetic, comparison and indexing."""

import math
import operator
from collections.abc import Callable

from caper_like.base.quantities import count
from caper_like.wdl.dialects import Dialect
from caper_like.wdl.evaluation.values import (
    BadValue,
    Extras,
    File,
    Pair,
    Undefined,
    Value,
    checked,
    is_number,
    is_primitive,
    shown,
    text_of,
)

_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def _divide(left: Value, right: Value) -> Value:
    """Whole numbers are cut towards zero."""
    if isinstance(left, float) or isinstance(right, float):
        return left / right
    magnitude = abs(left) // abs(right)
    have_one_sign = (left < 0) == (right < 0)
    return magnitude if have_one_sign else -magnitude


def _remainder(left: Value, right: Value) -> Value:
    quotient = _divide(left, right)
    return math.fmod(left, right) if isinstance(quotient, float) else left - right * quotient


def _power(base: Value, exponent: Value) -> Value:
    approximate = math.pow(base, exponent)  # first, since it overflows before the exact one takes long
    if isinstance(base, float) or isinstance(exponent, float):
        return approximate
    if exponent < 0:
        raise BadValue("an Int cannot be raised to a negative Int")
    return base**exponent


_ARITHMETIC: dict[str, Callable[[Value, Value], Value]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": _remainder,
    "**": _power,
}


def binary(sign: str, left: Value, right: Value, dialect: Dialect) -> Value:
    if sign in ("==", "!="):
        return are_equal(left, right, dialect) == (sign == "==")
    if left is None or right is None:
        if sign == "+":
            return None
        raise Undefined
    if sign in _ARITHMETIC and is_number(left) and is_number(right):
        try:
            return checked(_ARITHMETIC[sign](left, right))
        except ZeroDivisionError:
            raise BadValue("it divides by zero") from None
        except (OverflowError, ValueError):
            raise BadValue("the result is too large, or is no number") from None
    if sign == "+" and (isinstance(left, str) or isinstance(right, str)):
        joined = text_of(left, dialect) + text_of(right, dialect)
        # From 1.2 on, the text becomes a File only where one is wanted, and is looked for then.
        return File(joined) if isinstance(left, File) and not dialect.has("1.2") else joined
    are_comparable = is_primitive(left) and is_primitive(right) and isinstance(left, str) == isinstance(right, str)
    if sign in _ORDER and are_comparable:
        return _ORDER[sign](left, right)
    raise BadValue(f"{sign} does not work on {shown(left)} and {shown(right)}")


def unary(sign: str, value: Value) -> Value:
    if sign == "!":
        return not truth(value)
    if not is_number(value):
        raise Undefined() if value is None else BadValue(f"{sign} does not work on {shown(value)}")
    return checked(-value if sign == "-" else value)


def truth(value: Value) -> bool:
    if not isinstance(value, bool):
        raise Undefined() if value is None else BadValue(f"{shown(value)} is neither true nor false")
    return value


def are_equal(left: Value, right: Value, dialect: Dialect) -> bool:
    if is_primitive(left) and is_primitive(right) and not (is_number(left) and is_number(right)):
        return text_of(left, dialect) == text_of(right, dialect)
    if type(left) is type(right) is dict and dialect.follows_spec:  # there, the order of a Map counts
        return list(left.items()) == list(right.items())
    return bool(left == right)


def item_of(container: Value, index: Value) -> Value:
    if container is None or index is None or isinstance(container, Extras):
        raise Undefined
    if isinstance(container, list) and isinstance(index, int):
        if not 0 <= index < len(container):
            raise BadValue(f"there is no item {index} in an array of {count(len(container), 'item')}")
        return container[index]
    members = container._asdict() if isinstance(container, Pair) else container
    if not isinstance(members, dict) or not is_primitive(index) or index not in members:
        raise BadValue(f"there is no {shown(index)} in {shown(container)}")
    return members[index]


def unified(items: list[Value], dialect: Dialect) -> list[Value]:
    """The items of a literal take one type: [1, 2.5] holds Floats, and [1, "a"] holds text."""
    kinds = {type(item) for item in items if item is not None}
    if kinds == {int, float}:
        return [None if item is None else float(item) for item in items]
    if str in kinds and kinds & {int, float, bool} and kinds <= {str, int, float, bool}:
        return [None if item is None else text_of(item, dialect) for item in items]
    return items
