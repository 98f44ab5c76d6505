"""What the shell offers for an argument or a flag's value. click completes commands and flags by itself."""

from collections.abc import Callable

import click
from click.shell_completion import CompletionItem

from caper_like.runs import index
from caper_like.settings.catalogue import BACKENDS

_RECENT_RUNS = 200


class _Completed(click.types.StringParamType):
    def __init__(self, complete: Callable[[str], list[CompletionItem]]) -> None:
        self._complete = complete

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        return self._complete(incomplete)


def add_completion(parameter: click.Parameter) -> None:
    """By the word that stands for the value in the help."""
    word = parameter.metavar or (parameter.name or "").upper()
    choices = BACKENDS if parameter.name == "backend" else word.split("|")
    if parameter.type is not click.STRING:
        return
    if "RUN" in word:
        parameter.type = _Completed(_runs)
    elif len(choices) > 1:
        parameter.type = _Completed(lambda typed: [CompletionItem(each) for each in choices if each.startswith(typed)])
    elif word.startswith(("WDL", "FILE", "PATH", "ZIP", "[KEY")):
        parameter.type = _Completed(_files)


def _files(typed: str) -> list[CompletionItem]:
    return [CompletionItem(typed, type="file")]


def _runs(typed: str) -> list[CompletionItem]:
    names = {"last": "the newest run"}
    for record in (run.record for run in index.all_runs()[:_RECENT_RUNS]):
        # The shell inserts a word as it is, so a label that needs quoting is left out.
        label = record.str_label if (record.str_label or "").replace("-", "_").isidentifier() else None
        for name in filter(None, (record.run, label, record.id if typed else None)):
            names.setdefault(name, f"{record.name}, {record.submission[:16]}")
    return [CompletionItem(name, help=about) for name, about in names.items() if name.startswith(typed)] or _files(
        typed
    )
