"""The same workflow in other hands. Each returns seconds."""

import itertools
import json
import os
import statistics
import sys
import time
from pathlib import Path

from benchmarks.harness import LAUNCHER, Bench
from caper_like.base.files import LineFollower
from caper_like.base.reporter import Reporter
from caper_like.cromwell.installation import Installation
from caper_like.cromwell.instance import CromwellInstance
from caper_like.settings import loading

_ITS_OWN_JOBS = 'backend.providers.Local.config { run-in-background = true, submit = "/bin/bash ${script}" }'


def caper(bench: Bench, wdl: Path, *flags: str, env: dict[str, str] | None = None) -> float:
    engine, folder = bench.engine, bench.folder()
    (folder / "caper.conf").write_text(f"backend=local\ncromwell={engine['cromwell']}\nwomtool={engine['womtool']}\n")
    same_java = {"PATH": f"{Path(engine['java']).parent}:{os.environ['PATH']}", "HOME": str(folder), **(env or {})}
    timing = bench.time(
        bench.caper, "run", wdl, "-c", "caper.conf", "-m", "out.json", *flags, cwd=folder, env=same_java
    )
    if json.loads((folder / "out.json").read_text())["status"] != "Succeeded":  # Caper exits 0 either way
        sys.exit(f"Caper failed on {wdl}")
    return timing.seconds


def plain_cromwell(bench: Bench, wdl: Path) -> float:
    return bench.time(bench.engine["java"], "-jar", bench.engine["cromwell"], "run", wdl).seconds


def miniwdl(bench: Bench, wdl: Path, repeat: int = 0) -> float:
    command = (bench.python_with_miniwdl, Path(__file__).with_name("miniwdl_on_host.py"), "run", wdl)
    return statistics.median(bench.time(*command).seconds for _ in range(repeat or bench.options.repeat))


def sprocket(bench: Bench, wdl: Path, *inputs: str, repeat: int = 0) -> float:
    (configuration := bench.folder() / "sprocket.toml").write_text('[run.backends.default]\ntype = "local"\n')
    command = (bench.sprocket, "--config", configuration, "run", wdl, "--entrypoint", wdl.stem, *inputs)
    return statistics.median(bench.time(*command).seconds for _ in range(repeat or bench.options.repeat))


def tuned_engine(bench: Bench, wdl: Path) -> float:
    """Cromwell with all of our tuning, running its tasks itself, with nothing of launcher beside it.

    The clock stops when the workflow ends, because launcher does not wait for Cromwell's own exit either.
    A run that fails is left out: alone, Cromwell now and then reads a task's stdout before it is written.
    """

    def once() -> float | None:
        root = bench.folder()
        (root / "own.conf").write_text(_ITS_OWN_JOBS)
        staged = Path(bench.time(LAUNCHER, "run", wdl, "--dry-run", cwd=root).out.strip())
        settings = loading.restore({"engine-dir": bench.env["LAUNCHER_ENGINE_DIR"], "backend-file": f"{root}/own.conf"})
        instance = CromwellInstance(Installation(settings, Reporter()), root, staged)
        began = time.perf_counter()
        instance.run(wdl, [])
        log = LineFollower(staged / "cromwell.log")
        while not any(b"completed with status 'Succeeded'" in line for line in log.lines()):
            if instance.jvm.exit_code() is not None:
                instance.stop(0)
                return None
            time.sleep(0.02)
        seconds = time.perf_counter() - began
        instance.stop(0)
        return seconds

    attempts = (once() for _ in range(3 * bench.options.repeat))
    times = list(itertools.islice(filter(None, attempts), bench.options.repeat))
    return statistics.median(times) if times else sys.exit(f"The tuned engine failed on {wdl}")
