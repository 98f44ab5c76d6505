"""Timing whole processes."""

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

SCRIPTS = Path(__file__).parent.parent
LAUNCHER = Path(sys.executable).with_name("launcher")


class Figure(NamedTuple):
    measure: str
    result: str
    target: str = ""
    met: bool | None = None


class Timing(NamedTuple):
    seconds: float
    peak_mb: float
    """Of the process itself, without the JVM or tasks beneath it."""
    out: str
    cpu_seconds: float = 0
    """Of the process, and of all that it waited for."""


def at_most(measure: str, value: float, limit: float, unit: str) -> Figure:
    return Figure(measure, f"{value:.{2 if value < 10 else 0}f} {unit}", f"at most {limit:g} {unit}", value <= limit)


def linear(measure: str, tenth: str, small: float, large: float) -> Figure:
    return Figure(measure, f"{large:.2f} s; {tenth}: {small:.2f} s", f"at most 10 times {tenth}", large <= 10 * small)


@contextmanager
def _peak_memory_of(process: subprocess.Popen[bytes]) -> Iterator[list[int]]:
    """Its one item is the largest resident size so far, in bytes."""
    peak, has_ended, began = [0], threading.Event(), time.monotonic()

    def watch() -> None:
        with suppress(psutil.Error):
            watched = psutil.Process(process.pid)
            while not has_ended.wait(0.01 if time.monotonic() - began < 3 else 0.05):
                peak[0] = max(peak[0], watched.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        has_ended.set()
        watcher.join()


class Bench:
    def __init__(self, scratch: Path, options: argparse.Namespace) -> None:
        scratch.chmod(0o755)
        self.scratch, self.options = scratch, options
        engine = os.environ.get("LAUNCHER_ENGINE_DIR") or Path(os.environ.get("LAUNCHER_HOME", "~/.launcher"), "engine")
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        self.env = inherited | {
            "LAUNCHER_ENGINE_DIR": os.path.expanduser(engine),
            "LAUNCHER_ENGINE": "cromwell",  # but where a case says otherwise
            "LAUNCHER_HOME": str(scratch / "home"),
            "SLURM_CONF": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_GCE_CHECK": "true",
        }
        (scratch / "home").mkdir()
        (scratch / "home/default.conf").touch()

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def new_home(self) -> dict[str, str]:
        (home := self.folder()).joinpath("default.conf").touch()
        return {"LAUNCHER_HOME": str(home)}

    def time(self, *command: object, cwd: Path | None = None, env: dict[str, str] | None = None) -> Timing:
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
            began, used = time.perf_counter(), sum(os.times()[2:4])
            process = subprocess.Popen(
                list(map(str, command)), cwd=cwd or self.folder(), env=self.env | (env or {}), stdout=out, stderr=err
            )
            with _peak_memory_of(process) as peak:
                _, status = os.waitpid(process.pid, 0)  # psutil's own wait polls, and so is late
                seconds = time.perf_counter() - began
            code = process.returncode = os.waitstatus_to_exitcode(status)
            out.seek(0), err.seek(0)
            if code:
                sys.exit(f"{command} exited with {code}:\n{err.read()[-3000:]}")
            return Timing(seconds, peak[0] / 2**20, out.read(), sum(os.times()[2:4]) - used)

    def median(self, *command: object, cwd: Path | None = None, env: dict[str, str] | None = None) -> Timing:
        """Without `cwd`, each run has a new folder, and so an empty call cache."""
        timings = [self.time(*command, cwd=cwd, env=env) for _ in range(self.options.repeat)]
        seconds, cpu_seconds = map(statistics.median, zip(*((t.seconds, t.cpu_seconds) for t in timings), strict=True))
        return Timing(seconds, max(t.peak_mb for t in timings), timings[0].out, cpu_seconds)

    @functools.cached_property
    def engine(self) -> dict[str, str]:
        return json.loads(self.time(LAUNCHER, "install", "--json").out)

    @functools.cached_property
    def installed(self) -> Path:
        """A virtual environment with launcher alone, as users have it, and as its rivals are installed."""
        self.time(sys.executable, "-m", "venv", self.scratch / "launcher")
        self.time(self.scratch / "launcher/bin/pip", "install", SCRIPTS.parent)
        return self.scratch / "launcher"

    @functools.cached_property
    def caper(self) -> Path:
        if self.options.caper:
            return self.options.caper
        self.time(sys.executable, "-m", "venv", self.scratch / "caper")
        self.time(self.scratch / "caper/bin/pip", "install", "caper==2.3.2", "setuptools<80")
        return self.scratch / "caper/bin/caper"

    @functools.cached_property
    def python_with_miniwdl(self) -> Path:
        self.time(sys.executable, "-m", "venv", self.scratch / "miniwdl")
        self.time(self.scratch / "miniwdl/bin/pip", "install", "miniwdl>=1.13,<2")
        return self.scratch / "miniwdl/bin/python"

    @functools.cached_property
    def sprocket(self) -> Path:
        if self.options.sprocket:
            return self.options.sprocket
        self.time("micromamba", "create", "-y", "-p", self.scratch / "sprocket", "-c", "conda-forge", "sprocket")
        return self.scratch / "sprocket/bin/sprocket"

    @contextmanager
    def lab(self, name: str) -> Iterator[dict[str, str]]:
        script, folder = SCRIPTS / "lab" / name, self.folder()
        exports = subprocess.run([script, "up", folder], check=True, stdout=subprocess.PIPE, text=True).stdout
        try:
            yield dict(line.removeprefix("export ").split("=", 1) for line in exports.splitlines())
        finally:
            subprocess.run([script, "down", folder], check=True)
