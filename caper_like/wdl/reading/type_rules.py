"""Which type may stand for which."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from caper_like.wdl.dialects import Dialect
from caper_like.wdl.types import ANY, PRIMITIVES, Type

BOOLEAN, INT, FLOAT, STRING = map(Type, ("Boolean", "Int", "Float", "String"))
NONE = replace(ANY, optional=True)
NUMBERS = ("Int", "Float")
KEYED = ("Map", "Struct", "Object")
PRINTABLE = (*PRIMITIVES, "Enum")

_SHAPES = dict.fromkeys(PRINTABLE, "single") | dict.fromkeys(KEYED, "keyed")
_COERCED_FROM = {
    "Int": ("String",),
    "Float": ("Int", "String"),
    "String": PRINTABLE,
    "File": ("String", "Directory"),
    "Directory": ("String", "File"),
    "Enum": ("String",),
}


def fits(found: Type, wanted: Type, dialect: Dialect) -> bool:
    """Whether either is optional is the caller's business."""
    found = as_pairs(found, dialect) if wanted.kind == "Array" else found
    if "Any" in (found.kind, wanted.kind) or found.kind in _COERCED_FROM.get(wanted.kind, ()):
        return True
    if found.kind == wanted.kind == "Struct":
        return found.members is wanted.members or (
            found.members.keys() == wanted.members.keys()
            and all(fits(member, wanted.members[name], dialect) for name, member in found.members.items())
        )
    if found.kind == wanted.kind:
        pairs = zip(found.parameters, wanted.parameters, strict=False)
        return found.choices == wanted.choices and all(_fits_within(*pair, dialect) for pair in pairs)
    if dialect.is_draft and {found.kind, wanted.kind} <= {*PRIMITIVES}:
        return True
    return found.kind in KEYED and wanted.kind in KEYED


def _fits_within(found: Type, wanted: Type, dialect: Dialect) -> bool:
    if found.optional and not wanted.optional and dialect.follows_spec:
        return False
    return fits(found, wanted, dialect) or (found.kind == "String" and wanted.kind == "Boolean")  # from read_lines


def as_pairs(found: Type, dialect: Dialect) -> Type:
    """Cromwell takes a Map wherever it takes an array of pairs."""
    is_coerced = found.kind == "Map" and not dialect.follows_spec
    return Type("Array", (Type("Pair", found.parameters),)) if is_coerced else found


def common(types: Sequence[Type]) -> Type:
    """What the items of an array, or the branches of an `if`, have in common."""
    known = [each for each in types if each is not NONE]
    kinds = {each.kind for each in known}
    found = ANY
    if len(kinds) == 1 and len({each.struct_name for each in known}) == 1:
        columns = zip(*(each.parameters for each in known), strict=True)
        found = replace(known[0], parameters=tuple(map(common, columns)), nonempty=False)
    elif kinds == {"Enum"} and all(each.choices == known[0].choices for each in known):
        found = known[0]  # under two names
    elif kinds and kinds <= {*PRINTABLE}:
        found = FLOAT if kinds <= {*NUMBERS} else STRING
    return replace(found, optional=any(each.optional for each in types))


def odd_pair(items: Sequence[Type]) -> tuple[Type, Type] | None:
    """Two items that no array can hold both of."""
    by_shape = {_SHAPES.get(each.kind, each.kind): each for each in items if each.kind != "Any"}
    if len(by_shape) > 1:
        one, other, *_ = by_shape.values()
        return one, other
    columns = zip(*(each.parameters for each in items if each.kind in ("Array", "Pair")), strict=True)
    return next(filter(None, map(odd_pair, columns)), None)


def joined(first: Type, later: Type) -> Type | None:
    """The type of a name that two clauses of an `if` declare. Any value of either converts to it."""
    kinds = {first.kind, later.kind}
    optional = first.optional or later.optional
    if "Any" in kinds:
        return replace(ANY, optional=optional)
    if kinds == {*NUMBERS}:
        return replace(FLOAT, optional=optional)
    if kinds in ({"String", "File"}, {"String", "Directory"}):
        return replace(first, optional=optional)
    if len(kinds) > 1 or first.choices != later.choices or first.members.keys() != later.members.keys():
        return None
    parameters = list(map(joined, first.parameters, later.parameters))
    members = {name: joined(member, later.members[name]) for name, member in first.members.items()}
    if None in (*parameters, *members.values()):
        return None
    nonempty = first.nonempty and later.nonempty
    return replace(first, parameters=tuple(parameters), members=members, optional=optional, nonempty=nonempty)


def filled(pattern: Type, bound: Mapping[str, Type]) -> Type:
    """A type in a function's signature, with its X and Y replaced."""
    if pattern.kind in ("X", "Y"):
        return bound.get(pattern.kind, ANY)
    return replace(pattern, parameters=tuple(filled(each, bound) for each in pattern.parameters))
