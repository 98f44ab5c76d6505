"""Values such as @gvcf, which with --from stand for an output of other runs."""

from collections.abc import Iterator
from typing import Any

from caper_like.base.lazy import lazy_pattern
from caper_like.inputs.values import Untyped
from caper_like.wdl.types import ANY, PRIMITIVES, Type

LABEL = "@label"
_NAME = lazy_pattern(r"@+[\w.-]+")
"""A read group such as `@RG\\tID:x` is none, and so needs no escape."""
_OF_MEMBERS = ("Struct", "Map", "Pair", "Object")
_ALSO_FITS = {"Int": ("Float",), "File": ("String",), "Directory": ("String",), "String": PRIMITIVES}
"""Whether a text is a number, or the path of a file, shows when the value itself is checked."""
_KINDS = {bool: "Boolean", int: "Int", float: "Float", str: "String", dict: "Object"}


class Reference(str):
    """With its @. It goes through the check of the inputs as it is, and is replaced afterwards."""

    __slots__ = ()


def marked(value: Any) -> Any:
    """`value` with each @name as a Reference, and each @@name as the text @name."""
    if isinstance(value, dict):
        return {marked(key): marked(item) for key, item in value.items()}
    if isinstance(value, list):
        items = list(map(marked, value))
        # The command line puts the one value of an Array in a list, which the user did not write.
        is_bare = len(value) == 1 and isinstance(value[0], Untyped) and isinstance(items[0], Reference)
        return items[0] if is_bare else items
    if not isinstance(value, str) or not _NAME.fullmatch(value):
        return value
    return value[1:] if value.startswith("@@") else Reference(value)


def as_typed(value: Any) -> Any:
    """The reverse of `marked`."""
    if isinstance(value, dict):
        return {as_typed(key): as_typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(as_typed, value))
    if isinstance(value, Reference):
        return str(value)
    return f"@{value}" if isinstance(value, str) and _NAME.fullmatch(value) else value


def references_in(value: Any) -> Iterator[Reference]:
    if isinstance(value, Reference):
        yield value
    elif isinstance(value, dict | list):
        parts = (*value, *value.values()) if isinstance(value, dict) else value
        for part in parts:
            yield from references_in(part)


def drop_referenced(cells: dict[str, Any], shared: dict[str, Any]) -> list[tuple[str, Reference]]:
    """Remove a row's plain values where `shared` has a reference. Returns the name of each, with that reference."""
    dropped = []
    for name in [name for name in cells if name in shared]:
        reference = next(references_in(shared[name]), None)
        if isinstance(cells[name], dict) and isinstance(shared[name], dict):
            dropped += [(f"{name}.{member}", each) for member, each in drop_referenced(cells[name], shared[name])]
        elif reference and not any(references_in(cells[name])):
            del cells[name]
            dropped.append((name, reference))
    return dropped


def fits(given: Type, wanted: Type) -> bool:
    """Whether an output of one type can be an input of the other. Members are left to the check of the values."""
    if "Any" in (given.kind, wanted.kind):
        return True
    if given.kind == wanted.kind and given.parameters:
        return all(map(fits, given.parameters, wanted.parameters))
    if given.kind in _OF_MEMBERS:
        return wanted.kind in _OF_MEMBERS
    return wanted.kind in (given.kind, *_ALSO_FITS.get(given.kind, ()))


def array_of(item: Type) -> Type:
    return Type("Array", (item,))


def type_of(value: Any) -> Type:
    """For an output whose declaration is not known."""
    if isinstance(value, list):
        return array_of(type_of(next((item for item in value if item is not None), None)))
    return Type(_KINDS[type(value)]) if type(value) in _KINDS else ANY
