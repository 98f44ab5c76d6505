"""Runs that drew on others, as text."""

from collections.abc import Iterator, Sequence

from caper_like.base.quantities import count, some_of
from caper_like.cli.output import as_text, problem_text, styled
from caper_like.planning.joint.staleness import StalenessCheck
from caper_like.runs.record import Run
from caper_like.runs.studies import Study

_MOST_LISTED = 10


def lines_of_a_run(run: Run, standings: StalenessCheck) -> Iterator[str]:
    standing = standings.of(run)
    if standing and standing.sources:
        samples = some_of(list(dict.fromkeys(source.sample for source in standing.sources)))
        left_out = f" Left out: {some_of(standing.left_out)}." if standing.left_out else ""
        runs = count(len(standing.sources), "run")
        yield as_text(f"Drew on {runs} of {', '.join(standing.names)}: {samples}.{left_out}")
    yield from warning_lines([run], standings)


def warning_lines(runs: Sequence[Run], standings: StalenessCheck) -> Iterator[str]:
    warning = standings.warning(runs)
    if warning:
        yield problem_text(warning, "warning")


def lines_of_a_study(study: Study) -> Iterator[str]:
    """The runs that drew on it. Those of a pipeline that follows it have one line together."""
    standings = StalenessCheck(study.projects)
    steps: dict[str, list[Run]] = {}
    for run in standings.drawing_on(study):
        record = run.record
        steps.setdefault(f"{record.study or record.str_label or record.run} ({record.name})", []).append(run)
    if steps:
        yield "\nRuns that drew on this study:"
    for name, runs in list(steps.items())[:_MOST_LISTED]:
        stale = [run for run in runs if standings.reasons(run)]
        if runs[0].record.study:
            words = count(len(runs), "sample") + (f", {len(stale):,} out of date" if stale else "")
        elif stale:
            words = f"out of date. {' '.join(standings.reasons(runs[0]))} To update: launcher rerun {runs[0].handle}"
        else:
            words = f"{runs[0].status}, run {runs[0].record.run}"
        line = f"  {name}: {words}"
        yield styled(line, fg="yellow") if stale else as_text(line)
    if len(steps) > _MOST_LISTED:
        yield f"  and {len(steps) - _MOST_LISTED:,} more"
