"""What a tag means to a run on a service.

The run asks once, and all its jobs get that very image, whatever a node has kept under the same tag. The digest is the
image's stamp.
"""

import fnmatch
import threading

from caper_like.base.errors import Problem
from caper_like.base.lazy import IMPORTING_A_CLIENT, lazy_pattern
from caper_like.base.reporter import Reporter
from caper_like.jobs.environments.image_name import ImageName
from caper_like.settings.catalogue import Settings

UNKNOWN = "unknown"
"""The stamp where the registry did not tell. An empty one means that it was not asked."""
_DIGEST = "sha256:"
_NO_REGISTRY = "localhost"
"""Podman and containerd put this before the name of an image that was only built or loaded."""
_WELL_FORMED = lazy_pattern(r"(?a)([a-zA-Z\d.-]+(:\d+)?/)?[a-z\d][a-z\d_.-]*(/[a-z\d][a-z\d_.-]*)*(:\w[\w.-]*)?")


def is_to_be_asked(image: str, settings: Settings) -> bool:
    if settings.offline or not _WELL_FORMED.fullmatch(image):
        return False
    registry = ImageName.of(image).registry
    return registry != _NO_REGISTRY and any(fnmatch.fnmatchcase(registry, each) for each in settings.ask_registries)


def stamp_of(image: str, settings: Settings, reporter: Reporter, stop: threading.Event) -> str:
    with IMPORTING_A_CLIENT:
        from caper_like.jobs.registries.client import NoDigest, digest_of

    try:
        return digest_of(ImageName.of(image), settings, stop)
    except NoDigest as reason:
        outcome = "Tasks that finished in it are reused, since its tag is a version."
        if not _is_a_version(image):
            outcome = "Tasks that finished in it earlier run again, since such a tag often moves."
        advice = f"{outcome} To avoid the doubt, sign in with `docker login`, or name the image by its digest."
        reporter.warn(Problem(f"launcher cannot tell whether the image {image} has changed: {reason}.", advice))
        return UNKNOWN


def is_a_digest(stamp: str) -> bool:
    return stamp.startswith(_DIGEST)


def pinned(image: str, stamp: str) -> str:
    """The name that a job gets. Some services refuse one with both a tag and a digest."""
    if not is_a_digest(stamp):
        return image
    untagged = image.removesuffix(f":{ImageName.of(image).tag}")
    return f"{untagged}@{stamp}"


def is_the_same(image: str, then: str, now: str, is_recent: bool) -> bool:
    """`is_recent` says that the task finished in this run, or beside it."""
    if is_a_digest(then) and is_a_digest(now):
        return then == now
    is_in_doubt = bool(then and now)
    return not is_in_doubt or is_recent or _is_a_version(image)


def _is_a_version(image: str) -> bool:
    """Unlike `latest`, `main` or `dev`."""
    tag = ImageName.of(image).tag or ""
    return any(map(str.isdigit, tag)) and "latest" not in tag
