"""Telling whether an input is the one that a finished task had, by the rule that local-hash-strat names."""

import functools
import hashlib
import os
from collections.abc import Callable, Mapping

from caper_like.base.digests import digest
from caper_like.base.files import is_file, is_folder, names_in, real_path
from caper_like.base.task_paths import from_the_workflow_id
from caper_like.base.urls import is_remote
from caper_like.localize.repositories import checkouts
from caper_like.reuse import lists
from caper_like.reuse.deleted_outputs import Known
from caper_like.reuse.duplicate_outputs import DuplicateOutputs
from caper_like.reuse.folder_listing import Listing, listing_of
from caper_like.reuse.store import Store
from caper_like.settings.catalogue import UNFINISHED_RUNS, Settings

_FINGERPRINT_BYTES = 10 * 2**20


class Identities:
    """Each method gives a text that is the same for the same input. Any may take as long as reading it does."""

    def __init__(self, settings: Settings, known: Mapping[str, Known] = {}) -> None:
        """The caller keeps `known` up to date."""
        self.strategy, self._known = settings.local_hash_strat, known
        unfinished_runs = None if settings.file_db else settings.own_dir / UNFINISHED_RUNS
        self._duplicates = DuplicateOutputs(Store.of(settings), unfinished_runs)
        self._of_content = functools.cache(self._read)
        self._in_a_checkout = functools.cache(_of_a_pipelines_file)
        self._of_listing = functools.lru_cache(maxsize=64)(self._identify)

    def of_file(self, path: str, is_inside: bool = False) -> str:
        """A file inside a folder or a list counts by its time of last change even where only paths are compared."""
        identity = self._if_known(path) or self._of_the_file_itself(path, is_inside)
        if self.strategy == "path" and not is_inside:
            identity = identity.rsplit(" ", 2)[0]
        return self.as_its_twin(path, identity)

    def of_output(self, path: str) -> str:
        """For its trace, which is taken before any twin is looked for."""
        if is_folder(path):
            return self.of_folder(path)
        return self._if_known(path) or self._of_the_file_itself(path, is_inside=True)

    def _if_known(self, path: str) -> str | None:
        known = self._known.get(path)
        if not known:
            return None
        if not (known.is_deleted or is_remote(path) or is_folder(path)):
            status = os.stat(path)
            if (status.st_size, status.st_mtime_ns) != (known.stamp.size, known.stamp.modified):
                return None  # it has been edited
        return known.trace.identity

    def _of_the_file_itself(self, path: str, is_inside: bool) -> str:
        status = os.stat(path)
        real = real_path(path)
        if checkouts.top_of(real):
            return self._in_a_checkout(real, status.st_mtime_ns, status.st_size)
        if self.strategy.startswith("path"):
            return by_path(real, status.st_mtime_ns, status.st_size)
        try:
            return self._of_content(path, status.st_mtime_ns, status.st_size, status.st_ctime_ns)
        except PermissionError:
            if not is_inside:
                raise
            return f"{status.st_mtime_ns} {status.st_size}"  # the task cannot read it either

    def _read(self, path: str, modified: int, size: int, changed: int) -> str:
        """Once for each version of a file, though every shard may take the folder that holds it."""
        with open(path, "rb") as stream:
            if self.strategy != "fingerprint":
                return hashlib.file_digest(stream, "sha256").hexdigest()
            start = hashlib.sha256(stream.read(_FINGERPRINT_BYTES)).hexdigest()
        return f"{start} {modified} {size}"

    def as_its_twin(self, path: str, identity: str, by: str = "launcher") -> str:
        """`by` is who has worked the identity out."""
        if self.strategy in ("file", "xxh64"):
            return identity
        return self._duplicates.shared_identity(path, identity, f"{by} {self.strategy}")

    def of_folder(self, top: str) -> str:
        return self._if_known(top) or self._of_listing(listing_of(top))

    def _identify(self, listing: Listing) -> str:
        top = listing.folder
        parts = (f"{path[len(top) :]} {path in listing.files and self.of_file(path, True)}" for path in listing.paths)
        return digest(*parts, length=32)

    def of_list(self, written: str, locate: Callable[[str], str] = str) -> str | None:
        """Of a file from write_lines or the like, by the files that it lists. None if it lists none."""

        def identify(path: str) -> str:
            if lists.is_written(path):
                return self.of_list(path, locate) or os.path.basename(path)
            known = self._known.get(path)
            is_a_folder = known.stamp.is_of_a_folder if known else is_folder(path)
            return f"{self.of_folder(path) if is_a_folder else self.of_file(path, True)} {os.path.basename(path)}"

        text = lists.with_paths_replaced(written, identify, locate, self._known)
        return text and digest(text, length=32)


def _of_a_pipelines_file(path: str, modified: int, size: int) -> str:
    """By its content, since each commit has it at another path."""
    folder, name = os.path.split(path)
    helpers = sorted(filter(checkouts.is_a_script, names_in(folder))) if checkouts.is_a_script(name) else []
    hashes = []
    for each in filter(is_file, (path, *(f"{folder}/{helper}" for helper in helpers))):
        with open(each, "rb") as stream:
            hashes.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return digest(*hashes, length=64)


def by_path(path: str, modified: int, size: int) -> str:
    """A reused output is a link to the original, and an output folder may be moved."""
    return f"{from_the_workflow_id(path)} {modified} {size}"
