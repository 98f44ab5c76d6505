"""Asking this machine's bash whether it can parse a command. With -n, it runs no part of it."""

import functools
import re
import shutil
import tempfile
from typing import NamedTuple

from caper_like.base.commands import Reply, call
from caper_like.base.errors import Unavailable
from caper_like.jobs.job_variables import task_shell

_NEWER_SYNTAX = {
    (4, 0): r"\|&|&>>|;&|\bcoproc\b|[$<>]\(",  # 3.2 also misreads `case` and comments in a substitution
    (4, 1): r"[@?*+!]\(.*\]\]",
    (4, 2): r"\s-v\s.*\]\]",
    (4, 3): r"\s-R\s.*\]\]",
    (5, 3): r"\$\{[\s|]",
}


class BashSyntaxError(NamedTuple):
    line: int
    """Past the command's last if bash came to its end."""
    words: str


def parse_error_in(command: str) -> BashSyntaxError | None:
    """Raises Unavailable or OSError if bash cannot be asked.

    The command is in a subshell, as in the script of either engine. So bash parses all of it before it runs any,
    and `shopt -s extglob` comes too late.
    """
    with tempfile.NamedTemporaryFile(prefix="launcher-") as file:
        file.write(f"(:\n{command}\n\n)\n".encode(errors="replace"))
        file.flush()
        reply = _ask("-n", file.name)
    lines = re.findall(r"^.*?line (\d+): (.*)", reply.err, re.M)
    said = [BashSyntaxError(int(line) - 1, words) for line, words in lines]
    if all(each.words.startswith("warning:") for each in said):  # after an error in [[ ]], the exit code can be 0
        if reply.ok:
            return None
        raise Unavailable(f"bash gave no verdict: {reply.words[:200]}")
    for each in (each for each in said if each.line > command.count("\n") + 1):  # `END)` gets this warning too
        here = re.search(r"here-document at line (\d+) delimited by end-of-file", each.words)
        if here:
            return BashSyntaxError(int(here[1]) - 1, each.words)
    return next(each for each in said if not each.words.startswith("warning:"))


def is_too_old_for(command: str) -> bool:
    """A container may have a newer bash."""
    return any(re.search(syntax, command) and version() < since for since, syntax in _NEWER_SYNTAX.items())


@functools.cache
def version() -> tuple[int, int]:
    number = re.search(r"(\d+)\.(\d+)", _ask("--version").out)
    return (int(number[1]), int(number[2])) if number else (0, 0)


def _ask(*arguments: str) -> Reply:
    """None of the user's variables, since some name files that bash reads as it starts."""
    return call([shutil.which(task_shell()) or task_shell(), *arguments], timeout=60, env={"LC_ALL": "C"})
