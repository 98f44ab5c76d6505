"""Finding runs. The index in the home folder is one link per run, so it needs no lock."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from caper_like.base.errors import Refused
from caper_like.runs.record import Run
from caper_like.settings.catalogue import HIDDEN_FOLDER, home

_ID_CHARACTERS = "abcdefghjkmnpqrstuvwxyz234567890"


class NoSuchRun(Refused):
    """A name matches nothing, as opposed to too much."""


def new_id() -> str:
    """Eight characters that start with a letter outside a-f, so that no prefix is also a workflow's or a job's."""
    first, *rest = os.urandom(8)
    return _ID_CHARACTERS[6 + first % 17] + "".join(_ID_CHARACTERS[byte % 32] for byte in rest)


def register(run: Run) -> None:
    link_of(run).parent.mkdir(parents=True, exist_ok=True)
    link_of(run).symlink_to(run.folder)


def link_of(run: Run) -> Path:
    return home() / "index" / run.record.run


def ids() -> list[str]:
    return os.listdir(home() / "index") if (home() / "index").exists() else []


def with_id(name: str) -> Run | None:
    return Run.open(home() / "index" / name) if name.isalnum() else None


def all_runs() -> list[Run]:
    """Newest first. A run whose folder was deleted is left out."""
    return _newest_first(_runs_in(home() / "index"))


def find_all(name: str, runs: list[Run] | None = None) -> list[Run]:
    """The runs that a RUN argument names, newest first. Raises Refused if there is none."""
    if runs is None and (by_id := with_id(name)):
        return [by_id]
    runs = all_runs() if runs is None else runs
    if name == "last" and runs:
        return runs[:1]
    if exact := [run for run in runs if name in (run.record.run, run.record.id, run.record.str_label)]:
        return exact
    folder = name.removesuffix("metadata.json").rstrip("/")
    if "://" in name and (in_bucket := [run for run in runs if run.record.workflow_root == folder]):
        return in_bucket
    if at_path := run_at(Path(name)):
        return [at_path]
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
        raise NoSuchRun(f"No run matches {name}.", "See your runs with: launcher list")
    return found


def select(names: Sequence[str], newest_of_label: bool = False) -> list[Run]:
    """All that several RUN arguments name, newest first."""
    everything = all_runs()
    found: dict[str, Run] = {}
    for name in names:
        runs = find_all(name, everything)
        found |= {
            run.record.run: run for run in (runs[:1] if newest_of_label and runs[0].record.str_label == name else runs)
        }
    return _newest_first(iter(found.values()))


def find(name: str) -> Run:
    """One run. A label that was used again means its newest run."""
    found = find_all(name)
    if len(found) > 1 and len({run.record.str_label for run in found} | {name}) > 1:
        raise Refused(f"{name} matches several runs: {_listed(found)}.", "Name one of them.")
    return found[0]


def run_at(path: Path) -> Run | None:
    """The run of a run folder, a workflow folder or a metadata.json, even if another home's index lists it."""
    if not os.path.exists(path):
        return None
    folder = path.resolve() if path.is_dir() else path.resolve().parent
    if path.is_dir() and (run := Run.open(folder)):
        return run
    if (path.is_dir() or path.name == "metadata.json") and re.fullmatch(r"[0-9a-f-]{36}", folder.name):
        return next((run for run in runs_under(folder.parent.parent) if run.record.id == folder.name), None)
    return None


def runs_under(out_dir: Path) -> list[Run]:
    return _newest_first(_runs_in(out_dir / HIDDEN_FOLDER / "runs"))


def _runs_in(folder: Path) -> Iterator[Run]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if run := Run.open(entry.path):
                yield run


def _newest_first(runs: Iterator[Run]) -> list[Run]:
    return sorted(runs, key=lambda run: run.record.submission, reverse=True)


def _names(run: Run) -> Iterator[str]:
    return filter(None, (run.record.run, run.record.id, run.record.str_label))


def _listed(runs: list[Run]) -> str:
    return ", ".join(run.record.run for run in runs[:8]) + (", ..." if len(runs) > 8 else "")
