import subprocess
import sys

import pytest

from tests.support.cli import REPOSITORY


@pytest.mark.long
@pytest.mark.parametrize("mode", ["run", "leader", "server"])
def test_a_short_soak(mode, engine):
    command = [sys.executable, REPOSITORY / "scripts/soak", "--faults", "4", "--mode", mode]
    soak = subprocess.run(command, capture_output=True, text=True)
    assert soak.returncode == 0, soak.stdout + soak.stderr
