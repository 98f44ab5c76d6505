"""One interface over Slurm, SGE, PBS, LSF and this machine."""

from caper_like.jobs.schedulers.base import Scheduler
from caper_like.jobs.schedulers.local import Local
from caper_like.jobs.schedulers.lsf import Lsf
from caper_like.jobs.schedulers.pbs import Pbs
from caper_like.jobs.schedulers.sge import Sge
from caper_like.jobs.schedulers.slurm import Slurm

SCHEDULERS: dict[str, type[Scheduler]] = {kind.name: kind for kind in (Local, Slurm, Sge, Pbs, Lsf)}
