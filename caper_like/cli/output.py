"""Printing. Results go to stdout and all else to stderr; no text from a file or a log can steer the terminal."""

import os
import sys
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import click
import msgspec

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import Problem
from caper_like.base.lazy import lazy_pattern
from caper_like.base.quantities import count

MOST_PROBLEMS = 50
STATUS_COLOURS = {"Succeeded": "green", "Failed": "red", "Lost": "red", "Aborted": "yellow", "Running": "blue"}
STATUS_COLOURS |= {"Partial": "cyan", "Not started": "yellow"}

_CONTROL = lazy_pattern(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOUR_CODE = lazy_pattern(r"\x1b\[[0-9;]*m")


def as_text(value: object) -> str:
    """Control characters, spelt out. A log's own colours are dropped."""
    text = str(value)
    if text.isprintable():
        return text
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), _COLOUR_CODE.sub("", text))


def styled(value: object, **style: Any) -> str:
    """click drops the colours again where the stream is no terminal."""
    return as_text(value) if os.environ.get("NO_COLOR") else click.style(as_text(value), **style)


def result(line: str = "") -> None:
    click.echo(line)


def say(line: str = "") -> None:
    with ignoring(OSError):  # a terminal that has hung up must not keep a run from ending in good order
        click.echo(line, file=sys.stderr)


def print_json(value: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value, enc_hook=str)))


def problem_text(problem: Problem, kind: str = "error") -> str:
    label = styled(f"{kind}:", fg="red" if kind == "error" else "yellow", bold=True)
    place = f"{styled(problem.place, bold=True)}: " if problem.place else ""
    lines = [f"{label} {place}{as_text(problem.message)}".replace("\n", "\n    ")]
    lines += [f"    {as_text(line)}" for line in problem.excerpt.splitlines()]
    return "\n".join(lines + ([f"  {styled(problem.advice, fg='cyan')}"] if problem.advice else []))


def say_problems(problems: Sequence[Problem]) -> None:
    for problem in problems[:MOST_PROBLEMS]:
        say(problem_text(problem))
    if len(problems) > 1:
        total = f"{count(len(problems), 'problem')}."
        if len(problems) > MOST_PROBLEMS:
            total += f" The first {MOST_PROBLEMS} are shown; `validate --json` lists all."
        say(f"\n{total}")


def local_time(timestamp: str) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M}"


def table(rows: Sequence[Sequence[str]]) -> str:
    """Columns, aligned. Cells may be styled."""
    lengths = [[len(click.unstyle(cell)) for cell in row] for row in rows]
    widths = [max(column) for column in zip(*lengths, strict=True)]
    padded = (
        "  ".join(cell + " " * (width - length) for cell, length, width in zip(row, row_lengths, widths, strict=True))
        for row, row_lengths in zip(rows, lengths, strict=True)
    )
    return "\n".join(line.rstrip() for line in padded)
