"""Copying a workflow's output from the bucket to this machine, where its options ask for that."""

import os
import tempfile
from pathlib import Path

from caper_like.base.writing import in_new_folder
from caper_like.embedded.bucket.objects import members_of
from caper_like.localize.cache import Cache, failure
from caper_like.settings.catalogue import Settings
from caper_like.storage.base import StorageError
from caper_like.storage.choosing import storage_for
from caper_like.storage.transfer import Transfer


def download(url: str, target: str, cache: Cache, settings: Settings) -> None:
    """A file or a folder. It waits for the network."""
    storage = storage_for(url, settings)

    def download_a_file(source: str, path: Path) -> None:
        with tempfile.TemporaryDirectory(prefix=".", dir=in_new_folder(path).parent) as scratch:
            transfer = Transfer(storage, source, path, Path(scratch), lambda done: None, lambda: path)
            cache.retrying(source, lambda: transfer.attempt(storage.stat(source)), transfer)

    try:
        members = None if cache.retrying(url, lambda: storage.find(url)) else storage.list(url)
        if not members:
            download_a_file(url, Path(target))
            return
        os.makedirs(target, exist_ok=True)
        for name in members_of(url, members):
            if ".." not in name.split("/"):
                download_a_file(f"{url}/{name}", Path(f"{target}/{name}"))
    except StorageError as error:
        raise failure("download", url, error) from None
