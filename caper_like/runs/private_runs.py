"""What other users may know of a run whose folders are closed: which workflows' files it may need.

Without this, one such run would keep everyone who shares its output folder from cleaning up.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from caper_like.base.files import names_in, read_bytes, real_path
from caper_like.base.lazy import lazy_pattern
from caper_like.base.task_paths import WORKFLOW_ID
from caper_like.base.writing import append, in_new_folder
from caper_like.reuse.store import PRIVATE_RUNS
from caper_like.runs.record import Run
from caper_like.settings.catalogue import UNFINISHED_RUNS

SUFFIX = ".uses"
_REUSED = lazy_pattern(r"Cache Hit: ([0-9a-f-]{36})")


class ClosedRun(Struct, frozen=True):
    folder: str
    uses: set[str]
    """The ids of workflows and subworkflows."""
    has_ended: bool


def workflows_in(text: str) -> set[str]:
    """Those that an event or an input names, by a reused task or by a file."""
    return {*_REUSED.findall(text), *WORKFLOW_ID.findall(text)}


def publish(run: Run, workflow_ids: Iterable[str]) -> None:
    append(in_new_folder(_file_of(run.folder)), "".join(f"{each}\n" for each in workflow_ids).encode())


def closed_in(folder: Path) -> list[ClosedRun]:
    """Of a folder of runs, or of links to them: those that this user cannot enter, and that have published."""
    found = []
    for name in names_in(folder):
        if not os.access(f"{folder}/{name}", os.X_OK):
            real = Path(real_path(f"{folder}/{name}"))
            published = read_bytes(_file_of(real))
            if published is not None:
                is_unfinished = any(each.endswith(f"-{name}") for each in names_in(real.parents[1] / UNFINISHED_RUNS))
                found.append(ClosedRun(str(real), set(published.decode().split()), not is_unfinished))
    return found


def _file_of(run_folder: Path) -> Path:
    return run_folder.parents[1] / PRIVATE_RUNS / f"{run_folder.name}{SUFFIX}"
