"""Commands that are not valid bash. It is an error only where no value of a placeholder could make it valid.

`bash -n` reads the command in a subshell, as the engines' scripts have it. If bash objects, the texts that the WDL
spells out for the placeholders are tried. The finding is an error only if no placeholder of free text comes before the
place where bash gave up. `planning/wdl_checks.py` refuses it only in a call that is sure to be made.
"""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from caper_like.base.lazy import lazy_pattern
from caper_like.checks import bash
from caper_like.checks.quoting import SUBSTITUTED
from caper_like.checks.rules import Rule
from caper_like.checks.script import Script
from caper_like.wdl.reading.source import Diagnostic, Severity, Span

_CLOSING = {"if": "fi", "do": "done", "case": "esac", "{": "}"}
_KEYWORD = (
    r"(?m)(?:^|(?<=[;&|()])|(?<=\bthen)|(?<=\belse)|(?<=\bdo))[ \t]*+(if|fi|do|done|case|esac|[{}])(?![^\s;&|)<>])"
)
_BEFORE_A_COMMAND = lazy_pattern(r"(?:^|(?<!\\)\n|[;&|()])[ \t]*\Z")
_ENDLESS = lazy_pattern(r"here-document.*\(wanted `(.*)'\)")
_NUMBER_OR_BOOLEAN = lazy_pattern(r"-?\d[\d.]*|true|false")


class _Mistake(NamedTuple):
    span: Span
    what: str
    advice: str


def parse_errors_in(scripts: Iterable[Script]) -> dict[Script, bash.BashSyntaxError]:
    """Raises Unavailable or OSError if bash cannot be asked."""
    found = {script: bash.parse_error_in(script.text) for script in scripts}
    return {script: complaint for script, complaint in found.items() if complaint}


def mistakes_among(complaints: Mapping[Script, bash.BashSyntaxError]) -> dict[Script, Diagnostic]:
    """Without those that are the fault of a stand-in, or of this machine's bash."""
    found = {script: _judged(script, complaint) for script, complaint in complaints.items()}
    return {script: diagnostic for script, diagnostic in found.items() if diagnostic}


def _judged(script: Script, complaint: bash.BashSyntaxError) -> Diagnostic | None:
    if bash.is_too_old_for(script.text) or _may_end_its_here_document(script, complaint):
        return None
    is_at_the_end = complaint.line > script.line_count or bool(re.search("EOF|end.of.file", complaint.words))
    line = script.line(script.line_count if is_at_the_end else complaint.line)
    free = [span for each, span in script.placeholders if span.start < line.end and script.is_free(each)]
    if free and "conditional" in complaint.words and free[-1].start >= line.start:
        return None  # it may be the test's operator
    if free and not all(map(bash.parse_error_in, {*script.other_texts()} - {script.text})):
        return None
    # Before 5.2, bash parses a substitution only when it comes to run it, and goes on if that fails.
    blamed = script.line(complaint.line)
    may_be_passed = complaint.line <= script.line_count and SUBSTITUTED in script.quoting[blamed.start : blamed.end]
    span, what, advice = _explained(complaint, script, is_at_the_end)
    if is_at_the_end and _unpaired(script):  # an argument does not end a block
        free = [each for each in free if _BEFORE_A_COMMAND.search(script.text[max(0, each.start - 200) : each.start])]
    unless = ", unless a placeholder makes up for it" if free else ""
    message = f"The command of {script.task.name} is not valid bash{unless}: {what}."
    severity: Severity = "warning" if free or may_be_passed else "error"
    return Diagnostic(Rule.BASH_SYNTAX.value, severity, script.span_in_wdl(*span), message, advice)


def _may_end_its_here_document(script: Script, complaint: bash.BashSyntaxError) -> bool:
    """With another number or Boolean than the stand-in, in the marker or in the line that is to match it."""
    here = _ENDLESS.search(complaint.words)
    if not here:
        return False
    start = script.text.find(here[1], *script.line(complaint.line))
    marker_varies = start >= 0 and script.has_placeholder(start, start + len(here[1]))
    marker = _NUMBER_OR_BOOLEAN.sub("1", here[1])
    for line in map(script.line, range(complaint.line + 1, script.line_count + 1)):
        text = script.text[line.start : line.end].lstrip("\t")
        if _NUMBER_OR_BOOLEAN.sub("1", text) == marker and (marker_varies or script.has_placeholder(*line)):
            return True
    return False


def _explained(complaint: bash.BashSyntaxError, script: Script, is_at_the_end: bool) -> _Mistake:
    line = script.line(complaint.line)
    here = _ENDLESS.search(complaint.words)
    if here:
        advice = (
            f"End it with a line that has only {here[1]}, with no space after it. No other line may be indented less."
        )
        return _Mistake(line, "this here-document never ends", advice)
    pair = re.search(r"looking for matching `(.+)'", complaint.words)
    if pair:
        advice = "Add it. The one that is missing may be on an earlier line."
        return _Mistake(line, f"a closing {pair[1]} is missing", advice)
    token = re.search(r"unexpected token `(.+)'", complaint.words)
    if token and token[1] == "(" and re.search(r"[@?*+!]\(", script.text[line.start : line.end]):
        advice = (
            "bash reads the whole command before it runs `shopt -s extglob`. Keep the pattern in a variable, as in: "
            "shopt -s extglob; pattern='!(a).txt'; ls $pattern"
        )
        return _Mistake(line, "an extended pattern such as !(a) cannot stand here", advice)
    is_about_a_block = is_at_the_end or (token and token[1] in _CLOSING.values())
    mistake = _unpaired(script) if is_about_a_block else None
    if mistake:
        return mistake
    if is_at_the_end:
        advice = "Look for a missing `)`, `then` or `do`, or for a `|` or `&&` with nothing after it."
        return _Mistake(script.line(script.line_count), "it ends too early", advice)
    advice = "Correct this line, or the one before it. Put quotes around text that has ( ) ; & < > or |."
    if token and token[1] in ("then", "else", "elif", "do", *_CLOSING.values()):
        advice = "Look above it for a missing `then`, `do` or `;`, or for a block with no command in it."
    return _Mistake(line, f"bash does not expect `{token[1]}` here" if token else complaint.words, advice)


def _unpaired(script: Script) -> _Mistake | None:
    """bash names only the line where it gave up. Of nested blocks, the indents tell which one lacks its end."""
    text = script.text
    opened = list[re.Match[str]]()

    def indent(keyword: re.Match[str]) -> int:
        before = text[text.rfind("\n", 0, keyword.start(1)) + 1 : keyword.start(1)]
        return len(before) - len(before.lstrip())

    suspect = None
    for keyword in (each for each in re.finditer(_KEYWORD, text) if script.is_code(each.start(1))):
        if keyword[1] in _CLOSING:
            opened.append(keyword)
        elif not any(_CLOSING[each[1]] == keyword[1] for each in opened):
            return None
        elif _CLOSING[opened[-1][1]] != keyword[1]:
            break
        else:
            last = opened.pop()
            if not suspect and opened and indent(opened[-1]) == indent(keyword) < indent(last):
                suspect = last
    if not opened:
        return None
    blamed = suspect if suspect and suspect[1] == opened[-1][1] else opened[-1]
    closing = _CLOSING[blamed[1]]
    return _Mistake(Span(*blamed.span(1)), f"this `{blamed[1]}` has no `{closing}`", f"End its block with `{closing}`.")
