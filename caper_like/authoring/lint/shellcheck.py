"""ShellCheck's findings, at their places in the WDL. It is started once for many commands.

A finding that touches the stand-in for a placeholder is dropped.
"""

import os
import shutil
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from caper_like.base.commands import call
from caper_like.base.errors import Unavailable
from caper_like.checks.miniwdl import GET_THE_EXTRA
from caper_like.checks.rules import Rule, warning
from caper_like.checks.script import Script
from caper_like.wdl.reading.source import Diagnostic

_AT_A_TIME = 200
_SECONDS = 600
_LEFT_OUT = (
    *(1009, 1072, 1073),  # it could not parse what bash could
    *(1090, 1091),  # a sourced file is in the image
    *(1119, 2010, 2012, 2013, 2016, 2018, 2019, 2020, 2035, 2162, 2166, 2188, 2196, 2197),  # these are about taste
)
_ABOUT_CONSTANTS = (2034, 2043, 2050, 2078, 2157, 2170, 2193, 2194, 2195, 2055, 2056, 2252, 2333, 2334)
"""They do not hold on a line with a placeholder, whose stand-in is a constant."""


class _Comment(msgspec.Struct, rename="camel"):
    file: str
    line: int
    end_line: int
    column: int
    end_column: int
    code: int
    message: str


class _ShellcheckOutput(msgspec.Struct):
    comments: list[_Comment]


def findings(scripts: Sequence[Script]) -> Iterator[tuple[Script, Diagnostic]]:
    """Raises Unavailable if it cannot be asked."""
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    program = shutil.which("shellcheck", path=folders)
    if scripts and not program:
        raise Unavailable("The commands were not checked with ShellCheck, which is not installed.", GET_THE_EXTRA)
    for start in range(0, len(scripts), _AT_A_TIME):
        batch = scripts[start : start + _AT_A_TIME]
        for comment in _comments(os.path.abspath(str(program)), batch):
            script = batch[int(comment.file)]
            diagnostic = _placed(comment, script)
            if diagnostic:
                yield script, diagnostic


def _comments(program: str, scripts: Sequence[Script]) -> list[_Comment]:
    names = list(map(str, range(len(scripts))))
    flags = [
        "--norc",
        "--shell=bash",
        "--severity=info",
        "--format=json1",
        f"--exclude={','.join(map(str, _LEFT_OUT))}",
    ]
    with tempfile.TemporaryDirectory(prefix="launcher-") as folder:
        for name, script in zip(names, scripts, strict=True):
            Path(folder, name).write_bytes(f"{script.text}\n".encode(errors="replace"))
        reply = call([program, *flags, *names], timeout=_SECONDS, env={"LC_ALL": "C.UTF-8"}, cwd=Path(folder))
    try:
        return msgspec.json.decode(reply.out, type=_ShellcheckOutput).comments
    except msgspec.DecodeError:
        message = f"Not all commands were checked with ShellCheck, which failed: {reply.words[:300]}"
        raise Unavailable(message, "It must be version 0.7 or later. " + GET_THE_EXTRA) from None


def _placed(comment: _Comment, script: Script) -> Diagnostic | None:
    """None if it is about a stand-in."""
    line = script.line(comment.line)
    start = line.start + comment.column - 1
    end = script.line(comment.end_line).start + comment.end_column - 1
    subject = line if comment.code in _ABOUT_CONSTANTS else (start, max(end, start + 1))
    if script.has_placeholder(*subject):
        return None
    code = f"SC{comment.code}"
    advice = f"See https://www.shellcheck.net/wiki/{code}"
    return warning(Rule.SHELLCHECK, script.span_in_wdl(start, end), f"{comment.message} ({code})", advice)
