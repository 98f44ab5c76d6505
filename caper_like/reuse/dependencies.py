"""What a task's result depends on besides its key: the files, programs and variables that it reads.

They are noted when the task is handed over, and kept with its result. The result holds only while each is as it was.
A dependency's name is its kind, a space, and its path or name.
"""

import glob
import os
import stat
from collections.abc import Iterable

from msgspec.structs import replace

from caper_like.base.files import is_folder, status_of
from caper_like.base.quantities import some_of
from caper_like.base.task_paths import is_of_a_task
from caper_like.reuse import versions
from caper_like.reuse.folder_listing import listing_of
from caper_like.reuse.versions import ABSENCE, Version

Dependencies = dict[str, Version]

INPUT, FILE, PATTERN, FOLDER = "input", "file", "files", "folder"
WRITTEN, OUTPUT = "written", "output"
"""These two only mark a path outside the task's folder that it changes, or that it made as an output."""
GIVEN = "given"
"""A file that Cromwell may have read for the workflow's own expressions."""
OBJECT = "object"
"""A URL that a remote task reads. Only its engine can ask for its version."""
PROGRAM, VARIABLE, SETTING = "program", "variable", "setting"
_WORDS = {INPUT: "the file", GIVEN: "the file", PATTERN: "a file among", FOLDER: "a file in"}

_MOST_NAMED = 3
_CLOCK_SLACK = 0.02


def as_the_task_found(dependencies: Dependencies, started: float, ended: float) -> Dependencies:
    """Once it has ended. A file may have changed while it waited, or while it ran, by its own doing or another's."""
    settled = {}
    for name, then in dependencies.items():
        kind, _, path = name.partition(" ")
        now = version_on_disk(name, then) if kind in (INPUT, FILE, PATTERN, FOLDER) else then
        changed_at = _last_change(kind, path, then) if now.stamp != then.stamp else None
        if changed_at is None or changed_at > ended + _CLOCK_SLACK or (kind != FOLDER and then.is_same_as(now)):
            settled[name] = then
        elif changed_at < started - _CLOCK_SLACK:
            settled[name] = replace(now, is_only_read=then.is_only_read)
        elif then.is_only_read and kind != FOLDER:
            settled[name] = Version(f"either {os.urandom(4).hex()}")  # nobody can tell which it read
        else:
            settled[f"{WRITTEN} {path}"] = ABSENCE
    return settled


def outside_outputs(files: Iterable[str], folder: str, started: float) -> Dependencies:
    """Of the task in `folder`. Another task may write to the same path."""
    statuses = {path: status_of(path) for path in files if not is_of_a_task(path)}
    return {
        f"{OUTPUT} {path}": Version(folder)
        for path, status in statuses.items()
        if status and stat.S_ISREG(status.st_mode) and status.st_mtime >= started - _CLOCK_SLACK
    }


def is_same(name: str, then: Version, now: Version) -> bool:
    if kind_of(name) == FOLDER:
        return not versions.has_other_members(then, now)
    is_cleaned_up = now == ABSENCE and is_of_a_task(name)
    return is_cleaned_up or then.is_same_as(now)


def kind_of(name: str) -> str:
    return name.partition(" ")[0]


def subject_of(name: str) -> str:
    return name.partition(" ")[2]


def in_words(name: str) -> str:
    kind, _, subject = name.partition(" ")
    return f"{_WORDS.get(kind, f'the {kind}')} {subject}"


def have_changed(changed: list[str]) -> str:
    """A clause about some that are in a user's words."""
    verb = "has" if len(changed) == 1 else "have"
    return f"{some_of(changed, _MOST_NAMED)} {verb} changed"


def version_on_disk(name: str, known: Version | None = None) -> Version:
    kind, _, path = name.partition(" ")
    if kind == PATTERN:
        return versions.of_pattern(path)
    if kind == FOLDER:
        return versions.of_members(path, is_read=bool(known and known.is_only_read))
    return versions.of_path(path, reads_whole=not known or bool(known.content), known=known)


def _last_change(kind: str, path: str, then: Version) -> float:
    """Of a file that is gone, its folder tells."""
    paths = glob.glob(path) if kind == PATTERN else [path]
    statuses = [status_of(each) for each in paths]
    if kind == INPUT and is_folder(path):
        statuses += listing_of(path).files.values()
    if kind == PATTERN or not any(statuses):
        statuses.append(status_of(os.path.dirname(path)))
    of_members = versions.last_change_in(path, then.is_only_read) if kind == FOLDER else 0.0
    return max([of_members, *(status.st_ctime for status in statuses if status)])
