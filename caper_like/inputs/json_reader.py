"""JSON inputs, with the usual slips of a file that was typed: comments, trailing commas and single quotes."""

import re
from typing import Any

import pyjson5

from caper_like.base.errors import Place, Problem, Refused, excerpt_of
from caper_like.base.lazy import lazy_pattern
from caper_like.base.urls import redact
from caper_like.inputs.values import (
    DEEPEST,
    MOST_PROBLEMS,
    InputDocument,
    curly_quotes,
    has_curly_quotes,
    note_key,
    too_deep,
)

_JSON_TOKEN = lazy_pattern(
    r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|(?:\#|//)[^\n]*|/\*.*?(?:\*/|\Z)|["'][^\n]*|[^\s"'{}\[\]:,#/]+|[{}\[\],]""",
    re.DOTALL,
)
_PLAIN_ITEMS = lazy_pattern(r"""(?:(?:[-\w.+]++|"[^"\\\n,]*+") *+, *+)++""", re.ASCII)
_UNKNOWN_ESCAPE = lazy_pattern(r"""(?<!\\)(?:\\\\)*(\\[^"'\\/bfnrtu\n])""")


def parse_json(text: str, document: InputDocument) -> Any:
    try:
        return pyjson5.decode(_scan(text, document), maxdepth=DEEPEST + 1)
    except pyjson5.Json5DecoderException as error:
        complaint = error.message or ""
        near = re.search(r"near (\d+)", complaint)
        place, excerpt = _locate(text, max(int(near[1]) - 1, 0) if near else len(text), document.name)
        unclosed = re.match(r"Unclosed b?'(\w+)'", complaint)
        if unclosed:
            message = f"This {unclosed[1]} is never closed."
            advice = "Add its closing quote or bracket."
        elif "comma" in complaint:
            message = "A comma or closing bracket is missing before this."
            advice = "Add it, or put the value in quotes."
        else:
            message = "This is not valid JSON."
            advice = "Put text in quotes, and write true, false and null in lower case."
        raise Refused(message, advice, place, excerpt) from None


def _scan(text: str, document: InputDocument) -> str:
    """Note each value's line and what the parser would pass in silence. Returns the text less its # comments."""
    path: list[str | int] = []
    kept: list[str] = []
    line = 1
    position = counted = kept_until = 0
    wants_key = False
    while match := _JSON_TOKEN.search(text, position):
        token = match[0]
        start, position = match.span()
        line += text.count("\n", counted, start)
        counted = start
        if token[0] == "#":
            kept += [text[kept_until:start], " " * len(token)]
            kept_until = match.end()
        elif token in "}]":
            del path[-1:]
        elif token == "," and path:
            wants_key = isinstance(path[-1], str)
            path[-1] = "" if isinstance(path[-1], str) else path[-1] + 1
        elif token[0] != "/":
            _check_token(token, start, text, document)
            if wants_key and path:
                path[-1] = token[1:-1] if token[0] in "\"'" else token
                note_key(document, tuple(path), line)
            elif path and isinstance(path[-1], int):
                index = path[-1]
                document.note_item(tuple(path[:-1]), index, line)
                plain = _PLAIN_ITEMS.match(text, start)
                if plain:  # a long list on one line is passed over at once
                    position = plain.end()
                    path[-1] = index + text.count(",", start, position)
            wants_key = token == "{"
            if token in "{[":
                path.append("" if wants_key else 0)
                if len(path) > DEEPEST:
                    raise too_deep(Place(document.name, line))
    return "".join([*kept, text[kept_until:]])


def _check_token(token: str, start: int, text: str, document: InputDocument) -> None:
    """For curly quotes, and for an unknown escape, whose backslash JSON5 would drop."""
    is_unclosed = token[0] == '"' and token[-1] != '"'
    if has_curly_quotes(token) or (is_unclosed and has_curly_quotes(token.rstrip(" ,]}"))):
        raise curly_quotes(*_locate(text, start, document.name))
    escape = _UNKNOWN_ESCAPE.search(token) if "\\" in token else None
    if escape and len(document.problems) < MOST_PROBLEMS:
        where = _locate(text, start + escape.start(1), document.name)
        document.problems.append(Problem(f"{escape[1]} is no JSON escape.", "Write a backslash as \\\\.", *where))


def _locate(text: str, offset: int, name: str) -> tuple[Place, str]:
    line = text.count("\n", 0, offset) + 1
    column = offset - text.rfind("\n", 0, offset)
    return Place(name, line, column), redact(excerpt_of(text, line, column))
