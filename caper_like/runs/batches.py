"""A batch is the runs of one sample sheet. Its folder lists them, and is a server's while a process hosts them."""

from pathlib import Path

from msgspec import Struct

from caper_like.base.files import exists, names_in
from caper_like.base.lazy import lazy_pattern
from caper_like.base.records import FORMAT, read_json, write_json
from caper_like.base.writing import in_new_folder
from caper_like.settings.catalogue import home

FOLDER = "batches"
ARRAYS = "arrays"
"""In a batch's folder, the files of the job arrays that its samples share."""
_ID = lazy_pattern(r"batch-[a-z0-9]{8}")


class _BatchRecord(Struct):
    runs: list[str]
    reruns: dict[str, str] = {}
    format: int = FORMAT


def is_id(name: str) -> bool:
    return bool(_ID.fullmatch(name))


def is_folder(host: Path | str | None) -> bool:
    return host is not None and Path(host).parent.name == FOLDER and is_id(Path(host).name)


def save(folder: Path, runs: list[str], reruns: dict[str, str] | None = None) -> None:
    write_json(in_new_folder(folder / "batch.json"), _BatchRecord(runs, reruns or {}), sync=True)
    link = home() / FOLDER / folder.name
    if not exists(link):
        in_new_folder(link).symlink_to(folder)


def listed_folder(name: str) -> Path | None:
    """None for a batch that this home did not start, or whose output folder has moved."""
    link = home() / FOLDER / name
    return link.parent / link.readlink() if link.is_symlink() and exists(link) else None


def runs_in(folder: Path) -> list[str]:
    """The ids of the runs that it had at its start."""
    record = read_json(folder / "batch.json", _BatchRecord)
    return record.runs if record else []


def reruns_in(folder: Path) -> dict[str, str]:
    """By the id of each run that it was to repeat, that of the new one."""
    record = read_json(folder / "batch.json", _BatchRecord)
    return record.reruns if record else {}


def runs_of(name: str) -> list[str]:
    return runs_in(home() / FOLDER / name)


def names() -> list[str]:
    """The newest first."""
    folder = home() / FOLDER
    return sorted(filter(is_id, names_in(folder)), key=lambda name: (folder / name).lstat().st_mtime, reverse=True)
