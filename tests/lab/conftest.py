"""Real components from scripts/lab. Each test process starts its own, when first needed. A missing one fails."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.cli import REPOSITORY

ORIGINAL_ENVIRONMENT = dict(os.environ)


@pytest.fixture
def tmp_path():
    """pytest's own is private to its user, and Podman runs as nobody."""
    folder = Path(tempfile.mkdtemp(prefix="launcher-test-"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="session")
def components():
    started = {}

    def script(name, verb, folder):
        command = [REPOSITORY / "scripts/lab" / name, verb, folder]
        return subprocess.run(
            command, env=ORIGINAL_ENVIRONMENT, cwd="/", check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def up(name):
        if name not in started:
            folder = tempfile.mkdtemp(prefix=f"lab-{name}-")
            started[name] = folder, script(name, "up", folder)
        return started[name][1]

    yield up
    for name, (folder, _) in started.items():
        script(name, "down", folder)
        shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def lab(components, monkeypatch):
    """Call it with components' names to have their variables set. It returns the environment."""

    def use(*names):
        for name in names:
            listing = subprocess.run(
                ["bash", "-c", f"{components(name)}\nenv -0"], capture_output=True, text=True
            ).stdout
            for variable, _, value in (pair.partition("=") for pair in listing.split("\0")):
                if f"export {variable}=" in components(name):
                    monkeypatch.setenv(variable, value)
        return os.environ

    return use
