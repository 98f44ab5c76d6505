"""Whatever a run is busy with, it says so, and can be aborted."""

import gc
import os
import random
import re
import signal
import threading
import warnings
from pathlib import Path

import pytest

from caper_like.base.debug_log import expecting
from caper_like.base.worker import Worker
from caper_like.embedded import execution, shard_limit, size_check
from caper_like.wdl.dialects import DIALECTS
from caper_like.wdl.evaluation import patterns
from caper_like.wdl.evaluation.values import BadValue
from tests.support.cli import capped, eventually, write
from tests.support.embedded import STEP, failure, outputs, reused, run
from tests.support.inside import checked, run_named
from tests.support.page import Visitor, link

pytestmark = pytest.mark.usefixtures("embedded")

ENDLESS = rf'sub("{"a" * 90}b", "^(a|aa)+\\1$", "x")'
HELD_HOOK = "until [ -e go ]; do sleep 0.05; done; echo $LAUNCHER_STATUS >>told"
MAY_SLEEP = """version 1.0
workflow w { input { Boolean sleeps }  if (sleeps) { call t } }
task t { command { sleep 600 } }"""


@pytest.fixture
def stopped_workers():
    """They must end. Hypothesis has a hook in the garbage collector, which must not get the error that stops them."""
    gc.disable()
    yield
    try:
        eventually(lambda: all(each.name != "worker" for each in threading.enumerate()))
    finally:
        gc.enable()


def workflow(body):
    """The body begins on line 3."""
    return f"version 1.0\nworkflow w {{\n{body}\n}}\n{STEP}"


def test_a_stalled_sample_says_where_and_holds_up_no_other(launcher):
    """Without `sub`, the pipe would be noticed and refused before the run."""
    os.mkfifo("pipe")
    write("plain", "words")
    wdl = write("w.wdl", workflow("input { String path }\nString text = read_string(sub(path, 'x$', ''))"))
    sheet = write("s.tsv", f"sample\tpath\nstalled\t{Path.cwd()}/pipe\nfine\t{Path.cwd()}/plain\n")
    cohort = launcher.start("run", wdl, "--samples", sheet, preexec_fn=capped)
    cohort.until_it_says(busy := f"evaluating w.text at {wdl}:4")
    assert run_named("fine").status == "Succeeded"
    assert busy in launcher("status", "stalled").out
    assert f"{busy} (stalled)" in launcher("status", "*").out
    assert busy in Visitor(link(launcher))(f"/runs/{run_named('stalled').record.run}").text
    launcher("abort", "stalled")
    cohort.popen.wait(60)
    assert run_named("stalled").status == "Aborted"
    assert not (run_named("stalled").folder / "busy.json").exists()


def test_ctrl_c_ends_a_pattern_that_would_never_end(launcher):
    process = launcher.start("run", write("w.wdl", workflow(f"String s = {ENDLESS}")), preexec_fn=capped)
    eventually(lambda: any('"Running"' in each.read_text() for each in Path().glob(".launcher/runs/*/run.json")))
    process.popen.send_signal(signal.SIGINT)
    process.wait(130)


def test_an_abort_keeps_a_task_that_finished_during_a_stall(monkeypatch, stopped_workers):
    def abort_as_it_ends(self, job, may_retry):
        job_ended(self, job, may_retry)
        run_named("last").ask("abort")

    os.mkfifo("pipe")
    pipe, job_ended = os.open("pipe", os.O_RDWR), execution.EmbeddedExecution.job_ended
    stalling = f'call step as other {{ input: line = read_string(sub("{Path.cwd()}/pipe", "x$", "")) }}'
    with monkeypatch.context() as patch:
        patch.setattr(execution.EmbeddedExecution, "job_ended", abort_as_it_ends)
        patch.setattr(execution, "_SLICE_SECONDS_AFTER_AN_ABORT", 1)
        assert run(workflow(f"call step\n{stalling}")).status == "Aborted"
    os.close(pipe)
    assert reused(run(workflow("call step"))) == {"step": [True]}


def test_work_that_is_stopped_does_not_go_on():
    def spin():
        began.set()
        while True:
            pass

    began = threading.Event()
    worker = Worker(spin)
    began.wait()
    worker.stop()
    assert worker.wait(60)


def test_a_thread_takes_more_work_unless_it_was_interrupted():
    def note_the_thread():
        threads.append(threading.current_thread())

    def swallow_an_interruption():
        note_the_thread()
        with expecting(MemoryError):
            began.set()
            while True:
                pass

    threads, began = [], threading.Event()
    assert Worker(note_the_thread).wait(60)
    interrupted = Worker(swallow_an_interruption)
    began.wait()
    interrupted.interrupt(MemoryError)
    assert interrupted.wait(60) and Worker(note_the_thread).wait(60)
    assert threads[0] is threads[1] is not threads[2]


def test_a_pattern_that_would_never_end_fails_with_its_place(monkeypatch):
    monkeypatch.setattr(patterns, "_FIRST_TRY_SECONDS", 0.01)
    monkeypatch.setattr(patterns, "_FURTHER_TRIES_SECONDS", (0.02,))
    assert "w.wdl:3: its pattern was still being matched" in failure(run(workflow(f"String s = {ENDLESS}")))


def test_a_name_that_misses_a_repeat_inside_a_repeat_is_left_as_it_is():
    name = "a" * 45 + ".fq"
    body = rf'output {{ String s = sub("{name}", "^([A-Za-z0-9]+_?)+\\.fastq$", "x") }}'
    assert outputs(workflow(body)) == {"s": name}


def test_patterns_mean_what_they_do_to_the_standard_library():
    pieces = [
        *"ab.*+?|()^${}e,",
        "{1,2}",
        "{e}",
        "{2}",
        "{,1}",
        "[a{]",
        "[^b]",
        r"\b",
        r"\w",
        r"\X",
        "(?:",
        "(?=",
        "(?i)",
    ]
    chance, dialect = random.Random(1), DIALECTS["1.0"]
    for _ in range(3000):
        pattern = "".join(chance.choices(pieces, k=chance.randint(1, 6)))
        text = "".join(chance.choices("aabAé {e}", k=chance.randint(1, 8)))
        try:
            with warnings.catch_warnings(action="ignore"):
                expected = re.sub(pattern, r"<\g<0>>", text, flags=re.ASCII)
        except re.error:
            with pytest.raises(BadValue):
                patterns.substitute(dialect, text, pattern, "<$0>")
        else:
            assert patterns.substitute(dialect, text, pattern, "<$0>") == expected, (pattern, text)


def test_the_trial_before_a_run_on_cromwell_leaves_a_long_step(monkeypatch, stopped_workers):
    monkeypatch.setattr(size_check, "_SECONDS_WITH_A_LONG_STEP", 0.2)
    request = checked(write("w.wdl", workflow(f"Array[Int] a = range(20000000)\nString s = {ENDLESS}")))
    monkeypatch.setattr(patterns, "_FURTHER_TRIES_SECONDS", (0.3,) * 10_000)
    (problem,) = size_check.too_large_for_cromwell(request.bundle, request.inputs)
    assert "the limit is 10,000,000" in problem.message


def test_shards_are_counted_over_the_whole_run(monkeypatch):
    monkeypatch.setattr(shard_limit, "MOST_SHARDS", 12)
    body = "scatter (i in range(3)) {{ scatter (j in range({})) {{ Int k = j }} }} output {{ Array[Array[Int]] o = k }}"
    assert outputs(workflow(body.format(3))) == {"o": [[0, 1, 2]] * 3}
    assert failure(run(workflow(body.format(4)))).count("the scatters before it have 11, and a run may have 12") == 1


def test_a_value_that_does_not_fit_under_a_cap_on_memory_is_named(launcher):
    table = write("large.tsv", "ab\tcd\tef\tgh\n" * 2_000_000)
    wdl = write("w.wdl", workflow(f'Array[Array[String]] rows = read_tsv("{table}")'))
    failed = launcher("run", wdl, preexec_fn=lambda: capped(2**29), code=1)
    assert f"w.rows at {wdl}:3: launcher ran out of memory" in failed.err


def test_a_run_fails_by_itself_before_its_job_would_be_killed(launcher, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "200")
    wdl = write("w.wdl", workflow("scatter (i in range(1000000)) { Int j = i  Int k = i  Int l = i }"))
    failed = launcher("run", wdl, preexec_fn=lambda: capped(2**32), code=3)
    assert f"launcher ran out of memory while working on a scatter of w at {wdl}:3" in failed.err


def test_hooks_hold_up_no_run_and_no_abort_and_are_all_run(launcher):
    sheet = write("s.tsv", "sample\tsleeps\nslow\ttrue\n" + "".join(f"s{n}\tfalse\n" for n in range(9)))
    cohort = launcher.start("run", write("w.wdl", MAY_SLEEP), "--samples", sheet, "--on-finish", HELD_HOOK)
    try:
        eventually(lambda: len(list(Path().glob("w/*/metadata.json"))) == 9)
        launcher("abort", "slow")
        assert cohort.popen.poll() is None and not Path("told").exists()
    finally:
        write("go", "")
    cohort.popen.wait(120)
    assert sorted(Path("told").read_text().split()) == ["Aborted", *["Succeeded"] * 9]


def test_the_wait_for_a_hook_can_be_skipped(launcher):
    process = launcher.start("run", write("w.wdl", "version 1.0\nworkflow w {}"), "--on-finish", HELD_HOOK)
    try:
        process.until_it_says("Waiting for the notifications of 1 run").popen.send_signal(signal.SIGINT)
        assert "were skipped" in process.wait(0).err
    finally:
        write("go", "")
