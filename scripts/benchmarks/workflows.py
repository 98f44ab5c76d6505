"""Whole runs on Cromwell, with call caching on."""

import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import rivals
from benchmarks.harness import LAUNCHER, SCRIPTS, Bench, Figure, at_most, linear

WORKFLOWS = SCRIPTS / "workflows"
FAN = WORKFLOWS / "fan.wdl"
_POLL_SECONDS = 15
_CAPERS_START_SECONDS = 20
ONE_FILE = "version 1.0\nworkflow w { call t }\ntask t { input { File data } command <<< true >>> }\n"
_WITHOUT_OUR_FLAGS = """#!/bin/bash
for word; do shift; [[ $word == -XX:+UseSerialGC || $word == -XX:TieredStopAtLevel=1 ]] || set -- "$@" "$word"; done
exec {java} "$@"
"""


def _against_caper(title: str, ours: float, capers: float, factor: float) -> Figure:
    result = f"{ours:.1f} s; Caper {capers:.0f} s: {capers / ours:.1f} times faster"
    return Figure(title, result, f"{factor:g} times", capers / ours >= factor)


def _beside_all(bench: Bench, title: str, wdl: Path, factor: float) -> Iterator[Figure]:
    _ = bench.engine
    ours = bench.median(LAUNCHER, "run", wdl).seconds
    tuned = rivals.tuned_engine(bench, wdl)
    with ThreadPoolExecutor(1) as pool:  # once they have started, both mostly wait for their timers
        capers = pool.submit(rivals.caper, bench, wdl)
        time.sleep(_CAPERS_START_SECONDS)
        plain = rivals.plain_cromwell(bench, wdl)
    yield _against_caper(title, ours, capers.result(), factor)
    added = ours - tuned
    yield Figure("The tuned engine alone", f"{tuned:.1f} s: launcher adds {added:.1f} s", "at most 2 s", added <= 2)
    yield Figure("Plain Cromwell", f"{plain:.0f} s")


def one(bench: Bench) -> Iterator[Figure]:
    return _beside_all(bench, "One task", WORKFLOWS / "hello.wdl", 4)


def chain(bench: Bench) -> Iterator[Figure]:
    return _beside_all(bench, "Chain of 8", WORKFLOWS / "chain.wdl", 4.5)


def scatter(bench: Bench) -> Iterator[Figure]:
    return _beside_all(bench, "Scatter of 100", FAN, 8)


def slurm(bench: Bench) -> Iterator[Figure]:
    wdl = bench.folder() / "fan.wdl"  # Caper hangs on a task without memory
    wdl.write_text(FAN.read_text().replace(">>>", '>>>\n  runtime { memory: "256 MB" }'))
    with bench.lab("slurm") as env:
        ours = bench.median(LAUNCHER, "run", wdl, "-b", "slurm", env=env).seconds
        yield _against_caper("Scatter of 100 on Slurm", ours, rivals.caper(bench, wdl, "-b", "slurm", env=env), 5)


def arrays(bench: Bench) -> Iterator[Figure]:
    with bench.lab("slurm") as env:
        for engine, most in (("embedded", 10), ("cromwell", 50)):
            command = (LAUNCHER, "run", FAN, "width=1000", "-b", "slurm", "--engine", engine)
            seconds = bench.time(*command, cwd=(folder := bench.folder()), env=env).seconds
            logs = "".join(log.read_text() for log in folder.glob(".launcher/runs/*/scheduler.log*"))
            submissions, queries = (logs.count(f"Z $ {program} ") for program in ("sbatch", "squeue"))
            title = f"Scatter of 1,000 on Slurm, {engine}"
            yield Figure(f"{title}: submissions", str(submissions), f"at most {most}", 0 < submissions <= most)
            allowed = 2 + seconds // _POLL_SECONDS
            result = f"{queries} in {seconds:.0f} s"
            yield Figure(f"{title}: status queries", result, f"one in {_POLL_SECONDS} s", 0 < queries <= allowed)


def cached(bench: Bench) -> Iterator[Figure]:
    bench.time(LAUNCHER, "run", FAN, cwd=(folder := bench.folder()))
    yield Figure("Scatter of 100 again, all reused", f"{bench.median(LAUNCHER, 'run', FAN, cwd=folder).seconds:.1f} s")


def large(bench: Bench) -> Iterator[Figure]:
    hundred, thousand = (bench.time(LAUNCHER, "run", FAN, f"width={width}").seconds for width in (100, 1000))
    yield linear("Scatter of 1,000", "100", hundred, thousand)
    folder, java = bench.folder(), Path(bench.engine["java"])
    (folder / "java").write_text(_WITHOUT_OUR_FLAGS.format(java=java))
    (folder / "java").chmod(0o755)
    (folder / "javac").symlink_to(java.with_name("javac"))
    (folder / "cromwell-89").symlink_to(Path(bench.env["LAUNCHER_ENGINE_DIR"], "cromwell-89"))
    flags = ("--java", folder / "java", "--engine-dir", folder)
    bench.time(LAUNCHER, "install", *flags)
    stock = bench.time(LAUNCHER, "run", FAN, "width=1000", *flags).seconds
    yield Figure(
        "The same with Java's default compiler and collector",
        f"{stock:.0f} s",
        "no faster than ours",
        stock >= thousand,
    )


def hashing(bench: Bench) -> Iterator[Figure]:
    folder = bench.folder()
    (folder / "w.wdl").write_text(ONE_FILE)
    with (folder / "big.bam").open("wb") as big:
        big.writelines([os.urandom(2**20)] * 5 * 1024)
    os.sync()
    command = (LAUNCHER, "run", folder / "w.wdl", f"t.data={folder}/big.bam", "--local-hash-strat")
    times = (
        f"`{way}` {bench.time(*command, way).seconds:.1f} s" for way in ("path+modtime", "fingerprint", "xxh64", "file")
    )
    yield Figure("One task with a 5 GiB input", ", ".join(times))
    (folder / "big.bam").unlink()


def memory(bench: Bench) -> Iterator[Figure]:
    """Cromwell logs every command in full, so long commands make a long log."""
    folder = bench.folder()
    text = FAN.read_text().replace("command <<<", "command <<<\n" + f"# {'x' * 1000}\n" * 200)
    (folder / "fan.wdl").write_text(text)
    _ = bench.engine
    timing = bench.time(LAUNCHER, "run", "fan.wdl", "width=1000", cwd=folder)
    log_mb = next(folder.glob(".launcher/runs/*/engine/cromwell.log")).stat().st_size / 2**20
    yield at_most(f"launcher's memory, 1,000 tasks and a {log_mb:.0f} MB log", timing.peak_mb, 150, "MB")


CASES = {case.__name__: case for case in (one, chain, scatter, slurm, arrays, cached, large, hashing, memory)}
