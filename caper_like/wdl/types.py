"""WDL's types, in a form that needs no parser to be loaded."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from caper_like.base.lazy import lazy_pattern

PATH_KINDS = ("File", "Directory")
PRIMITIVES = ("Int", "Float", "Boolean", "String", *PATH_KINDS)
INT_RANGE = range(-(2**63), 2**63)

_WORD = lazy_pattern(r"\w+|[\[\]{}?+]")


class Type(Struct, frozen=True, omit_defaults=True):
    kind: str
    """Int, Float, Boolean, String, File, Directory, Array, Map, Pair, Struct, Enum or Object; or Any, if not known."""
    parameters: tuple["Type", ...] = ()
    members: dict[str, "Type"] = {}
    optional: bool = False
    nonempty: bool = False
    struct_name: str = ""
    """Of an enum too."""
    choices: dict[str, Any] = {}
    """Of an enum, each with its value in JSON form. To everything but `value`, a choice is its name."""
    value_type: "Type | None" = None

    def __str__(self) -> str:
        parameters = f"[{', '.join(map(str, self.parameters))}]" if self.parameters else ""
        nonempty = "+" if self.nonempty else ""
        optional = "?" if self.optional else ""
        return f"{self.struct_name or self.kind}{parameters}{nonempty}{optional}"

    def holds(self, kinds: tuple[str, ...]) -> bool:
        """Whether it, or any part of it, is of one of these kinds."""
        return self.kind in kinds or any(part.holds(kinds) for part in (*self.parameters, *self.members.values()))

    @property
    def holds_paths(self) -> bool:
        return self.holds(PATH_KINDS)

    @property
    def all_members(self) -> dict[str, "Type"]:
        """Those of a Pair too."""
        return dict(zip(("left", "right"), self.parameters, strict=True)) if self.kind == "Pair" else self.members


ANY = Type("Any")


def parse_womtool_type(described: object) -> Type:
    """A type as `womtool inputs` prints it: text, or an object for a struct."""
    if isinstance(described, dict):
        return Type("Struct", members={name: parse_womtool_type(member) for name, member in described.items()})
    return parse_type(str(described).partition(" (optional")[0])


def parse_type(text: str) -> Type:
    return _parse(_WORD.findall(text)[::-1])


def _parse(words: list[str]) -> Type:
    """`words` is reversed, so that the next one pops off its end."""

    def take(word: str) -> bool:
        is_next = words[-1:] == [word]
        if is_next:
            words.pop()
        return is_next

    def until(closing: str) -> Iterator[None]:
        while words and not take(closing):
            yield

    kind = words.pop() if words else "Object"
    parameters = tuple(_parse(words) for _ in until("]")) if take("[") else ()
    members = {words.pop(): _parse(words) for _ in until("}")} if take("{") else {}
    nonempty = take("+")
    optional = take("?")
    return Type("Struct" if members else kind, parameters, members, optional, nonempty)
