"""Saying how runs ended."""

from collections.abc import Sequence
from typing import Any

from caper_like.base.quantities import count, format_duration, seconds_of
from caper_like.base.reporter import Row
from caper_like.cli.options import Context
from caper_like.cli.output import STATUS_COLOURS, as_text, print_json, say, styled
from caper_like.runs.metadata import broken_outputs, outputs_of
from caper_like.runs.partial import command_for_the_rest, why_it_stops_short
from caper_like.runs.record import LOST, PARTIAL, Run

_LOST_EXIT_CODE = 3
_ONLY_IF_SET = ("label", "until", "halted")


def follow(runs: Sequence[Run], context: Context) -> None:
    _watch(runs, context, is_a_cohort=False)
    for run in runs:
        say_ending(run, context)


def follow_a_batch(runs: Sequence[Run], context: Context, name: str) -> int:
    """Its results are printed first, or they would push the summary off the screen. Returns the exit code."""
    from caper_like.cli.text.cohort import say_how_it_ended
    from caper_like.manage.named_samples import left_out_beside

    _watch(runs, context, is_a_cohort=True)
    exit_code = print_results(runs)
    say_how_it_ended(runs, name, context)
    left_out = left_out_beside(runs)
    for problem in left_out:
        context.reporter.warn(problem)
    return exit_code or (_LOST_EXIT_CODE if left_out else 0)


def _watch(runs: Sequence[Run], context: Context, is_a_cohort: bool) -> None:
    from caper_like.runs.watch import watch

    try:
        watch(runs, context.reporter, is_a_cohort=is_a_cohort)
    except KeyboardInterrupt:
        context.reporter.close()
        say("No longer watching. The work goes on; `launcher abort` would stop it.")
        raise
    context.reporter.close()


def print_results(runs: Sequence[Run]) -> int:
    """One object, or an array of them for several runs. Returns the exit code of the first that did not succeed."""
    results = results_of(runs)
    print_json(results[0] if len(results) == 1 else results)
    exit_codes = (_LOST_EXIT_CODE if run.status == LOST else run.record.exit_code for run in runs)
    return next(filter(None, exit_codes), 0)


def results_of(runs: Sequence[Run]) -> list[dict[str, Any]]:
    return list(map(_result_of, runs))


def _result_of(run: Run) -> dict[str, Any]:
    record = run.record
    result = {
        "run": record.run,
        "id": record.id,
        "label": record.str_label,
        "status": run.status,
        "until": record.until,
        "halted": record.halted,
        "engine": record.engine,
        "outputs": outputs_of(run),
        "metadata": record.metadata,
    }
    return {key: value for key, value in result.items() if value or key not in _ONLY_IF_SET}


def say_ending(run: Run, context: Context, rows: Sequence[Row] = ()) -> None:
    record = run.record
    for warning in (*record.warnings, *filter(None, [broken_outputs(run)])):
        context.reporter.warn(warning)
    if run.status in ("Failed", LOST):
        from caper_like.cli.text.diagnosis import report_lines
        from caper_like.diagnose.report import diagnose
        from caper_like.diagnose.subject import Subject

        say("\n".join(["", *report_lines(diagnose(Subject.of_run(run, context.settings))), ""]))
        return
    if record.drawn_from:  # its study may have changed while it ran
        from caper_like.planning.joint.staleness import StalenessCheck

        for warning in filter(None, [StalenessCheck().warning([run])]):
            context.reporter.warn(warning)
    took = format_duration((seconds_of(record.end) or 0) - (seconds_of(record.submission) or 0))
    status = styled(record.status, fg=STATUS_COLOURS[record.status], bold=True)
    work = f": {_work_done(run, rows)}" if rows else f" (run {record.run})"
    say(f"{status} after {took}{work}.")
    why = why_it_stops_short(run)
    if why:
        say(as_text(why))
    if record.status == PARTIAL:
        say(f"To see what its tasks made: launcher outputs {run.handle} --partial --to FOLDER")
        say(f"To run the rest, reusing them, leave --until out. Or: {command_for_the_rest(run.handle)}")
    elif record.status == "Aborted" or record.halted:
        say(f"To go on from the tasks that finished: launcher rerun {run.handle}")


def _work_done(run: Run, rows: Sequence[Row]) -> str:
    done = sum(row.counts["done"] for row in rows)
    reused = sum(row.counts["reused"] for row in rows)
    if reused > 1 and not done:
        return f"all {count(reused, 'task')} reused from earlier runs"
    words = f"{count(done, 'task')} {'finished' if run.record.status == 'Aborted' else 'ran'}"
    return f"{words}, {reused:,} reused" if reused else words
