import subprocess
import sys

import pytest

from tests.support.cli import REPOSITORY


@pytest.mark.long
@pytest.mark.parametrize(
    ("mode", "name"), [("run", "cromwell"), ("detached", "embedded"), ("leader", "embedded"), ("server", "cromwell")]
)
def test_a_short_soak(mode, name, engine):
    command = [sys.executable, REPOSITORY / "scripts/soak", "--faults", "4", "--mode", mode, "--engine", name]
    soak = subprocess.run(command, capture_output=True, text=True)
    assert soak.returncode == 0, soak.stdout + soak.stderr
