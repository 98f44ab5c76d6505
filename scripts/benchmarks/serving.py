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
    from playwright.sync_api import sync_playwright

    home, folder = bench.new_home(), bench.folder()
    real = json.loads(bench.time(LAUNCHER, "run", FAN, "width=1", cwd=folder, env=home).out)
    _multiply_runs(folder / ".launcher/runs" / real["run"], Path(home["LAUNCHER_HOME"], "index"), 10_000)
    _multiply_shards(Path(real["metadata"]), 10_000)
    os.sync()
    yield at_most("`list`, with 10,000 runs", bench.median(LAUNCHER, "list", env=home).seconds, 0.5, "s")
    with bench.lab("chromium") as lab, _serving(bench, home, "ui") as link, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=lab["LAB_CHROMIUM"], args=_QUIET).new_page()
        browser.goto(link)

        def opening(url: str) -> float:
            began = time.perf_counter()
            browser.goto(url)
            return time.perf_counter() - began

        first = browser.url
        for title, url, limit in (
            ("Their first page", first, 0.5),
            ("A 10,000-shard run's page", f"{first}runs/{real['run']}", 2),
        ):
            yield at_most(
                f"{title}, in Chromium",
                statistics.median(opening(url) for _ in range(bench.options.repeat)),
                limit,
                "s",
            )
        assert "10000 done" in browser.content()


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
    metadata.write_text(json.dumps(document))


CASES = {case.__name__: case for case in (server, page)}
