"""What every command shares: its context, and the arguments that name a workflow."""

import functools
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click
from msgspec import Struct

from caper_like.base import debug_log
from caper_like.base.errors import Place, Problem, Refused
from caper_like.base.urls import redact
from caper_like.cli.flags import UNUSED, Command
from caper_like.cli.output import print_json, result
from caper_like.cli.reporter import LineReporter
from caper_like.settings import loading
from caper_like.settings.catalogue import SETTINGS, Settings
from caper_like.settings.ignored_keys import UNUSED_SWITCHES

if TYPE_CHECKING:
    from caper_like.runs.finder import Finder, Purpose

Decorator = Callable[[Callable[..., Any]], Any]


class Context(Struct, frozen=True):
    settings: Settings
    reporter: LineReporter
    as_json: bool
    conf: str | None
    load_settings: Callable[[], Settings]
    """For a command that reads them only if it must."""

    def finder(self, purpose: "Purpose | None" = None) -> "Finder":
        from caper_like.runs.finder import Finder, Purpose

        return Finder(self.load_settings, purpose or Purpose.SHOW, self.reporter)

    def print(self, value: object, text: str) -> None:
        """The command's result, as JSON if that was asked for."""
        if self.as_json:
            print_json(value)
        elif text:
            result(text)


def command(
    *groups: str, name: str | None = None, needs_settings: bool = True, hidden_groups: Sequence[str] = ()
) -> Decorator:
    """Make a command whose first argument is a Context. It takes the flags of the settings in `groups`."""

    def decorate(function: Callable[..., int | None]) -> click.Command:
        @functools.wraps(function)
        def invoke(conf: str | None, debug: bool, as_json: bool, **arguments: Any) -> None:
            reporter = _make_reporter()
            try:
                for key, parameter in UNUSED.items():
                    if arguments.pop(parameter):
                        reason = UNUSED_SWITCHES[key]
                        reporter.warn(Problem(f"This flag is ignored: {reason}.", place=Place(f"--{key}")))
                flags = made.flags(click.get_current_context())
                texts = {flag.setting.key: flag.text(arguments.pop(flag.name or "")) for flag in flags}
                load = functools.cache(lambda: loading.load(loading.configuration_file(conf), texts, reporter))
                with debug_log.shown_by(reporter.say if debug else None):
                    settings = load() if needs_settings else Settings()
                    code = function(Context(settings, reporter, as_json, conf, load), **arguments)
            finally:
                reporter.close()
            raise click.exceptions.Exit(code or 0)

        made = click.command(name, cls=Command, groups=groups, hidden_groups=hidden_groups)(invoke)
        return made

    return decorate


def _make_reporter() -> LineReporter:
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        return LineReporter()
    from caper_like.cli.live_reporter import LiveReporter

    return LiveReporter()


def _only_one(context: click.Context, parameter: click.Parameter, files: tuple[str, ...]) -> str | None:
    if len(set(files)) > 1:
        raise click.BadParameter("it is given twice. Merge the files, add KEY=VALUE arguments, or use `submit --each`.")
    return files[0] if files else None


runs_argument = click.argument("names", nargs=-1, required=True, metavar="RUN...")
every_run_option = click.option("--every-run", is_flag=True, help="Take every run with the label, not only the latest.")
task_option = click.option(
    "--task", metavar="NAME", help="Use only this task of the WDL. Its inputs are named NAME.INPUT."
)


samples_option = click.option(
    "--samples", metavar="SHEET", help="A sample sheet (TSV or CSV). Each sample gets its own run."
)


only_option = click.option(
    "--only",
    metavar="PATTERN",
    multiple=True,
    help="Take only the samples whose names match, such as 'liver*' or liver,lung. May be repeated.",
)
force_option = click.option(
    "--force",
    metavar="PATTERN",
    multiple=True,
    help="Run these tasks again, and replace their stored results. Name them as for --override. May be repeated.",
)
until_option = click.option(
    "--until",
    metavar="PATTERN",
    multiple=True,
    help="Run only these tasks, and what they need. A full run then reuses them. Name them as for --override. "
    "May be repeated.",
)


def _refuse_a_stub(context: click.Context, parameter: click.Parameter, is_given: bool) -> None:
    if is_given:
        advice = "Use `launcher run --stub` with the same arguments. It needs no server or scheduler."
        raise Refused("A stub run has nothing to submit.", advice, Place("--stub"))


no_stub_option = click.option("--stub", is_flag=True, hidden=True, expose_value=False, callback=_refuse_a_stub)


def from_options(function: Callable[..., Any]) -> Any:
    partial = click.option(
        "--partial", is_flag=True, help="With --from, leave out the samples that have failed or are unfinished."
    )
    sources = click.option(
        "--from",
        "sources",
        metavar="RUNS",
        multiple=True,
        help="A study, or other runs, to take inputs from. KEY=@OUTPUT is then that output of each sample, and "
        "KEY=@label their names. May be repeated.",
    )
    return sources(partial(function))


def workflow_arguments(function: Callable[..., Any]) -> Any:
    for decorator in (
        click.option(
            "--latest",
            is_flag=True,
            help="For a pipeline in a repository, take its branch's newest commit, not the one that the study is on.",
        ),
        task_option,
        click.option(
            "-p",
            "--imports",
            metavar="ZIP",
            help="A zip of the files that the WDL imports. Usually they are found without it.",
        ),
        click.option("-l", "--labels", metavar="FILE", help="A file of key-value labels, as for Cromwell."),
        click.option("-o", "--options", metavar="FILE", help="A file of workflow options, as for Cromwell."),
        click.option(
            "-i",
            "--inputs",
            metavar="FILE",
            multiple=True,
            callback=_only_one,
            help="The inputs file, in JSON or YAML. It may be a URL.",
        ),
        click.argument("assignments", nargs=-1, metavar="[KEY=VALUE]..."),
        click.argument("wdl"),
    ):
        function = decorator(function)
    return function


def run_arguments(function: Callable[..., Any]) -> Any:
    for decorator in (
        click.option(
            "--dry-run",
            is_flag=True,
            help="Check and download the inputs, and write Cromwell's files, but run no task.",
        ),
        click.option(
            "--hold", is_flag=True, help="With `submit` or `hpc submit`, start no task until `launcher unhold`."
        ),
        click.option("-m", "--metadata-output", metavar="PATH", help="Write a copy of metadata.json to this path."),
        click.option(
            "-s",
            "--str-label",
            metavar="LABEL",
            help="A name to find the run by later. With --samples, that of the study.",
        ),
        from_options,
        force_option,
        until_option,
        only_option,
        samples_option,
    ):
        function = decorator(function)
    return workflow_arguments(function)


def command_line() -> tuple[str, ...]:
    """The command as it was typed, less passwords and the credentials in URLs."""
    secret_flags = {f"--{key}" for key, setting in SETTINGS.items() if setting.secret}

    def words() -> Iterator[str]:
        typed = iter(sys.argv[1:])
        for word in typed:
            if word in secret_flags:
                next(typed, None)
            elif word.partition("=")[0] not in secret_flags:
                yield redact(word)

    return ("launcher", *words())
