"""Uploading files to a cloud's own store, from this machine or straight from another store."""

import getpass
import io
import os
from collections.abc import Callable, Generator, Mapping
from contextlib import closing

from caper_like.base.debug_log import ignoring
from caper_like.base.digests import digest
from caper_like.base.errors import Place, Problem, Refused
from caper_like.base.hostname import this_host
from caper_like.base.lazy import lazy_pattern
from caper_like.base.reporter import Reporter
from caper_like.base.urls import is_remote, without_credentials
from caper_like.localize.cache import Cache, failure, safe_name
from caper_like.settings.catalogue import Settings
from caper_like.storage.base import CHUNK, ChunkStream, ObjectVersion, Stopped, Storage, StorageError
from caper_like.storage.choosing import storage_for
from caper_like.storage.encoding import unpacked
from caper_like.storage.transfer import ChecksumVerifier

_MOST_BREAKS_WITHOUT_PROGRESS = 3
_SHELL_CHARACTER = lazy_pattern(r"""[\s()&;|<>'"`$\\*?\[\]{}]""")


class Uploader:
    def __init__(self, folder: str, cache: Cache, settings: Settings, reporter: Reporter) -> None:
        """`folder` is a URL in the store that the workflow's tasks read from."""
        self._folder, self._cache, self._settings, self._reporter = folder, cache, settings, reporter

    def is_there(self, location: str) -> bool:
        return location.lower().startswith(self._folder[: self._folder.index("://") + 3])

    def destination_of(self, location: str) -> str:
        """Files of one folder share one, so an index stays beside its data."""
        if is_remote(location):
            return f"{self._folder}/{self._cache.path_of(location).relative_to(self._cache.folder)}"
        parent, name = os.path.split(location)
        apart = "" if safe_name(name) == name else name
        return f"{self._folder}/local/{digest(this_host(), getpass.getuser(), parent, apart)}/{safe_name(name)}"

    def name_problem(self, location: str, place: Place | None) -> Problem | None:
        """Cromwell's scripts for AWS Batch put each file's URL into a shell command, without quotes."""
        seen_by_the_job = location if self.is_there(location) else self.destination_of(location)
        odd = _SHELL_CHARACTER.search(seen_by_the_job)
        if not self._folder.startswith("s3://") or not odd:
            return None
        message = (
            f"A job on AWS Batch cannot copy {without_credentials(location)}, because of the {odd[0]!r} in its name."
        )
        advice = "Give a copy, or on this machine a link, whose name has only letters, digits and _.+=-"
        return Problem(message, advice, place)

    def has_a_copy_of(self, source: str) -> bool:
        """Of its present version."""
        destination = self.destination_of(source)
        with ignoring(StorageError):
            version = storage_for(source, self._settings).stat(source)
            origin = _origin_of(destination, storage_for(destination, self._settings))
            return bool(version.tag) and origin == _origin_for(version)
        return False

    def upload_all(self, sources: Mapping[str, Place | None]) -> None:
        _, problems, error_class = self._cache.for_each(
            sources,
            lambda source: self.upload(source, self.destination_of(source)),
            self._settings.max_concurrent_downloads,
        )
        error_class.raise_any(problems)

    def upload(self, source: str, destination: str) -> None:
        """An object remembers which version of its source it holds, so that is not sent twice."""
        if self._settings.offline:
            raise Refused(f"{without_credentials(source)} must be uploaded, and offline is set.", "Turn offline off.")
        mismatches: list[dict[str, str]] = []
        try:
            self._cache.retrying(source, lambda: self._attempt(source, destination, mismatches))
        except StorageError as error:
            raise failure(f"copy {without_credentials(source)} to", destination, error) from None

    def _attempt(self, source: str, destination: str, mismatches: list[dict[str, str]]) -> None:
        store = storage_for(source, self._settings)
        bucket = storage_for(destination, self._settings)
        version = store.stat(source)
        origin = _origin_for(version)
        if version.tag and _origin_of(destination, bucket) == origin:
            return
        checksums = ChecksumVerifier(version, mismatches)
        with (
            self._reporter.transfer(destination.rpartition("/")[2], version.size, "Uploading") as show,
            closing(self._checked_chunks(store, source, version, checksums, show)) as chunks,
        ):
            content, size = (unpacked(chunks, source), None) if version.is_gzipped else (chunks, version.size)
            bucket.write(destination, io.BufferedReader(ChunkStream(content), CHUNK), size, origin)

    def _checked_chunks(
        self,
        store: Storage,
        source: str,
        version: ObjectVersion,
        checksums: ChecksumVerifier,
        show: Callable[[int], None],
    ) -> Generator[bytes, None, None]:
        """All of one version, over as many connections as it takes. Raising keeps the upload from being completed."""
        done, breaks = 0, 0
        while True:
            began_at = done
            try:
                with store.open(source, done, version) as body:
                    if body.offset != done or body.version.tag != version.tag:
                        breaks = _MOST_BREAKS_WITHOUT_PROGRESS
                        raise StorageError("it changed, or its server cannot resume", transient=True)
                    for chunk in body.chunks:
                        if self._cache.stop.is_set():
                            raise Stopped
                        checksums.update(chunk)
                        done += len(chunk)
                        show(done)
                        yield chunk
                if done < (version.size or 0):
                    raise StorageError(f"the server sent only {done:,} of {version.size:,} bytes", transient=True)
                break
            except StorageError as error:
                breaks = 0 if done > began_at else breaks + 1
                if not error.transient or error.is_busy or not version.tag or breaks > _MOST_BREAKS_WITHOUT_PROGRESS:
                    raise
        checksums.verify(done)


def _origin_for(version: ObjectVersion) -> str:
    marks = ["unpacked"] if version.is_gzipped else []
    return digest(version.tag, version.size, *marks, length=32)


def _origin_of(url: str, bucket: Storage) -> str:
    with ignoring(StorageError):  # without the right to list, an object that is absent is refused
        return bucket.stat(url).origin
    return ""
