"""Listing runs. The index in the home folder is one link per run, so it needs no lock."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from caper_like.base.backoff import retrying
from caper_like.base.debug_log import expecting, ignoring
from caper_like.base.errors import LauncherError, Problem, as_launcher_error
from caper_like.base.files import exists, names_in
from caper_like.base.writing import in_new_folder
from caper_like.runs.record import Run
from caper_like.settings.catalogue import HIDDEN_FOLDER, UNFINISHED_RUNS, home

_ID_CHARACTERS = "abcdefghjkmnpqrstuvwxyz234567890"
_LONGEST_NAME = 255
_OF_TESTS = "tests"
"""The runs of tests are linked here, where only their ids find them."""

OnUnreadable = Callable[[Problem], None]
"""Told of each record that is damaged, of a newer format, or cannot be read just now."""


def _pass_over(problem: Problem) -> None:
    """For a view in which one run more or less does no harm."""


def new_id() -> str:
    """Eight characters that start with a letter outside a-f, so that no prefix is also a workflow's or a job's."""
    first, *rest = os.urandom(8)
    return _ID_CHARACTERS[6 + first % 17] + "".join(_ID_CHARACTERS[byte % 32] for byte in rest)


def register(run: Run, link: Path | None = None) -> None:
    retrying(lambda: os.symlink(run.folder, in_new_folder(link or link_of(run))))


def link_of(run: Run) -> Path:
    return home() / (_OF_TESTS if run.record.is_a_test else "index") / run.record.run


def is_listed(run: Run) -> bool:
    """Whether the index leads to this very folder, and not to the original of a copy."""
    return exists(link_of(run)) and link_of(run).samefile(run.folder)


def ids() -> list[str]:
    return names_in(home() / "index")


def with_id(name: str) -> Run | None:
    if not name.isalnum() or len(name) >= _LONGEST_NAME:
        return None
    return Run.open(home() / "index" / name) or Run.open(home() / _OF_TESTS / name)


def open_listed(name: str, on_unreadable: OnUnreadable = _pass_over) -> Run | None:
    return open_run(f"{home()}/index/{name}", on_unreadable)


def all_runs(on_unreadable: OnUnreadable = _pass_over) -> list[Run]:
    """Newest first. A run whose folder was deleted is left out."""
    return runs_in(home() / "index", on_unreadable)


def sample_of(run: Run) -> tuple[str, ...]:
    """The same for runs of which the later replaces the earlier."""
    record = run.record
    return (record.out_dir, record.name, record.str_label) if record.str_label else (record.run,)


def follow_move(run: Run) -> None:
    """Have the index list the runs of a moved output folder again."""
    for each in runs_under(Path(run.record.out_dir)):
        relink(each)


def relink(run: Run) -> None:
    """Of a run that was moved, so that its link leads nowhere."""
    with ignoring(OSError):
        if run.moved and link_of(run).is_symlink() and not exists(link_of(run)):
            link_of(run).unlink()
            register(run)


def runs_under(out_dir: Path, on_unreadable: OnUnreadable = _pass_over) -> list[Run]:
    return runs_in(out_dir / HIDDEN_FOLDER / "runs", on_unreadable)


def unfinished_with(inputs_digest: str | None, own_dir: Path) -> list[Run]:
    """With None, whatever their inputs."""
    marks = (name.partition("-") for name in names_in(own_dir / UNFINISHED_RUNS))
    ids = (run for digest, _, run in marks if inputs_digest in (None, digest))
    return newest_first(filter(None, (open_run(f"{own_dir}/runs/{run}", _pass_over) for run in ids)))


def runs_in(folder: Path, on_unreadable: OnUnreadable = _pass_over) -> list[Run]:
    """Of a folder of runs, or of links to them."""
    return newest_first(filter(None, (open_run(f"{folder}/{name}", on_unreadable) for name in names_in(folder))))


def open_run(folder: str, on_unreadable: OnUnreadable) -> Run | None:
    try:
        return Run.open(folder)
    except (LauncherError, OSError) as error:
        on_unreadable(as_launcher_error(error).problems[0])
        return None


def unreadable(out_dir: Path | None = None, newer_than: Run | None = None) -> list[Problem]:
    """Of the listed runs, or those of one output folder. A run's link tells when it was made, if its record cannot."""
    made = 0
    if newer_than:
        with expecting(FileNotFoundError):
            made = link_of(newer_than).lstat().st_mtime_ns
    problems: list[Problem] = []
    names = names_in(out_dir / HIDDEN_FOLDER / "runs") if out_dir else ids()
    for name in names:
        link = f"{home()}/index/{name}"
        with expecting(FileNotFoundError):
            if os.lstat(link).st_mtime_ns > made:
                open_run(link, problems.append)
    return problems


def newest_first(runs: Iterable[Run]) -> list[Run]:
    return sorted(runs, key=lambda run: run.record.submission, reverse=True)
