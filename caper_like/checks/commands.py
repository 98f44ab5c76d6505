"""What is valid bash, but does not do what the WDL's author meant."""

import re
from collections.abc import Iterator

from caper_like.checks.constants import declaration_of
from caper_like.checks.quoting import LITERAL, TEST
from caper_like.checks.rules import Rule, warning
from caper_like.checks.script import Script
from caper_like.reuse.shell_command import Mentions, names_of
from caper_like.wdl.reading.expressions import Apply, Expression, Placeholder
from caper_like.wdl.reading.source import Diagnostic
from caper_like.wdl.types import ANY, PATH_KINDS

_OF_THE_SHELL = names_of("HOME PATH PWD TMPDIR USER LANG SHELL HOSTNAME RANDOM SECONDS IFS UID LD_LIBRARY_PATH")
_USE = r"\$([A-Za-z_]\w*)|\$\{#?([A-Za-z_]\w*+)(?!:?[-=+?])"
"""With a fallback, as in ${name:-x}, the author has allowed for a variable that is not set."""
_ARITHMETIC = r"\$?\(\(((?:[^()]|\([^()]*\))*+)\)\)"
_IN_ARITHMETIC = r"\$\([^()]*\)|\$\{[^{}]*\}|`[^`]*`|(?<![\w$#])([A-Za-z_]\w*)"
"""There, a name needs no $. The first three are passed over."""
_SETTERS = r"coproc|mapfile|readarray|declare|typeset|local|export|getopts|select|let|eval|printf[ \t]+-v"


def unset_variables(script: Script) -> Iterator[Diagnostic]:
    """Those that have the name of one of the task's values."""
    if "$" not in script.text and "((" not in script.text:
        return
    names = {each.name for each in script.task.declarations if not each.is_env and each.name in script.text}
    names -= _OF_THE_SHELL
    if not names:
        return
    uses: dict[str, re.Match[str]] = {}
    for use in re.finditer(_USE, script.text):
        if (use[1] or use[2]) in names and script.quoting[use.start()] != LITERAL:
            uses.setdefault(use[1] or use[2], use)
    for use in _bare_names_in_arithmetic(script):
        if use[1] in names:
            uses.setdefault(use[1], use)
    assigned = Mentions(script.text, {}).assigned if uses else {}
    for name, use in uses.items():
        if name not in assigned and not _may_be_set(name, script.text):
            mark = "$" if script.analysis.source.dialect.is_draft else "~"
            result = "finds it empty" if use[0].startswith("$") else "takes it for 0"
            message = f"The command never sets the shell variable {name}, so bash {result}."
            advice = f"For the WDL's value, write {mark}{{{name}}}."
            yield warning(Rule.UNSET_VARIABLE, script.span_in_wdl(*use.span()), message, advice)


def _bare_names_in_arithmetic(script: Script) -> Iterator[re.Match[str]]:
    for found in re.finditer(_ARITHMETIC, script.text):
        quoting = script.quoting[found.start()]
        is_arithmetic = quoting != LITERAL if found[0].startswith("$") else quoting == TEST
        if is_arithmetic:
            yield from re.compile(_IN_ARITHMETIC).finditer(script.text, *found.span(1))


def _may_be_set(name: str, text: str) -> bool:
    """In a way that `Mentions` does not follow."""
    bare = rf"(?<![\w$-])(?<!\$\{{){name}\b"
    ways = (
        rf"{bare}(?:\[.*\]|\+)=",
        rf"\$\{{{name}:?=",
        rf"\(\(.*{bare} *(?:\+\+|--|(?:[-+*/%&|^]|<<|>>)?=(?!=))",
        rf"\(\(.*(?:\+\+|--) *{name}\b",
        rf"(?<!\$)\{{{name}\}}[<>]",
    )
    is_declared = re.search(rf"\b(?:{_SETTERS})\b.*{bare}", re.sub(_ARITHMETIC, "", text))
    return bool(is_declared) or any(re.search(way, text) for way in ways)


def unquoted_files(script: Script) -> Iterator[tuple[Placeholder, Expression]]:
    """Each placeholder that gives bash the path of a file without quotes, with the file or the array of files."""
    for placeholder, span in script.placeholders:
        files = placeholder.inner
        if isinstance(files, Apply) and files.function == "sep" and len(files.arguments) == 2:
            files = files.arguments[1]
        found = script.analysis.types.get(files, ANY)
        kind = found.parameters[0].kind if found.kind == "Array" else found.kind
        if kind in PATH_KINDS and not _is_written(files, script) and script.is_code(span.start):
            yield placeholder, files


def _is_written(file: Expression, script: Script) -> bool:
    """Then the engine chooses its name. An input may be given another file than its default."""
    declaration = declaration_of(file, script.analysis)
    value = declaration.expression if declaration and not declaration.is_input else file
    return isinstance(value, Apply) and value.function.startswith("write_")
