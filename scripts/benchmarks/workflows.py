"""Whole runs, with call caching on, beside Caper."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import LAUNCHER, SCRIPTS, Bench, Figure, at_most

WORKFLOWS = SCRIPTS / "workflows"


def beside_caper(
    bench: Bench, title: str, wdl: Path, factor: float, *flags: str, env: dict[str, str] | None = None
) -> Iterator[Figure]:
    engine = bench.engine
    ours = bench.median(LAUNCHER, "run", wdl, *flags, env=env)
    folder = bench.folder()
    (folder / "caper.conf").write_text(f"backend=local\ncromwell={engine['cromwell']}\nwomtool={engine['womtool']}\n")
    same_java = {"PATH": f"{Path(engine['java']).parent}:{os.environ['PATH']}", "HOME": str(folder), **(env or {})}
    theirs = bench.time(
        bench.caper, "run", wdl, "-c", "caper.conf", "-m", "metadata.json", *flags, cwd=folder, env=same_java
    )
    if json.loads((folder / "metadata.json").read_text())["status"] != "Succeeded":  # Caper exits 0 either way
        sys.exit(f"Caper failed on {wdl}")
    ratio = theirs.seconds / ours.seconds
    result = f"{ours.seconds:.1f} s; Caper {theirs.seconds:.0f} s: {ratio:.1f} times faster"
    yield Figure(title, result, f"{factor:g} times", ratio >= factor)


def one(bench: Bench) -> Iterator[Figure]:
    return beside_caper(bench, "One task", WORKFLOWS / "hello.wdl", 4)


def chain(bench: Bench) -> Iterator[Figure]:
    return beside_caper(bench, "Chain of 8", WORKFLOWS / "chain.wdl", 4.5)


def scatter(bench: Bench) -> Iterator[Figure]:
    return beside_caper(bench, "Scatter of 100", WORKFLOWS / "fan.wdl", 8)


def slurm(bench: Bench) -> Iterator[Figure]:
    wdl = bench.folder() / "fan.wdl"  # Caper hangs on a task without memory
    wdl.write_text((WORKFLOWS / "fan.wdl").read_text().replace(">>>", '>>>\n  runtime { memory: "256 MB" }'))
    with bench.lab("slurm") as env:
        yield from beside_caper(bench, "Scatter of 100 on Slurm", wdl, 5, "-b", "slurm", env=env)


def memory(bench: Bench) -> Iterator[Figure]:
    """Cromwell logs every command in full, so long commands make a long log."""
    folder = bench.folder()
    text = (WORKFLOWS / "fan.wdl").read_text().replace("command <<<", "command <<<\n" + f"# {'x' * 1000}\n" * 200)
    (folder / "fan.wdl").write_text(text)
    _ = bench.engine
    timing = bench.time(LAUNCHER, "run", "fan.wdl", "width=1000", cwd=folder)
    log_mb = next(folder.glob(".launcher/runs/*/engine/cromwell.log")).stat().st_size / 2**20
    yield at_most(f"launcher's memory, 1,000 tasks and a {log_mb:.0f} MB log", timing.peak_mb, 150, "MB")


CASES = {case.__name__: case for case in (one, chain, scatter, slurm, memory)}
