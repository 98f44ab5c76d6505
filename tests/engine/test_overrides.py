"""Changing what tasks ask for, without touching the WDL."""

import shlex
from collections import Counter
from pathlib import Path

import pytest

from tests.support.cli import one_task, write
from tests.support.counted import ran


def pipeline():
    """`step` is called under three aliases, and its subworkflow twice. A call named in `fail` always fails."""
    write(
        "lib.wdl",
        f"""version 1.0
        struct Sample {{ String name }}
        workflow sub {{ input {{ String name }} call step as inner {{ input: sample = object {{ name: name }} }} output {{}} }}
        task step {{ input {{ Sample sample }}
          command <<< echo ~{{sample.name}} >>{Path.cwd()}/counter; [ ! -e {Path.cwd()}/~{{sample.name}}.fails ] >>>
          runtime {{ memory: "100 MB"  maxRetries: 0 }} }}""",
    )
    return write(
        "w.wdl",
        """version 1.0
        # The word import, in a comment.
        import "lib.wdl" alias Sample as Theirs
        struct Sample { Int id }
        workflow w {
          call plain
          scatter (i in [0]) { scatter (j in [0]) { call lib.step as deep { input: sample = object { name: "deep" } } } }
          call lib.step { input: sample = object { name: "step" } }
          call lib.sub as left { input: name = "left" }
          call lib.sub as right { input: name = "right" }
          output {} }
        task plain { command { true } }""",
    )


def requests(launcher, *tasks):
    return [launcher("inspect", "last", task, "--json").json["attempts"][0]["request"] for task in tasks]


@pytest.mark.usefixtures("each_engine")
def test_overrides_reach_the_calls_that_they_name_and_rerun_nothing(launcher):
    marks = [write(f"{name}.fails", "") for name in ("left", "right")]
    write("o.json", {"workflow_failure_mode": "ContinueWhilePossible"})
    write("my.conf", "max-memory=1G\n[task step]\nmemory=200M\n[task pl?in]\ntime=90m\nmemory=2G\n[task depe]\ncpu=2")
    flags = ("-c", "my.conf", "--override", "deep.memory=300M", "--override", "w.left.*.max-retries=2")
    run = launcher("run", pipeline(), "-o", "o.json", *flags, code=1)
    assert Counter(ran()) == {"deep": 1, "step": 1, "left": 3, "right": 1}
    assert requests(launcher, "plain", "deep", "w.step", "right.inner") == [
        {"memory_mb": 1024, "minutes": 90},
        {"memory_mb": 300},
        {"memory_mb": 200},
        {"memory_mb": 200},
    ]
    assert "my.conf:8: depe matches no task.\n  Did you mean deep?" in run.err
    for text in (run.err, launcher("status").out, launcher("inspect", "last", "plain").out):
        assert "memory=2G for w.plain, from my.conf:6, which max-memory lowers to 1 GB" in text
    assert launcher("status", "--json").json["overrides"][0] == {
        "key": "memory",
        "value": "200M",
        "source": "my.conf:3",
        "calls": ["w.step", "w.left.inner", "w.right.inner"],
        "lowered_to": None,
    }
    launcher("report", "last", "-o", "page.html")
    assert "my.conf:6" in Path("page.html").read_text()

    ignored = launcher("run", "w.wdl", "--dry-run", "--environment=host", "--override=plain.image=a:1").err
    assert "The image has no effect" in ignored

    [mark.unlink() for mark in marks], write("counter", "")
    launcher("rerun", "last", "--override", "*.memory=150M")
    assert sorted(ran()) == ["left", "right"] and requests(launcher, "left.inner") == [{"memory_mb": 150}]


@pytest.mark.parametrize("version", ["", "version 1.0\n"], ids=["draft-2", "1.0"])
@pytest.mark.usefixtures("each_engine")
def test_a_task_that_is_run_alone(launcher, version):
    write("t.wdl", f"{version}task t {{\n command {{ true }}\n runtime {{ cpu: 2 }}\n output {{ Int n = 1 }} }}")
    assert launcher("run", "t.wdl", "--override", "t.cpu=1", "--override", "t.memory=64M").json["outputs"] == {"t.n": 1}
    assert requests(launcher, "t") == [{"memory_mb": 64}]


@pytest.mark.usefixtures("embedded")
def test_the_advice_after_a_lack_of_memory_is_a_command_that_works(launcher):
    wdl = one_task("[ -e ../../../../enough ] || { echo MemoryError >&2; exit 1; }", 'memory: "~{gb} GB"', "Int gb = 1")
    launcher("run", wdl, "--override=t.memory=1G", "--override=w.t.time=5m", "--max-retries=0", code=1)
    report = launcher("troubleshoot", "--json").json
    assert report["problems"][0]["arguments"] == ["--override=w.t.memory=2G"]
    write("enough", "")
    launcher(*shlex.split(report["next"])[1:])
    assert requests(launcher, "t") == [{"memory_mb": 2048, "minutes": 5}]


@pytest.mark.usefixtures("embedded")
def test_measured_use_makes_a_configuration(launcher):
    launcher("run", one_task("true", 'memory: "3 GB"  cpu: 1'))
    write("my.conf", "max-retries=0" + launcher("usage", "last", "--as-config").out)
    assert "warning" not in launcher("run", "w.wdl", "-c", "my.conf", "--disable-call-caching").err
    assert requests(launcher, "t") == [{"memory_mb": 256, "minutes": 10}]
    launcher("run", "w.wdl")
    assert "nothing was measured" in launcher("usage", "last", "--as-config", code=2).err
