"""What stays known of a task's output once it is deleted, so that the tasks which read it are still found.

An output is known by its path from the workflow's folder down, and by its stamp. So it keeps its identity when it is
deleted, moved or taken into a shared store.
"""

import os

from msgspec import Struct

from caper_like.base.digests import digest
from caper_like.base.files import is_folder
from caper_like.reuse import versions
from caper_like.reuse.folder_listing import listing_of
from caper_like.reuse.output_stamps import Stamp

_READ_WHOLE = 2**20


class Trace(Struct, array_like=True, omit_defaults=True):
    identity: str
    """As it goes into the keys of the tasks that read it."""
    size: int
    content: str
    """Of a large file, only samples."""
    is_inherited: bool = False
    """It was made again with the same content, and goes by the identity that it first had."""


class Known(Struct, frozen=True):
    """An output whose identity does not follow from what is on the disk."""

    trace: Trace
    stamp: Stamp
    is_deleted: bool
    original: str
    """Its path in the task that made it."""
    task_folder: str


def trace_of(path: str, identity: str, stamp: Stamp) -> Trace:
    if not is_folder(path):
        return Trace(identity, stamp.size, stamp.content or versions.samples_of(path, stamp.size))
    listing = listing_of(path)
    files = (f"{os.path.relpath(file, path)} {_content_of(file, each.st_size)}" for file, each in listing.files.items())
    return Trace(identity, listing.size, digest(*files, length=24))


def _content_of(file: str, size: int) -> str:
    return versions.of_path(file).content if size <= _READ_WHOLE else versions.samples_of(file, size)
