"""The files among another run's outputs: whether they are as it left them, and where the new run is given them."""

import json
import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from caper_like.base.debug_log import expecting
from caper_like.base.digests import digest
from caper_like.base.errors import Unavailable
from caper_like.base.files import exists, is_folder, status_of
from caper_like.base.quantities import seconds_of
from caper_like.base.task_paths import CALL_FOLDER
from caper_like.base.urls import is_remote
from caper_like.base.writing import in_new_folder
from caper_like.inputs.file_names import indexes_apart
from caper_like.reuse.folder_listing import listing_of
from caper_like.reuse.former_places import FormerPlaces
from caper_like.reuse.lists import is_written
from caper_like.reuse.needed_files import indexes_beside
from caper_like.reuse.output_stamps import is_unchanged, is_withheld, stamps_of
from caper_like.reuse.store import name_of
from caper_like.runs.metadata import texts_in
from caper_like.runs.record import Run
from caper_like.runs.sources import Drawing, Output

GONE, CHANGED = "is gone", "was changed after its run had ended"
OUTDATED = "lists files by where they were before the folder was moved or copied"
_LONGEST_PATH = 4096
_CLOCK_SLACK = 0.001


def files_in(value: Any) -> list[str]:
    """Those that a run has made. An input that it only passes on is the user's own file, and counts as text."""
    return [text for text in texts_in(value) if _is_made_by_a_run(text)]


def _is_made_by_a_run(text: str) -> bool:
    if len(text) > _LONGEST_PATH or "\n" in text or "\0" in text:
        return False
    return bool(name_of(text) or is_written(text)) and text.startswith(("/", "gs://", "s3://"))


def with_files(value: Any, replacements: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: with_files(item, replacements) for key, item in value.items()}
    if isinstance(value, list):
        return [with_files(item, replacements) for item in value]
    return replacements.get(value, value) if isinstance(value, str) else value


def described(values: Mapping[str, Any]) -> dict[str, Output]:
    stamps = stamps_of(file for file in files_in(dict(values)) if not is_remote(file) and exists(file))
    return {
        name: Output(_digest_of(value), files_in(value), list(map(stamps.get, files_in(value))))
        for name, value in values.items()
    }


def _digest_of(value: Any) -> str:
    names = {file: os.path.basename(file) for file in files_in(value) if not is_remote(file)}
    return digest(json.dumps(with_files(value, names)), length=32)


def is_the_same(value: Any, then: Output) -> bool:
    """Whether a value, of any run, is the one that was taken. Its files may lie elsewhere."""
    files = files_in(value)
    if _digest_of(value) != then.digest or len(files) != len(then.stamps):
        return False
    return all(is_unchanged(file, stamp) for file, stamp in zip(files, then.stamps, strict=True) if stamp)


def changed_files(then: Output) -> list[str]:
    """Also those that are gone."""
    return [
        file for file, stamp in zip(then.files, then.stamps, strict=True) if stamp and not is_unchanged(file, stamp)
    ]


def damage_in(value: Any, run: Run) -> tuple[str, str] | None:
    """A file that is not as the run left it, and what has happened to it."""
    return damage_among(files_in(value), run)


def damage_among(locations: list[str], run: Run) -> tuple[str, str] | None:
    files = [file for file in locations if not is_remote(file)]
    # The metadata's time is by the same clock as those of the files.
    metadata = status_of(run.record.metadata or "") if files else None
    ended = max(seconds_of(run.record.end) or 0, metadata.st_mtime if metadata else 0) + _CLOCK_SLACK
    for file in files:
        status = status_of(file)
        if not status:
            return file, GONE
        # A time that the task itself has set ahead does not count.
        statuses = [status, *_statuses_below(file)] if is_folder(file) else [status]
        if any(ended < each.st_mtime <= each.st_ctime for each in statuses):
            return file, CHANGED
    return None


def outdated_in(value: Any, run: Run) -> tuple[str, str] | None:
    """An output that lists files by where they were before its folder was moved or copied."""
    if not run.moved:
        return None
    for file in files_in(value):
        # A list that the workflow itself has written lies in no task's folder.
        task_folder = file if name_of(file) else f"{run.workflow_folder}{CALL_FOLDER}"
        if not is_remote(file) and FormerPlaces(task_folder, run.moved.old).listed_in(file):
            return file, OUTDATED
    return None


def _statuses_below(folder: str) -> list[os.stat_result]:
    """Of folders too, since only their times show that a file was deleted or renamed."""
    listing = listing_of(folder)
    others = (status_of(path) for path in listing.paths if path not in listing.files)
    return [*listing.files.values(), *filter(None, others)]


def beside_their_indexes(files: list[str], folder: Path) -> dict[str, str]:
    """Links in one folder, for each file whose index another task has made. Tools look for it beside the data."""
    local = [file for file in dict.fromkeys(files) if not is_remote(file)]
    repeats = Counter(map(os.path.basename, local))
    indexes: dict[str, list[str]] = {}
    for data, index in indexes_apart(local):
        if repeats[os.path.basename(data)] == repeats[os.path.basename(index)] == 1:
            indexes.setdefault(data, []).append(index)
    links: dict[str, str] = {}
    for data, apart in indexes.items():
        together = {os.path.basename(file): file for file in (*indexes_beside([data]).get(data, ()), data, *apart)}
        for name, file in together.items():
            links[file] = str(folder / digest(*sorted(together.values()), length=24) / name)
            with expecting(FileExistsError):
                in_new_folder(Path(links[file])).symlink_to(file)
    return links


def insist_that_they_stay(drawing: Drawing) -> None:
    """Once the new run's record holds them. So either this sees a cleanup, or the cleanup sees the hold."""
    for source in drawing.sources:
        for output in source.outputs.values():
            for file, stamp in zip(output.files, output.stamps, strict=True):
                if stamp and (is_withheld(file) or not exists(file)):
                    message = f"The files of {source.label} are being cleaned up, and this run needs {file}."
                    raise Unavailable(message, "Wait until the cleanup has ended, then run the same command again.")
