"""The one notification of a batch. Whichever process ends the last of its runs sends it, so it needs no host."""

import shlex
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from caper_like.base.files import read_bytes
from caper_like.base.lazy import lazy_module
from caper_like.base.quantities import count, some_of
from caper_like.base.writing import write_text
from caper_like.runs.record import ENDED, PARTIAL, Run
from caper_like.settings.catalogue import Settings

if TYPE_CHECKING:
    from caper_like.runs import batches
else:
    batches = lazy_module("caper_like.runs.batches")


CHANNELS = ("notify-email", "notify-url")
_MARK = "notifies-with"
_CAUSES = 10
_REMOVED = "Removed"


def recipients_in(settings: Settings) -> tuple[object, ...]:
    return settings.notify_email, settings.notify_url


def enrol(run: Run, batch: Path) -> None:
    write_text(run.folder / _MARK, batch.name)


def batch_of(run: Run) -> Path | None:
    """The folder of the batch whose notification stands for this run's."""
    name = read_bytes(f"{run.folder}/{_MARK}")
    return run.folder.parent.parent / batches.FOLDER / name.decode(errors="replace") if name else None


def has_ended(batch: Path) -> bool:
    """Whether it stands for some runs, and they have all ended. Some may never have been made."""
    import random

    names = batches.runs_in(batch)
    random.shuffle(names)  # this is asked at each run's end, and so finds an unfinished one after a few looks
    runs = (_open(batch, name) for name in names)
    has_any = False
    for run in (run for run in runs if run and batch_of(run) == batch):
        if run.record.status not in ENDED:
            return False
        has_any = True
    return has_any


def message(batch: Path, settings: Settings) -> dict[str, Any]:
    found = [_open(batch, name) for name in batches.runs_in(batch)]
    runs = [run for run in found if run]
    counts = dict(Counter(run.status if run else _REMOVED for run in found).most_common())
    record = runs[0].record
    causes, arguments = _causes([run for run in runs if run.record.status == "Failed"], settings)
    halts = dict.fromkeys(f"It was halted, because {run.record.halted}." for run in runs if run.record.halted)
    status = _status_of(counts)
    tally = ", ".join(f"{number:,} {state}" for state, number in counts.items())
    headline = f"{record.study or record.name} ({batch.name}): {count(len(found), 'sample')}: {tally}"
    next_step = _next_step(status, batch.name, arguments, record.cwd)
    return {
        "batch": batch.name,
        "study": record.study,
        "name": record.name,
        "status": status,
        "counts": counts,
        "diagnosis": "\n".join([*halts, *causes]),
        "next": next_step,
        "text": "\n".join([headline, *halts, *causes, next_step]),
    }


def _status_of(counts: dict[str, int]) -> str:
    """Its own runs have ended, but another command may have one of its samples."""
    statuses = {each if each in (*ENDED, _REMOVED) else "Running" for each in counts}
    return next((each for each in ("Failed", "Aborted", "Running", PARTIAL) if each in statuses), "Succeeded")


def _open(batch: Path, run: str) -> Run | None:
    return Run.open(batch.parent.parent / "runs" / run)


def _causes(failed: list[Run], settings: Settings) -> tuple[list[str], list[str]]:
    """A line for each, and the arguments that would mend them."""
    from caper_like.diagnose.cohort import shared_findings
    from caper_like.diagnose.remedy import enough_for_all
    from caper_like.diagnose.report import diagnose
    from caper_like.diagnose.subject import Subject

    shared = shared_findings(diagnose(Subject.of_run(run, settings)) for run in failed)
    lines = [
        f"{', '.join(each.finding.calls[:3]) or 'The workflow'}, in {count(len(each.samples), 'sample')} "
        f"({some_of(each.samples)}): {each.finding.message} {each.finding.advice}".strip()
        for each in shared[:_CAUSES]
    ]
    if len(shared) > _CAUSES:
        lines.append(f"And {count(len(shared) - _CAUSES, 'more cause')}.")
    return lines, enough_for_all(each.finding.arguments for each in shared)


def _next_step(status: str, batch: str, arguments: list[str], folder: str) -> str:
    """The reader may be anywhere, so a command begins by going to the project."""
    launcher = f"cd {shlex.quote(folder)} && launcher"
    if status == "Failed":
        return f"Once the causes are mended: {launcher} {shlex.join(['rerun', batch, '--failed', *arguments])}"
    if status == "Aborted":
        return "To go on from the tasks that finished, run the same command again."
    if status == "Running":
        return f"To follow the samples that another command runs: {launcher} watch {batch}"
    if status == PARTIAL:
        return "To run the other tasks, run the same command without --until."
    return f"To gather the results: {launcher} outputs {batch} --to results"
