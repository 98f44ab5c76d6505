"""The lab's Slurm, from an administrator's side."""

import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.cli import REPOSITORY, eventually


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


@contextmanager
def configured(*lines, **replaced):
    """With more lines in slurm.conf, or other values for its keys."""
    file = Path(os.environ["SLURM_CONF"])
    original = text = file.read_text()
    for key, value in replaced.items():
        text = re.sub(rf"(?m)^{key}=.*", f"{key}={value}", text)
    try:
        file.write_text("\n".join([text, *lines, ""]))
        _reconfigure()
        yield
    finally:
        file.write_text(original)
        _reconfigure()


def _reconfigure():
    """The node reads the file a moment after the controller."""
    log = Path(os.environ["SLURM_CONF"]).with_name("node.log")
    before = log.stat().st_size
    slurm("scontrol", "reconfigure")
    eventually(lambda: log.stat().st_size > before)


@contextmanager
def updated(what, state, afterwards):
    slurm("scontrol", "update", what, f"state={state}", *(["reason=test"] if what.startswith("node") else ()))
    try:
        yield
    finally:
        subprocess.run(["scontrol", "update", what, f"state={afterwards}"], check=False)
