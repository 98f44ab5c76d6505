"""Bringing a bucket's files and folders to this machine, by way of the cache."""

import os
import posixpath
import shutil
from collections.abc import Iterable
from pathlib import Path

from caper_like.base import removing
from caper_like.base.debug_log import ignoring
from caper_like.base.digests import digest
from caper_like.localize.cache import PROBES_AT_A_TIME, Cache, failure
from caper_like.settings.catalogue import Settings
from caper_like.storage.base import ObjectVersion, StorageError
from caper_like.storage.choosing import storage_for

FOLDERS = "folders"
"""In the cache: each folder that was fetched, made of hard links to its downloads."""


def objects_under(folder: str, settings: Settings) -> dict[str, ObjectVersion]:
    """At any depth. One that ends in a slash marks a folder, which may be empty."""
    try:
        return storage_for(folder, settings).list(folder)
    except StorageError as error:
        raise failure("list", folder, error) from None


def fetch_files_and_folders(urls: Iterable[str], cache: Cache, settings: Settings) -> dict[str, Path]:
    """A URL does not say which of the two it is, so its bucket is asked. Those that are gone are left out."""
    listings, problems, kind = cache.for_each(
        dict.fromkeys(urls), lambda url: contents_of(url, cache, settings), PROBES_AT_A_TIME
    )
    kind.raise_any(problems)
    files = (url for listing in listings.values() for url in listing if not url.endswith("/"))
    downloads = cache.fetch_all(dict.fromkeys(files))
    paths = {}
    for url, listing in listings.items():
        if is_a_folder(url, listing):
            paths[url] = _assemble(url, listing, downloads, cache.folder / FOLDERS)
        elif listing:
            paths[url] = downloads[url]
    return paths


def contents_of(url: str, cache: Cache, settings: Settings) -> dict[str, ObjectVersion]:
    """A file itself, or what is in a folder. Empty if there is neither."""
    try:
        storage = storage_for(url, settings)
        version = None if url.endswith("/") else cache.retrying(url, lambda: storage.find(url))
        # Some S3 servers answer for a folder as for an empty file, so only a size proves a file.
        inside = {} if version and version.size else cache.retrying(url, lambda: storage.list(url))
    except StorageError as error:
        raise failure("read", url, error) from None
    return {url: version} if version and not inside else inside


def is_a_folder(url: str, contents: dict[str, ObjectVersion]) -> bool:
    return bool(contents) and (url.endswith("/") or url not in contents)


def _assemble(url: str, listing: dict[str, ObjectVersion], downloads: dict[str, Path], home: Path) -> Path:
    top = url.rstrip("/")
    name = posixpath.basename(top)
    versions = sorted((inner, version.tag) for inner, version in listing.items())
    parent = home / digest(top, versions, length=24)
    if all(os.path.exists(f"{parent / name}{inner.removeprefix(top)}") for inner in listing):
        return parent / name
    unfinished = home / f".{os.urandom(8).hex()}"
    (unfinished / name).mkdir(parents=True)
    for inner in listing:
        steps = [step for step in inner.removeprefix(top).split("/") if step]
        if ".." in steps:
            continue
        path = unfinished.joinpath(name, *steps)
        if inner.endswith("/"):
            path.mkdir(parents=True, exist_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            _link_or_copy(downloads[inner], path)
    removing.remove(str(parent))
    unfinished.rename(parent)
    return parent / name


def _link_or_copy(source: Path, target: Path) -> None:
    with ignoring(OSError):
        os.link(source, target)
        return
    shutil.copy2(source, target)
