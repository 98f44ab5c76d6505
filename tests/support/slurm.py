"""The lab's Slurm, from an administrator's side."""

import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path


def slurm(*command):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout.strip()


def queue():
    return slurm("squeue", "--noheader", "--format=%i").split()


@contextmanager
def controller_frozen():
    pid = int((Path(os.environ["SLURM_CONF"]).parent / "slurmctld.pid").read_text().split()[0])
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)
