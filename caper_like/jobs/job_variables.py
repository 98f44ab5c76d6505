"""The environment variables that jobs and the site's tools are given."""

import functools
import os
import sys

from caper_like.base.commands import call
from caper_like.base.errors import Refused
from caper_like.base.lazy import lazy_pattern
from caper_like.base.variables import current_variables
from caper_like.settings.catalogue import SETTINGS, Settings

# Those of the job that we run in, and of a login session that the node lacks. Site-wide ones such as SLURM_CONF stay.
_NOT_INHERITED = lazy_pattern(
    r"SLURM_(?!CONF$|CONF_SERVER$|CLUSTERS$|JWT$).*|SLURMD_.*|SRUN_.*|PMIX?_.*"
    r"|PBS_(O_.*|JOB.*|NODE.*|NUM_.*|NP|QUEUE|ENVIRONMENT|TASKNUM|VNODENUM|MOMPORT|WALLTIME|GPUFILE)|NCPUS"
    r"|LSB_(JOB(ID|NAME|INDEX|FILENAME)|DJOB_.*|HOSTS|MCPU_HOSTS|QUEUE|SUB_.*|OUTPUTFILE|MAX_NUM_PROCESSORS)"
    r"|JOB_(ID|NAME|SCRIPT)|NSLOTS|NHOSTS|PE|PE_HOSTFILE|SGE_(O_.*|TASK_.*|STD.*|JOB_.*)"
    r"|CUDA_VISIBLE_DEVICES|XDG_(RUNTIME_DIR|SESSION_.*)|DBUS_.*|PBS_ARRAY.*"
    # These would hide our jobs from a query, keep a cancel from working, or change what kind of job we get.
    r"|SQUEUE_(?!FEDERATION$).*|SCANCEL_.*|SBATCH_(EXPORT|ARRAY_INX|WAIT|REQUEUE|ERROR)"
)
_IN_A_JOB = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "JOB_ID")
_SECRETS = {setting.variable for setting in SETTINGS.values() if setting.secret}


def without_secrets() -> dict[str, str]:
    """This process's, less those that hold launcher's secret settings."""
    return {name: value for name, value in current_variables() if name not in _SECRETS}


def submit_environment() -> dict[str, str]:
    kept = {name: value for name, value in without_secrets().items() if not _NOT_INHERITED.fullmatch(name)}
    if allocation():
        kept.pop("TMPDIR", None)  # it goes when this job ends
    return kept


def task_shell() -> str:
    """For tasks without a container. A Mac's /bin/bash is 3.2, which lacks mapfile, so there the one on PATH is used."""
    return "bash" if sys.platform == "darwin" else "/bin/bash"


def allocation() -> str:
    """The id of the job that this process runs in, if it does."""
    return next(filter(None, map(os.environ.get, _IN_A_JOB)), "")


def tool_environment(settings: Settings) -> dict[str, str]:
    """The variables after job-setup, which is where many sites' container runtimes come from."""
    if not settings.job_setup:
        return without_secrets()
    try:
        return _variables_after(settings.job_setup)
    except ValueError as error:
        advice = "Try the line in bash. It runs here, to find the container runtime, and before every task."
        raise Refused(f"job-setup failed: {error}", advice, settings.place_of("job-setup")) from None


@functools.cache
def _variables_after(setup: str) -> dict[str, str]:
    reply = call(["/bin/bash", "-c", f"{{ {setup}\n}} >&2 && env -0"], timeout=60, env=without_secrets())
    if not reply.ok:
        raise ValueError(reply.err.strip() or f"exit code {reply.code}")
    pairs = (pair.partition("=") for pair in reply.out.split("\0") if pair)
    return {name: value for name, _, value in pairs}
