"""Who submits a run's jobs and where its files are, which follows from its backend and its engine.

Before a run has an engine, the setting `engine` may be given for it: `auto` stands for the backend's usual one.
"""

import re

from msgspec import Struct

from caper_like.base.lazy import lazy_pattern
from caper_like.settings.catalogue import CLOUDS, DISPATCHED, HIDDEN_FOLDER, KUBERNETES, SERVICES, Settings

_BUCKET_FOLDER = lazy_pattern(r"(s3|gs)://[a-z0-9][a-z0-9._-]+(/[\w./+=-]*)?", re.ASCII)


class BucketFolders(Struct, frozen=True):
    """URLs, with no slash at the end."""

    outputs: str
    uploads: str
    """For input files from elsewhere."""


def has_remote_tasks(backend: str, engine: str) -> bool:
    """Whether we send its tasks to a service that shares no disk with this machine."""
    if backend == KUBERNETES:
        return engine != "cromwell"  # a backend file may give Cromwell a provider of that name
    return backend in CLOUDS and engine == "embedded"


def is_dispatched(backend: str, engine: str) -> bool:
    """Whether its tasks go to our dispatcher. Otherwise Cromwell submits the jobs itself."""
    return backend in DISPATCHED or has_remote_tasks(backend, engine)


def can_be_taken_up(settings: Settings, engine: str) -> bool:
    """Whether a lost `launcher run` can go on. For that, launcher must have kept its jobs and its finished tasks."""
    return is_dispatched(settings.backend, engine) and settings.db in ("file", "in-memory")


def bucket_folders(settings: Settings) -> BucketFolders | None:
    """On either engine. None if the backend has no bucket, or none is set. They are checked at launch."""
    if settings.backend not in SERVICES:
        return None
    outputs = _folder(settings, f"{settings.backend}-out-dir")
    if not outputs:
        return None
    uploads = _folder(settings, f"{settings.backend}-loc-dir") or f"{outputs}/{HIDDEN_FOLDER}/cache"
    return BucketFolders(outputs, uploads)


def is_a_bucket_folder(url: str) -> bool:
    return bool(_BUCKET_FOLDER.fullmatch(url))


def _folder(settings: Settings, key: str) -> str:
    return str(settings.given[key].value or "").rstrip("/") if key in settings.given else ""
