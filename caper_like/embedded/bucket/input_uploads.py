"""Bringing to the bucket those inputs that the copier cannot read where they are.

Each version of a file gets a URL of its own, so an edit never changes what a job that is still queued will read.
"""

import functools
import os
import stat
from collections.abc import Callable
from typing import NamedTuple

from caper_like.base.digests import digest
from caper_like.base.files import is_folder
from caper_like.base.hostname import this_host
from caper_like.base.reporter import Reporter
from caper_like.base.urls import is_remote, without_credentials
from caper_like.embedded.bucket.objects import Objects
from caper_like.embedded.files import Locator, using
from caper_like.localize.cache import safe_name
from caper_like.localize.uploader import Uploader
from caper_like.reuse import versions
from caper_like.reuse.folder_listing import forget_listings, listing_of
from caper_like.reuse.versions import Version
from caper_like.settings.catalogue import Settings
from caper_like.storage.base import StorageError
from caper_like.storage.choosing import storage_for
from caper_like.wdl.evaluation.values import BadValue

_UPLOADING = "Uploading inputs to the bucket. Each is sent only once."


class Upload(NamedTuple):
    urls: dict[str, str]
    """By what follows the input's own path: nothing for a file, or the path of a member. An empty folder has no URL."""
    version: Version


class InputUploads:
    def __init__(self, folder: str, on_disk: Locator, objects: Objects, settings: Settings, reporter: Reporter) -> None:
        self._folder, self._objects, self._settings = folder, objects, settings
        self._cache, self._background = on_disk.cache, on_disk.background
        self._uploader = Uploader(folder, self._cache, settings, reporter)

    def can_stay(self, location: str) -> bool:
        """The copier has only the kind of login that the output folder needs."""
        return self._uploader.is_there(location)

    def of(self, source: str) -> Upload:
        """Raises NotYet or BadValue."""
        if is_remote(source):
            return self._of_a_url(source)
        with using(source):
            status = os.stat(source)
            if stat.S_ISDIR(status.st_mode):
                name = source, listing_of(source).stamp
                return self._in_the_background(name, functools.partial(self._send_a_folder, source))
            if not stat.S_ISREG(status.st_mode):
                raise BadValue(f"{source} is a pipe or a device, so it cannot be uploaded. Give a file")
            name = source, versions.stamp_of(status)
            return self._in_the_background(name, functools.partial(self._send_a_file, source))

    def put(self, path: str, url: str) -> None:
        """Adds a small file to a task's outputs. Raises NotYet."""

        def write() -> None:
            with open(path, "rb") as content:
                storage_for(url, self._settings).write(url, content, os.path.getsize(path))
            self._objects.forget("list", os.path.dirname(url))

        self._objects.ask(("put", url), url, write)

    def _in_the_background(self, name: tuple[str, str], work: Callable[[], Upload]) -> Upload:
        return self._objects.ask(("upload", *name), self._folder, work, self._background, _UPLOADING)

    def _of_a_url(self, url: str) -> Upload:
        found = self._objects.find(url)
        if not found:
            raise BadValue(f"{without_credentials(url)} does not exist")
        work = functools.partial(self._send_a_url, url, found.content, found.is_folder)
        return self._in_the_background((url, found.content), work)

    def _send_a_url(self, url: str, content: str, is_a_folder: bool) -> Upload:
        members = storage_for(url, self._settings).list(url) if is_a_folder else [url]
        sources = [member for member in members if not member.endswith("/")]
        place = f"{self._folder}/inputs/{digest(without_credentials(url), content or os.urandom(8), length=32)}"
        paths = {source.removeprefix(url): self._cache.path_of(source) for source in sources}
        urls = {below: f"{place}/{digest(below)}/{path.name}" for below, path in paths.items()}
        for source in sources:
            self._uploader.upload(source, urls[source.removeprefix(url)])
        return Upload(urls or {"": ""}, Version(content))

    def _send_a_file(self, path: str) -> Upload:
        version = versions.of_path(path)
        place = digest(this_host(), path, version.content or version.outline, length=32)
        url = f"{self._folder}/inputs/{place}/{safe_name(os.path.basename(path))}"
        self._uploader.upload(path, url)
        if not versions.of_path(path, known=version).is_same_as(version):
            storage_for(url, self._settings).delete([url])
            raise StorageError(f"{path} changed while it was being uploaded", "Wait until it is whole.", transient=True)
        return Upload({"": url}, version)

    def _send_a_folder(self, folder: str) -> Upload:
        version = versions.of_path(folder)
        listing = listing_of(folder)
        sent, problems, error_class = self._cache.for_each(
            dict.fromkeys(listing.files), self._send_a_file, self._settings.max_concurrent_downloads
        )
        error_class.raise_any(problems)
        forget_listings()
        if not versions.of_path(folder, known=version).is_same_as(version):
            advice = "Wait until nothing writes there."
            raise StorageError(f"{folder} changed while it was being uploaded", advice, transient=True)
        folders = {path.removeprefix(folder): "" for path in (folder, *listing.paths) if is_folder(path)}
        files = {path.removeprefix(folder): each.urls[""] for path, each in sent.items()}
        return Upload(folders | files, version)
