"""test"""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from caper_like.base.errors import Place, Refused
from caper_like.base.overwriting import JUNIT, require_replaceable
from caper_like.base.quantities import count, format_duration
from caper_like.base.writing import in_new_folder, write_bytes
from caper_like.cli.options import Context, command, command_line
from caper_like.cli.output import as_text, problem_text, say, styled
from caper_like.settings.catalogue import CLUSTER, ENGINE, ENVIRONMENTS, FOLDERS, INPUTS, RUNNING, SCHEDULERS, SERVER

if TYPE_CHECKING:
    from caper_like.authoring.testing.outcomes import CaseOutcome
    from caper_like.authoring.testing.suite import SuiteCase

_COLOURS = {"passed": "green", "failed": "red", "error": "red", "not run": "yellow"}
_NOT_REPEATED = ("--target", "--name", "--junit")


@command(FOLDERS, ENVIRONMENTS, ENGINE, hidden_groups=(INPUTS, RUNNING, CLUSTER, SCHEDULERS, SERVER), name="test")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option(
    "--tag",
    "--include-tag",
    "tags",
    metavar="TAG",
    multiple=True,
    help="Run only tests with this tag. May be repeated.",
)
@click.option("--exclude-tag", metavar="TAG", multiple=True, help="Leave out tests with this tag. May be repeated.")
@click.option(
    "--target", metavar="PATTERN", multiple=True, help="Run only the tests of this task or workflow. May be repeated."
)
@click.option(
    "--name", metavar="PATTERN", multiple=True, help="Run only tests of this name, such as 'empty*'. May be repeated."
)
@click.option(
    "--fixtures",
    "--fixtures-dir",
    type=click.Path(exists=True, file_okay=False),
    metavar="FOLDER",
    help="The folder of the tests' input files. Default: test/fixtures, beside the WDL or further up.",
)
@click.option("--junit", metavar="FILE", help="Also write the results to this file, as JUnit XML.")
def run_tests(
    context: Context,
    paths: tuple[str, ...],
    tags: tuple[str, ...],
    exclude_tag: tuple[str, ...],
    target: tuple[str, ...],
    name: tuple[str, ...],
    fixtures: str | None,
    junit: str | None,
) -> int:
    """Run a pipeline's tests, which are YAML files in Sprocket's format.

    Each PATH is a folder, a WDL or a file of tests. The default is the current folder. The tests of align.wdl are in
    test/align.yaml beside it. The exit code is 1 if one fails. The flags of `run` for a cluster work here too.

    \b
    Example:
      launcher test
      launcher test tasks/align.wdl --exclude-tag slow --junit tests.xml
    """
    from caper_like.authoring.testing.junit import junit_xml
    from caper_like.authoring.testing.runner import CaseRunner
    from caper_like.authoring.testing.suite import CaseFilter, collect
    from caper_like.authoring.testing.workspace import SuiteProject

    reporter = context.reporter
    report = _cleared(junit) if junit else None
    workspace = SuiteProject(context.settings, reporter)
    cases = collect(paths or (".",), CaseFilter(tags, exclude_tag, target, name), workspace.settings, reporter)
    tests = {(case.files, case.test.target, case.test.name) for case in cases}
    reporter.note(f"Running {count(len(cases), 'case')} of {count(len(tests), 'test')}.")
    fixtures = fixtures and os.path.abspath(fixtures)
    runner = CaseRunner(cases, workspace, reporter, lambda each: reporter.say(_line(each)), _command_for, fixtures)
    try:
        with workspace:
            runner.run()
    finally:
        reporter.close()
        outcomes = runner.outcomes
        context.print(outcomes, "\n".join(_summary(outcomes)))
        if workspace.folder.exists():
            say(as_text(f"The runs that did not pass are kept in {workspace.folder}. Delete it when you are done."))
        if report:
            write_bytes(report, junit_xml(outcomes, lambda each: click.unstyle("\n".join(_details(each)))))
    return int(any(each.status != "passed" for each in outcomes))


def _cleared(junit: str) -> Path:
    """An earlier report must not be taken for that of tests which are then refused."""
    path = Path(junit).expanduser().absolute()
    require_replaceable(path, JUNIT, "--junit")
    if not os.access(in_new_folder(path).parent, os.W_OK):
        raise Refused(f"Cannot write to {path.parent}.", "Choose a folder that you may write to.", Place("--junit"))
    path.unlink(missing_ok=True)
    return path


def _command_for(case: "SuiteCase") -> tuple[str, ...]:
    """This command, for one test alone."""
    words: list[str] = []
    typed = iter(command_line())
    for word in typed:
        if word in _NOT_REPEATED:
            next(typed, None)
        elif word != "--" and word.partition("=")[0] not in _NOT_REPEATED:
            words.append(word)
    return (*words, f"--target={case.test.target}", f"--name={case.test.name}")


def _title(outcome: "CaseOutcome") -> str:
    return f"{outcome.file}: {outcome.target}: {outcome.name}"


def _line(outcome: "CaseOutcome") -> str:
    took = f" ({format_duration(outcome.seconds)})" if outcome.seconds >= 1 else ""
    return f"{styled(f'{outcome.status:<6}', fg=_COLOURS[outcome.status])}  {as_text(_title(outcome))}{took}"


def _summary(outcomes: Sequence["CaseOutcome"]) -> Iterator[str]:
    """The cases of one test mostly fail alike, so only the first is shown in full."""
    by_test: dict[tuple[str, str, str], list[CaseOutcome]] = {}
    for each in outcomes:
        if each.status in ("failed", "error"):
            by_test.setdefault((each.file, each.target, each.test), []).append(each)
    for first, *others in by_test.values():
        yield "\n" + styled(f"{first.status.upper()} {_title(first)}", fg="red", bold=True)
        yield from (f"  {line}".rstrip() for part in _details(first) for line in part.split("\n"))
        if others:
            yield f"  {count(len(others), 'more case')} of this test did not pass. --json and --junit show each."
    counts = Counter[str](each.status for each in outcomes)
    words = {"passed": "passed", "failed": "failed", "error": "could not be tried", "not run": "not run"}
    tally = ", ".join(f"{counts[status]:,} {word}" for status, word in words.items() if counts[status])
    colour = "green" if counts["passed"] == len(outcomes) else "red"
    yield "\n" + styled(f"{count(len(outcomes), 'case')}: {tally}.", fg=colour, bold=True)


def _details(outcome: "CaseOutcome") -> Iterator[str]:
    from caper_like.authoring.testing.outputs import shown
    from caper_like.cli.text.diagnosis import report_lines

    for name, value in outcome.inputs.items():
        yield as_text(f"With {name} = {shown(value)}")
    for each in outcome.differences:
        yield f"{styled(each.place, bold=True)}: {as_text(each.subject)}"
        yield as_text(f"  expected: {each.expected}")
        yield as_text(f"  actual:   {each.actual}").replace("\n", "\n  | ")
    yield from map(problem_text, outcome.problems)
    if outcome.diagnosis:
        yield ""
        yield from report_lines(outcome.diagnosis)
        yield ""
    if outcome.folder:
        yield as_text(f"The files of run {outcome.run} are in {outcome.folder}")
    if outcome.again:
        yield f"To try it again: {styled(outcome.again, bold=True)}"
