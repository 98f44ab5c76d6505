"""What the shell offers for an argument or a flag's value. click completes commands and flags by itself."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from caper_like.base.debug_log import log_ignored
from caper_like.base.errors import LauncherError
from caper_like.base.lazy import lazy_module
from caper_like.base.reporter import Reporter
from caper_like.runs.record import Run
from caper_like.settings import loading
from caper_like.settings.catalogue import BACKENDS

if TYPE_CHECKING:
    from click import shell_completion

    from caper_like.runs.projects import Projects
else:
    shell_completion = lazy_module("click.shell_completion")

Offers = list["shell_completion.CompletionItem"]

_RECENT_RUNS = 200
_KEEP_TO_THE_PROJECT = ("abort", "cleanup", "outputs", "pause", "rerun", "resume", "unhold")


class _Completed(click.types.StringParamType):
    def __init__(self, complete: Callable[[click.Context, str], Offers]) -> None:
        self._complete = complete

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> Offers:
        return self._complete(ctx, incomplete)


def add_completion(parameter: click.Parameter) -> None:
    """By the word that stands for the value in the help."""
    word = parameter.metavar or (parameter.name or "").upper()
    choices = BACKENDS if parameter.name == "backend" else word.split("|")
    if parameter.type is not click.STRING:
        return
    if "RUN" in word:
        parameter.type = _Completed(_runs)
    elif len(choices) > 1:
        parameter.type = _Completed(
            lambda _, typed: [shell_completion.CompletionItem(each) for each in choices if each.startswith(typed)]
        )
    elif word.startswith(("WDL", "FILE", "PATH", "ZIP", "[KEY")):
        parameter.type = _Completed(_files)


def _files(context: click.Context, typed: str) -> Offers:
    return [shell_completion.CompletionItem(typed, type="file")]


def _runs(context: click.Context, typed: str) -> Offers:
    """Ids from anywhere, and the labels that this command would accept."""
    from caper_like.runs.projects import Projects

    projects = Projects()
    here = _runs_here(context, projects)[:_RECENT_RUNS]
    listed = projects.listed[:_RECENT_RUNS]
    labels = _labels(here, typed)
    if not labels and context.command.name not in _KEEP_TO_THE_PROJECT:
        labels = _labels(listed, typed)
    names = {"last": "the newest run"} | labels
    for run in (*here, *listed):
        for name in filter(None, (run.record.run, run.record.id if typed else None)):
            names.setdefault(name, _about(run))
    offers = [
        shell_completion.CompletionItem(name, help=about) for name, about in names.items() if name.startswith(typed)
    ]
    return offers or _files(context, typed)


def _runs_here(context: click.Context, projects: "Projects") -> list[Run]:
    """By the flags that have been typed so far."""
    flags = {}
    for key in ("local-out-dir", "profile"):
        values = context.params.get(key.replace("-", "_"))
        if isinstance(values, tuple) and values:
            flags[key] = values[-1]
    conf = context.params.get("conf")
    try:
        file = loading.configuration_file(conf if isinstance(conf, str) else None)
        return projects.current(loading.load(file, flags, Reporter()))
    except (LauncherError, OSError) as error:
        log_ignored(error)
        return []  # the command itself will say what is wrong


def _labels(runs: list[Run], typed: str) -> dict[str, str]:
    """The shell inserts a word as it is, so a label that needs quoting is left out."""
    newest = {run.record.str_label or "": run for run in reversed(runs)}
    newest |= {run.record.study: run for run in reversed(runs) if run.record.study}
    plain = (label for label in newest if label.replace("-", "_").isidentifier())
    return {label: _about(newest[label]) for label in plain if label.startswith(typed)}


def _about(run: Run) -> str:
    return f"{run.record.name}, {run.record.submission[:16]}, in {run.record.out_dir}"
