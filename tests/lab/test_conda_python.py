"""conda-forge builds Python with other options than Debian does, and many of our users have that one."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import EXAMPLES, REPOSITORY


@pytest.mark.parametrize("variable", ["LAB_PYTHON_OLDEST", "LAB_PYTHON_NEWEST"])
def test_the_readmes_example_runs_from_a_wheel(lab, work, variable):
    python = lab("pythons")[variable]
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", work], cwd=REPOSITORY, check=True)
    subprocess.run([python, "-m", "venv", "--system-site-packages", "--without-pip", "venv"], check=True)
    # The dependencies come with that Python, so no index is needed.
    install = ["venv/bin/python", "-m", "pip", "install", "--quiet", "--no-index", "--no-compile", *work.glob("*.whl")]
    subprocess.run(install, check=True)
    shutil.copytree(EXAMPLES, "examples")

    command = ["venv/bin/launcher", "run", "examples/read_stats.wdl", "-i", "examples/inputs.json"]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "9 tasks ran" in done.stderr
    outputs = json.loads(done.stdout)["outputs"]
    assert outputs["read_stats.total_reads"] == 480
    assert Path(outputs["read_stats.report"]).read_text().splitlines()[1].startswith("liver\t")
