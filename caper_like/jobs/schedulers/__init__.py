"""One interface over Slurm, SGE, PBS, LSF and this machine."""

from caper_like.base.errors import Refused, nearest
from caper_like.jobs.schedulers.base import Scheduler
from caper_like.jobs.schedulers.local import Local
from caper_like.jobs.schedulers.lsf import Lsf
from caper_like.jobs.schedulers.pbs import Pbs
from caper_like.jobs.schedulers.sge import Sge
from caper_like.jobs.schedulers.slurm import Slurm
from caper_like.settings.catalogue import BACKENDS, Settings

SCHEDULERS: dict[str, type[Scheduler]] = {kind.name: kind for kind in (Local, Slurm, Sge, Pbs, Lsf)}


def scheduler_for(settings: Settings) -> Scheduler:
    """A cloud, or a backend of the user's own, never hands a task over, so any scheduler would do for it."""
    if settings.backend not in BACKENDS and not settings.backend_file:
        meant = nearest(settings.backend, BACKENDS)
        advice = (
            f"Did you mean {meant}?" if meant else f"Use one of {', '.join(BACKENDS)}, or define it in a backend file."
        )
        raise Refused(f"There is no backend {settings.backend}.", advice, settings.place_of("backend"))
    return SCHEDULERS.get(settings.backend, SCHEDULERS["local"])(settings)
