"""The server and the page."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import LAUNCHER, SCRIPTS, Bench, Figure, at_most

HELLO, FAN = (SCRIPTS / "workflows" / name for name in ("hello.wdl", "fan.wdl"))
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--no-first-run"]


@contextmanager
def _serving(bench: Bench, home: dict[str, str], *arguments: str) -> Iterator[str]:
    """Yields the address once it is printed."""
    command = [LAUNCHER, *arguments, "--port", "0"]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    # As in a terminal of its own: Linux shares the CPU out by session.
    with subprocess.Popen(
        command, cwd=bench.folder(), env=bench.env | home, start_new_session=True, **streams
    ) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def server(bench: Bench) -> Iterator[Figure]:
    _, home, folder = bench.engine, bench.new_home(), bench.folder()
    for number in range(200):
        (folder / f"{number}.json").write_text(json.dumps({"hello.who": str(number)}))
    began = time.perf_counter()
    with _serving(bench, home, "server"):
        yield at_most("Server ready", time.perf_counter() - began, 6, "s")
        yield at_most("`submit`", bench.median(LAUNCHER, "submit", HELLO, env=home).seconds, 1.5, "s")
        bench.time(LAUNCHER, "watch", "*", env=home)
        began, listings, statuses = time.perf_counter(), [], {"Submitted"}
        bench.time(LAUNCHER, "submit", HELLO, "--each", *folder.iterdir(), env=home)
        while statuses & {"Submitted", "Running"}:
            listings.append(bench.time(LAUNCHER, "list", "--json", env=home))
            statuses = {run["status"] for run in json.loads(listings[-1].out)}
            time.sleep(1)
        seconds = time.perf_counter() - began if statuses == {"Succeeded"} else float("inf")
    yield at_most("200 workflows submitted at once, until all succeeded", seconds, 180, "s")
    times = [listing.seconds for listing in listings]
    result = f"{statistics.median(times):.2f} s; slowest {max(times):.2f} s"
    yield Figure("`list` meanwhile", result, "at most 0.5 s", max(times) <= 0.5)


def page(bench: Bench) -> Iterator[Figure]:
    small, large = bench.new_home(), bench.new_home()
    few = json.loads(bench.time(LAUNCHER, "run", FAN, "width=10", env=small).out)
    real = json.loads(bench.time(LAUNCHER, "run", FAN, "width=1", cwd=(folder := bench.folder()), env=large).out)
    _multiply_runs(folder / ".launcher/runs" / real["run"], Path(large["LAUNCHER_HOME"], "index"), 10_000)
    _multiply_shards(Path(real["metadata"]), 10_000)
    os.sync()
    yield at_most("`list`, with 10,000 runs", bench.median(LAUNCHER, "list", env=large).seconds, 0.5, "s")
    with bench.lab("chromium") as lab:
        of_few = _openings(bench, lab["LAB_CHROMIUM"], small, {"": "All 1", f"runs/{few['run']}": "10 done"})
        of_many = _openings(bench, lab["LAB_CHROMIUM"], large, {"": "All 10,000", f"runs/{real['run']}": "10,000 done"})
    titles = ("The page's list of 10,000 runs", "one"), ("The page of a run with 10,000 tasks", "ten")
    for (title, fewer), base, seconds in zip(titles, of_few, of_many, strict=True):
        yield Figure(title, f"{seconds:.2f} s; {fewer}: {base:.2f} s", "at most 3 times", seconds <= 3 * base)


def _openings(bench: Bench, chromium: str, home: dict[str, str], words_by_path: dict[str, str]) -> list[float]:
    """For each path, the median time until Chromium has drawn it."""
    from playwright.sync_api import sync_playwright

    with _serving(bench, home, "ui") as link, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_QUIET).new_page()
        browser.goto(link)
        first = browser.url

        def opening(path: str, words: str) -> float:
            browser.goto("about:blank")
            began = time.perf_counter()
            browser.goto(first + path)
            assert words in " ".join(browser.inner_text("main").split())
            return time.perf_counter() - began

        return [statistics.median(opening(*each) for _ in range(7)) for each in words_by_path.items()]


def _multiply_runs(run: Path, index: Path, copies: int) -> None:
    record = (run / "run.json").read_text()
    for number in range(1, copies):
        (copy := run.with_name(f"r{number:07}")).mkdir()
        (copy / "run.json").write_text(record.replace(run.name, copy.name))
        (index / copy.name).symlink_to(copy)


def _multiply_shards(metadata: Path, copies: int) -> None:
    document = json.loads(metadata.read_text())
    (call,) = calls = document["calls"]["fan.square"]
    text, job = json.dumps(call), Path(call["callRoot"], ".launcher/job.json").read_text()
    for index in range(1, copies):
        calls.append(json.loads(text.replace("shard-0", f"shard-{index}")) | {"shardIndex": index})
        (own := Path(calls[-1]["callRoot"], ".launcher")).mkdir(parents=True)
        (own / "job.json").write_text(job.replace("shard-0", f"shard-{index}"))
    head = metadata.read_text().partition(calls_begin := '\n  "calls": ')[0]
    metadata.write_text(f"{head}{calls_begin}{json.dumps(document['calls'])}}}")


CASES = {case.__name__: case for case in (server, page)}
