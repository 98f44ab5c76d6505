"""The functions of the standard library that touch no file. Each takes the dialect first."""

import math
import posixpath
from collections.abc import Callable
from typing import Any

from caper_like.wdl.dialects import Dialect
from caper_like.wdl.evaluation import patterns
from caper_like.wdl.evaluation.operators import are_equal, unified
from caper_like.wdl.evaluation.values import BadValue, Pair, Undefined, Value, checked, items_of, shown, text_of

LONGEST_ARRAY = 10_000_000


def _limited(length: int) -> int:
    if length > LONGEST_ARRAY:
        raise BadValue(f"the result would have {length:,} items, and the limit is {LONGEST_ARRAY:,}")
    return length


def _texts(dialect: Dialect, array: Value) -> list[str]:
    return [text_of(item, dialect) for item in items_of(array)]


def _basename(dialect: Dialect, path: Value, suffix: Value = "") -> str:
    return posixpath.basename(text_of(path, dialect).rstrip("/")).removesuffix(text_of(suffix, dialect))


def _join_paths(dialect: Dialect, *given: Value) -> str:
    paths = [path for each in given for path in ([each] if isinstance(each, str) else each)]
    if not paths or any(path.startswith("/") for path in paths[1:]):
        raise BadValue("it needs at least one path, and only the first may be absolute")
    return str(posixpath.join(*paths))


def _range(dialect: Dialect, length: int) -> list[int]:
    if length < 0 and (dialect.follows_spec or dialect.is_draft):
        raise BadValue("the length is negative")
    return list(range(_limited(length)))


def _transpose(dialect: Dialect, rows: list[list[Value]]) -> list[list[Value]]:
    if len(set(map(len, rows))) > 1:
        raise BadValue("the rows differ in length")
    return [list(column) for column in zip(*rows, strict=True)]


def _zip(dialect: Dialect, left: Value, right: Value) -> list[Pair]:
    if len(left) != len(right):
        raise BadValue(f"one array has {len(left):,} items and the other {len(right):,}")
    return list(map(Pair, items_of(left), items_of(right)))


def _cross(dialect: Dialect, left: Value, right: Value) -> list[Pair]:
    _limited(len(left) * len(right))
    return [Pair(one, other) for one in items_of(left) for other in items_of(right)]


def _flatten(dialect: Dialect, arrays: list[Value]) -> list[Value]:
    _limited(sum(len(items_of(array)) for array in arrays))
    return [item for array in arrays for item in items_of(array)]


def _chunk(dialect: Dialect, array: list[Value], size: int) -> list[list[Value]]:
    if size < 1:
        raise BadValue("the size of a chunk must be above zero")
    return [array[start : start + size] for start in range(0, len(array), size)]


def _select_first(dialect: Dialect, array: Value, default: Value = None) -> Value:
    for item in items_of(array):
        if item is not None:
            return item
    if default is not None:
        return default
    error_class = Undefined if dialect.follows_spec and array else BadValue
    raise error_class("none of its items has a value")


def _as_map(dialect: Dialect, pairs: Value) -> dict[Value, Value]:
    collected = _collect_by_key(dialect, pairs)
    repeated = [key for key, values in collected.items() if len(values) > 1]
    if repeated:
        raise BadValue(f"the key {shown(repeated[0])} is there twice")
    return {key: value for key, (value,) in collected.items()}


def _collect_by_key(dialect: Dialect, pairs: Value) -> dict[Value, list[Value]]:
    collected: dict[Value, list[Value]] = {}
    for key, value in items_of(pairs):
        collected.setdefault(key, []).append(value)
    return collected


def _contains_key(dialect: Dialect, container: Value, keys: Value) -> bool:
    path = keys if isinstance(keys, list) else [keys]
    for key in path:
        if not isinstance(container, dict) or key not in container:
            return False
        container = container[key]
    return True


PURE: dict[str, Callable[..., Any]] = {
    "floor": lambda _, number: checked(math.floor(float(number) if isinstance(number, str) else number)),
    "ceil": lambda _, number: checked(math.ceil(float(number) if isinstance(number, str) else number)),
    "round": lambda _, number: checked(math.floor(number) + (number % 1 >= 0.5)),
    "min": lambda dialect, *numbers: min(unified(list(numbers), dialect)),
    "max": lambda dialect, *numbers: max(unified(list(numbers), dialect)),
    "sub": lambda dialect, *texts: patterns.substitute(dialect, *_texts(dialect, list(texts))),
    "find": patterns.find,
    "matches": lambda dialect, text, pattern: patterns.find(dialect, text, pattern) is not None,
    "split": patterns.split,
    "basename": _basename,
    "join_paths": _join_paths,
    "prefix": lambda dialect, prefix, array: [text_of(prefix, dialect) + text for text in _texts(dialect, array)],
    "suffix": lambda dialect, suffix, array: [text + text_of(suffix, dialect) for text in _texts(dialect, array)],
    "quote": lambda dialect, array: [f'"{text}"' for text in _texts(dialect, array)],
    "squote": lambda dialect, array: [f"'{text}'" for text in _texts(dialect, array)],
    "sep": lambda dialect, separator, array: separator.join(_texts(dialect, array)),
    "length": lambda _, value: len(value),
    "range": _range,
    "transpose": _transpose,
    "zip": _zip,
    "cross": _cross,
    "unzip": lambda _, pairs: Pair([left for left, _ in items_of(pairs)], [right for _, right in items_of(pairs)]),
    "flatten": _flatten,
    "chunk": _chunk,
    "contains": lambda dialect, array, wanted: any(are_equal(item, wanted, dialect) for item in items_of(array)),
    "select_first": _select_first,
    "select_all": lambda _, array: [item for item in items_of(array) if item is not None],
    "defined": lambda _, value: value is not None,
    "as_pairs": lambda _, entries: items_of(entries),
    "as_map": _as_map,
    "collect_by_key": _collect_by_key,
    "keys": lambda _, entries: list(entries.keys()),
    "values": lambda _, entries: list(entries.values()),
    "contains_key": _contains_key,
}
TAKE_UNDEFINED = ("defined", "contains", "size", "write_json", "select_first")
