"""What stays of a removed run that later runs have built on: the files that they need, and the memory of its tasks.

It goes with the last of those runs.
"""

import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from caper_like.base.debug_log import ignoring
from caper_like.base.files import LineFollower, names_in, read_bytes
from caper_like.base.lazy import lazy_pattern
from caper_like.base.records import FORMAT, read_json_if_whole
from caper_like.base.urls import is_remote
from caper_like.reuse.store import REMAINS
from caper_like.runs.metadata import events_of
from caper_like.runs.record import ENDED, Run
from caper_like.settings.catalogue import HIDDEN_FOLDER

_ID = lazy_pattern(rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Remains(Struct):
    run: str
    submission: str
    workflow_ids: list[str]
    """Its own, and those of its subworkflows."""
    folders: list[str]
    records: list[str]
    """The files that remember its tasks. These and the folders are given from the output folder."""
    bucket_folders: list[str] = []
    format: int = FORMAT


def remains_of(run: Run, folders: list[str], files: Iterable[str], records: Iterable[str]) -> Remains:
    top = os.path.realpath(run.record.out_dir)
    ids = {each.decode() for path in (*folders, *files) for each in _ID.findall(os.fsencode(path))}
    return Remains(
        run.record.run,
        run.record.submission,
        sorted(ids),
        [os.path.relpath(folder, top) for folder in folders if not is_remote(folder)],
        [os.path.relpath(record, run.record.out_dir) for record in records],
        list(filter(is_remote, folders)),
    )


def file_of(out_dir: str, run: str) -> Path:
    return Path(out_dir, HIDDEN_FOLDER, "calls", REMAINS, run)


def remains_in(out_dir: str) -> Iterator[Remains]:
    for name in names_in(file_of(out_dir, "")):
        remains = read_json_if_whole(file_of(out_dir, name), Remains)
        if remains:
            yield remains


def records_left(remains: Remains, out_dir: str) -> Iterator[str]:
    """A later run may have put its own result in the place of one."""
    for record in (os.path.join(out_dir, each) for each in remains.records):
        content = read_bytes(record)
        if content is not None and (not record.endswith(".json") or f'"run":"{remains.run}"'.encode() in content):
            yield record


def workflows_named_by(runs: Iterable[Run]) -> set[str]:
    """A run names the workflow of each task that it has reused."""
    ids: set[bytes] = set()
    for run in runs:
        with ignoring(PermissionError), events_of(run) or io.BytesIO() as events:
            has_metadata = run.record.status in ENDED and run.record.metadata
            lines = LineFollower(Path(run.record.metadata or "")).lines() if has_metadata else events
            for line in lines:
                ids.update(_ID.findall(line))
    return {each.decode() for each in ids}
