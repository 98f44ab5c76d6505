"""The lab's Slurm, from an administrator's side."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.cli import REPOSITORY


def slurm(*command):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout.strip()


def queue():
    return slurm("squeue", "--noheader", "--format=%i").split()


@contextmanager
def controller_frozen():
    def send(name):
        script = [REPOSITORY / "scripts/lab/signal", Path(os.environ["SLURM_CONF"]).parent, "slurmctld", name]
        subprocess.run(script, check=True)

    send("STOP")
    try:
        yield
    finally:
        send("CONT")
