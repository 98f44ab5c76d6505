"""The folder of downloads: where a URL's file goes, and whether it must be fetched."""

import functools
import posixpath
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import unquote

from msgspec import Struct

from caper_like.base.digests import digest
from caper_like.base.errors import LauncherError, Place, Problem, Refused, Unavailable
from caper_like.base.files import exists
from caper_like.base.records import FORMAT, read_json_if_whole, write_json
from caper_like.base.reporter import Reporter
from caper_like.base.urls import without_credentials
from caper_like.base.writing import in_new_folder
from caper_like.localize import editions
from caper_like.localize.editions import TRANSFERS, scratch_of
from caper_like.localize.throttle import Throttle
from caper_like.settings.catalogue import SERVICES, Settings
from caper_like.storage.base import ObjectVersion, Stopped, StorageError, archived

if TYPE_CHECKING:
    from caper_like.storage.transfer import Transfer

T = TypeVar("T")

RETRY_PAUSES = (0.2, 1.0, 3.0, 8.0)
"""Seconds before each new attempt. An attempt that gets further than the last starts the list again."""
PROBE_TIMEOUT = 10.0
PROBES_AT_A_TIME = 16


class Receipt(Struct):
    url: str
    version: ObjectVersion
    size: int
    format: int = FORMAT


class Cache:
    def __init__(self, settings: Settings, reporter: Reporter, folder: Path | None = None) -> None:
        self.folder = folder or settings.download_dir
        self.stop = threading.Event()
        self._settings, self._reporter = settings, reporter
        self.user: Path | None = None
        """A file that is there as long as the run that needs these downloads. Until then, none of them is replaced."""
        self._throttle = Throttle(self.stop, reporter)
        self._in_use: set[Path] = set()
        self._placing = threading.Lock()
        self._probed: dict[str, ObjectVersion] = {}
        self._unreachable: dict[str, StorageError] = {}

    def path_of(self, url: str) -> Path:
        """Files of one remote folder share a local one, so an index stays beside its data."""
        address = without_credentials(url)
        is_web = address.lower().startswith("http")
        query = ""
        if is_web:
            address, _, query = address.partition("#")[0].partition("?")
        host, _, path = address.partition("://")[2].partition("/")
        parent, name = posixpath.split(path)
        safe = safe_name(unquote(name) if is_web else name)
        # A name that had to change could now equal a neighbour's, so it gets a folder to itself.
        apart = "" if safe in (name, unquote(name)) else name
        folder = digest(address.partition(":")[0].lower(), host, parent, query, apart)
        of_the_host = self.folder / re.sub(r"^\.|[^\w.-]", "_", host or "_")[:100]
        return editions.latest(of_the_host / folder) / safe

    def has(self, url: str) -> bool:
        return self._receipt(self.path_of(url)) is not None

    def version_of(self, url: str) -> str:
        """What the store said of a URL when it was checked."""
        version = self._probed.get(url)
        return f"{version.tag} {version.size}" if version else ""

    def check(self, urls: Mapping[str, Place | None]) -> list[Problem]:
        """Probe every URL at once, and download nothing."""
        return self.for_each(urls, self._probe, PROBES_AT_A_TIME)[1]

    def fetch_all(self, urls: Mapping[str, Place | None]) -> dict[str, Path]:
        paths, problems, error_class = self.for_each(urls, self.fetch, self._settings.max_concurrent_downloads)
        error_class.raise_any(problems)
        # One that came before a new edition of its folder has a link there, beside its neighbours.
        return {url: self._mark_used(self.path_of(url)) if self.has(url) else path for url, path in paths.items()}

    def fetch(self, url: str, largest: int | None = None) -> Path:
        """The up-to-date local copy of a URL. One of more than `largest` bytes is refused."""
        target = self._mark_used(self.path_of(url))
        if self._settings.offline:
            self._probe(url)
            return target
        from caper_like.base.locks import holding

        try:
            version = self._probed.pop(url, None) or self.retrying(url, lambda: self._version(url))
            if not self._is_current(target, version):
                with holding(scratch_of(target) / "lease", lambda holder: self._note_waiting(target, holder)):
                    target = self.path_of(url)  # the holder may have begun a new edition
                    if not self._is_current(target, version):
                        target = self._download(url, target, version, largest)
        except StorageError as error:
            raise failure("download", url, error) from None
        except OSError as error:
            error.filename = str(target)
            raise
        return self._mark_used(target)

    def _mark_used(self, download: Path) -> Path:
        if self.user and download.parent not in self._in_use:
            editions.note_use(download.parent, self.user)
            self._in_use.add(download.parent)
        return download

    def _place_for_a_new_version(self, url: str) -> Path:
        with self._placing:
            target = self.path_of(url)
            if exists(target) and editions.has_other_users(target.parent, self.user):
                editions.begin_next(target.parent)
            return self.path_of(url)

    def _note_waiting(self, target: Path, holder: str) -> None:
        self._reporter.note(f"Waiting for {holder}, which is downloading {target.name}.")

    def _download(self, url: str, target: Path, version: ObjectVersion, largest: int | None) -> Path:
        from caper_like.storage.choosing import storage_for
        from caper_like.storage.transfer import Transfer

        with self._reporter.transfer(target.name, version.size) as show:

            def on_progress(done: int) -> None:
                if self.stop.is_set():
                    raise Stopped
                if largest is not None and max(done, version.size or 0) > largest:
                    raise StorageError(f"it is larger than {largest // 2**20} MiB", "Check the address.")
                show(min(done, version.size or done))  # unpacking goes past the size

            store = storage_for(url, self._settings)
            place = functools.partial(self._place_for_a_new_version, url)
            transfer = Transfer(store, url, target, scratch_of(target), on_progress, place)
            known = [version]  # good for the first attempt; a later one must ask again

            def attempt() -> ObjectVersion:
                return transfer.attempt(known.pop() if known else self._version(url))

            fetched = self.retrying(url, attempt, transfer)
        receipt = Receipt(without_credentials(url), fetched, transfer.target.stat().st_size)
        write_json(in_new_folder(scratch_of(transfer.target) / "receipt.json"), receipt)
        return transfer.target

    def retrying(self, url: str, action: Callable[[], T], transfer: "Transfer | None" = None) -> T:
        failures = 0
        while True:
            try:
                return self._throttle.when_ready(url, action)
            except StorageError as error:
                if transfer and transfer.advanced:
                    failures = 0
                    transfer.advanced = False
                if not error.transient or error.is_busy or failures == len(RETRY_PAUSES):
                    raise
                if self.stop.wait(RETRY_PAUSES[failures]):
                    raise Stopped from None
                failures += 1

    def _version(self, url: str) -> ObjectVersion:
        from caper_like.storage.choosing import storage_for

        return storage_for(url, self._settings).stat(url)

    def _probe(self, url: str) -> None:
        if self._settings.offline:
            if not self.has(url):
                advice = (
                    f"Run `launcher fetch` with the same inputs where there is network. The cache is {self.folder}."
                )
                raise Refused(f"{without_credentials(url)} is not downloaded, and offline is set.", advice)
            return
        if url.endswith("/") and not url.lower().startswith("http"):
            self._probe_a_folder(url)
            return
        from caper_like.storage.choosing import storage_for

        host = url.split("/")[2]
        for last_try in (False, True):
            try:
                if host in self._unreachable:  # or a thousand URLs on a dead host would each wait for it
                    raise self._unreachable[host]
                timeout = min(self._settings.download_timeout, PROBE_TIMEOUT)
                ask = functools.partial(storage_for(url, self._settings, timeout).stat, url)
                version = self._throttle.when_ready(url, ask)
                self._probed[url] = version
                if version.is_archived and not self._is_current(self.path_of(url), version):
                    raise archived()
                return
            except StorageError as error:
                if last_try or error.is_busy or not error.transient:
                    if error.transient and error.status is None:
                        self._unreachable[host] = error
                    raise failure("read", url, error) from None
                self.stop.wait(RETRY_PAUSES[0])

    def _probe_a_folder(self, url: str) -> None:
        if self._settings.backend not in SERVICES:
            advice = "Copy it to this machine, as with `aws s3 sync` or `gcloud storage rsync`, and give its path."
            raise Refused(f"{url} is a folder in a bucket, and only files are downloaded.", advice)
        from caper_like.storage.choosing import storage_for

        try:
            members = self.retrying(url, lambda: storage_for(url, self._settings).list(url))
        except StorageError as error:
            raise failure("read", url, error) from None
        if not members:
            raise Refused(f"There is nothing in {url}.", "Check the address.")

    def _is_current(self, target: Path, version: ObjectVersion) -> bool:
        receipt = self._receipt(target)
        return receipt is not None and receipt.version.matches(version)

    def _receipt(self, target: Path) -> Receipt | None:
        receipt = read_json_if_whole(scratch_of(target) / "receipt.json", Receipt)
        is_whole = receipt and target.exists() and target.stat().st_size == receipt.size
        return receipt if is_whole else None

    def for_each(
        self, urls: Mapping[str, Place | None], action: Callable[[str], T], workers: int
    ) -> tuple[dict[str, T], list[Problem], type[LauncherError]]:
        if not urls:
            return {}, [], Unavailable
        from concurrent.futures import ThreadPoolExecutor

        results: dict[str, T] = {}
        problems: list[Problem] = []
        error_class: type[LauncherError] = Unavailable
        with ThreadPoolExecutor(workers) as pool:
            try:
                futures = {url: pool.submit(action, url) for url in urls}
                for url, future in futures.items():
                    try:
                        results[url] = future.result()
                    except LauncherError as error:
                        problems += [Problem(each.message, each.advice, urls[url]) for each in error.problems]
                        if isinstance(error, Refused):
                            error_class = Refused
            except BaseException:
                self.stop.set()
                pool.shutdown(cancel_futures=True)
                raise
        return results, problems, error_class


def downloads_in(folder: Path) -> Iterator[Path]:
    """Each file that was downloaded into a cache, and each folder of receipts and partial files."""
    for transfers in folder.glob(f"*/*/{TRANSFERS}"):
        yield from (path for path in transfers.parent.iterdir() if scratch_of(path).exists())
        yield transfers


def safe_name(name: str) -> str:
    printable = re.sub(r"[/\x00-\x1f\x7f]", "_", name)
    name = printable.encode(errors="replace")[-200:].decode(errors="ignore")
    return f"_{name}" if name in ("", ".", "..", TRANSFERS) else name


def failure(verb: str, url: str, error: StorageError) -> LauncherError:
    kind = Unavailable if error.transient else Refused
    return kind(f"Cannot {verb} {without_credentials(url)}: {error}.", error.advice)
