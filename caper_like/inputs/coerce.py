"""Checking one value against its WDL type, and putting it in the form that an engine takes."""

import json
import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, Protocol

from msgspec import Struct

from caper_like.base.errors import nearest
from caper_like.base.lazy import lazy_pattern
from caper_like.base.urls import redact
from caper_like.inputs.values import KeyPath, Untyped, with_guessed_types
from caper_like.wdl.types import PATH_KINDS, Type

_NUMBER = lazy_pattern(r"\s*[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,4})?\s*")
_TEMPLATE_TEXT = lazy_pattern(
    r"<(File|Directory|String|Int|Float|Boolean)>"
    r"|(String|Int|Float|Boolean|File|Directory|Object|(Array|Map|Pair)\[|WomCompositeType )[^(]* \(optional(, default = .*)?\)",
    re.DOTALL,
)
_BEYOND_CROMWELL = "Cromwell's Int ends at 2,147,483,647. With --engine embedded, it has 64 bits."


class InputRules(Struct, frozen=True):
    """What an engine takes in an inputs file."""

    int_bits: int
    takes_overrides: bool


class Inspector(Protocol):
    rules: InputRules
    may_lack_members: bool

    def mistake(self, path: KeyPath, message: str, advice: str) -> None: ...

    def file(self, path: KeyPath, text: str, wdl_type: Type) -> str:
        """Check a File or Directory, and return the location to use."""


def coerce(value: Any, wdl_type: Type, path: KeyPath, inspector: Inspector) -> Any:
    kind = wdl_type.kind
    if value is None and wdl_type.optional:
        return None
    from caper_like.inputs.references import Reference

    if isinstance(value, Reference):
        return value
    if isinstance(value, str) and _is_a_templates_text(value, wdl_type):
        inspector.mistake(path, f"is still the template's {value[:80]}", "Fill it in, or if it is optional, remove it.")
        return value
    if kind in PATH_KINDS and isinstance(value, str):
        return inspector.file(path, str(value), wdl_type)
    if kind == "Array" and isinstance(value, list):
        if wdl_type.nonempty and not value:
            inspector.mistake(path, f"is empty, but {wdl_type} needs at least one item", "Add one.")
        numbers = _plain_numbers(value, wdl_type.parameters[0], inspector.rules)
        if numbers is not None:
            return numbers
        return [coerce(item, wdl_type.parameters[0], (*path, index), inspector) for index, item in enumerate(value)]
    if kind == "Map" and isinstance(value, dict):
        key_type, value_type = wdl_type.parameters
        return {
            _as_key(coerce(key, key_type, (*path, key), inspector)): coerce(item, value_type, (*path, key), inspector)
            for key, item in value.items()
        }
    if kind == "Pair" and isinstance(value, dict):
        return _members({key.lower(): item for key, item in value.items()}, wdl_type, path, inspector)
    if kind == "Struct" and isinstance(value, dict):
        return _members(value, wdl_type, path, inspector)
    if kind == "Enum" and isinstance(value, str) and value in wdl_type.choices:
        return str(value)
    if kind not in (*_PRIMITIVES, "File", "Directory", "Array", "Map", "Pair", "Struct", "Enum"):
        return with_guessed_types(value)
    primitive = _PRIMITIVES[kind](value) if kind in _PRIMITIVES else None
    if primitive is not None:
        limit = 2 ** (inspector.rules.int_bits - 1)
        if kind == "Int" and not -limit <= primitive < limit:
            advice = f"An Int ends at {limit - 1:,}." if limit > 2**31 else _BEYOND_CROMWELL
            inspector.mistake(path, f"should be Int, but is {_shown(value)}", advice)
        return primitive
    inspector.mistake(path, f"should be {wdl_type}, but is {_shown(value)}", _advice(value, wdl_type))
    return value


def _is_a_templates_text(text: str, wdl_type: Type) -> bool:
    """Ours has <String>. Womtool's has the type, and for an optional input a remark after it."""
    if wdl_type.choices:
        return text.startswith("<") and text.endswith(">")
    if not text or text[0] not in "<SIFBDAMPOW":  # the first letters of _TEMPLATE_TEXT, to spare most values the match
        return False
    is_the_types_name = text != "String" and text == str(wdl_type)
    return is_the_types_name or bool(_TEMPLATE_TEXT.fullmatch(text))


def _plain_numbers(items: list[Any], wanted: Type, rules: InputRules) -> list[Any] | None:
    """A quick way through a long list that has nothing wrong with it."""
    kinds = set(map(type, items)) if wanted.kind in ("Int", "Float") else None
    if kinds == {Untyped} and all(map(str.isdecimal, items)) and max(map(len, items)) < 19:
        items = list(map(int, items))
        kinds = {int}
    if wanted.kind == "Int":
        return items if kinds == {int} and max(max(items), -min(items)) < 2 ** (rules.int_bits - 1) else None
    if kinds and kinds <= {int, float} and all(abs(each) < 1e300 for each in items):
        return list(map(float, items))
    return None


def _members(value: dict[str, Any], wdl_type: Type, path: KeyPath, inspector: Inspector) -> dict[str, Any]:
    members = wdl_type.all_members
    absent = [name for name in members if name not in value]
    for name in value:
        if name not in members and not name.startswith("#"):
            meant = nearest(name, absent)
            absent = [other for other in absent if other != meant]
            advice = f"Did you mean {meant}?" if meant else f"Its members are {', '.join(members)}."
            inspector.mistake((*path, name), f"is no member of {wdl_type}", advice)
    for name in absent:
        if not members[name].optional and not inspector.may_lack_members:
            inspector.mistake(path, f"lacks its member {name} ({members[name]})", "Add it.")
    return {
        name: coerce(value[name], member, (*path, name), inspector) for name, member in members.items() if name in value
    }


def _float(value: Any) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float | str) or not _NUMBER.fullmatch(str(value)):
        return None
    number = float(str(value))
    return number if math.isfinite(number) else None


def _int(value: Any) -> int | None:
    if _float(value) is None:
        return None
    exact = Decimal(str(value).strip())
    return int(exact) if exact == int(exact) else None


def _boolean(value: Any) -> bool | None:
    if not isinstance(value, bool | str):
        return None
    words = {"true": True, "false": False}
    if isinstance(value, Untyped):
        words |= {"yes": True, "no": False}
    return words.get(str(value).strip().lower())


def _string(value: Any) -> str | None:
    return str(value) if isinstance(value, str) else None


_PRIMITIVES: dict[str, Callable[[Any], Any]] = {"Int": _int, "Float": _float, "Boolean": _boolean, "String": _string}


def _as_key(key: Any) -> str:
    return key if isinstance(key, str) else json.dumps(key)


def _shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    text = redact(json.dumps(value, ensure_ascii=False))
    return text if len(text) <= 80 else f"{text[:77]}..."


def _advice_on_a_choice(value: Any, enum: Type) -> str:
    """A choice is given by its name alone, not by its value."""
    by_value = (name for name, each in enum.choices.items() if str(each) == str(value))
    meant = next(by_value, None) or nearest(str(value)[:100].rpartition(".")[2], enum.choices)
    listed = f"Its choices are {', '.join(enum.choices)}."
    return f"Did you mean {meant}? {listed}" if meant else listed


def _advice(value: Any, wdl_type: Type) -> str:
    if wdl_type.optional and (value is False or value == ""):
        return "To give no value, leave the key out or write null."
    if wdl_type.choices:
        return _advice_on_a_choice(value, wdl_type)
    if wdl_type.kind == "Array" and value is not None and not isinstance(value, list):
        return "Put it in square brackets: [...]"
    if wdl_type.kind == "String" and isinstance(value, int | float):
        return "Put it in quotes."
    members = wdl_type.all_members
    if members:
        return f"Write an object with the members {', '.join(members)}."
    return "Write true or false." if wdl_type.kind == "Boolean" else f"Give a value of type {wdl_type}."
