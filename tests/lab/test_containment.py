"""The lab runs as root, so it must not be able to signal or starve what it did not start."""

import os
import subprocess
import sys
from pathlib import Path

import psutil

from tests.support.cli import REPOSITORY, write

CONTAINED, SIGNAL = (REPOSITORY / "scripts/lab" / name for name in ("contained", "signal"))


def test_these_tests_have_a_pid_namespace_of_their_own():
    assert "contained" in psutil.Process(1).cmdline(), "Run the lab with scripts/test."


def test_a_contained_command_sees_only_its_own_processes_and_leaves_none(work):
    script = f"sleep 300 & {sys.executable} -c 'import psutil; print(len(psutil.pids()))'; exit 7"
    environment = os.environ | {"MARK": str(work)}
    done = subprocess.run([CONTAINED, "bash", "-c", script], capture_output=True, text=True, env=environment)
    assert (done.returncode, done.stdout) == (7, "4\n")
    marks = [(process.info["environ"] or {}).get("MARK") for process in psutil.process_iter(["environ"])]
    assert str(work) not in marks


def test_memory_is_limited_or_the_lab_says_that_it_is_not():
    command = [CONTAINED, sys.executable, "-c", "data = b'x' * 300_000_000"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"LAB_MEMORY_MB": "100"})
    assert done.returncode == (0 if "allows no limit on memory" in done.stderr else 137)


def test_a_daemons_id_that_was_given_out_again_is_not_signalled(work):
    with psutil.Popen(["sleep", "300"]) as stranger:
        write("slurmctld.pid", f"{stranger.pid} 1\n")
        refused = subprocess.run([SIGNAL, work, "slurmctld", "STOP"], capture_output=True, text=True)
        status = stranger.status()
        stranger.kill()
    assert "is not running" in refused.stderr and status != psutil.STATUS_STOPPED


def test_grid_engine_kills_by_no_group_and_shares_none(lab):
    port = int(lab("sge")["SGE_QMASTER_PORT"])
    settings = subprocess.run(["qconf", "-sconf"], capture_output=True, text=True, cwd=Path.cwd()).stdout
    assert "ENABLE_ADDGRP_KILL=false" in settings and f"{1_000_000 + 100 * port}-" in settings
