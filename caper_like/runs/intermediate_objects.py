"""Deleting those of a run's intermediate files that are in a bucket."""

import os
from collections.abc import Iterable

from caper_like.base.debug_log import expecting, ignoring
from caper_like.base.digests import digest
from caper_like.base.files import is_link
from caper_like.base.task_paths import from_the_workflow_name
from caper_like.reuse.store import Store
from caper_like.settings.catalogue import Settings
from caper_like.storage.base import StorageError
from caper_like.storage.choosing import storage_for


def hold_link(workflow_folder: str, url: str) -> str:
    """A run holds another's object for as long as this link is there."""
    return f"{workflow_folder}/.holds/{digest(url, length=24)}"


def free_objects(workflow_folder: str, urls: Iterable[str], settings: Settings) -> None:
    """Files and folders. One that another run holds stays until that run is done with it. It waits for the network."""
    store = Store.of(settings)
    claimed = [url for url in urls if _release(url, workflow_folder, store) and store.claim_for_deleting(url)]
    if not claimed:
        return
    with ignoring(StorageError):  # a run must not fail for this, and `cleanup` deletes what is left
        storage = storage_for(claimed[0], settings)
        folders = [url for url in claimed if not storage.find(url)]
        storage.delete(
            [*set(claimed).difference(folders), *(member for url in folders for member in storage.list(url))]
        )


def _release(url: str, workflow_folder: str, store: Store) -> bool:
    """Returns whether the run that made it is done with it."""
    own_name = "/".join(workflow_folder.split("/")[-2:])
    if (from_the_workflow_name(url) or "").startswith(f"{own_name}/"):
        store.release(url)
    elif is_link(hold_link(workflow_folder, url)):
        with expecting(FileNotFoundError):
            os.unlink(hold_link(workflow_folder, url))
    return store.is_released(url)
