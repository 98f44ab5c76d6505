"""Whole runs on the embedded engine, beside miniwdl and Sprocket."""

import os
import statistics
import subprocess
import time
from collections.abc import Iterator

import psutil

from benchmarks import rivals
from benchmarks.harness import LAUNCHER, Bench, Figure, at_most
from benchmarks.workflows import FAN, WORKFLOWS

RUN = (LAUNCHER, "run", "--engine", "embedded")
NO_REUSE = "--disable-call-caching"
SLEEPERS = "version 1.0\nworkflow w { scatter (i in range(4)) { call t } }\ntask t { command <<< sleep 600 >>> }\n"
_LINKS, _LINK_SECONDS, _SHARD_SECONDS = 6, 5, 1
_SHORT_RUNS = 15
"""They take turns with the rival's, so that a slow moment of the machine hits both."""
_SETTLING_SECONDS, _WAITING_SECONDS = 10, 60


def size(bench: Bench) -> Iterator[Figure]:
    megabytes = int(bench.time("du", "-sm", bench.installed).out.split()[0])
    yield at_most("A new virtual environment with launcher", megabytes, 200, "MB")


def short(bench: Bench) -> Iterator[Figure]:
    run = (bench.installed / "bin/launcher", *RUN[1:])
    for title, name in (("One task", "hello"), ("Chain of 8", "chain"), ("Scatter of 100", "fan")):
        wdl = WORKFLOWS / f"{name}.wdl"
        bench.time(*run, wdl)
        pairs = [(bench.time(*run, wdl, NO_REUSE).seconds, rivals.miniwdl(bench, wdl, 1)) for _ in range(_SHORT_RUNS)]
        ours, theirs = map(statistics.median, zip(*pairs, strict=True))
        result = f"{ours:.3f} s; miniwdl {theirs:.3f} s: {theirs / ours:.2f} times faster"
        yield Figure(title, f"{result}; Sprocket {rivals.sprocket(bench, wdl):.2f} s", "3 times", theirs / ours >= 3)
        first = bench.time(*run, wdl, env=bench.new_home()).seconds
        yield Figure("The same in a new home", f"{first:.2f} s", "no slower than miniwdl", first <= theirs)


def wide(bench: Bench) -> Iterator[Figure]:
    theirs = rivals.sprocket(bench, FAN, "width=10000", repeat=1)
    without, folder = bench.time(*RUN, FAN, "width=10000", NO_REUSE).seconds, bench.folder()
    ours = bench.time(*RUN, FAN, "width=10000", cwd=folder).seconds
    entries = sum(len(folders) + len(files) for _, folders, files in os.walk(folder))
    again = bench.time(*RUN, FAN, "width=10000", cwd=folder).seconds
    for title, seconds, most in (
        ("reuse off", without, 1.5),
        ("reuse on", ours, 1.875),
        ("again, all reused", again, 1),
    ):
        result = f"{seconds:.1f} s; Sprocket {theirs:.1f} s: {seconds / theirs:.2f} times"
        yield Figure(f"Scatter of 10,000, {title}", result, f"at most {most:g} times", seconds <= most * theirs)
    yield at_most("Files and folders for each task, with its entry in the call cache", entries // 10000, 10, "")


def widest(bench: Bench) -> Iterator[Figure]:
    tenth = bench.time(*RUN, FAN, "width=10000").seconds
    timing = bench.time(*RUN, FAN, "width=100000")
    yield at_most("Memory for a scatter of 100,000", timing.peak_mb, 200, "MB")
    result = f"{timing.seconds:.0f} s; 10,000 take {tenth:.1f} s"
    yield Figure("Its time", result, "at most 11 times", timing.seconds <= 11 * tenth)


def order(bench: Bench) -> Iterator[Figure]:
    """The chain needs one core all the time, and the scatter exactly fills the others."""
    cores = len(os.sched_getaffinity(0))
    width = max(cores - 1, 1) * _LINKS * _LINK_SECONDS // _SHARD_SECONDS
    best = max(_LINKS * _LINK_SECONDS, (_LINKS * _LINK_SECONDS + width * _SHARD_SECONDS) / cores)
    links = "".join(
        f"call nap as link{number} {{ input: seconds = {_LINK_SECONDS}, after = link{number - 1}.done }}\n"
        for number in range(2, _LINKS + 1)
    )
    (folder := bench.folder()).joinpath("w.wdl").write_text(
        f"""version 1.0
        workflow w {{
          scatter (i in range({width})) {{ call nap as shard {{ input: seconds = {_SHARD_SECONDS}, after = i }} }}
          call nap as link1 {{ input: seconds = {_LINK_SECONDS}, after = 0 }}
          {links}
        }}
        task nap {{ input {{ Int seconds  Int after }} command <<< sleep ~{{seconds}} >>> output {{ Int done = after }} }}"""
    )
    for title in ("A chain beside a scatter", "The same with earlier times"):
        seconds = bench.time(*RUN, "w.wdl", NO_REUSE, cwd=folder).seconds
        result = f"{seconds:.1f} s; the best possible is {best:.0f} s"
        yield Figure(title, result, "at most a tenth more", seconds <= 1.1 * best)


def waiting(bench: Bench) -> Iterator[Figure]:
    (folder := bench.folder()).joinpath("w.wdl").write_text(SLEEPERS)
    quiet = subprocess.DEVNULL
    run = psutil.Popen([*RUN, "w.wdl"], cwd=folder, env=bench.env, stdout=quiet, stderr=quiet)

    def seconds_used() -> float:
        return sum(sum(each.cpu_times()[:2]) for each in (run, *run.children()))

    try:
        time.sleep(_SETTLING_SECONDS)
        before = seconds_used()
        time.sleep(_WAITING_SECONDS)
        yield at_most("Share of a core while it waits", 100 * (seconds_used() - before) / _WAITING_SECONDS, 0.5, "%")
    finally:
        run.terminate()
        run.wait()


CASES = {case.__name__: case for case in (size, short, wide, widest, order, waiting)}
