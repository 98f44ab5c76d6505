"""Google Batch and AWS Batch. Cromwell submits their jobs itself; we check beforehand, cancel, and ask why."""

from typing import TYPE_CHECKING

from caper_like.settings.backends import is_dispatched
from caper_like.settings.catalogue import CLOUDS, Settings

if TYPE_CHECKING:
    from caper_like.jobs.clouds.base import Cloud


def cloud_named(name: str, settings: Settings) -> "Cloud":
    """`name` is one of CLOUDS."""
    from caper_like.jobs.clouds.amazon import Amazon
    from caper_like.jobs.clouds.google import Google

    providers: dict[str, type[Cloud]] = {Google.name: Google, Amazon.name: Amazon}
    return providers[name](settings)


def cloud_for(settings: Settings, engine: str = "cromwell") -> "Cloud | None":
    """The one that Cromwell submits a run's jobs to. A cloud's settings may stand in any file, to no effect."""
    if settings.backend not in CLOUDS or is_dispatched(settings.backend, engine):
        return None
    return cloud_named(settings.backend, settings)
