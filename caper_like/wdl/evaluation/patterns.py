"""The regular expressions of `sub`, `find`, `matches` and `split`: Java's in Cromwell's dialects, and POSIX's otherwise.

They are matched by the `regex` library. Unlike `re`, it takes a time limit, and lets other threads run meanwhile.
"""

import functools
import re
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from caper_like.base.debug_log import expecting
from caper_like.base.lazy import lazy_pattern
from caper_like.wdl.dialects import Dialect
from caper_like.wdl.evaluation.values import BadValue

if TYPE_CHECKING:
    import regex

T = TypeVar("T")

_FIRST_TRY_SECONDS, _FURTHER_TRIES_SECONDS = 0.5, (4.0, 30.0)
"""A match cannot be stopped from outside. With tries that grow, one that is no longer wanted ends soon."""
_LETTERS_A_SECOND = 1_000_000
_one_slow_match = threading.Lock()
"""Every sample of a cohort may have the same slow pattern."""
_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\s",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}
_PIECE = lazy_pattern(
    r"\\Q(?P<quoted>.*?)(?:\\E|\Z)|\\p\{(?P<java>\w+)\}|\[:(?P<posix>\w+):\]|\\N\{[^}]*\}|\\.|\[\^?\]?|\(\?<(?=\w)"
    r"|\{\d*,?\d*\}|.",
    re.S,
)
_IN_PYTHON = {"\\z": "\\Z", "\\Z": "(?=\\n?\\Z)", "\\h": "[ \\t]", "(?<": "(?P<", "{": "\\{"}
"""To `regex`, a brace that is no count could ask for a fuzzy match."""
_JAVA_REPLACEMENT = lazy_pattern(r"\\(?P<letter>.)|\$(?P<number>\d)|\$\{(?P<name>\w+)\}|[$\\]", re.S)
_POSIX_REPLACEMENT = lazy_pattern(r"\\(?P<number>\d)|\\(?P<letter>\\)")


def substitute(dialect: Dialect, text: str, pattern: str, replacement: str) -> str:
    def replaced(match: "regex.Match[str]") -> str:
        def meaning(piece: re.Match[str]) -> str:
            if not piece.lastgroup:
                raise BadValue(f"the replacement has a lone {piece[0]}. Put a backslash before it")
            if piece.lastgroup == "letter":
                return piece["letter"]
            try:
                return match[int(piece["number"]) if piece["number"] else piece["name"]] or ""
            except IndexError:
                raise BadValue(f"the pattern has no group {piece[0]}") from None

        return (_POSIX_REPLACEMENT if dialect.follows_spec else _JAVA_REPLACEMENT).sub(meaning, replacement)

    compiled = _compiled(pattern, dialect)
    return _in_time(lambda seconds: compiled.sub(replaced, text, timeout=seconds), text)


def find(dialect: Dialect, text: str, pattern: str) -> str | None:
    compiled = _compiled(pattern, dialect)
    found = _in_time(lambda seconds: compiled.search(text, timeout=seconds), text)
    return found[0] if found else None


def split(dialect: Dialect, text: str, pattern: str) -> list[str]:
    """The library's own would also give what each group of the pattern has matched."""
    compiled = _compiled(pattern, dialect)
    pieces_and_groups = _in_time(lambda seconds: compiled.split(text, timeout=seconds), text)
    return pieces_and_groups[:: compiled.groups + 1]


def _in_time(match: Callable[[float], T], text: str) -> T:
    for_its_length = len(text) / _LETTERS_A_SECOND
    with expecting(TimeoutError):
        return match(_FIRST_TRY_SECONDS + for_its_length)
    for seconds in _FURTHER_TRIES_SECONDS:
        with _one_slow_match, expecting(TimeoutError):
            return match(seconds + for_its_length)
    raise BadValue(
        f"its pattern was still being matched after {_FURTHER_TRIES_SECONDS[-1]:g} s. "
        "A repeat inside a repeat, as in (a+)+ or (a|aa)+, can take for ever, so write it without one"
    )


@functools.lru_cache(maxsize=256)
def _compiled(pattern: str, dialect: Dialect) -> "regex.Pattern[str]":
    import regex

    translated = _translated(pattern, dialect)
    try:
        re.compile(translated, re.ASCII)  # refuses what only `regex` knows, which may mean something else to Java
        return regex.compile(translated, regex.ASCII)
    except (re.error, regex.error, OverflowError, RecursionError) as error:
        raise BadValue(f"{pattern!r} is no regular expression: {getattr(error, 'msg', 'it is too large')}") from None


def _translated(pattern: str, dialect: Dialect) -> str:
    pieces = []
    depth = 0  # of square brackets, which Java lets nest
    for piece in _PIECE.finditer(pattern):
        text = piece[0]
        posix_class = piece["posix"] if depth and dialect.has("1.1") else ""
        named = (piece["java"] or posix_class or "").lower()
        if piece["quoted"] is not None:
            text = re.escape(piece["quoted"])
        elif named in _CLASSES:
            text = _CLASSES[named] if depth else f"[{_CLASSES[named]}]"
        elif piece["posix"]:
            text = text[1:-1] if depth else text
        elif text[0] == "[" and depth and dialect.follows_spec:
            if text.endswith("]"):
                depth -= 1
            text = f"\\{text}"
        elif text[0] == "[":
            text = "" if depth else text
            depth += 1
        elif text == "]" and depth:
            text = "" if depth > 1 else text
            depth -= 1
        elif depth:
            text = re.escape(text) if text in "&|~" else text
        elif text == "$" and dialect.follows_spec and "(?m" not in pattern:
            text = "\\Z"
        else:
            text = _IN_PYTHON.get(text, text)
        pieces.append(text)
    return "".join(pieces)
