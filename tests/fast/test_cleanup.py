"""Which runs `cleanup` takes, what it says, and folders that resist it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from caper_like import api
from caper_like.runs import index
from tests.support.cli import eventually, one_task, write
from tests.support.cohort import cohort, ran
from tests.support.owned import command
from tests.support.scheduler_suite import until_exists

pytestmark = pytest.mark.usefixtures("embedded")

WITH_SCRATCH = """version 1.0
workflow w {
  input { String sample  String line }
  call start { input: line = line }
  call index { input: after = start.done }
  call align { input: sample = sample, genome = index.genome }
  call sort { input: bam = align.bam }
  output { File bam = sort.sorted }
}
task start { input { String line } command <<< ~{line} >>> output { Boolean done = true } }
task index { input { Boolean after } command <<< echo index >>COUNTER; echo A >genome >>> output { File genome = "genome" } }
task align { input { String sample  File genome } command <<< echo ~{sample} >a.bam >>> output { File bam = "a.bam" } }
task sort { input { File bam } command <<< sort ~{bam} >s.bam >>> output { File sorted = "s.bam" } }
"""


def run(label, line="true", **settings):
    return api.run(one_task(line, "maxRetries: 0"), str_label=label, **settings).run


def subjects(*words):
    return {each["subject"] for each in json.loads(command("cleanup", *words, "--json").stdout)}


def test_superseded_runs_are_those_that_a_later_success_of_their_project_replaced():
    mended, first, latest = run("a", "false"), run("a"), run("a", "echo")
    kept = {run("b"), run("b", "false"), run("c", "false"), run("c", local_out_dir="other"), run(None), run(None)}
    assert subjects("--superseded") == subjects("--superseded", "a") == {mended, first}
    assert subjects("--superseded", "b*") == set()
    assert (subjects("a"), subjects("a", "--every-run")) == ({latest}, {mended, first, latest})
    assert "what is deleted: b." in command("cleanup", "a", "b", "--every-run").stderr
    command("cleanup", "--superseded", "--all", "--delete")
    assert {each.record.run for each in index.all_runs()} == kept | {latest}


def test_another_sheets_sample_of_the_same_name_supersedes_nothing(launcher):
    wdl = one_task("echo ~{patient}", inputs="String patient")
    first = launcher("run", wdl, "--samples", write("a.tsv", "label\tt.patient\nS1\tA\n")).json[0]["run"]
    launcher("run", wdl, "--samples", write("b.tsv", "label\tt.patient\nS1\tB\n"))
    assert subjects("--superseded") == set()
    launcher("run", wdl, "--samples", write("a.tsv", "label\tt.patient\nS1\tA mended\n"))
    assert subjects("--superseded") == {first}


@pytest.mark.parametrize("flags", [[], ["--all"]])
def test_cleaning_a_superseded_run_spares_what_its_successor_reuses(flags):
    wdl = write("w.wdl", WITH_SCRATCH.replace("COUNTER", str(Path("counter").absolute())))
    for sample in ("one", "two", "three"):
        api.run(wdl, {"w.sample": sample, "w.line": "true"}, str_label="a")
        command("cleanup", "--superseded", *flags, "--delete")
    assert Path("counter").read_text() == "index\n" and len(list(Path("w").glob("*/*/execution/a.bam"))) == 1


def test_nothing_is_gathered_inside_a_run(launcher):
    folder = Path(launcher("run", one_task("true")).json["metadata"]).parent
    assert "inside a run" in launcher("outputs", "last", "--to", folder / "results", code=2).err


def test_a_moved_output_that_is_a_link_keeps_its_name(launcher):
    wdl = one_task("echo A >tmp.bam; ln -s $PWD/tmp.bam liver.bam", outputs='File bam = "liver.bam"')
    launcher("run", wdl, "--local-out-dir", "before")
    Path("before").rename("after")
    launcher("outputs", "last", "--to", "results", "--local-out-dir", "after")
    assert [path.read_text() for path in Path("results").rglob("liver.bam")] == ["A\n"]


def test_mid_cohort_the_ended_samples_are_cleaned_and_the_index_stays_for_the_rest(launcher, work):
    wdl = write("w.wdl", WITH_SCRATCH.replace("COUNTER", f"{work}/counter"))
    waiting = until_exists("go").replace('"', "")
    sheet = write("s.tsv", f"sample\tline\nS1\ttrue\nS2\t{waiting}\n")
    process = launcher.start("run", wdl, "--samples", sheet)
    eventually(lambda: [each for each in index.all_runs() if each.record.status == "Succeeded"])
    assert "have not ended: S2." in command("cleanup", "S*", "--delete").stderr
    assert [len(list(work.glob(f"w/*/*/execution/{name}"))) for name in ("genome", "a.bam", "s.bam")] == [1, 0, 1]
    write("go", "")
    process.wait()
    assert ran() == ["index"]
    command("cleanup", "S*", "--delete")
    assert not list(work.glob("w/*/*/execution/genome"))


def test_the_preview_names_samples_fits_a_screen_and_ends_with_a_total(launcher):
    launcher("run", *cohort({f"S{number}": "head -c 1048576 /dev/zero >scratch" for number in range(14)}))
    lines = command("cleanup", "S*").stdout.splitlines()
    assert len(lines) == 15 and max(map(len, lines)) <= 80
    assert all(line.startswith("S") for line in lines[1:13]) and lines[13].startswith("... and 2 more, with 2 MB: S")
    assert lines[-1].startswith("Total: would free 14 MB in ")


def without_privileges(*words):
    """Root keeps its name, and loses the right to pass over permissions."""
    prefix = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    return subprocess.run([*prefix, sys.executable, "-m", "caper_like", *words], capture_output=True, text=True)


def test_folders_that_a_task_made_read_only_are_cleaned(work):
    run("a", "mkdir -p ro/in closed; touch ro/f ro/in/f closed/f; chmod 555 ro/in ro; chmod 0 closed")
    (folder,) = work.glob("w/*/call-t/execution")
    folder.chmod(0o555)
    assert without_privileges("cleanup", "a").returncode == 0 and (folder / "ro/f").exists()
    assert without_privileges("cleanup", "a", "--delete").returncode == 0
    assert not {"ro", "closed"} & set(os.listdir(folder)) and folder.stat().st_mode & 0o777 == 0o555
    assert without_privileges("cleanup", "a", "--all", "--delete").returncode == 0
    assert not list(Path("w").iterdir()) and not index.all_runs()


def test_what_a_project_keeps_beside_its_runs_goes_with_the_last_of_them(launcher):
    def kept():
        paths = (path for folder in ("studies", "private", "batches/*/arrays") for path in own.glob(f"{folder}/**/*"))
        return {str(path) for path in paths if not path.is_dir()}

    own, sheet = Path(".launcher").absolute(), write("may.tsv", "sample\tdiagnosis\na\tflu\nb\tgout\n")
    write("w.wdl", WITH_SCRATCH.replace("COUNTER", "counter").replace("line }", "line  String api_token }", 1))
    launcher("run", "w.wdl", "--samples", sheet, "line=true", "api_token=hunter2hunter2")
    (batch,) = own.glob("batches/*")
    write(batch / "arrays/array-1/array.sh", "as on a cluster")
    maker = next(each for each in index.all_runs() if (each.workflow_folder / "call-index/execution").exists())
    (other,) = {"a", "b"} - {maker.record.str_label}
    before = kept()
    command("cleanup", other, "--delete")
    assert kept() == before and len(before) == 6
    command("cleanup", maker.record.run, "--all", "--delete")
    assert before - kept() == {f"{own}/private/{maker.record.run}.uses"}  # the other has built on its files
    foreseen = json.loads(command("cleanup", other, "--all", "--json").stdout)
    assert set(foreseen[-1]["files"]) == kept()
    command("cleanup", other, "--all", "--delete")
    assert not kept() and not (batch / "arrays").exists() and not os.listdir(own / "studies")


LISTING = """version 1.0
workflow w { call make  call note { input: side = make.side }  output { File list = note.list } }
task make { command <<< echo side >side.dat >>> output { File side = "side.dat" } }
task note { input { File side } command <<< echo LISTED >list.txt >>> output { File list = "list.txt" } }"""


@pytest.mark.parametrize("listed", ["~{side}", '"$(realpath ~{side})"'])
@pytest.mark.parametrize("is_reused_afterwards", [False, True])
def test_a_listed_file_is_kept_after_a_move(launcher, listed, is_reused_afterwards):
    wdl = write("w.wdl", LISTING.replace("LISTED", listed))
    launcher("run", wdl, "-s", "one", "--local-out-dir", "before", "--engine", "embedded")
    Path("before").rename("after")
    there = ("--local-out-dir", "after")
    if is_reused_afterwards:
        launcher("run", wdl, "-s", "two", "--engine", "embedded", *there)
    launcher("cleanup", "one", "--delete", *(["--all"] if is_reused_afterwards else []), *there)
    assert [file.read_text() for file in Path("after").glob("w/*/call-make/execution/side.dat")] == ["side\n"]
