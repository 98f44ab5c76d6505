"""Whole runs on the embedded engine, beside miniwdl and Sprocket."""

import os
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
_SETTLING_SECONDS, _WAITING_SECONDS = 10, 60


def short(bench: Bench) -> Iterator[Figure]:
    for title, name in (("One task", "hello"), ("Chain of 8", "chain"), ("Scatter of 100", "fan")):
        wdl = WORKFLOWS / f"{name}.wdl"
        bench.time(*RUN, wdl)
        ours, theirs = bench.median(*RUN, wdl, NO_REUSE).seconds, rivals.miniwdl(bench, wdl)
        result = f"{ours:.2f} s; miniwdl {theirs:.2f} s: {theirs / ours:.1f} times faster"
        yield Figure(
            title, f"{result}; Sprocket {rivals.sprocket(bench, wdl):.2f} s", "2.5 times", theirs / ours >= 2.5
        )
        first = bench.time(*RUN, wdl, env=bench.new_home()).seconds
        yield Figure("The same in a new home", f"{first:.2f} s", "no slower than miniwdl", first <= theirs)


def wide(bench: Bench) -> Iterator[Figure]:
    thousand, folder = bench.time(*RUN, FAN, "width=1000").seconds, bench.folder()
    ours = bench.time(*RUN, FAN, "width=10000", cwd=folder).seconds
    entries = sum(len(folders) + len(files) for _, folders, files in os.walk(folder))
    again = bench.time(*RUN, FAN, "width=10000", cwd=folder).seconds
    theirs = rivals.sprocket(bench, FAN, "width=10000", repeat=1)
    yield Figure("Scatter of 10,000", f"{ours:.0f} s; Sprocket {theirs:.0f} s", "at most 3 times", ours <= 3 * theirs)
    yield Figure("Scatter of 1,000", f"{thousand:.1f} s", "at least an eleventh of 10,000", ours <= 11 * thousand)
    yield Figure("Scatter of 10,000 again, all reused", f"{again:.1f} s", "a third of the first", again <= ours / 3)
    yield at_most("Files and folders for each task, with its entry in the call cache", entries // 10000, 10, "")


def widest(bench: Bench) -> Iterator[Figure]:
    timing = bench.time(*RUN, FAN, "width=100000")
    yield at_most(f"Memory for a scatter of 100,000, which took {timing.seconds:.0f} s", timing.peak_mb, 500, "MB")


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


CASES = {case.__name__: case for case in (short, wide, widest, waiting)}
