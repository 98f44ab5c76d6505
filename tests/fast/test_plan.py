"""`launcher plan`, and finding the earlier task to compare one with."""

import os
from pathlib import Path

import pytest

from caper_like import api
from tests.support.cli import one_task, write
from tests.support.released import snapshot

pytestmark = pytest.mark.usefixtures("embedded")

WDL = """version 1.0
workflow w {
  input { Array[String] samples  Int threads = 4  File genome }
  Int disk = ceil(size(genome))
  call t as index { input: files = [genome], threads = disk }
  scatter (sample in samples) { call t as align { input: sample = sample, threads = threads, files = [index.out] } }
  File list = write_lines(align.out)
  call t as merge { input: files = [list] }
  scatter (line in read_lines(merge.out)) { call t as count { input: sample = line } }
}
task t {
  input { String sample = ""  Int threads = 1  Array[File] files = [] }
  command <<< printf 'a\\nb\\nc\\n' >out >>>
  runtime { cpu: 2 }
  output { File out = "out" }
}"""


@pytest.fixture
def plan(launcher):
    write("w.wdl", WDL), write("genome.fa", "ACGT")

    def planned(*arguments):
        found = launcher(
            "plan", "w.wdl", "genome=genome.fa", "samples=liver", "samples=lung", *arguments, "--json"
        ).json
        return {(call["name"].removeprefix("w."), call["action"]): call for call in found["calls"]}

    return planned


def run(**inputs):
    return api.run("w.wdl", {"genome": "genome.fa", "samples": ["liver", "lung"], **inputs})


def test_before_any_run_it_writes_nothing(plan):
    calls = plan()
    assert {key: (call["count"], call["reason"]) for key, call in calls.items()} == {
        ("index", "run"): (1, "it has not run before"),
        ("align", "wait"): (2, "it waits for index"),
        ("merge", "wait"): (1, "it waits for align"),
        ("count", "wait"): (None, "it waits for merge"),
    }
    assert sorted(os.listdir()) == ["genome.fa", "w.wdl"] and {call["core_hours"] for call in calls.values()} == {None}


def test_it_says_what_a_run_would_do_and_why(plan, launcher):
    run()
    before = snapshot(Path("w"), ".launcher")
    assert set(plan()) == {(name, "reuse") for name in ("index", "align", "merge", "count")}
    calls = plan("threads=8")
    assert set(calls) == {("index", "reuse"), ("align", "run"), ("merge", "wait"), ("count", "wait")}
    align = calls["align", "run"]
    assert (align["reason"], align["shards"]) == ("input `threads` was 4, is 8", ["w.align[0-1]"])
    measured = next(call for call in launcher("usage", "last", "--json").json["calls"] if call["call"] == "w.align")
    assert 0 < align["core_hours"] <= 1.01 * 2 * 2 * measured["running_seconds"] / 3600
    assert calls["count", "wait"]["core_hours"] > 0
    added = plan("samples=heart")
    assert (added["align", "reuse"]["shards"], added["align", "run"]["shards"]) == (["w.align[0-1]"], ["w.align[2]"])
    assert snapshot(Path("w"), ".launcher") == before
    write("genome.fa", "TGCA")
    assert plan()["index", "run"]["reason"] == "input `files` has changed on disk"
    text = launcher("plan", "w.wdl", "genome=genome.fa", "samples=liver").out
    assert "0 tasks would be reused, and at least 3 would run" in text and "core hours" in text


def test_it_downloads_no_data(launcher, web):
    arguments = one_task("cat ~{f}", inputs="File f"), f"t.f={web.serve('/a.fq', 'ACGT')}"
    (call,) = launcher("plan", *arguments, "--json").json["calls"]
    assert (call["action"], call["reason"]) == ("run", "a.fq has yet to be downloaded") and not list(
        Path().rglob("a.fq")
    )
    launcher("run", *arguments)
    assert launcher("plan", *arguments, "--json").json["calls"][0]["action"] == "reuse"


@pytest.mark.parametrize(
    ("arguments", "words"), [(["--engine", "cromwell"], "add --engine embedded"), (["t.n=0"], "A run would fail there")]
)
def test_what_it_cannot_plan(launcher, arguments, words):
    wdl = one_task("true", inputs="Int n = 1  Int m = 1 / n")
    assert words in launcher("plan", wdl, *arguments, code=2).err


@pytest.mark.parametrize("task", ["align[0]", "merge"])
def test_inspect_compares_with_the_same_sample(plan, launcher, task):
    liver = run(samples=["liver"])
    run(samples=["lung"], threads=8)
    run(samples=["liver"], threads=8)
    reuse = launcher("inspect", "last", task, "--json").json["reuse"]
    assert (reuse["run"], reuse["changed"]) == (
        liver.run,
        ["the input files" if task == "merge" else "the input threads"],
    )


def test_inspect_finds_the_sample_in_another_shard(plan, launcher):
    run()
    run(samples=["lung", "liver"], threads=8)
    assert launcher("inspect", "last", "align[0]", "--json").json["reuse"]["changed"] == ["the input threads"]
