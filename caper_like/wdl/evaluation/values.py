"""WDL's values as Python's: None, bool, int, float, str, a list for an Array, a dict for a Map, and these."""

import json
import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from decimal import Decimal
from typing import Any, NamedTuple

from msgspec.structs import replace

from caper_like.base.lazy import lazy_pattern
from caper_like.base.urls import redact
from caper_like.wdl.dialects import Dialect
from caper_like.wdl.types import INT_RANGE, Type

Value = Any
_WHOLE_NUMBER = lazy_pattern(r"[-+]?[0-9]{1,19}")
_NUMBER = lazy_pattern(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_LONGEST_SHOWN = 120
INTS_ARE_CROMWELLS = ContextVar("ints_are_cromwells", default=False)
"""Set while working out what Cromwell would make of an expression. Its Int has 32 bits."""
BEYOND_CROMWELL = "Cromwell's Int cannot hold"


class File(str):
    __slots__ = ()


class Directory(File):
    __slots__ = ()


class Pair(NamedTuple):
    left: Value
    right: Value


class Record(dict[str, Value]):
    """A struct or an Object."""

    __slots__ = ()


class Extras(Record):
    """`task.ext`. A WDL may ask it for what another engine offers, which is undefined here."""

    __slots__ = ()


class BadValue(Exception):
    """Why an expression has no value, as a phrase. The evaluator adds where."""


class Undefined(BadValue):
    """An optional had no value. In a placeholder, that is no error."""

    def __init__(self, phrase: str = "a value that it needs is undefined") -> None:
        super().__init__(phrase)


def coerce(value: Value, wanted: Type, dialect: Dialect) -> Value:
    """It also takes the JSON form of a value."""
    kind = wanted.kind
    if value is None:
        if wanted.optional or kind == "Any":
            return None
        raise Undefined(f"it must be {wanted}, but is undefined")
    if kind == "Array" and isinstance(value, list | dict) and not isinstance(value, Record):
        if wanted.nonempty and not value:
            raise BadValue(f"it must be {wanted}, but is empty")
        return [coerce(item, wanted.parameters[0], dialect) for item in items_of(value)]
    if kind == "Map" and isinstance(value, dict):
        keys, items = wanted.parameters
        return {coerce(key, keys, dialect): coerce(item, items, dialect) for key, item in value.items()}
    if kind == "Pair" and isinstance(value, Pair | dict):
        return Pair(**_members(value._asdict() if isinstance(value, Pair) else value, wanted, dialect))
    if kind == "Struct" and isinstance(value, dict):
        return Record(_members(value, wanted, dialect))
    if kind == "Object" and isinstance(value, dict):
        return Record((text_of(key, dialect), item) for key, item in value.items())
    if kind == "Any":
        return value
    if kind == "Enum":
        if isinstance(value, str) and value in wanted.choices:
            return str(value)
        raise BadValue(f"it must be one of {', '.join(wanted.choices)}, but is {shown(value)}")
    primitive = _primitive(value, kind, dialect) if is_primitive(value) else None
    if primitive is not None:
        return primitive
    raise BadValue(f"it must be {wanted}, but is {shown(value)}")


def _members(given: dict[Any, Value], wanted: Type, dialect: Dialect) -> dict[str, Value]:
    members = wanted.all_members
    ignores_others = dialect.has("1.2") and isinstance(given, Record)  # an Object, as from read_json, but no Map
    if dialect.follows_spec and not ignores_others:
        for name in given:
            if name not in members:
                raise BadValue(f"{wanted} has no member {name}")
    absent = [name for name, member in members.items() if given.get(name) is None and not member.optional]
    if absent:
        raise BadValue(f"this {wanted} lacks its member {absent[0]}")
    return {name: coerce(given.get(name), member, dialect) for name, member in members.items()}


def _primitive(value: bool | int | float | str, kind: str, dialect: Dialect) -> Value:
    word = value.strip() if isinstance(value, str) else ""
    match kind, value:
        case "String", _:
            return str(text_of(value, dialect))
        case "File" | "Directory", str():
            return File(value) if kind == "File" else Directory(value)
        case "Boolean", _:
            return value if isinstance(value, bool) else {"true": True, "false": False}.get(word.lower())
        case _, bool():
            return None
        case "Int", str():
            return checked(int(word)) if _WHOLE_NUMBER.fullmatch(word) else None
        case "Int", int() | float():
            return checked(int(value)) if value == int(value) or dialect.is_draft else None
        case "Float", str():
            return checked(float(word)) if _NUMBER.fullmatch(word) else None
        case "Float", int() | float():
            return float(value)
    return None


def checked(number: int | float) -> int | float:
    if not isinstance(number, int):
        if not math.isfinite(number):
            raise BadValue("the result is too large for a Float")
    elif number not in INT_RANGE:
        raise BadValue("the result is too large for an Int")
    elif not -(2**31) <= number < 2**31 and INTS_ARE_CROMWELLS.get():
        raise BadValue(f"{BEYOND_CROMWELL} {number}")
    return number


def is_primitive(value: Value) -> bool:
    return isinstance(value, str | int | float)


def is_number(value: Value) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def items_of(value: Value) -> list[Value]:
    """Of an Array, or of a Map as pairs."""
    if value is None:
        raise Undefined
    if not isinstance(value, list | dict):
        raise BadValue(f"{shown(value)} is not an array")
    return value if isinstance(value, list) else [Pair(*item) for item in value.items()]


def text_of(value: Value, dialect: Dialect) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float):
        return f"{value:f}" if dialect.follows_spec else _as_java_prints(value)
    raise Undefined() if value is None else BadValue(f"{shown(value)} cannot be put into text")


def _as_java_prints(number: float) -> str:
    if not number or 1e-3 <= abs(number) < 1e7:
        return repr(number)
    digits, exponent = f"{Decimal(repr(number)).normalize():E}".split("E")
    return f"{digits}{'' if '.' in digits else '.0'}E{int(exponent)}"


def as_json(value: Value) -> Any:
    if isinstance(value, list):
        return [as_json(item) for item in value]
    if isinstance(value, Pair | dict):
        items = (value._asdict() if isinstance(value, Pair) else value).items()
        return {str(key) if isinstance(key, str) else json.dumps(key): as_json(item) for key, item in items}
    return str(value) if isinstance(value, File) else value


def from_json(value: Any) -> Value:
    if isinstance(value, list):
        return [from_json(item) for item in value]
    return Record((key, from_json(item)) for key, item in value.items()) if isinstance(value, dict) else value


def map_files(value: Value, change: Callable[[File], Value]) -> Value:
    if isinstance(value, File):
        return change(value)
    if isinstance(value, list):
        return [map_files(item, change) for item in value]
    if isinstance(value, Pair):
        return Pair(map_files(value.left, change), map_files(value.right, change))
    if isinstance(value, dict):
        return type(value)((map_files(key, change), map_files(item, change)) for key, item in value.items())
    return value


def map_declared(value: Value, declared: Type, change: Callable[[Value, Type], Value]) -> Value:
    """Changes each part that holds no others, given the type that is declared for it."""
    inner = declared.parameters[-1] if declared.parameters else replace(declared, optional=False)
    if isinstance(value, list):
        return [map_declared(item, inner, change) for item in value]
    if isinstance(value, Pair):
        left, right = declared.parameters or (inner, inner)
        return Pair(map_declared(value.left, left, change), map_declared(value.right, right, change))
    if isinstance(value, dict):
        items = (map_declared(item, declared.members.get(key, inner), change) for key, item in value.items())
        return type(value)(zip((change(key, Type("File")) for key in value), items, strict=True))
    return change(value, declared)


def files_in(value: Value) -> Iterator[File]:
    if isinstance(value, File):
        yield value
    elif isinstance(value, list | tuple | dict):
        items = value.items() if isinstance(value, dict) else value
        for item in items:
            yield from files_in(item)


def shown(value: Value) -> str:
    """For a message. Only a stub run has values that JSON cannot hold."""
    text = redact(json.dumps(as_json(value), ensure_ascii=False, default=lambda _: "invented"))
    text = "undefined" if value is None else text
    return text if len(text) <= _LONGEST_SHOWN else f"{text[: _LONGEST_SHOWN // 2]}...{text[-_LONGEST_SHOWN // 2 :]}"
