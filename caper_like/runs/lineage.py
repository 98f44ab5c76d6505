"""Which runs repeat which. A run that `cleanup` removes leaves a trace, so that its reruns are still known as such."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from caper_like.base.digests import digest
from caper_like.base.files import names_in
from caper_like.base.records import FORMAT, read_json_if_whole, write_json
from caper_like.base.writing import in_new_folder
from caper_like.runs.record import Run
from caper_like.settings.catalogue import HIDDEN_FOLDER

_REMOVED = "removed"


class Lineage(Struct, kw_only=True, gc=False):
    """What ties a run to the others of its sample."""

    format: int = FORMAT
    run: str
    name: str
    str_label: str | None
    submission: str
    succeeded: bool
    rerun_of: str | None
    request_digest: str | None
    inputs_digest: str | None
    command_digest: str
    study: str | None = None


def trace_of(run: Run) -> Lineage:
    record = run.record
    return Lineage(
        run=record.run,
        name=record.name,
        str_label=record.str_label,
        submission=record.submission,
        succeeded=record.status == "Succeeded",
        rerun_of=record.rerun_of,
        request_digest=record.request_digest,
        inputs_digest=record.inputs_digest,
        command_digest=digest(record.cwd, *record.command),
        study=record.study,
    )


def leave_trace(run: Run) -> None:
    """Of a run that is being removed. One without a label is no sample."""
    if run.record.str_label:
        file = Path(run.record.out_dir, HIDDEN_FOLDER, _REMOVED, f"{run.record.run}.json")
        write_json(in_new_folder(file), trace_of(run))


def removed_run(out_dir: str, run_id: str) -> Lineage | None:
    return read_json_if_whole(Path(out_dir, HIDDEN_FOLDER, _REMOVED, f"{run_id}.json"), Lineage)


def removed_runs(out_dir: str) -> list[Lineage]:
    names = names_in(Path(out_dir, HIDDEN_FOLDER, _REMOVED))
    traces = (removed_run(out_dir, name.removesuffix(".json")) for name in names)
    return [trace for trace in traces if trace]


def lines_from(first_runs: Sequence[str], traces: Iterable[Lineage]) -> dict[str, list[Lineage]]:
    """For each of these ids, that run and its reruns, the oldest first."""
    lines: dict[str, list[Lineage]] = {run_id: [] for run_id in first_runs}
    by_run = dict(lines)
    by_sample: dict[tuple[str, str | None], list[Lineage]] = {}
    for trace in sorted(traces, key=lambda each: each.submission):
        sample = trace.name, trace.str_label
        line = by_run.get(trace.run)
        if line is None:
            line = _line_continued_by(trace, by_run.get(trace.rerun_of or ""), by_sample.get(sample))
        if line is not None:
            line.append(trace)
            by_run[trace.run] = by_sample[sample] = line
    return lines


def _line_continued_by(
    trace: Lineage, of_its_original: list[Lineage] | None, of_its_sample: list[Lineage] | None
) -> list[Lineage] | None:
    if of_its_original is not None:
        is_another_sample = any(each.str_label != trace.str_label for each in of_its_original)
        return None if is_another_sample else of_its_original
    if of_its_sample and _repeats(trace, of_its_sample):
        return of_its_sample
    return None


def _repeats(trace: Lineage, line: list[Lineage]) -> bool:
    """Only the very same request replaces a success. A failure is also mended by its command, or its inputs, again."""
    if trace.study and any(each.study not in (None, trace.study) for each in line):
        return False
    if line[-1].succeeded:
        return trace.request_digest is not None and trace.request_digest == line[-1].request_digest
    return any(
        trace.command_digest == each.command_digest or trace.inputs_digest == each.inputs_digest for each in line
    )
