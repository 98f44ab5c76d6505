"""What the scripts that a command calls do with the files that it gives them.

A refused write shows only in a log. A script that hides its errors would go on with the unedited file.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from typing import NamedTuple

from caper_like.base.debug_log import ignoring
from caper_like.base.files import ABSENT
from caper_like.jobs.protection.editing import commands_of, editable_arguments, silenced_paths
from caper_like.reuse.shell_command import INTERPRETER, SimpleCommand, paths_among

_LARGEST_SCRIPT = 2**20
_ANY = "/any-argument"
_SHELL_SCRIPT = re.compile(r".*\.(ba)?sh")
_FOR_A_SHELL = re.compile(r"#!.*\b(ba|da|z)?sh\b")
_OTHER_SCRIPT = re.compile(r".*\.(py|r|pl|rb|jl)", re.IGNORECASE)
_ONE_ARGUMENT = re.compile(r"\$(\{?)([1-9]|OPTARG)")
_ALL_ARGUMENTS = re.compile(r'"?\$(?:[@*]|\{[@*]\})"?')
_MOVES_ITS_ARGUMENTS = re.compile(r"\b(shift|getopts)\b")
_OPENS_FOR_AN_UPDATE = re.compile(
    r"""(?:open|File|Dataset|memmap)\((?![^,\n]*(?i:log|out))[^\n]*["'](?:r[bt]?\+[bt]?|a[bt+]*|update|\+<|>>)["']"""
    r"""|open\b[^\n]*["']\+<|backed\s*=\s*["']r\+|O_RDWR|fileinput[^\n]*inplace"""
    r"|sqlite3\.connect|dbConnect|append\s*=\s*T(RUE)?\b|h5write"
)
_OPENED = re.compile(r"""\bopen\(([^,()\n]+)(?:,\s*(?:mode=)?["'](\w))?""")
_CATCHES_ERRORS = re.compile(
    r"\bexcept\b[^\n:]*:(?!\s*(raise|sys\.exit))|\bsuppress\(|\btry(Catch)?\(|\b(rescue|catch)\b|\beval\s*\{"
    r"""|^\s*(if\s*\(\s*)?open\b(?![^;]*\bdie\b)[^;\n]*["'](\+<|>>)""",  # Perl goes on unless it is told to die
    re.MULTILINE,
)


class _ScriptCall(NamedTuple):
    code: str
    is_for_a_shell: bool
    arguments: list[str]


class CalledScripts:
    def __init__(self, command: str, search_path: str) -> None:
        """`search_path` is where its programs are found, as far as this machine can see."""
        self._search_path = search_path
        self._calls = [call for each in commands_of(command) for call in self._calls_by(each)]

    def shell_texts(self) -> list[str]:
        """Each as if the command held it, with its arguments in place."""
        calls = (call for call in self._calls if call.is_for_a_shell)
        return [_with_arguments(call.code, call.arguments) for call in calls]

    def edited_unseen(self) -> set[str]:
        """Besides what `shell_texts` shows."""
        paths: set[str] = set()
        for call in self._calls:
            given = {path for argument in call.arguments for path in paths_among(argument)}
            if not call.is_for_a_shell:
                if _hides_a_failed_update(call.code):
                    paths |= given
            elif _MOVES_ITS_ARGUMENTS.search(call.code):
                # Any argument may then stand anywhere.
                code = _with_arguments(call.code, [_ANY] * 9, _ANY)
                if _ANY in silenced_paths(code):
                    paths |= given
        return paths

    def _calls_by(self, command: SimpleCommand) -> Iterator[_ScriptCall]:
        name = os.path.basename(command.program)
        may_edit = name in ("source", ".") or editable_arguments(command)
        if not may_edit or not any("/" in argument for argument in command.arguments):
            return
        if INTERPRETER.fullmatch(name):  # its code may stand in the command
            yield _ScriptCall("\n".join(command.arguments), False, command.arguments)
        words = [self._file_of(command.program), *command.arguments]
        for position, word in enumerate(words):
            is_a_script = position == 0 or _SHELL_SCRIPT.fullmatch(word) or _OTHER_SCRIPT.fullmatch(word)
            code = _code_in(word) if is_a_script and word.startswith("/") else ""
            if code:
                is_for_a_shell = bool(_SHELL_SCRIPT.fullmatch(word) or _FOR_A_SHELL.match(code))
                yield _ScriptCall(code, is_for_a_shell, words[position + 1 :])

    def _file_of(self, program: str) -> str:
        if "/" in program or "\0" in program or not self._search_path:
            return program
        return shutil.which(program, path=self._search_path) or ""


def _code_in(path: str) -> str:
    """Empty for a compiled program."""
    with ignoring(*ABSENT, PermissionError, ValueError):
        if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_SCRIPT:
            with open(path, "rb") as stream:
                start = stream.read(4096)
                return "" if b"\0" in start else os.fsdecode(start + stream.read())
    return ""


def _with_arguments(code: str, arguments: list[str], option_value: str = "") -> str:
    values = {str(number): each for number, each in enumerate(arguments[:9], 1)} | {"OPTARG": option_value}
    assignments = "".join(f"argument_{name}={shlex.quote(value)}\n" for name, value in values.items())
    code = _ONE_ARGUMENT.sub(r"$\1argument_\2", code)
    return assignments + _ALL_ARGUMENTS.sub(lambda _: shlex.join(arguments), code)


def _hides_a_failed_update(code: str) -> bool:
    modes = _OPENED.findall(code)
    written = {file for file, mode in modes if mode == "w"}
    rewrites_what_it_reads = any(file in written for file, mode in modes if mode in ("", "r"))
    return bool((rewrites_what_it_reads or _OPENS_FOR_AN_UPDATE.search(code)) and _CATCHES_ERRORS.search(code))
