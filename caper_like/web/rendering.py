"""The page's templates. Everything that they print is escaped."""

import functools
import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from caper_like.base.quantities import format_amount, format_duration, format_megabytes, seconds_of

FOLDER = Path(__file__).parent
MEANINGS = {
    "Preparing": "Its inputs are being downloaded.",
    "Queued": "Its leader job is waiting in the scheduler's queue.",
    "Submitted": "The engine has yet to start it.",
    "On Hold": "It starts when it is released.",
    "Running": "Its tasks are being run.",
    "Paused": "No further task starts until it is resumed, or its server is.",
    "Aborting": "Its tasks are being stopped.",
    "Aborted": "It was stopped. A rerun reuses what finished.",
    "Succeeded": "Every task finished.",
    "Failed": "A task or the workflow failed. Its page says why.",
    "Lost": "The process that kept it died. Its jobs may still be running.",
}


def _or_dash(show: Callable[[Any], str]) -> Callable[[Any], str]:
    return lambda value: "\u2013" if value is None else show(value)


def _with_code(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _elapsed(start: str | None, end: str | None) -> float | None:
    return (seconds_of(end) or time.time()) - began if (began := seconds_of(start)) else None


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([FOLDER / "templates", FOLDER / "static"]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        duration=_or_dash(format_duration),
        megabytes=_or_dash(format_megabytes),
        percent=_or_dash("{:.0%}".format),
        amount=_or_dash(format_amount),
        with_code=_with_code,
        text=_or_dash(str),
        moment=_or_dash(lambda text: f"{datetime.fromisoformat(text).astimezone():%Y-%m-%d %H:%M}"),
    )
    environment.globals.update(meanings=MEANINGS, elapsed=_elapsed, zone=datetime.now(UTC).astimezone().tzname())
    return environment


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render({"standalone": False, **values})
