"""The columns that a sample sheet may have: a workflow's inputs, and the members of those that are structs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from caper_like.wdl.interface import Interface
from caper_like.wdl.types import Type

LABEL = "label"


class SheetColumn(NamedTuple):
    name: str
    """As it is written."""
    input: str
    """The input's key, without the workflow's name."""
    members: tuple[str, ...]
    type: Type
    is_of_items: bool
    """The input is an array of structs, and each row gives one."""

    @property
    def bare_name(self) -> str:
        return ".".join((self.input, *self.members))

    @property
    def depth(self) -> int:
        """Of its arrays within arrays."""
        inner = self.type
        depth = 0
        while inner.kind == "Array":
            inner = inner.parameters[0]
            depth += 1
        return depth

    @property
    def innermost(self) -> Type:
        """Its own type, or that of the items in its arrays."""
        inner = self.type
        while inner.kind == "Array":
            inner = inner.parameters[0]
        return inner

    def overlaps(self, other: "SheetColumn") -> bool:
        return self.input == other.input and all(a == b for a, b in zip(self.members, other.members, strict=False))


def column_named(name: str, interface: Interface) -> SheetColumn | None:
    """The longest start of the name that is an input counts. The rest must be members."""
    prefix = f"{interface.name}."
    steps = name.split(".", 30)
    for length in range(len(steps), 0, -1):
        written = ".".join(steps[:length])
        key = _meant(written, interface.inputs) or _meant(prefix + written, interface.inputs)
        if key:
            return _column_for(name, key.removeprefix(prefix), interface.inputs[key].type, steps[length:])
    return None


def _column_for(name: str, input_name: str, wanted: Type, steps: Sequence[str]) -> SheetColumn | None:
    is_of_items = bool(steps) and wanted.kind == "Array"
    if is_of_items:
        wanted = wanted.parameters[0]
    members = []
    for step in steps:
        member = step if wanted.kind == "Map" else _meant(step, wanted.all_members)
        if not member:
            return None
        members.append(member)
        wanted = wanted.parameters[1] if wanted.kind == "Map" else wanted.all_members[member]
    return SheetColumn(name, input_name, tuple(members), wanted, is_of_items)


def column_names(interface: Interface, keys: Iterable[str] | None = None) -> Iterator[str]:
    """Of these inputs, or of all. A struct has a column for each member."""

    def below(name: str, wanted: Type) -> Iterator[str]:
        for member, inner in wanted.all_members.items():
            yield from below(f"{name}.{member}", inner)
        if not wanted.all_members:
            yield name

    for key in interface.inputs if keys is None else keys:
        wanted = interface.inputs[key].type
        of_structs = wanted.kind == "Array" and wanted.parameters[0].all_members
        yield from below(key.removeprefix(f"{interface.name}."), wanted.parameters[0] if of_structs else wanted)


def _meant(written: str, known: Iterable[str]) -> str | None:
    """The same name, or the only one that differs from it in letter case."""
    alike = [name for name in known if name.lower() == written.lower()]
    if written in alike:
        return written
    return alike[0] if len(alike) == 1 else None
