"""Finding the few places in a WDL that we rewrite, without parsing it.

This works on documents that have syntax errors.
"""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from caper_like.wdl.dialects import DRAFT_2

_VERSION = re.compile(r"(?:\s|#[^\n]*+)*+(version[ \t]+([\w.-]+)[^\n]*)")
_TOKEN = re.compile(r"""#[^\n]*|[A-Za-z_][\w.]*|<<<|["'{}:]""")
_ALIAS = re.compile(r"\s*as\b")
_IN_TEXT = {
    '"': re.compile(r'\\.|[~$]\{|["\n]', re.DOTALL),
    "'": re.compile(r"\\.|[~$]\{|['\n]", re.DOTALL),
    "{": re.compile(r"[~$]\{|\}"),
    "<<<": re.compile(r">>>"),
}
_DEEPEST_PLACEHOLDER = 64


class Span(NamedTuple):
    start: int
    end: int
    text: str


class Import(NamedTuple):
    literal: Span
    has_alias: bool
    start: int

    @property
    def target(self) -> str:
        return self.literal.text[1:-1]


class Outline(NamedTuple):
    version: str
    version_line: Span | None
    imports: list[Import]
    runtime_sections: list[list[Span]]
    """The keys of each."""
    workflow: str
    tasks: list[str]

    @property
    def runtime_keys(self) -> list[Span]:
        return [key for keys in self.runtime_sections for key in keys]


def outline(source: str) -> Outline:
    imports, sections, workflow, tasks = [], list[list[Span]](), "", []
    blocks: list[str] = []  # the word before each open brace
    previous = Span(0, 0, "")
    for token in _tokens(source):
        if token.text == "{":
            blocks.append(previous.text)
            if blocks[1:] == ["runtime"]:
                sections.append([])
        elif token.text == "}":
            del blocks[-1:]
        elif token.text == ":" and blocks[1:] == ["runtime"]:
            sections[-1].append(previous)
        elif token.text[0] in "\"'" and previous.text == "import" and not blocks:
            imports.append(Import(token, _ALIAS.match(source, token.end) is not None, previous.start))
        elif previous.text == "workflow" and not blocks:
            workflow = token.text
        elif previous.text == "task" and not blocks:
            tasks.append(token.text)
        previous = token
    if version := _VERSION.match(source):
        return Outline(version[2], Span(*version.span(1), version[1]), imports, sections, workflow, tasks)
    return Outline(DRAFT_2, None, imports, sections, workflow, tasks)


class TaskOutline(NamedTuple):
    name: Span
    closing_brace: Span
    runtime_brace: Span | None
    runtime_keys: list[Span]


def task_at(source: str, position: int) -> TaskOutline:
    """Of a task without syntax errors."""
    tokens, keys, runtime, blocks = _tokens(source, position), [], None, list[str]()
    _, name = next(tokens), (previous := next(tokens))
    for token in tokens:
        if token.text == "{":
            blocks.append(previous.text)
            runtime = token if blocks[1:] == ["runtime"] else runtime
        elif token.text == "}" and blocks.pop() and not blocks:
            break
        elif token.text == ":" and blocks[1:] == ["runtime"]:
            keys.append(previous)
        previous = token
    return TaskOutline(name, token, runtime, keys)


def callee_at(source: str, position: int) -> tuple[Span, bool]:
    """What the call that begins here calls, and whether it has an alias."""
    _, target, following = itertools.islice(_tokens(source, position), 3)
    return target, following.text == "as"


def rewrite(source: str, edits: list[tuple[Span, str]]) -> str:
    pieces, position = [], 0
    for span, replacement in sorted(edits):
        pieces += [source[position : span.start], replacement]
        position = span.end
    return "".join([*pieces, source[position:]])


def _tokens(source: str, position: int = 0, depth: int = 0) -> Iterator[Span]:
    """Words, braces, colons and whole strings. Comments and command sections are passed over."""
    previous = ""
    while match := _TOKEN.search(source, position):
        text, position = match[0], match.end()
        if text in "\"'":
            position = _end_of_text(source, position, text, depth)
            yield Span(match.start(), position, source[match.start() : position])
        elif text == "<<<" or (text == "{" and previous == "command"):
            position = _end_of_text(source, position, text, depth)
        elif text[0] == "#":
            continue
        else:
            yield Span(match.start(), position, text)
        previous = text


def _end_of_text(source: str, position: int, opening: str, depth: int) -> int:
    while match := _IN_TEXT[opening].search(source, position):
        position = match.end()
        if match[0] in ("~{", "${"):
            if depth < _DEEPEST_PLACEHOLDER:
                position = _end_of_placeholder(source, position, depth + 1)
        elif match[0][0] != "\\":
            return position
    return len(source)


def _end_of_placeholder(source: str, position: int, depth: int) -> int:
    open_braces = 1
    for token in _tokens(source, position, depth):
        open_braces += (token.text == "{") - (token.text == "}")
        if not open_braces:
            return token.end
    return len(source)
