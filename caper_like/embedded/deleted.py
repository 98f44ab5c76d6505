"""Finished tasks whose files have been deleted. Such a task runs again only when one that must run needs its file."""

import os

from caper_like.base.debug_log import ignoring
from caper_like.base.digests import digest
from caper_like.base.files import read_bytes, status_of
from caper_like.base.lazy import lazy_pattern
from caper_like.base.paths import folders_above
from caper_like.base.task_paths import CALL_FOLDER, is_of_a_task
from caper_like.base.urls import is_remote
from caper_like.reuse.deleted_outputs import Known
from caper_like.reuse.former_places import FormerPlaces
from caper_like.reuse.identity import Identities
from caper_like.reuse.lists import is_written
from caper_like.reuse.store import NOT_ALLOWED, Store
from caper_like.runs.metadata import texts_in
from caper_like.settings import loading
from caper_like.settings.catalogue import Settings
from caper_like.wdl.evaluation.values import Value, as_json

LARGEST_TEXT = 2**20
"""What the workflow has read of a file up to this size is kept in the store."""
_PATH = lazy_pattern(rf"""(?:\b(?:s3|gs):)?/[^\s"',;:()<>|]*{CALL_FOLDER}[^\t\n"',;()<>| ]+""")


class FilesNeeded(Exception):
    """The workflow must be gone through again, without the results that have lost these."""


class DeletedFiles:
    def __init__(self, settings: Settings, keeps_texts: bool = False) -> None:
        if settings.db != "file" or settings.disable_call_caching:
            # A key then only serves a later owner of the run, and is not worth reading every input for.
            settings = loading.changed(settings, local_hash_strat="path+modtime")
            keeps_texts = False
        self._store = Store.of(settings)
        self._keeps_texts = keeps_texts
        self.known: dict[str, Known] = {}
        """By the path that this run has for it."""
        self.identities = Identities(settings, self.known)
        self.files: dict[str, Known] = {}
        """Those of them that are deleted."""
        self.unread: dict[str, tuple[FormerPlaces, str]] = {}
        """Reused outputs that may list files by their former places. Each has those places, and its task's folder."""
        self.needed_tasks: set[str] = set()
        """The folders of the results that are of no use without their files."""
        self.is_outdated = False
        """Whether a result has been taken that has since turned out to be of no use."""
        self.read_files: set[str] = set()
        """Outputs that an expression has read, and whose text is not in the store."""

    def start_over(self) -> None:
        self.known.clear()
        self.files.clear()
        self.unread.clear()
        self.is_outdated = False

    def add(self, path: str, known: Known) -> None:
        self.known[path] = known
        if known.is_deleted:
            self.files[path] = known

    @property
    def may_lack_any(self) -> bool:
        return bool(self.files or self.unread)

    def need(self, paths: list[str]) -> None:
        """Raises FilesNeeded if any is deleted, or lists a file by its former place."""
        tasks = {self.files[path].task_folder for path in paths if path in self.files}
        tasks |= {self.unread[path][1] for path in paths if self._former_places_in(path)}
        if tasks:
            self.needed_tasks |= tasks
            self.is_outdated = True
            raise FilesNeeded

    def need_to_read(self, path: str) -> None:
        """For an expression. The files of a list that have left traces are needed only if a task must run with them."""
        if not all(each in self.files for each in self._former_places_in(path)):
            self.need([path])

    def _former_places_in(self, path: str) -> list[str]:
        if path not in self.unread:
            return []
        listed = self.unread[path][0].listed_in(path)
        if not listed:
            del self.unread[path]
        return listed

    def need_the_folder_of(self, path: str) -> None:
        """For a path that an expression has made from that of a Directory."""
        if self.may_lack_any and is_of_a_task(path):
            self.need(list(folders_above(path)))

    def need_those_named_in(self, texts: list[str], inputs: list[str]) -> None:
        """A path may also reach a task as a String, or in a list that another task wrote."""
        if not self.may_lack_any:
            return
        self.need(inputs)
        lists = (_text_of(path) for path in inputs if is_of_a_task(path) or "/written/" in path)
        text = "\n".join(each for each in (*texts, *lists) if is_of_a_task(each))
        named = set(_PATH.findall(text)).union(texts)
        if text:
            self.need([path for path, known in self.files.items() if path in named or known.original in named])
            self.need([path for path in named if path in self.unread])
        for path in named:
            self.need_the_folder_of(path)

    def need_as_outputs(self, outputs: dict[str, Value]) -> None:
        if self.may_lack_any:
            texts = list(texts_in(as_json(outputs)))
            written = [text for text in texts if text.startswith("/") and is_written(text)]
            self.need_those_named_in(texts, written)

    def text_of(self, path: str) -> bytes:
        """Of a deleted file. Raises FilesNeeded."""
        text = read_bytes(self._file_of_text(self.files[path].trace.identity))
        if text is None:
            self.need([path])
        return text or b""

    def keep_text(self, path: str, text: bytes) -> None:
        """Store what an expression has read of a task's output. If that is not possible, the file itself must stay."""
        known = self.known.get(path) if is_remote(path) else None
        if not self._keeps_texts or len(text) > LARGEST_TEXT or (is_remote(path) and not known):
            self.read_files.add(path)
            return
        identity = known.trace.identity if known else self.identities.of_output(path)
        file = self._file_of_text(identity)
        try:
            if not status_of(file):
                self._store.write(file, text, about=path)
        except OSError as error:
            if error.errno not in NOT_ALLOWED:
                raise
            self.read_files.add(path)

    def _file_of_text(self, identity: str) -> str:
        return file_of_text(self._store, identity)


def file_of_text(store: Store, identity: str) -> str:
    key = digest(identity, length=32)
    return f"{store.folder}/texts/{key[:2]}/{key}"


def _text_of(path: str) -> str:
    status = status_of(path)
    with ignoring(IsADirectoryError, PermissionError):
        if status and status.st_size <= 16 * LARGEST_TEXT:
            return os.fsdecode(read_bytes(path) or b"")
    return ""
