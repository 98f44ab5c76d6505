"""A study lasts: late samples, reruns and changed parameters stay in it, and commands take its name."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import Process, write

pytestmark = pytest.mark.usefixtures("embedded")
WDL = """version 1.0
workflow NAME {
  input { String sample  File reads  Int quality = 30  File? reference  String api_token = "" }
  call t { input: sample = sample, reads = reads, quality = quality, reference = reference }
  output { String out = t.out }
}
task t {
  input { String sample  File reads  Int quality  File? reference }
  command <<< grep -v bad ~{reads} >/dev/null && echo ~{sample} $(cat ~{reads} ~{reference}) ~{quality} >>>
  runtime { maxRetries: 0 }
  output { String out = read_string(stdout()) }
}"""


@pytest.fixture(autouse=True)
def workflow(work):
    write("w.wdl", WDL.replace("NAME", "w"))


def sheet(*names, file="samples.tsv", reads="reads"):
    for name in names:
        if not Path(f"{reads}/{name}").exists():
            write(f"{reads}/{name}", reads)
    write(file, "sample\treads\n" + "".join(f"{name}\t{reads}/{name}\n" for name in names))
    return "w.wdl", "--samples", file


def states(launcher, name="study", **options):
    return [(each["sample"], each["status"]) for each in launcher("status", name, "--json", **options).json]


def results(launcher, name="study"):
    return [outputs["w.out"] for outputs in launcher("outputs", name, "--json").json.values()]


def test_from_a_pilot_to_late_samples(launcher):
    write("reads/bone", "bad")
    command = ("run", *sheet("lung", "bone", "absent", "liver"), "-s", "study")
    Path("reads/absent").unlink()
    pilot = launcher(*command, "--only", "l*")
    assert "Not run: study-bone, study-absent." in pilot.err and "launcher outputs study --to" in pilot.err
    assert states(launcher) == [
        ("lung", "Succeeded"),
        ("bone", "Not run"),
        ("absent", "Not run"),
        ("liver", "Succeeded"),
    ]
    assert "Did you mean liver?" in launcher(*command, "--only", "lung,livr", code=2).err
    whole = launcher("run", *sheet("lung", "bone", "liver"), "-s", "study", code=1)
    assert "1 to run, 2 finished before" in whole.err and "no longer in the study: absent." in whole.err
    late = launcher("run", *sheet("skin", file="late.tsv"), "-s", "study")
    assert "The study also has 3 samples from samples.tsv: lung, bone, liver." in late.err
    assert "4 samples: 3 Succeeded, 1 Failed." in launcher("troubleshoot", "study").out
    write("reads/bone", "mended")
    assert launcher("rerun", "study", "--failed").json["label"] == "study-bone"
    assert results(launcher) == ["lung reads 30", "bone mended 30", "liver reads 30", "skin reads 30"]
    [listed] = launcher("list", "--studies", "--json").json
    assert (listed["study"], listed["statuses"], len(listed["batches"])) == ("study", {"Succeeded": 4}, 3)
    assert len(launcher("list", "study", "--json").json) == 5 and len(launcher("usage", "study", "--json").json) == 4
    launcher("cleanup", "study", "--superseded", "--all", "--delete")
    assert launcher.statuses() == ["Succeeded"] * 4 and len(results(launcher)) == len(results(launcher, "study-*")) == 4


def test_a_sample_that_was_made_otherwise_is_marked(launcher):
    def marks():
        return [each["unlike_the_rest"] for each in launcher("status", "study", "--json").json]

    write("ref.fa", "old")
    command = ("run", *sheet("a", "b", "c"), "-s", "study", "reference=ref.fa")
    launcher(*command, "api_token=last-months")
    launcher("rerun", "study-a", "quality=20", "api_token=this-months")
    assert marks() == ["quality=20 (the others: the default)", None, None]
    assert "study-a: quality=20" in launcher("status", "study").out
    write("ref.fa", "newer")
    write("w.wdl", WDL.replace("NAME", "w").replace("echo", "echo v2"))
    assert "Not made like the rest" in launcher(*command, "--only", "a").err
    assert marks() == ["another version of the WDL; another version of the file in reference", None, None]
    launcher("rerun", "study", "--latest", "quality=25")
    assert marks() == [None] * 3 and results(launcher) == [f"v2 {name} readsnewer 25" for name in "abc"]


def test_sheets_with_the_same_names_are_two_studies(launcher):
    first, second = sheet("S1", "S2", file="may.csv", reads="may"), sheet("S1", file="june.tsv", reads="june")
    launcher("run", *first), launcher("run", *second)
    assert "2 finished before" in launcher("run", *first).err
    assert (results(launcher, "may"), results(launcher, "june")) == (["S1 may 30", "S2 may 30"], ["S1 june 30"])
    launcher("rerun", "may", "quality=5")
    assert results(launcher, "june") == ["S1 june 30"]
    launcher("cleanup", "may", "--all", "--delete")
    assert results(launcher, "june") == ["S1 june 30"] and "No run matches may" in launcher("status", "may", code=2).err


def test_a_renamed_sheet_takes_the_place_of_the_old(launcher):
    launcher("run", *sheet("a", "b", "c"), "-s", "study")
    launcher("run", *sheet("b", file="redo.tsv"), "-s", "study")
    launcher("run", *sheet("d", file="redo.tsv"), "-s", "study")
    assert [name for name, _ in states(launcher)] == ["a", "b", "c", "d"]
    os.remove("samples.tsv")
    launcher("run", *sheet("c", "a", file="v2.tsv"), "-s", "study")
    assert [name for name, _ in states(launcher)] == ["c", "a", "d"]


def test_two_workflows_and_a_label_with_one_name(launcher):
    launcher("run", *sheet("a"), "-s", "study")
    write("next.wdl", WDL.replace("NAME", "next"))
    assert "outputs study:next --to" in launcher("run", "next.wdl", *sheet("a", "b")[1:], "-s", "study").err
    assert "Here it means next, which ran last" in launcher("status", "study").err
    assert (len(states(launcher)), len(states(launcher, "study:w"))) == (2, 1)
    single = launcher("run", "w.wdl", "sample=z", "reads=reads/a", "-s", "study").json
    shown = launcher("status", "study", "--json")
    assert shown.json["run"] == single["run"] and "For the study, write study:next" in shown.err


def test_a_study_belongs_to_its_project_and_moves_with_it(launcher, work):
    launcher("run", *sheet("a", "b"), "-s", "study")
    (elsewhere := work.parent / "elsewhere").mkdir()
    assert len(states(launcher, cwd=elsewhere)) == 2
    assert "No run of this project" in launcher("cleanup", "study", "--all", "--delete", cwd=elsewhere, code=2).err
    moved = shutil.move(work, work.parent / "moved")
    assert states(launcher, cwd=moved) == [("a", "Succeeded"), ("b", "Succeeded")]


def test_one_samples_missing_file_does_not_hold_up_the_reruns_of_the_others(launcher):
    for name in "abc":
        write(f"reads/{name}", "bad")
    launcher("run", *sheet("a", "b", "c"), "-s", "study", code=1)
    write("reads/a", "mended"), write("reads/c", "mended"), os.remove("reads/b")
    again = launcher("rerun", "study", "--failed", code=1)
    assert "study-b cannot be run again." in again.err and "reads/b" in again.err
    assert [status for _, status in states(launcher)] == ["Succeeded", "Failed", "Succeeded"]


def gathered(folder="results"):
    rows = csv.DictReader(Path(folder, "manifest.tsv").read_text().splitlines(), delimiter="\t")
    return [(row["sample"] or row["joint"], row["status"], row["remark"]) for row in rows]


def test_a_result_from_before_its_row_was_changed_is_not_current(launcher):
    command = ("run", *sheet("a", "b"), "-s", "study")
    write("all.wdl", "version 1.0\nworkflow all { input { Array[String] outs } output { Int n = length(outs) } }")
    joint = ("run", "all.wdl", "--from", "study", "outs=@out", "-s", "all")
    launcher(*command), launcher(*joint), launcher("outputs", "study", "--to", "results")
    write("samples.tsv", "sample\treads\na\treads/b\nb\treads/a\n")
    launcher(*command, "--only", "a")
    assert states(launcher) == [("a", "Succeeded"), ("b", "Not run")] and "b (Not run)" in launcher(*joint, code=2).err
    assert "Changed in the sheet, and not run since: b." in launcher("outputs", "all").err
    launcher(*joint, "--only", "a"), launcher("outputs", "study", "all", "--to", "results", code=1)
    assert {
        ("study-b", "outdated", "Its row in the sheet has changed."),
        ("all", "complete", "Made without: b."),
    } <= set(gathered())
    launcher(*command), launcher("cleanup", "study-b", "--all", "--delete")
    assert states(launcher) == [("a", "Succeeded"), ("b", "Not run")]


def test_each_plates_sheet_is_a_study_of_its_own(launcher):
    for plate in ("p1", "p2"):
        write(f"{plate}/a", plate)
        launcher("run", "w.wdl", "--samples", write(f"{plate}/samples.tsv", "sample\treads\na\ta\n"))
    assert (results(launcher, "samples"), results(launcher, "p2-samples")) == (["a p1 30"], ["a p2 30"])
    launcher("outputs", "samples", "--to", "results")
    assert "holds a of the study samples" in launcher("outputs", "p2-samples", "--to", "results", code=2).err
    launcher("run", "w.wdl", "sample=a", "reads=p1/a", "quality=5", "-s", "a")
    launcher("cleanup", "--superseded", "--all", "--delete")
    assert len(launcher.statuses()) == 3


def test_a_plate_does_not_take_over_the_study_of_one_that_was_put_away(launcher):
    for plate in ("p1", "p2"):
        write(f"{plate}/a", plate), write(f"{plate}/samples.tsv", "sample\treads\na\ta\n")
    launcher("run", "w.wdl", "--samples", "p1/samples.tsv")
    os.rename("p1", "archive")
    assert "This is a new study, p2-samples." in launcher("run", "w.wdl", "--samples", "p2/samples.tsv").err
    assert (results(launcher, "samples"), results(launcher, "p2-samples")) == (["a p1 30"], ["a p2 30"])
    os.rename("p2", "p1")
    launcher("run", "w.wdl", "--samples", "p1/samples.tsv", "quality=2")
    write("p1/samples.tsv", "sample\treads\na\ta\nb\ta\n")
    launcher("run", "w.wdl", "--samples", "p1/samples.tsv", "quality=2")
    launcher("run", "w.wdl", "--samples", "archive/samples.tsv", "quality=5")
    assert (results(launcher, "samples"), results(launcher, "p2-samples")) == (["a p1 5"], ["a p2 2", "b p2 2"])


def test_a_link_that_is_pointed_at_the_next_plate_makes_another_study(launcher):
    for plate in ("p1", "p2"):
        write(f"{plate}/a", plate), write(f"{plate}/samples.tsv", "sample\treads\na\ta\n")
        Path("current").unlink(missing_ok=True), Path("current").symlink_to(plate)
        launcher("run", "w.wdl", "--samples", "current/samples.tsv")
    assert (results(launcher, "samples"), results(launcher, "p2-samples")) == (["a p1 30"], ["a p2 30"])


def test_a_project_that_moves_away_from_its_sheet_keeps_its_study(launcher, work):
    write("../data/a", "a")
    path = write("../data/samples.tsv", "sample\treads\na\ta\n").resolve()
    launcher("run", "w.wdl", "--samples", path)
    (work.parent / "deeper").mkdir()
    moved = shutil.move(work, work.parent / "deeper/project")
    write(path, "sample\treads\na\ta\nb\ta\n")
    launcher("run", "w.wdl", "--samples", path, cwd=moved)
    assert states(launcher, "samples", cwd=moved) == [("a", "Succeeded"), ("b", "Succeeded")]


def test_a_sample_that_was_redone_from_another_sheet_does_not_go_back_unasked(launcher):
    first = sheet("a", "b", file="study.tsv")
    launcher("run", *first)
    redone = launcher("run", *sheet("b", file="redo.tsv", reads="again"), "-s", "study")
    assert "takes the place of that in study.tsv, for: b." in redone.err
    assert results(launcher) == ["a reads 30", "b again 30"]
    assert "b was last run from redo.tsv" in launcher("run", *first, code=2).err
    os.rename("redo.tsv", "redo.old")
    launcher("run", *first)
    assert results(launcher) == ["a reads 30", "b reads 30"]


def test_a_column_that_is_now_left_out_goes_from_every_row(launcher):
    sheet("a", "b")
    for text in (
        "sample\treads\tpatient\na\treads/a\tAna\nb\treads/b\tBo Li\n",
        "sample\treads\t#patient\na\treads/a\tAna\n",
    ):
        launcher("run", "w.wdl", "--samples", write("study.tsv", text))
        launcher("outputs", "study", "--to", "results")
    assert [path.name for path in Path("results").glob("*.*") if "Bo Li" in path.read_text()] == []


def test_a_command_on_one_study_leaves_another_with_the_same_samples_alone(launcher):
    launcher("run", *sheet("a", file="pilot.tsv"))
    launcher("run", *sheet("a", "b", file="full.tsv"))
    assert len(list(Path("w").glob("*/call-t/execution/rc"))) == 2
    launcher("rerun", "pilot", "quality=5")
    assert (results(launcher, "pilot"), results(launcher, "full")) == (["a reads 5"], ["a reads 30", "b reads 30"])
    launcher("cleanup", "pilot", "--all", "--delete", "--every-run")
    assert states(launcher, "full") == [("a", "Succeeded"), ("b", "Succeeded")]


CRASHING = """
import glob, os, sys, time
from caper_like.cli.main import main
from caper_like.planning.prepare import Plan

drafts, draft_run, made = int(sys.argv.pop(1)), Plan.draft_run, []

def draft_some(plan, run_id):
    if len(made) == drafts:
        while not all(glob.glob(f".launcher/batches/*/runs/{each}") for each in made):
            time.sleep(0.01)
        os._exit(9)
    made.append(run_id)
    return draft_run(plan, run_id)

Plan.draft_run = draft_some
main()"""


def crash_after(runs, *words, command="run"):
    """The process dies once it has made so many of the sheet's runs."""
    assert subprocess.run([sys.executable, "-c", CRASHING, str(runs), command, *words], timeout=120).returncode == 9


@pytest.mark.parametrize("folder", ["again", "reads"], ids=["other-files", "edited-files"])
def test_after_a_crash_while_runs_are_made_no_old_result_stands_for_new_data(launcher, folder):
    launcher("run", *sheet("a", "b"), "-s", "study")
    write(f"{folder}/a", "new"), write(f"{folder}/b", "new")
    command = *sheet("a", "b", reads=folder), "-s", "study"
    crash_after(1, *command)
    assert states(launcher) == [("a", "Lost"), ("b", "Not run")]
    assert "launcher resume" in launcher("outputs", "study", "--to", "results", code=2).err
    for link in Path().glob(".launcher/batches/*/runs/*"):  # as when it died a moment earlier
        link.unlink()
    resumed = launcher("resume", "study").err
    batch = re.search(r"batch-\w+", resumed)[0]
    assert "before it got to them: study-b." in resumed
    launcher("watch", batch, code=3)
    for name in ("study", batch):
        assert "Left out: study-b (Not run)" in launcher("outputs", name, "--to", f"of-{name}", code=1).err
    launcher("run", *command)
    assert results(launcher) == ["a new 30", "b new 30"]
    launcher("watch", "study")


def test_a_rerun_that_was_cut_off_does_not_pass_for_complete(launcher):
    launcher("run", *sheet("a", "b"), "-s", "study")
    crash_after(1, "study", "quality=5", command="rerun")
    (redone,) = (name for name, status in states(launcher) if status == "Lost")
    (left,) = {"a", "b"} - {redone}
    assert "same command" not in launcher("troubleshoot", "study").out
    assert f"before it got to them: study-{left}." in launcher("resume", "study").err
    assert f"before it got to them: study-{left}." in launcher("watch", "study", code=3).err
    assert sorted(results(launcher)) == sorted([f"{redone} reads 5", f"{left} reads 30"])
    remarks = {each["sample"]: each["unlike_the_rest"] or "" for each in launcher("status", "study", "--json").json}
    assert "rerun was cut off" in remarks[left] and "cut off" not in remarks[redone]
    launcher("rerun", f"study-{left}", "quality=5")
    assert results(launcher) == ["a reads 5", "b reads 5"]
    launcher("watch", "study")


def test_a_batch_that_the_same_command_has_completed_lacks_no_sample(launcher):
    command = *sheet("a", "b"), "-s", "study"
    crash_after(1, *command)
    batch = re.search(r"batch-\w+", launcher("run", *command).err)[0]
    assert "Left out" not in launcher("outputs", batch, "--to", "results").err


def test_a_run_that_has_mended_a_sample_of_two_studies_goes_only_with_both(launcher):
    write("reads/a", "bad")
    for file in ("one.tsv", "two.tsv"):
        launcher("run", *sheet("a", file=file), code=1)
    write("reads/a", "good")
    launcher("run", "w.wdl", "sample=a", "reads=reads/a", "-s", "a")
    assert "another study has the same runs: a." in launcher("cleanup", "one", "--all", "--delete").err
    assert states(launcher, "two") == [("a", "Succeeded")]


def test_a_single_run_in_between_does_not_join_two_studies(launcher):
    write("reads/a", "bad")
    launcher("run", *sheet("a", file="pilot.tsv"), code=1)
    launcher("run", "w.wdl", "sample=a", "reads=reads/a", "-s", "a", code=1)
    write("reads/a", "good")
    launcher("run", *sheet("a", "b", file="full.tsv"))
    assert states(launcher, "pilot") == [("a", "Failed")]


def test_another_study_leaves_a_lost_sample_of_the_same_name_as_it_is(launcher):
    crash_after(1, *sheet("a", "b", file="plate1.tsv"))
    assert "abort" not in launcher("run", *sheet("a", file="plate2.tsv", reads="other")).err
    assert states(launcher, "plate1") == [("a", "Lost"), ("b", "Not run")]


def test_samples_that_go_on_with_a_lost_batch_are_named(launcher):
    command = *sheet("a", "b", "c"), "-s", "study"
    crash_after(2, *command)
    assert "they go on as well: study-b." in launcher("run", *command, "--only", "a").err
    assert states(launcher) == [("a", "Succeeded"), ("b", "Succeeded"), ("c", "Not run")]


def test_samples_that_would_be_gathered_into_one_folder_are_named(launcher):
    launcher("run", *sheet("x/1", "x_1"))
    said = launcher("outputs", "samples", "--to", "results", code=2).err
    assert "The samples x/1 and x_1 would share the folder x_1." in said and not Path("results/x_1").exists()


def plate(folder, text, samples="a"):
    for name in samples:
        write(f"{folder}/{name}", text)
    write(f"{folder}/samples.tsv", "sample\treads\n" + "".join(f"{name}\t{name}\n" for name in samples))
    return "w.wdl", "--samples", f"{folder}/samples.tsv"


def test_a_plate_keeps_its_files_when_the_link_to_it_is_pointed_at_the_next(launcher):
    plate("p1", "one"), plate("p2", "two")
    Path("current").symlink_to("p1")
    launcher("run", "w.wdl", "--samples", "current/samples.tsv", "-s", "study")
    Path("current").unlink(), Path("current").symlink_to("p2")
    launcher("rerun", "study", "quality=2")
    assert results(launcher) == ["a one 2"]


def test_a_cohort_from_before_studies_keeps_the_paths_that_it_had(launcher):
    plate("p1", "one")
    Path("current").symlink_to("p1")
    command = "w.wdl", "--samples", "current/samples.tsv"
    launcher("run", *command)
    (record,) = Path(".launcher/runs").glob("*/run.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"study": None}))
    shutil.rmtree(".launcher/studies")
    (again,) = launcher("run", *command, "quality=2").json
    assert json.loads(Path(again["metadata"]).read_text())["inputs"]["reads"] == f"{Path.cwd()}/current/a"


@pytest.mark.parametrize("is_put_away", [True, False])
def test_a_rerun_does_not_take_the_files_of_the_plate_that_came_next(launcher, is_put_away):
    launcher("run", *plate("in", "one"), "-s", "study")
    if is_put_away:
        os.rename("in", "done")
    plate("in", "another", "ab")
    refusal = launcher("rerun", "study", "quality=2", code=2).err
    assert "may be another cohort's" in refusal and "in/samples.tsv" in refusal
    launcher("rerun", "study", "quality=2", f"reads={write('kept', 'one')}")
    assert results(launcher) == ["a one 2"]


def test_nor_does_the_rerun_of_a_sample_that_had_finished_no_task(launcher):
    launcher("run", *plate("in", "bad"), "-s", "study", code=1)
    plate("in", "another", "ab")
    assert "may be another cohort's" in launcher("rerun", "study", "--failed", code=2).err


@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree])
def test_nor_does_a_rerun_in_a_project_that_was_moved_or_copied(launcher, work, transfer):
    launcher("run", *plate("in", "one"), "-s", "study")
    there = transfer(work, work.parent / "there")
    launcher("rerun", "study", "quality=2", cwd=there)
    plate(f"{there}/in", "another", "ab")
    assert "may be another cohort's" in launcher("rerun", "study", code=2, cwd=there).err


def test_nor_does_a_rerun_after_a_moved_projects_links_were_pointed_at_the_next_plate(launcher, work):
    write("../p1/a", "one"), write("../p2/a", "another")
    Path("reads").symlink_to("../p1")
    launcher("run", *sheet("a"), "-s", "study")
    Path("reads").unlink(), Path("reads").symlink_to("../p2")
    write("samples.tsv", "sample\treads\na\treads/a\nb\treads/b\n")
    there = shutil.move(work, work.parent / "there")
    assert "may be another cohort's" in launcher("rerun", "study", code=2, cwd=there).err


def test_a_rerun_goes_on_if_only_the_sheet_or_only_the_file_has_changed(launcher):
    launcher("run", *plate("in", "one"), "-s", "study")
    write("in/a", "mended")
    launcher("rerun", "study")
    write("in/samples.tsv", "sample\treads\na\ta\nlate\tlate\n")
    launcher("rerun", "study", "quality=2")
    assert results(launcher) == ["a mended 2"]


AT_ONCE = """import os, pathlib, time
from caper_like.cli.main import main
from caper_like.lifecycle.batch import Batch

def with_the_other(method):
    def call(*arguments, **options):
        pathlib.Path(f"at-{method.__name__}-{os.getpid()}").touch()
        while len(list(pathlib.Path().glob(f"at-{method.__name__}-*"))) < 2:
            time.sleep(0.01)
        return method(*arguments, **options)
    return call

Batch.make_runs = with_the_other(Batch.make_runs)
main()"""


def test_plates_that_are_started_together_are_two_studies(launcher):
    commands = [[sys.executable, "-c", AT_ONCE, "run", *plate(name, name)] for name in ("p1", "p2")]
    for process in list(map(Process, commands)):
        process.wait()
    names = [each["study"] for each in launcher("list", "--studies", "--json").json]
    assert sorted(results(launcher, name) for name in names) == [["a p1 30"], ["a p2 30"]]


def test_no_run_is_superseded_by_another_studys(launcher):
    (first, _) = launcher("run", *plate("in", "one", "ab")).json
    os.rename("in", "done")
    launcher("run", "w.wdl", "--samples", "done/samples.tsv", "--only", "b")
    launcher("run", *plate("in", "another"))
    launcher("cleanup", "--superseded", "--all", "--delete")
    assert Path(first["metadata"]).exists()


def test_a_rerun_does_not_give_several_samples_one_label(launcher):
    launcher("run", *sheet("a", "b"), "-s", "study")
    assert "would give all 2 samples the label v2" in launcher("rerun", "study", "quality=2", "-s", "v2", code=2).err
    assert len(launcher.statuses()) == 2


def test_to_the_end_goes_on_with_a_studys_later_pilot(launcher):
    launcher("run", *sheet("a", "b"), "-s", "study")
    launcher("rerun", "study", "quality=2", "--until", "t")
    launcher("rerun", "study", "--to-the-end")
    assert results(launcher) == ["a reads 2", "b reads 2"]
