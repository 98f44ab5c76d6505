"""Finding runs. The index in the home folder is one link per run, so it needs no lock."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from caper_like.base.errors import LauncherError, Problem, Refused, as_launcher_error
from caper_like.base.files import exists, in_new_folder, names_in
from caper_like.base.patience import retrying
from caper_like.runs import batches
from caper_like.runs.record import Run
from caper_like.settings.catalogue import HIDDEN_FOLDER, UNFINISHED_RUNS, home

_ID_CHARACTERS = "abcdefghjkmnpqrstuvwxyz234567890"
_LONGEST_NAME = 255
_WORKFLOW_ID = re.compile(r"[0-9a-f-]{36}")

OnUnreadable = Callable[[Problem], None]
"""Told of each record that is damaged, of a newer format, or cannot be read just now."""


def _pass_over(problem: Problem) -> None:
    """For a view in which one run more or less does no harm."""


class NoSuchRun(Refused):
    """A name matches nothing, as opposed to too much."""


def new_id() -> str:
    """Eight characters that start with a letter outside a-f, so that no prefix is also a workflow's or a job's."""
    first, *rest = os.urandom(8)
    return _ID_CHARACTERS[6 + first % 17] + "".join(_ID_CHARACTERS[byte % 32] for byte in rest)


def register(run: Run, link: Path | None = None) -> None:
    retrying(lambda: in_new_folder(link or link_of(run)).symlink_to(run.folder))


def link_of(run: Run) -> Path:
    return home() / "index" / run.record.run


def is_listed(run: Run) -> bool:
    """Whether the index leads to this very folder, and not to the original of a copy."""
    return exists(link_of(run)) and link_of(run).samefile(run.folder)


def ids() -> list[str]:
    return names_in(home() / "index")


def with_id(name: str) -> Run | None:
    return Run.open(home() / "index" / name) if name.isalnum() and len(name) < _LONGEST_NAME else None


def all_runs(on_unreadable: OnUnreadable = _pass_over) -> list[Run]:
    """Newest first. A run whose folder was deleted is left out."""
    return runs_in(home() / "index", on_unreadable)


def find_all(name: str, runs: list[Run] | None = None) -> list[Run]:
    """The runs that a RUN argument names, newest first. Raises Refused if there is none."""
    if given := run_at(Path(name)) or with_id(name):
        return [given]
    runs = all_runs() if runs is None else runs
    if (members := set(batches.runs_of(name))) and (of_batch := [run for run in runs if run.record.run in members]):
        return of_batch
    if name == "last" and runs:
        Refused.raise_any(_unreadable(newer_than=runs[0]))
        return runs[:1]
    if exact := [run for run in runs if name in (run.record.run, run.record.id, run.record.str_label)]:
        return exact
    folder = name.removesuffix("metadata.json").rstrip("/")
    if "://" in name and (in_bucket := [run for run in runs if run.record.workflow_root == folder]):
        return in_bucket
    if "*" in name or "?" in name:
        pattern = name.replace("[", "[[]")
        found = [run for run in runs if any(fnmatchcase(text, pattern) for text in _names(run))]
    else:
        found = [
            run for run in runs if name and (run.record.run.startswith(name) or (run.record.id or "").startswith(name))
        ]
        if len(found) > 1:
            raise Refused(f"{name} is the start of several runs: {_listed(found)}.", "Give more of the id.")
    if not found:
        # One that cannot be read may be the one that is meant.
        NoSuchRun.raise_any([Problem(f"No run matches {name}.", "See your runs with: launcher list"), *_unreadable()])
    return found


def names_a_cohort(name: str) -> bool:
    return batches.is_id(name) or (bool({"*", "?"} & set(name)) and "://" not in name and not os.path.exists(name))


def cohort(names: Sequence[str]) -> list[Run]:
    """Each sample that the names stand for, by its latest run."""
    everything = all_runs()
    found = (latest(name, everything) if names_a_cohort(name) else [find(name)] for name in names)
    return list({run.folder: run for runs in found for run in runs}.values())


def latest(name: str, runs: list[Run] | None = None) -> list[Run]:
    """Like `find_all`, but a pattern or a batch stands for the latest run of each sample, in the order of their labels."""
    if not names_a_cohort(name):
        return find_all(name, runs)
    runs = all_runs() if runs is None else runs
    samples = set(map(sample_of, find_all(name, runs)))
    newest = {sample_of(run): run for run in reversed(runs) if sample_of(run) in samples}
    return sorted(newest.values(), key=lambda run: _naturally(run.record.str_label or ""))


def sample_of(run: Run) -> tuple[str, ...]:
    """The same for runs of which the later replaces the earlier."""
    record = run.record
    return (record.out_dir, record.name, record.str_label) if record.str_label else (record.run,)


def _naturally(label: str) -> list[str]:
    return [part.rjust(20) if part.isdecimal() else part for part in re.split(r"(\d+)", label)]


def select(names: Sequence[str], newest_of_label: bool = False) -> list[Run]:
    """All that several RUN arguments name, newest first."""
    everything = all_runs()
    found: dict[Path, Run] = {}
    for name in names:
        runs = find_all(name, everything)
        found |= {
            run.folder: run for run in (runs[:1] if newest_of_label and runs[0].record.str_label == name else runs)
        }
    return _newest_first(found.values())


def find(name: str) -> Run:
    """One run. A label that was used again means its newest run."""
    found = find_all(name)
    if len(found) > 1 and len({run.record.str_label for run in found} | {name}) > 1:
        raise Refused(f"{name} matches several runs: {_listed(found)}.", "Name one of them.")
    return found[0]


def run_at(path: Path) -> Run | None:
    """The run of a run folder, a workflow folder or a metadata.json, even if another home's index lists it."""
    if not os.path.exists(path) or not (path.is_dir() or path.name == "metadata.json"):
        return None
    folder = path if path.is_dir() else path.parent
    run = _run_of_workflow(folder) if _WORKFLOW_ID.fullmatch(folder.resolve().name) else None
    run = run or (Run.open(folder) if path.is_dir() and folder.resolve().parent.name == "runs" else None)
    if run and run.moved:
        follow_move(run)
    return run


def _run_of_workflow(folder: Path) -> Run | None:
    """A copy of a workflow's folder alone is no run, even beside the original."""
    unreadable: list[Problem] = []
    for spelt in dict.fromkeys((Path(os.path.abspath(folder)), folder.resolve())):
        for run in runs_under(spelt.parent.parent, unreadable.append):
            if run.record.id == spelt.name and exists(run.workflow_folder) and folder.samefile(run.workflow_folder):
                return run
    Refused.raise_any(unreadable)
    return None


def follow_move(run: Run) -> None:
    """Have the index list the runs of a moved output folder again."""
    for each in runs_under(Path(run.record.out_dir)):
        with suppress(OSError):
            if link_of(each).is_symlink() and not exists(link_of(each)):
                link_of(each).unlink()
                register(each)


def runs_under(out_dir: Path, on_unreadable: OnUnreadable = _pass_over) -> list[Run]:
    return runs_in(out_dir / HIDDEN_FOLDER / "runs", on_unreadable)


def unfinished_with(inputs_digest: str, own_dir: Path) -> list[Run]:
    marks = (name.partition("-") for name in names_in(own_dir / UNFINISHED_RUNS))
    runs = (_open(f"{own_dir}/runs/{run}", _pass_over) for digest, _, run in marks if digest == inputs_digest)
    return _newest_first(filter(None, runs))


def runs_in(folder: Path, on_unreadable: OnUnreadable = _pass_over) -> list[Run]:
    """Of a folder of runs, or of links to them."""
    return _newest_first(filter(None, (_open(f"{folder}/{name}", on_unreadable) for name in names_in(folder))))


def _open(folder: str, on_unreadable: OnUnreadable) -> Run | None:
    try:
        return Run.open(folder)
    except (LauncherError, OSError) as error:
        on_unreadable(as_launcher_error(error).problems[0])
        return None


def _unreadable(newer_than: Run | None = None) -> list[Problem]:
    """A run's link tells when it was made, even if its record cannot."""
    index, problems = home() / "index", list[Problem]()
    made = link_of(newer_than).lstat().st_mtime_ns if newer_than else 0
    for link in (f"{index}/{name}" for name in ids()):
        with suppress(FileNotFoundError):
            if os.lstat(link).st_mtime_ns > made:
                _open(link, problems.append)
    return problems


def _newest_first(runs: Iterable[Run]) -> list[Run]:
    return sorted(runs, key=lambda run: run.record.submission, reverse=True)


def _names(run: Run) -> Iterator[str]:
    return filter(None, (run.record.run, run.record.id, run.record.str_label))


def _listed(runs: list[Run]) -> str:
    return ", ".join(run.record.run for run in runs[:8]) + (", ..." if len(runs) > 8 else "")
