"""Reading an inputs, options or labels file as people type it: JSON with its usual slips, or YAML."""

import re
from typing import Any, NamedTuple

import pyjson5

from caper_like.base.errors import Place, Problem, Refused, excerpt_of
from caper_like.base.files import decode_text
from caper_like.base.urls import redact

LARGEST = 64 * 2**20
DEEPEST = 64

KeyPath = tuple[str | int, ...]

_STARTS_AS_JSON = re.compile(r"(?:\s|#[^\n]*+)*+[{\[/]")
_JSON_TOKEN = re.compile(
    r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|(?:\#|//)[^\n]*|/\*.*?(?:\*/|\Z)|["'][^\n]*|[^\s"'{}\[\]:,#/]+|[{}\[\],]""",
    re.DOTALL,
)
_UNKNOWN_ESCAPE = re.compile(r"""(?<!\\)(?:\\\\)*(\\[^"'\\/bfnrtu\n])""")
_CURLY_QUOTES = "\u2018\u2019\u201c\u201d"


class Untyped(str):
    """Text typed without quotes, in YAML or on the command line. The type that it is wanted as decides its value."""

    def guess(self) -> Any:
        if self.lower() in ("true", "false"):
            return self.lower() == "true"
        return pyjson5.decode(self) if re.fullmatch(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?", self) else str(self)


class Document(NamedTuple):
    name: str
    values: dict[str, Any]
    lines: dict[KeyPath, int]
    problems: list[Problem]
    """Mistakes that still leave the values readable."""

    def place(self, path: KeyPath = ()) -> Place:
        return Place(
            self.name, next((self.lines[path[:n]] for n in range(len(path), 0, -1) if path[:n] in self.lines), None)
        )


def settle(value: Any) -> Any:
    """`value` with each Untyped replaced by its most likely meaning."""
    if isinstance(value, dict):
        return {key: settle(item) for key, item in value.items()}
    if isinstance(value, list):
        return [settle(item) for item in value]
    return value.guess() if isinstance(value, Untyped) else value


def parse(data: bytes, name: str) -> Document:
    """The content decides the format, so the file may have any name. Keys that start with # are comments."""
    if len(data) > LARGEST:
        raise Refused("This file is larger than 64 MiB.", "Pass long lists in a file of their own.", Place(name))
    text = decode_text(data, name)
    document = Document(name, {}, {}, [])
    if _STARTS_AS_JSON.match(text):
        values = parse_json(text, document)
    else:
        from caper_like.wdl.yaml_reader import parse_yaml

        values = parse_yaml(text, document)
    if not isinstance(values, dict | None):
        advice = 'Write it as {"workflow.input": value, ...}, or as YAML lines like `input: value`.'
        raise Refused("This file does not hold names with values.", advice, Place(name, 1))
    document.values.update((key, value) for key, value in (values or {}).items() if not key.startswith("#"))
    return document


def too_deep(place: Place) -> Refused:
    return Refused(f"Values are nested more than {DEEPEST} deep.", "Flatten them.", place)


def note_key(document: Document, path: KeyPath, line: int) -> None:
    if path in document.lines and not str(path[-1]).startswith("#"):
        message = f"{path[-1]} is given twice, here and on line {document.lines[path]}."
        document.problems.append(Problem(message, "Keep one of the two.", Place(document.name, line)))
    document.lines[path] = line


def curly_quotes(place: Place, excerpt: str = "") -> Refused:
    advice = 'Replace them with plain quotes ("). Word processors and e-mail put them in.'
    return Refused("There are curly quotes here.", advice, place, excerpt)


def has_curly_quotes(token: str) -> bool:
    return token[0] in _CURLY_QUOTES or token[-1] in _CURLY_QUOTES


def parse_json(text: str, document: Document) -> Any:
    try:
        return pyjson5.decode(_survey(text, document), maxdepth=DEEPEST + 1)
    except pyjson5.Json5DecoderException as error:
        complaint = error.message or ""
        near = re.search(r"near (\d+)", complaint)
        place, excerpt = _locate(text, max(int(near[1]) - 1, 0) if near else len(text), document.name)
        if unclosed := re.match(r"Unclosed b?'(\w+)'", complaint):
            message, advice = f"This {unclosed[1]} is never closed.", "Add its closing quote or bracket."
        elif "comma" in complaint:
            message, advice = (
                "A comma or closing bracket is missing before this.",
                "Add it, or put the value in quotes.",
            )
        else:
            message, advice = (
                "This is not valid JSON.",
                "Put text in quotes, and write true, false and null in lower case.",
            )
        raise Refused(message, advice, place, excerpt) from None


def _survey(text: str, document: Document) -> str:
    """Note each value's line and what the parser would pass in silence. Returns the text less its # comments."""
    path: list[str | int] = []
    kept: list[str] = []
    line, counted, kept_until, wants_key = 1, 0, 0, False
    for match in _JSON_TOKEN.finditer(text):
        token, start = match[0], match.start()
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
            if has_curly_quotes(token) or (token[0] == '"' != token[-1] and has_curly_quotes(token.rstrip(" ,]}"))):
                raise curly_quotes(*_locate(text, start, document.name))
            if "\\" in token and (escape := _UNKNOWN_ESCAPE.search(token)):  # JSON5 would drop the backslash
                where = _locate(text, start + escape.start(1), document.name)
                document.problems.append(
                    Problem(f"{escape[1]} is no JSON escape.", "Write a backslash as \\\\.", *where)
                )
            if wants_key and path:
                path[-1] = token[1:-1] if token[0] in "\"'" else token
                note_key(document, tuple(path), line)
            elif path and isinstance(path[-1], int):
                document.lines[tuple(path)] = line
            wants_key = token == "{"
            if token in "{[":
                path.append("" if wants_key else 0)
                if len(path) > DEEPEST:
                    raise too_deep(Place(document.name, line))
    return "".join([*kept, text[kept_until:]])


def _locate(text: str, offset: int, name: str) -> tuple[Place, str]:
    line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
    return Place(name, line, column), redact(excerpt_of(text, line, column))
