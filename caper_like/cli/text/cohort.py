"""Many samples at once, as text: where they stand, and what failed."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from caper_like.base.quantities import count, some_of
from caper_like.base.reporter import STATES
from caper_like.cli.options import Context
from caper_like.cli.output import STATUS_COLOURS, as_text, problem_text, say, styled, table
from caper_like.cli.text import studies
from caper_like.cli.text.diagnosis import and_more, brief_line, finding_lines, lead_to_the_command
from caper_like.diagnose.cohort import continuation, shared_findings
from caper_like.diagnose.outliers import find_outliers
from caper_like.diagnose.report import Report, diagnose
from caper_like.diagnose.subject import Subject
from caper_like.manage.status import Overview
from caper_like.runs.doubts import doubts_among, with_their_samples
from caper_like.runs.engine_activity import occupation_of
from caper_like.runs.partial import command_for_the_rest
from caper_like.runs.projects import Projects
from caper_like.runs.record import LOST, NOT_STARTED, PARTIAL, Run
from caper_like.runs.studies import NOT_RUN, Study, studies_in

_CAUSES_IN_FULL = 3
_SAMPLES_SHOWN = 30
_BY_URGENCY = ("Failed", LOST, "Aborted", "Running")


def tally(statuses: Iterable[str]) -> str:
    counts = Counter(statuses)
    parts = (styled(f"{n:,} {status}", fg=STATUS_COLOURS.get(status), bold=True) for status, n in counts.most_common())
    return f"{count(counts.total(), 'sample')}: {', '.join(parts)}."


def say_how_it_ended(runs: Sequence[Run], name: str, context: Context) -> None:
    for warning in with_their_samples((run, each) for run in runs for each in run.record.warnings):
        context.reporter.warn(warning)
    troubled = (run for run in runs if run.status in ("Failed", LOST) or run.record.halted)
    subjects = (Subject.of_run(run, context.settings) for run in troubled)
    failed = [(subject, diagnose(subject)) for subject in subjects]
    say("\n".join(["", tally(run.status for run in runs), *cause_lines(failed, show_all=False)]))
    if any(run.status == "Aborted" for run in runs) and not any(report.next for _, report in failed):
        say("To go on from the tasks that finished, run the same command again.")
    for line in partial_lines(runs, name):
        say(line)
    for study in studies_in(runs[0].record.out_dir, Projects(), name)[:1]:
        for line in studies.remarks(study, find_outliers(study)):
            say(line)
    if any(run.status == "Succeeded" for run in runs):
        say(f"\nTo gather the results:\n  launcher outputs {shlex.quote(name)} --to results")


def cause_lines(diagnosed: Sequence[tuple[Subject, Report]], show_all: bool) -> Iterator[str]:
    shared = shared_findings(report for _, report in diagnosed)
    in_full = len(shared) if show_all else _CAUSES_IN_FULL
    for each in shared[:in_full]:
        yield from ("", *finding_lines(each.finding, each.samples))
    rest = shared[in_full:]
    if rest:
        yield f"\n{count(len(rest), 'more cause')} (`launcher troubleshoot` with --all shows each in full):"
        for each in rest[:_SAMPLES_SHOWN]:
            yield brief_line(", ".join([*each.finding.calls[:1], some_of(each.samples)]), each.finding)
        yield from and_more(rest, _SAMPLES_SHOWN)
    yield from _halted_lines([subject.run for subject, _ in diagnosed if subject.run])
    command = continuation(diagnosed)
    if command:
        yield f"\n{lead_to_the_command([each.finding for each in shared])}:\n  {styled(command, bold=True)}"


def partial_lines(runs: Sequence[Run], name: str | None) -> Iterator[str]:
    """`name` is what names them all in a command."""
    partial = [run for run in runs if run.record.status == PARTIAL]
    if partial:
        tasks = dict.fromkeys(pattern for run in partial for pattern in run.record.until)
        handle = shlex.quote(name) if name else "RUN"
        yield as_text(f"\nStopped after {some_of(list(tasks))}, as --until asked: {_labels_of(partial)}.")
        yield as_text(f"To see what the tasks made: launcher outputs {handle} --partial --to FOLDER")
        yield as_text(f"To run the rest, reusing them, leave --until out. Or: {command_for_the_rest(handle)}")


def _halted_lines(runs: Sequence[Run]) -> Iterator[str]:
    for reason in dict.fromkeys(run.record.halted for run in runs if run.record.halted):
        yield styled(f"\nThe other samples were halted, because {reason}.", fg="yellow", bold=True)
        for status, words in ((NOT_STARTED, "Not started"), ("Aborted", "Stopped between two tasks")):
            these = [run for run in runs if (run.record.halted, run.record.status) == (reason, status)]
            if these:
                yield as_text(f"  {words}: {_labels_of(these)}.")
        yield "  The same command, or `launcher rerun` with --failed, goes on with them, also if you change nothing."


def _labels_of(runs: Sequence[Run]) -> str:
    return some_of([run.record.str_label or run.record.run for run in runs])


def waiting_lines(reports: Sequence[Report]) -> Iterator[str]:
    samples: dict[str, list[str]] = {}
    for report in reports:
        for wait in report.waiting:
            words = f"{wait.calls[0].partition('[')[0]}: {wait.state} {wait.reason}".rstrip()
            if wait.advice:
                words += f". {wait.advice}"
            samples.setdefault(words, []).append(report.label or report.run or "")
    if samples:
        yield "\nWaiting for:"
        yield from (as_text(f"  {words} ({some_of(labels)})") for words, labels in samples.items())


def status_lines(
    runs: Sequence[Run], overviews: Sequence[Overview], show_all: bool, study: Study | None
) -> Iterator[str]:
    statuses = [each.subject.workflow.status for each in overviews]
    marks = find_outliers(study) if study else {}
    if study:
        yield studies.heading(study)
    yield from _pipeline_lines(runs)
    yield tally(statuses + [NOT_RUN] * (len(study.samples) - len(runs) if study else 0))
    yield from _task_counts(overviews)
    samples = list(zip(runs, statuses, overviews, strict=True))
    is_cut = not show_all and len(samples) > _SAMPLES_SHOWN
    if is_cut:
        samples.sort(key=lambda each: _rank_of(each[1]))
        del samples[_SAMPLES_SHOWN:]
    lines = [
        [
            as_text(run.record.str_label or "-"),
            run.record.run,
            styled(status, fg=STATUS_COLOURS.get(status)) + (" *" if run.record.str_label in marks else ""),
            ", ".join(f"{number} {state}" for state, number in overview.counts.items()),
        ]
        for run, status, overview in samples
    ]
    yield "\n" + table([_header("sample", "run", "status", "tasks"), *lines])
    if is_cut:
        yield styled(f"{len(runs) - len(samples):,} more (--all)", dim=True)
    yield from (problem_text(doubt, "warning") for doubt in doubts_among(runs))
    yield from _busy_lines(runs)
    handle = study.handle if study else "RUN"
    if "Failed" in statuses:
        yield as_text(f"\nTo see why samples failed: launcher troubleshoot {handle}")
    if LOST in statuses:
        yield as_text(f"\nThe launcher process of the lost samples is gone. To go on: launcher resume {handle}")
    yield from _halted_lines(runs)
    yield from partial_lines(runs, study.title if study else None)
    if study:
        yield from studies.remarks(study, marks)


def _task_counts(overviews: Sequence[Overview]) -> Iterator[str]:
    by_call: dict[str, Counter[str]] = {}
    for overview in overviews:
        for task in overview.tasks:
            by_call.setdefault(task.call, Counter())[task.state] += 1
    states = [state for state in STATES if any(counts[state] for counts in by_call.values())]
    if states:
        rows = ([as_text(call), *(str(counts[state] or "-") for state in states)] for call, counts in by_call.items())
        yield "\n" + table([_header("task", *states), *rows])


def _rank_of(status: str) -> int:
    """The most urgent come first, and those that have succeeded last."""
    if status in _BY_URGENCY:
        return _BY_URGENCY.index(status)
    return len(_BY_URGENCY) + (status == "Succeeded")


def _pipeline_lines(runs: Sequence[Run]) -> Iterator[str]:
    samples: dict[str, list[str]] = {}
    for run in runs:
        if run.record.pipeline:
            samples.setdefault(run.record.pipeline.described(), []).append(run.record.str_label or run.record.run)
    for pipeline, labels in samples.items():
        yield as_text(f"Pipeline: {pipeline}" + (f", for {some_of(labels)}" if len(labels) < len(runs) else ""))


def _busy_lines(runs: Sequence[Run]) -> Iterator[str]:
    samples: dict[str, list[str]] = {}
    for run in runs:
        occupation = occupation_of(run)
        if occupation:
            samples.setdefault(occupation.words, []).append(run.record.str_label or run.record.run)
    yield from (as_text(f"The engine is {words} ({some_of(labels)}).") for words, labels in samples.items())


def _header(*titles: str) -> list[str]:
    return [styled(title, dim=True) for title in titles]
