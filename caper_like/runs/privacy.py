"""Keeping a run's folders, and the files in which a secret stands, from other users."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from caper_like.base.backoff import retrying
from caper_like.base.debug_log import expecting, ignoring
from caper_like.base.files import ABSENT, names_in, walk
from caper_like.base.writing import in_new_folder
from caper_like.reuse.store import PRIVATE_RUNS
from caper_like.runs import secret_record
from caper_like.runs.record import Run
from caper_like.settings.catalogue import HIDDEN_FOLDER

_OF_OTHERS = stat.S_IRWXG | stat.S_IRWXO
_STREAMS = ("stdout", "stderr")
_END_OF_A_STREAM, _LARGEST_OTHER_FILE = 2 * 2**20, 2**18
_MOST_FILES = 50


def close(path: Path | str) -> None:
    """Leave it to its owner alone, where the file system has modes."""
    with ignoring(*ABSENT, PermissionError):
        mode = retrying(lambda: os.lstat(path)).st_mode
        if mode & _OF_OTHERS and not stat.S_ISLNK(mode):
            retrying(lambda: os.chmod(path, stat.S_IMODE(mode) & ~_OF_OTHERS))


def close_all_in(top: Path | str) -> None:
    close(top)
    for folder, _, names in walk(top):
        for name in names:
            close(f"{folder}/{name}")


def reopen(folder: Path) -> None:
    """With the permissions that a new folder would get there."""
    with ignoring(*ABSENT, PermissionError):
        model = folder / f".{os.urandom(6).hex()}.part"
        model.mkdir()
        mode = model.stat().st_mode
        model.rmdir()
        folder.chmod(stat.S_IMODE(mode))


def mark(run: Run, workflow_id: str) -> None:
    """Tells the call cache to keep this workflow's results to their owner, and later runs where its secrets are."""
    link = Path(run.record.out_dir, HIDDEN_FOLDER, PRIVATE_RUNS, workflow_id)
    with expecting(FileExistsError):
        retrying(lambda: in_new_folder(link).symlink_to(f"../runs/{run.record.run}/{secret_record.NAME}"))


def run_marked_by(link: str) -> str:
    return Path(retrying(lambda: os.readlink(link))).parent.name


def files_of_a_task(call_folder: str) -> Iterator[str]:
    """Its script, logs and records, and the first of the files that it wrote beside them."""
    for folder in (f"{call_folder}/execution", f"{call_folder}/{HIDDEN_FOLDER}"):
        with ignoring(PermissionError):
            names = sorted(names_in(folder), key=lambda name: (name not in (*_STREAMS, "script"), name))
            yield from (f"{folder}/{name}" for name in names[:_MOST_FILES])


def is_the_tasks_own(file: str) -> bool:
    """A hard link may be to one of the user's inputs, whose permissions are not ours to change."""
    with expecting(*ABSENT):
        return os.path.basename(file) in _STREAMS or os.lstat(file).st_nlink == 1
    return False


def searched_text_of(file: str) -> str:
    """Of a long log, both ends. A large file of another kind is taken for data."""

    def read() -> bytes:
        status = os.stat(file)
        is_a_stream = os.path.basename(file) in _STREAMS
        if not stat.S_ISREG(status.st_mode) or not status.st_size:
            return b""
        if not is_a_stream and (status.st_size > _LARGEST_OTHER_FILE or os.path.islink(file)):
            return b""
        with open(file, "rb", buffering=0) as stream:
            head = stream.read(min(status.st_size, _END_OF_A_STREAM))
            stream.seek(max(len(head), status.st_size - _END_OF_A_STREAM))
            return head + stream.read(min(status.st_size, _END_OF_A_STREAM))

    with ignoring(*ABSENT, PermissionError):
        return retrying(read).decode(errors="replace")
    return ""
