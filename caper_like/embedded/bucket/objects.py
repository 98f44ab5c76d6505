"""What a run asks of buckets and web servers. Each question is asked once, in the background, so each raises NotYet."""

import errno
import functools
from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple, TypeVar

from caper_like.base.digests import digest
from caper_like.base.errors import LauncherError, StorageOutage, Unavailable
from caper_like.base.reporter import Reporter
from caper_like.base.task_paths import below_the_work_folder
from caper_like.base.urls import without_credentials
from caper_like.embedded.background import Background, NotYet
from caper_like.embedded.files import LARGEST_READ, too_large_to_read
from caper_like.localize.cache import Cache
from caper_like.reuse.output_stamps import Stamp, stamp_of_a_folder
from caper_like.settings.catalogue import Settings
from caper_like.storage.base import ObjectVersion, StorageError, archived
from caper_like.storage.choosing import storage_for
from caper_like.storage.encoding import unpacked
from caper_like.storage.transfer import ChecksumVerifier
from caper_like.wdl.evaluation.values import BadValue

T = TypeVar("T")
Listing = Mapping[str, ObjectVersion]
NO_FILES = stamp_of_a_folder("")


class Found(NamedTuple):
    """An object, or all those below a prefix."""

    size: int
    content: str
    """Changes whenever the content does. Empty if its server offers nothing of the kind."""
    is_folder: bool = False


class Objects:
    def __init__(self, settings: Settings, outputs: str, reporter: Reporter) -> None:
        """`outputs` is the URL of the folder that has the tasks' files."""
        self._settings, self._outputs = settings, outputs
        self._cache = Cache(settings, reporter)  # an abort stops the run's own, and finished tasks must still be kept
        self._questions = Background(settings.file_error_wait, reporter)  # no upload holds these up
        self._outages: dict[Hashable, OSError] = {}
        self._listed: set[str] = set()

    def find(self, url: str, occasion: str = "") -> Found | None:
        """It is asked anew for each `occasion`."""
        return self.ask(("find", url, occasion), url, functools.partial(self._find, url))

    def version_of(self, url: str) -> ObjectVersion | None:
        return self.ask(("version", url), url, lambda: storage_for(url, self._settings).find(url))

    def read(self, url: str) -> bytes:
        return self.ask(("read", url), url, functools.partial(self._read, url, []))

    def listing_around(self, url: str) -> Listing:
        """Of the work folder that has this output, so one request serves all the outputs of a task."""
        below = below_the_work_folder(f"{url}/")
        folder = url if below is None else f"{url}/".removesuffix(below).rstrip("/")
        return self.listing_of(folder)

    def listing_of(self, folder: str) -> Listing:
        self._listed.add(folder)
        return self.ask(("list", folder), folder, functools.partial(self._list, folder))

    def stamp_of(self, url: str, is_folder: bool) -> Stamp | None:
        """As it is now. None if it is gone, or is a folder without files."""
        if is_folder:
            members = members_of(url, self.listing_around(url))
            return stamp_of_a_folder(_digest_of(members)) if members else None
        is_an_output = url.startswith(f"{self._outputs}/") and below_the_work_folder(url)
        version = self.listing_around(url).get(url) if is_an_output else self.version_of(url)
        return Stamp(version.size or 0, 0, version.tag) if version else None

    def forget(self, *name: str) -> None:
        self._questions.forget(name)

    def forget_listings(self) -> None:
        while self._listed:
            self.forget("list", self._listed.pop())

    def ask(
        self, name: Hashable, url: str, work: Callable[[], T], background: Background | None = None, note: str = ""
    ) -> T:
        """An error that says something about the file is a BadValue.

        Any other is an OSError until the work has succeeded, so the host waits it out as it does that of a disk.
        """
        background = background or self._questions
        try:
            answer = background.result(name, lambda: self._cache.retrying(url, work), note)
        except NotYet:
            if name in self._outages:
                raise self._outages[name] from None
            raise
        except (StorageError, LauncherError) as error:
            if not self._may_pass(error, url):
                raise BadValue(_in_words(error, url)) from None
            background.forget(name)
            self._outages[name] = _as_an_outage(error, url)
            raise self._outages[name] from None
        self._outages.pop(name, None)
        return answer

    def _may_pass(self, error: StorageError | LauncherError, url: str) -> bool:
        """A login that has expired must not cost the work of a task that has finished."""
        if isinstance(error, LauncherError):
            return isinstance(error, Unavailable)
        return error.transient or (url.startswith(f"{self._outputs}/") and error.status in (400, 401, 403))

    def _find(self, url: str) -> Found | None:
        version = None if url.endswith("/") else storage_for(url, self._settings).find(url)
        if version and version.is_archived:
            raise archived()
        if version:
            return Found(version.size or 0, version.checksums.get("md5") or version.tag)
        if url.lower().startswith("http"):
            return None
        listing = self._list(url)
        members = members_of(url.rstrip("/"), listing)
        size = sum(each.size or 0 for each in members.values())
        return Found(size, _digest_of(members), is_folder=True) if listing else None

    def _list(self, folder: str) -> Listing:
        return storage_for(folder, self._settings).list(folder)

    def _read(self, url: str, mismatches: list[dict[str, str]]) -> bytes:
        storage = storage_for(url, self._settings)
        version = storage.stat(url)
        if (version.size or 0) > LARGEST_READ:
            raise too_large_to_read(without_credentials(url))
        content = bytearray()
        with storage.open(url, 0, version) as body:
            checksums = ChecksumVerifier(body.version, mismatches)
            for chunk in body.chunks:
                content += chunk
                checksums.update(chunk)
                if len(content) > LARGEST_READ:
                    raise too_large_to_read(without_credentials(url))
        checksums.verify(len(content))
        return b"".join(unpacked(iter([bytes(content)]), url)) if body.version.is_gzipped else bytes(content)


def members_of(folder: str, listing: Listing) -> dict[str, ObjectVersion]:
    """Its files, by their paths below it. An object whose name ends in a slash only marks a folder."""
    inside = (url for url in listing if url.startswith(f"{folder}/") and not url.endswith("/"))
    return {url.removeprefix(f"{folder}/"): listing[url] for url in sorted(inside)}


def _digest_of(members: Listing) -> str:
    return digest(*(f"{name} {each.size} {each.tag}" for name, each in members.items()), length=32)


def _as_an_outage(error: StorageError | LauncherError, url: str) -> StorageOutage:
    outage = StorageOutage(errno.EIO, str(error).rstrip("."), without_credentials(url))
    outage.advice = error.advice if isinstance(error, StorageError) else error.problems[0].advice
    return outage


def _in_words(error: StorageError | LauncherError, url: str) -> str:
    if isinstance(error, LauncherError):
        return f"{error.problems[0].message} {error.problems[0].advice}".rstrip(". ")
    return f"{without_credentials(url)} cannot be read: {error}. {error.advice}".rstrip(". ")
