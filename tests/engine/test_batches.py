"""Many samples in one command."""

import re
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from caper_like.runs import hosts, index
from caper_like.runs.jobs import open_jobs
from caper_like.runs.record import ABORT
from tests.support.cli import EXAMPLES, eventually, is_gone, one_task, write
from tests.support.cohort import cohort, ran, statuses
from tests.support.scheduler_suite import until_exists
from tests.support.server import start_server


def test_a_failure_stops_no_other_and_the_same_command_runs_only_what_is_left(launcher, each_engine):
    broken = "echo cannot read $PWD/x >&2; false"
    first = launcher("run", *cohort({"S1": "", "S2": broken, "S3": "", "S10": broken}), code=1)
    assert statuses(first.json) == {"S1": "Succeeded", "S2": "Failed", "S3": "Succeeded", "S10": "Failed"}
    assert first.err.count("Its command exited") == 1 and "in 2 samples: S2, S10" in first.err
    assert each_engine == "cromwell" or ran("index") == ["index"]

    Path("counter").unlink()
    Path(first.json[2]["outputs"]["w.bam"]).write_text("")
    second = launcher("run", *cohort({"S1": "", "S2": "", "S3": "", "S10": broken, "S11": ""}), code=1)
    assert "5 samples: 4 to run, 1 finished before." in second.err and second.json[0] == first.json[0]
    assert ran("align") == ["align S11", "align S3"] and not ran("count S1 ") and "count S2" in ran()
    assert [each["outputs"].get("w.lines") for each in second.json] == [1, 2, 3, None, 5]

    batch = first.err.split(" has 4 samples")[0].split()[-1]
    assert [each["run"] for each in launcher("status", batch, "--json").json] == [r["run"] for r in second.json[:4]]
    assert "5 samples: 4 Succeeded, 1 Failed." in launcher("status", "S*").out
    assert launcher("troubleshoot", "S*").out.count("Its command exited") == 1
    assert launcher("usage", "S*").out.count("w.count") == 1
    launcher("outputs", "S*", "--to", "out", "--partial", "--crate"), launcher("report", "S*", "-o", "all.html")
    verified = subprocess.check_output(["sha256sum", "-c", "SHA256SUMS"], cwd="out", text=True)
    assert "S11/bam/out.bam.bai: OK" in verified and "S10/partial/align.bam/out.bam: OK" in verified
    assert "failed for S10" in Path("all.html").read_text()


@pytest.mark.usefixtures("each_engine")
def test_one_cap_holds_for_all_and_a_lost_batch_goes_on_without_a_repeat(launcher):
    alone = f"mkdir {Path('lock').absolute()} && {{ {until_exists('go')}; rmdir {Path('lock').absolute()}; }}"
    arguments = "run", *cohort(dict.fromkeys(("a", "b", "c"), alone)), "--max-concurrent-tasks=1"
    first = launcher.start(*arguments)
    eventually(Path("lock").exists)
    first.popen.kill(), first.popen.wait()
    assert set(launcher.statuses()) == {"Lost"}
    second = launcher.start(*arguments).until_it_says("3 taken up")
    write("go", "")
    assert set(statuses(second.wait().json).values()) == {"Succeeded"} and launcher.statuses() == ["Succeeded"] * 3
    assert [*ran("align"), *ran("count")] == [f"{task} {sample}" for task in ("align", "count") for sample in "abc"]


@pytest.mark.usefixtures("embedded")
def test_samples_that_wait_for_their_turn_can_be_aborted(launcher):
    run = launcher.start("run", *cohort(dict.fromkeys("abcd", until_exists("go"))), "--max-concurrent-workflows=1")
    eventually(lambda: ran("count"))
    launcher("abort", "d")
    assert launcher.statuses().count("Submitted") == 2
    run.popen.send_signal(signal.SIGINT)
    assert set(statuses(run.wait(130).json).values()) == {"Aborted"} and ran("align") == ["align a"]


@pytest.mark.usefixtures("embedded")
def test_a_task_does_not_take_a_freed_core_once_its_run_is_to_be_aborted(launcher):
    run = launcher.start("run", *cohort(dict.fromkeys("abcd", until_exists("go"))), "--max-concurrent-tasks=1")
    (first,) = eventually(lambda: ran("count"))
    others = [sample for sample in index.all_runs() if first != f"count {sample.record.str_label}"]
    eventually(lambda: all(map(open_jobs, others)))
    before = ran()
    for sample in others:
        sample.ask(ABORT)
    write("go", "")
    assert sorted(statuses(run.wait(130).json).values()) == ["Aborted"] * 3 + ["Succeeded"]
    assert ran() == before


@pytest.mark.usefixtures("each_engine")
def test_a_study_is_paused_at_once_and_its_samples_keep_their_turns(launcher):
    alone = f"mkdir {Path('lock').absolute()} && {{ {until_exists('go')}; rmdir {Path('lock').absolute()}; }}"
    run = launcher.start("run", *cohort(dict.fromkeys("abc", alone)), "--max-concurrent-workflows=1")
    eventually(Path("lock").exists)
    assert "3 runs are paused" in launcher("pause", "samples").err and launcher.statuses() == ["Paused"] * 3
    assert "counting towards max-concurrent-workflows: a." in launcher("resume", "c").err
    assert launcher("resume", "samples").err.count("goes on") == 2
    assert sum(sample.has_begun for sample in index.all_runs()) == 1
    write("go", "")
    assert set(statuses(run.wait().json).values()) == {"Succeeded"}


@pytest.mark.usefixtures("embedded")
def test_a_sample_that_is_paused_before_its_turn_lets_the_others_pass(launcher):
    run = launcher.start("run", *cohort(dict.fromkeys("abcd", until_exists("go"))), "--max-concurrent-workflows=1")
    eventually(lambda: ran("count"))
    launcher("pause", "b", "c"), write("go", "")
    eventually(lambda: "count d" in ran())
    launcher("abort", "c"), launcher("resume", "b")
    assert statuses(run.wait(130).json) == {"a": "Succeeded", "b": "Succeeded", "c": "Aborted", "d": "Succeeded"}


@pytest.mark.usefixtures("embedded")
def test_a_run_that_is_resumed_while_its_server_is_down_goes_on_with_the_next(launcher):
    server = start_server(launcher)
    launcher("submit", one_task(until_exists("go")))
    eventually(lambda: launcher.statuses() == ["Running"])
    launcher("pause", "last")
    server.popen.terminate(), server.wait()
    assert "goes on once that is started again" in launcher("resume", "last", code=2).err
    start_server(launcher), write("go", "")
    eventually(lambda: launcher.statuses() == ["Succeeded"])


@pytest.mark.usefixtures("embedded")
def test_the_same_command_goes_on_with_a_study_that_was_paused_and_lost(launcher):
    arguments = "run", *cohort(dict.fromkeys("ab", until_exists("go"))), "--max-concurrent-tasks=1"
    first = launcher.start(*arguments)
    eventually(lambda: ran("count"))
    launcher("pause", "samples")
    first.popen.kill(), first.popen.wait(), write("go", "")
    assert set(statuses(launcher(*arguments).json).values()) == {"Succeeded"}


@pytest.mark.usefixtures("embedded")
def test_a_renamed_sheet_tells_of_the_jobs_of_its_lost_study(launcher):
    wdl, flag, sheet = cohort(dict.fromkeys("ab", until_exists("go")))
    first = launcher.start("run", wdl, flag, sheet)
    eventually(lambda: ran("count"))
    first.popen.kill(), first.popen.wait(), write("go", "")
    said = launcher("run", wdl, flag, sheet.rename("data/final.tsv")).err
    launcher("abort", re.search(r"launcher abort (batch-\w+)", said)[1])
    assert "Lost" not in launcher.statuses()


@pytest.mark.usefixtures("embedded")
def test_paused_samples_leave_a_shared_task_to_one_of_them(launcher):
    arguments = cohort(dict.fromkeys("abcd", ""))
    write("w.wdl", Path("w.wdl").read_text().replace("echo ACGT", f"{until_exists('go')}; echo ACGT"))
    run = launcher.start("run", *arguments)
    eventually(lambda: ran("index") and all(sample.has_begun for sample in index.all_runs()))
    launcher("pause", "samples")
    (builder,) = filter(open_jobs, index.all_runs())
    launcher("abort", builder.record.run)
    eventually(lambda: any(map(open_jobs, index.all_runs())))
    launcher("resume", "samples"), write("go", "")
    assert sorted(statuses(run.wait(130).json).values()) == ["Aborted"] + ["Succeeded"] * 3
    assert ran("index") == ["index"] * 2


@pytest.mark.usefixtures("embedded")
def test_a_detached_batch_is_resumed_and_watched_by_its_id(launcher, work):
    batch = launcher("run", *cohort(dict.fromkeys("ab", until_exists("go"))), "--detach").out.strip()
    eventually(lambda: ran("count"))
    (owner := psutil.Process(hosts.read(work / ".launcher/batches" / batch).owner.pid)).kill()
    eventually(lambda: is_gone(owner.pid))
    launcher("resume", batch)
    write("go", "")
    assert statuses(launcher("watch", batch).json) == {"a": "Succeeded", "b": "Succeeded"}
    assert ran("count") == ["count a", "count b"]


@pytest.mark.usefixtures("embedded")
def test_a_sheet_goes_to_a_server_and_can_be_planned(launcher):
    start_server(launcher)
    launcher("watch", *(runs := launcher("submit", *cohort({"a": "", "b": ""})).out.split()))
    arguments = cohort({"a": "", "b": "test 1", "c": ""})
    planned = {(c["name"], c["action"], *c["samples"]) for c in launcher("plan", *arguments, "--json").json["calls"]}
    assert {("w.align", "reuse", "a", "b"), ("w.align", "run", "c"), ("w.count", "run", "b")} <= planned
    again = launcher("submit", *arguments).out.split()
    assert [run in runs for run in again] == [True, False, False] and len(launcher("watch", *again).json) == 3


@pytest.mark.usefixtures("embedded")
def test_the_example(launcher):
    results = launcher("run", EXAMPLES / "fastq_qc.wdl", "--samples", EXAMPLES / "samples.tsv").json
    rows = [Path(each["outputs"]["sample_qc.row"]).read_text().split("\t") for each in results]
    assert [row[0] for row in rows] == ["liver", "kidney", "blood"] and sum(int(row[1]) for row in rows) == 480


@pytest.mark.usefixtures("embedded")
def test_a_shard_is_shown_with_its_samples_name(launcher):
    write(
        "w.wdl",
        """version 1.0
        workflow w { scatter (s in ["liver", "lung"]) {
          call a { input: name = "hg38", sample_id = s }  call b { input: f = a.f } } }
        task a { input { String name  String sample_id } command <<< echo ~{sample_id} >f >>> output { File f = "f" } }
        task b { input { File f } command <<< grep liver ~{f} >>> runtime { maxRetries: 0 } }""",
    )
    assert "w.b[1]: lung" in launcher("run", "w.wdl", code=1).err
    calls = launcher("status", "--json").json["calls"]
    assert [[shard["sample"] for shard in call["children"]] for call in calls] == [["liver", "lung"]] * 2


@pytest.mark.usefixtures("embedded")
def test_calls_of_one_task_that_log_to_a_file_share_one_cause(launcher):
    wdl = """version 1.0
    workflow w { input { String name } call t as one { input: name = name } call t as two { input: name = name + "2" } }
    task t { input { String name }
      command <<< echo 'ERROR: Compressed file ended before the end-of-stream marker' >~{name}.log; exit 1 >>> }"""
    options = write("options.json", {"workflow_failure_mode": "ContinueWhilePossible"})
    sheet = write("s.tsv", "name\nS1\nS2\n")
    said = launcher("run", write("w.wdl", wdl), "--samples", sheet, "-o", options, "--max-retries", "0", code=1).err
    heading = said.partition("2 Failed.")[2].split("\n")[2]
    assert said.count("ends too early") == 1 and all(name in heading for name in ("w.one", "w.two", "S1, S2"))


def test_a_renamed_sheet_runs_nothing_again_after_a_cleanup(launcher, each_engine):
    wdl, _, sheet = cohort({"S1": "", "S2": ""})
    launcher("run", wdl, "--samples", sheet)
    launcher("cleanup", Path(sheet).stem, "--delete")
    Path("counter").unlink()
    launcher("run", wdl, "--samples", Path(sheet).rename("data/final.tsv"))
    assert not Path("counter").exists()
