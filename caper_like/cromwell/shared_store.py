"""Cromwell's finished calls in a store that several projects share."""

import copy
import os

from caper_like.base.debug_log import expecting
from caper_like.base.digests import digest
from caper_like.base.files import ABSENT, read_bytes, real_path
from caper_like.cromwell import origins
from caper_like.cromwell.call_cache import FinishedCall, relocated
from caper_like.reuse.identity import by_path
from caper_like.reuse.store import NOT_ALLOWED, Store
from caper_like.runs.relocation import Relocation
from caper_like.settings.catalogue import HIDDEN_FOLDER


def add_to_store(call: FinishedCall, root: str, store: Store) -> FinishedCall:
    """Returns the call as other runs will find it. `root` is its output folder."""
    logs = (path for path in call.files.values() if os.path.isfile(path))
    store.take([*origins.output_files(call), *logs])
    stamps = f"{call.folder}/{HIDDEN_FOLDER}/outputs.json"
    content = read_bytes(stamps)
    if content:  # an input that it passes on is named by its whole path
        store.write(store.place_of(stamps), content.replace(f'"{root}/'.encode(), f'"{store.files}/'.encode()))
    origin = origins.origin_of(call.folder)
    if origin:
        origin.folder = store.place_of(call.folder)
        origins.save(origin, origin.folder)
        store.share(f"{origin.folder}/{HIDDEN_FOLDER}/origin.json")
    return relocated(copy.copy(call), Relocation(root, store.files))


def hold_what_is_linked(source: str, links: str, store: Store) -> None:
    """Cromwell reuses a Directory where it lies, so the call's own log holds that."""
    for link in origins.linked_files(links):
        store.hold(source + link.removeprefix(links), by=link)
    for folder in origins.output_folders(source):
        store.hold(folder, by=f"{links}/execution/stdout")


def first_hash(path: str, own_hash: str, store: Store) -> str:
    """Cromwell's hash of a file follows from its path. The store's copy goes by the hash that the file first had."""
    status = os.stat(path)
    key = digest(by_path(real_path(path), status.st_mtime_ns, status.st_size), length=32)
    link = f"{store.folder}/hashes/{key[:2]}/{key}"
    try:
        with expecting(FileExistsError):
            store.link(own_hash, link)
    except OSError as error:
        if error.errno not in NOT_ALLOWED:
            raise
    with expecting(*ABSENT):
        return os.readlink(link)
    return own_hash
