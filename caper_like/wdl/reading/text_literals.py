"""The escapes and indents of strings and commands."""

import re

from caper_like.base.lazy import lazy_pattern
from caper_like.wdl.dialects import Dialect
from caper_like.wdl.reading.expressions import Placeholder

Parts = list[str | Placeholder]

_ESCAPE = lazy_pattern(
    r"\\(?:([0-7]{3})|x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U(00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})|(.))"
)
_LETTERS = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}
_PLACEHOLDER_MARK = "\0"
"""Stands for a placeholder while lines are worked on."""


def unescape(text: str, dialect: Dialect) -> str:
    def meaning(escape: re.Match[str]) -> str:
        octal, *hexadecimal, letter = escape.groups()
        if not letter:
            return chr(int(octal, 8) if octal else int(next(filter(None, hexadecimal)), 16))
        if dialect.follows_spec and letter not in "ntr\\'\"~$>":
            return escape[0]
        return _LETTERS.get(letter, letter)

    if "\\" not in text:
        return text
    # A character may be written as the two halves of a surrogate pair.
    return _ESCAPE.sub(meaning, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def multi_line_string(parts: Parts, dialect: Dialect) -> Parts:
    text = re.sub(r"(\\\\)|\\\n[ \t]*", r"\1", _joined(parts))
    return [unescape(part, dialect) if isinstance(part, str) else part for part in _split(_dedented(text), parts)]


def command(parts: Parts, dialect: Dialect) -> Parts:
    text = _joined(parts)
    if dialect.follows_spec:
        text = _dedented(text.replace("\\>>>", ">>>"))
    elif not dialect.is_draft:
        lines = re.sub(r"\A([ \t]*\n)+", "", text).rstrip(" \t\n").split("\n")
        text = _without_indent(lines, min(map(_indent, lines)))  # so an empty line keeps the indent, as in Cromwell
    return _split(text, parts)


def normalized(command: str) -> str:
    """What Cromwell does to a command once its placeholders are filled in."""
    return _without_common_indent(re.split(r"\r?\n", command.lstrip("\r\n").rstrip("\r\n \t")))


def _dedented(text: str) -> str:
    text = re.sub(r"\A[ \t]*\n?", "", text)
    text = text.rstrip(" \t").removesuffix("\n")
    return _without_common_indent(text.split("\n"))


def _without_common_indent(lines: list[str]) -> str:
    return _without_indent(lines, min((_indent(line) for line in lines if line.strip(" \t")), default=0))


def _without_indent(lines: list[str], width: int) -> str:
    return "\n".join(line[width:] for line in lines)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


def _joined(parts: Parts) -> str:
    return "".join(part if isinstance(part, str) else _PLACEHOLDER_MARK for part in parts)


def _split(text: str, original: Parts) -> Parts:
    first, *rest = text.split(_PLACEHOLDER_MARK)
    parts: Parts = [first]
    for placeholder, following in zip((each for each in original if not isinstance(each, str)), rest, strict=True):
        parts += [placeholder, following]
    return [part for part in parts if part != ""]
