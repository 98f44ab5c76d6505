"""What a shell command names: files, programs and variables. It is read as bash would split it, and never run."""

import os
import re
from collections.abc import Iterator, Mapping
from enum import Flag, auto

from msgspec import Struct

from caper_like.base import braces
from caper_like.base.lazy import lazy_pattern

_TOKEN = lazy_pattern(
    r"""(?P<blank>[ \t]+|\\\n|\#[^\n]*)
    |(?P<here><<(?!<)-?[ \t]*\\?["']?(?P<end_of_here>[A-Za-z_][\w-]*)["']?)
    |(?P<end>[<>$]\(|[\n;|()`]|&(?!>))
    |(?P<redirection>(?:\d*|&)(?:<<<|>>|[<>])[&|]?)
    |(?P<word>(?:[^\s;|&()<>`'"\\$]++|\$(?!\()|\\[^\n]|'[^']*+'|"(?:[^"\\]++|\\.)*+")++)
    |.""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = lazy_pattern(r"""'([^']*+)'|"((?:[^"\\]++|\\.)*+)"|\\(.)""", re.DOTALL)
_SUBSTITUTION = lazy_pattern(r"\$\(|`")
_ASSIGNMENT = lazy_pattern(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_IN_A_SCRIPT = r"""(?:environ|ENVIRON|getenv|ENV)(?:\.get)?[\[({]\s*["']?"""
_VARIABLE = lazy_pattern(rf"(?:\$\{{?[#!]?(?!ENV\{{)|{_IN_A_SCRIPT})([A-Za-z_]\w*)")
_VARIABLE_IN_A_SCRIPT = lazy_pattern(rf"{_IN_A_SCRIPT}([A-Za-z_]\w*)")
_EXPANSION = lazy_pattern(r"\$(\w+)|\$\{(\w+)(?::?[-=?]([^{}]*))?\}")
_PATH = lazy_pattern(r"(?:(?<![\w./~$}*-])|(?<=file://)|(?<=^-[A-Za-z]))/(?!/)[^\s,:;=|'\"()<>\0]+")
_NAME = lazy_pattern(r"(?<![\w./$+-])[A-Za-z0-9][\w.+-]*+(?![/=])")
_DEEPEST = 3
_LONGEST_VALUE = 4096
_MOST_EXPANSIONS = 500
_RELATIVE = lazy_pattern(r"[\w.*][^\s\0]*")


def names_of(text: str) -> frozenset[str]:
    return frozenset(text.split())


_BEFORE_A_PROGRAM = names_of("! { } if then elif else while until do time exec command export local declare readonly")
_STARTING_OTHERS = names_of("xargs parallel env nice nohup timeout stdbuf srun mpirun which type eval bash sh find")
_OF_THE_TASK = names_of("PWD OLDPWD TMPDIR _")
"""A task has its own values of these, and not launcher's."""
_PRINTING = names_of("echo printf")
_READING = names_of(
    "cat zcat bzcat xzcat grep zgrep head tail wc cut paste join comm diff cmp md5sum sha256sum source ."
)
_WRITING = names_of("tee touch rm rmdir mkdir mktemp truncate flock mv")
_COPYING = names_of("cp rsync ln")
_OVERWRITING = names_of("tee truncate")
_BEFORE_AN_OUTPUT = names_of("-o --out --output")
_IN_PLACE = lazy_pattern(r"(.* )?(-[a-zA-Z]{0,3}i|--in-place)\b.*", re.DOTALL)
INTERPRETER = lazy_pattern(r"(python|perl)[\d.]*|Rscript|ruby|julia|node|(ba|z|da)?sh")


class Use(Flag):
    """What a command does with a path, as far as its words tell."""

    READ = auto()
    PRINTED = auto()
    WRITTEN = auto()
    UNKNOWN = auto()


class SimpleCommand(Struct, frozen=True):
    words: list[str]
    """As they are written."""
    program: str
    arguments: list[str]
    """A here-document counts as one."""
    redirections: list[str]
    ending: str
    """What follows it, such as `;` or a bracket."""


class Mentions:
    def __init__(self, command: str, environment: Mapping[str, str], is_shell: bool = True) -> None:
        self.paths: dict[str, Use] = {}
        """Full paths and patterns, whether or not they exist."""
        self.edited: set[str] = set()
        """Those of them whose content it is seen to change."""
        self.commands: list[SimpleCommand] = []
        self.programs: set[str] = set()
        self.other_words: set[str] = set()
        """Any of these may be a program too, as in a Python script that the command holds."""
        self.variables: set[str] = set()
        """Those that it reads before it sets them."""
        self.assigned: dict[str, str] = {}
        self._environment = environment
        self._folder: str | None = None
        """After a `cd` to a full path."""
        self._read(command, depth=0, is_shell=is_shell)

    def _read(self, text: str, depth: int, is_shell: bool) -> None:
        if not is_shell:
            self.variables.update(set(_VARIABLE_IN_A_SCRIPT.findall(text)) - self.assigned.keys())
        words: list[str] = []
        redirections: list[str] = []
        redirection = ""
        for kind, token in _tokens(text):
            if kind == "word" and redirection:
                self._redirect(redirection, token)
                redirections.append(redirection + token)
            elif kind == "word":
                words.append(token)
            elif kind == "here" and depth < _DEEPEST:
                if is_shell and self.commands:
                    self.commands[-1].arguments.append(_EXPANSION.sub(self._expanded, token))
                self._read(token, depth + 1, is_shell=False)
            elif kind == "end":
                program, arguments = self._simple_command(words, depth, is_shell)
                if is_shell:
                    self.commands.append(SimpleCommand(words, program, arguments, redirections, token))
                words, redirections = [], []
            redirection = token if kind == "redirection" else ""

    def _redirect(self, redirection: str, word: str) -> None:
        use = Use.WRITTEN if ">" in redirection else Use.READ
        if "<<<" in redirection:
            use = Use.UNKNOWN
        self._note_paths(self._in_its_folder(self._value_of(word)), use, is_edited=use is Use.WRITTEN)

    def _simple_command(self, words: list[str], depth: int, is_shell: bool) -> tuple[str, list[str]]:
        """Returns its program and arguments."""
        program = ""
        arguments: list[str] = []
        for word in words:
            value = self._value_of(word)
            self._read_quoted_code(word, program, depth, is_shell)
            if program:
                arguments.append(value)
            elif "=" in word and _ASSIGNMENT.fullmatch(word):
                self._assign(*value.split("=", 1))
            elif word not in _BEFORE_A_PROGRAM and not word.startswith("-"):
                program = value
        if program:
            self._note_call(program, arguments, is_shell)
        return program, arguments

    def _assign(self, name: str, value: str) -> None:
        if name.endswith("PATH") and name not in self.assigned:
            self.variables.discard(name)  # it is only being added to
        self.assigned[name] = value[:_LONGEST_VALUE] if name != "PATH" else value
        if not name.endswith("PATH"):
            self._note_paths(value, Use.PRINTED)
            self.other_words.update(_NAME.findall(value))

    def _note_call(self, program: str, arguments: list[str], is_shell: bool) -> None:
        name = os.path.basename(program)
        if is_shell and not program.startswith("/"):
            self.programs.add(program)
        self.other_words.update(_NAME.findall(program))
        self._note_paths(program, Use.READ if is_shell else Use.UNKNOWN)
        if name == "printenv":
            self.variables.update(set(arguments) - self.assigned.keys())
        elif name == "read":
            self.assigned |= dict.fromkeys(arguments, "\0")
        elif name == "for" and arguments:
            self.assigned[arguments[0]] = _as_braces(arguments[2:])
        elif name in ("cd", "pushd", "popd") and is_shell:
            self._folder = arguments[-1] if arguments and arguments[-1].startswith("/") else None
        operands = sum(not argument.startswith("-") for argument in arguments)
        edits_all = name in _OVERWRITING or _edits_in_place(name, arguments)
        for position, argument in enumerate(arguments):
            use = use_by(name, position, is_a_target=operands > 1 and position == len(arguments) - 1)
            is_output = use is Use.UNKNOWN and position > 0 and arguments[position - 1] in _BEFORE_AN_OUTPUT
            is_edited = is_output or (edits_all and position == len(arguments) - 1)
            path = argument if use is Use.PRINTED or not is_shell else self._in_its_folder(argument)
            self._note_paths(path, use | Use.WRITTEN if is_edited else use, is_edited)
            if name in _STARTING_OTHERS and is_shell:
                self.programs.add(argument)
            elif name not in _PRINTING:
                self.other_words.update(_NAME.findall(argument))

    def _read_quoted_code(self, word: str, program: str, depth: int, is_shell: bool) -> None:
        """Such as `bash -c "..."`, and `"$(...)"`."""
        if depth == _DEEPEST or not ('"' in word or "'" in word):
            return
        for single, double, _ in _QUOTED.findall(word):
            if os.path.basename(program) in _STARTING_OTHERS and " " in single + double:
                self._read(single or double, depth + 1, is_shell)
                continue
            start = _SUBSTITUTION.search(double)
            if start:
                self._read(double[start.start() :], depth + 1, is_shell)

    def _value_of(self, word: str) -> str:
        """Without its quotes, and with the variables that are known. An unknown one becomes a NUL."""
        if word.isalnum():
            return word
        self.variables.update(name for name in _VARIABLE.findall(word) if name not in self.assigned)
        if word.startswith("~/"):
            word = f"$HOME{word[1:]}"
        text = _QUOTED.sub(lambda part: "".join(part.groups("")), word)
        return _EXPANSION.sub(self._expanded, text) if "$" in text else text

    def _expanded(self, variable: re.Match[str]) -> str:
        name = variable[1] or variable[2]
        inherited = None if name in _OF_THE_TASK else self._environment.get(name)
        return self.assigned.get(name, inherited) or variable[3] or "\0"

    def _in_its_folder(self, word: str) -> str:
        return f"{self._folder}/{word}" if self._folder and _RELATIVE.fullmatch(word) else word

    def _note_paths(self, text: str, use: Use, is_edited: bool = False) -> None:
        found = paths_among(text)
        for path in found:
            self.paths[path] = self.paths.get(path, use) | use
        if is_edited:
            self.edited |= found


def _edits_in_place(program: str, arguments: list[str]) -> bool:
    return program in ("sed", "perl") and bool(_IN_PLACE.fullmatch(" ".join(arguments[:4])))


def paths_among(text: str) -> set[str]:
    """The full paths in a word's value."""
    if "/" not in text:
        return set()
    words = braces.expanded(text, _MOST_EXPANSIONS) if "{" in text and len(text) < _LONGEST_VALUE else None
    return {path for word in words or [text] for path in _paths_in(word)}


def _paths_in(text: str) -> Iterator[str]:
    yield from (match[0] for match in _PATH.finditer(text) if not _touches_an_unknown(match))
    whole = text.partition("=")[2] if text.startswith("-") else text
    if whole.startswith("/") and not set(whole) & set("\0\n"):
        yield whole  # it may hold spaces


def _as_braces(values: list[str]) -> str:
    """All the values of a loop's variable, as one word."""
    word = values[0] if len(values) == 1 else f"{{{','.join(values)}}}"
    return word if values and len(word) < _LONGEST_VALUE else "\0"


def _touches_an_unknown(path: re.Match[str]) -> bool:
    return "\0" in path.string[max(path.start() - 1, 0) : path.end() + 1]


def use_by(program: str, position: int, is_a_target: bool) -> Use:
    if program in _COPYING:
        return Use.WRITTEN if is_a_target else Use.READ
    if program in _PRINTING:
        return Use.PRINTED
    if program in _READING or (position == 0 and INTERPRETER.fullmatch(program)):
        return Use.READ
    return Use.WRITTEN if program in _WRITING else Use.UNKNOWN


def _tokens(text: str) -> Iterator[tuple[str, str]]:
    """The body of a here-document comes as one token, after the end of its line."""
    position = 0
    ends_of_heres: list[str] = []
    while position < len(text):
        token = _TOKEN.match(text, position)
        assert token
        position = token.end()
        if token["here"]:
            ends_of_heres.append(token["end_of_here"])
        elif token.lastgroup not in (None, "blank"):
            yield str(token.lastgroup), token[0]
        while token[0] == "\n" and ends_of_heres:
            end = re.compile(rf"^[ \t]*{ends_of_heres.pop(0)}[ \t]*$|\Z", re.MULTILINE).search(text, position)
            assert end
            yield "here", text[position : end.start()]
            position = end.end()
    yield "end", ""
