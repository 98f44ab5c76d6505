"""An inputs file to start from."""

import json
import textwrap
from typing import Any

from caper_like.inputs.columns import LABEL, column_names
from caper_like.wdl.interface import Input, Interface
from caper_like.wdl.types import Type

_WIDTH = 110


def template(interface: Interface, with_calls: bool) -> str:
    """Required inputs stand as placeholders; the others are commented out, with their defaults."""
    blocks = []
    for key, declared in listed_inputs(interface, with_calls).items():
        default = declared.default if _has_constant_default(declared) else None
        value = [_json(default.value)] if default else _to_fill_in(declared.type)
        entry = _between(f"{_json(key)}: ", value, ",")
        lines = [*_commented(_description(declared)), *(entry if declared.required else _commented(entry))]
        blocks.append("\n".join(_indented(lines)))
    return "{\n" + "\n\n".join(blocks) + "\n}"


def empty_sheet(interface: Interface, with_all: bool) -> list[str]:
    """The columns of the required inputs, or where there are none, of all the workflow's own."""
    listed = listed_inputs(interface, with_all)
    required = [key for key, declared in listed.items() if declared.required]
    return list(dict.fromkeys([LABEL, *column_names(interface, required if required and not with_all else listed)]))


def listed_inputs(interface: Interface, with_calls: bool) -> dict[str, Input]:
    wanted = [(key, i) for key, i in interface.inputs.items() if with_calls or i.required or not i.of_call]
    return dict(sorted(wanted, key=lambda pair: not pair[1].required))


def _has_constant_default(declared: Input) -> bool:
    return declared.default is not None and declared.default.step == "constant"


def _description(declared: Input) -> list[str]:
    state = "required" if declared.required else "optional"
    if declared.default_text and not _has_constant_default(declared):
        state = f"default {declared.default_text}"
    elif declared.default_in_words and not declared.default_text:
        state += f", default {declared.default_in_words.rstrip('.')}"
    is_explained = any(choice.help for choice in declared.choices)
    names = []
    if not is_explained:
        names = [_json(each.value) for each in declared.choices] or list(declared.type.choices)
    choices = f" One of {', '.join(names)}." if names else ""
    lines = _wrapped(f"{declared.type}, {state}.{choices} {declared.help}")
    if is_explained:
        lines.append("Choices:")
        for choice in declared.choices:
            lines += _indented(_wrapped(f"{choice.value}: {choice.help}", "  "))
    return lines


def _to_fill_in(wdl_type: Type) -> list[str]:
    """As lines. Only a struct with optional members needs more than one."""
    if wdl_type.all_members:
        return _with_members(wdl_type)
    if wdl_type.kind == "Array":
        return _between("[", _to_fill_in(wdl_type.parameters[0]), "]")
    if wdl_type.kind == "Map":
        key, value = map(_to_fill_in, wdl_type.parameters)
        return _between(f"{{{key[0]}: ", value, "}")
    return [_json(f"<{'|'.join(wdl_type.choices) or wdl_type.kind}>")]


def _with_members(wdl_type: Type) -> list[str]:
    optional = {name: member for name, member in wdl_type.members.items() if member.optional}
    entries = {
        name: _between(f"{_json(name)}: ", _to_fill_in(each), ",") for name, each in wdl_type.all_members.items()
    }
    if not optional and all(len(entry) == 1 for entry in entries.values()):
        return ["{" + " ".join(entry[0] for entry in entries.values()).removesuffix(",") + "}"]
    lines = []
    for name, entry in entries.items():
        lines += _commented([f"{entry[0]}  // optional", *entry[1:]]) if name in optional else entry
    return ["{", *_indented(lines), "}"]


def _between(before: str, lines: list[str], after: str) -> list[str]:
    return (before + "\n".join(lines) + after).split("\n")


def _commented(lines: list[str]) -> list[str]:
    return [f"// {line}" for line in lines]


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _wrapped(text: str, hanging: str = "") -> list[str]:
    return textwrap.wrap(" ".join(text.split()), _WIDTH, subsequent_indent=hanging, break_long_words=False)


def _json(value: Any) -> str:
    """On one line. These two separators would end a comment."""
    return json.dumps(value, ensure_ascii=False).replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
