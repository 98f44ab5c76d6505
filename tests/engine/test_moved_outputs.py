"""No run hands on a path from before its files were moved, copied or removed."""

import shutil
from pathlib import Path

import pytest

from tests.support.cli import write

pytestmark = pytest.mark.usefixtures("each_engine")

NAMING = r"""version 1.0
workflow w {
  call list  call table  call text  call report  call settings  call foreign
  output { File set = settings.out  File old = foreign.out
    File listed = list.out  File tabled = table.out  String named = text.out  File reported = report.out }
}
task list { command <<< echo listed >f; echo "-I $PWD/f" >out >>> output { File out = "out" } }
task table { command <<< echo tabled >f; printf 'id\tfile\nb\tNA\nc\tNA\na\t%s\n' "$PWD/f" >out >>> output { File out = "out" } }
task text { command <<< echo named >f; printf 'first\n%s' "$PWD/f" >>> output { String out = read_string(stdout()) } }
task settings { command <<< touch a.log; printf 'a: 1\nb: 2\nlog: %s\n' "$PWD/a.log" >o.yaml >>> output { File out = "o.yaml" } }
task foreign { command <<< echo /old/w/0b5e7a52-8a5b-4a43-9d0c-3f1f6a0c2d11/call-align/execution/a.bam >out >>> output { File out = "out" } }
task report { command <<< printf 'Wrote %s\nTook\n1 s\n' "$PWD/out" >out >>> output { File out = "out" } }"""

USING = """version 1.0
workflow w { input { File reads  Int n }
  call list { input: reads = reads }  call use { input: list = list.out, n = n }  output { String out = use.out } }
task list { input { File reads } command <<< echo ~{reads} >out >>> output { File out = "out" } }
task use { input { File list  Int n } command <<< cat $(cat ~{list}) || : ~{n} >>> output { String out = read_string(stdout()) } }"""


def ran(reply):
    return {name for name, attempts in reply.reused().items() if not attempts[-1]}


@pytest.mark.parametrize(
    ("change", "flags"),
    [(shutil.move, ()), (shutil.copytree, ()), (shutil.move, ("--file-db", "lab/store"))],
    ids=["moved", "copied", "moved-with-a-shared-store"],
)
def test_a_task_that_names_its_files_runs_once_more(launcher, work, change, flags):
    command = "run", write("w.wdl", NAMING), *flags
    launcher(*command, "--local-out-dir", "before")
    change("before", "after")
    again = launcher(*command, "--local-out-dir", "after")
    assert ran(again) == {"w.list", "w.table", "w.text", "w.settings"}
    outputs = again.json["outputs"]
    texts = [Path(outputs["w.listed"]).read_text(), Path(outputs["w.tabled"]).read_text(), outputs["w.named"]]
    files = [Path(text.split()[-1]) for text in texts]
    assert [file.read_text() for file in files] == ["listed\n", "tabled\n", "named\n"]
    assert all(file.is_relative_to(work / "after") for file in files)
    assert ran(launcher(*command, "--local-out-dir", "after")) == set()


def test_a_list_of_inputs_that_have_moved_is_made_again(launcher):
    command = "run", write("w.wdl", USING), "--local-hash-strat", "file"
    Path("here").mkdir()
    launcher(*command, f"reads={write('here/reads', 'ACGT')}", "n=1")
    Path("here").rename("there")
    assert launcher(*command, "reads=there/reads", "n=2").json["outputs"] == {"w.out": "ACGT"}


SHARED_STEP = """version 1.0
workflow w { input { Int n }  call make  call use { input: path = make.path, n = n }  output { String out = use.out } }
task make { command <<< echo made >f; echo "$PWD/f" >>> output { String path = read_string(stdout())  File f = "f" } }
task use { input { String path  Int n } command <<< cat ~{path} || : ~{n} >>> output { String out = read_string(stdout()) } }"""


@pytest.mark.parametrize("has_moved", [True, False], ids=["moved", "cleaned-up-with-a-shared-store"])
def test_the_result_that_is_made_again_serves_every_later_run(launcher, has_moved):
    flags = ("--local-out-dir", "here", *(() if has_moved else ("--file-db", "lab/store")))
    launcher("run", write("w.wdl", SHARED_STEP), "n=1", "-s", "first", *flags)
    launcher("run", "w.wdl", "n=2", *flags)
    if has_moved:
        Path("here").rename("there")
        flags = "--local-out-dir", "there"
    else:
        launcher("cleanup", "first", "--delete", "--local-out-dir", "here")
    replies = [launcher("run", "w.wdl", f"n={n}", *flags) for n in (3, 4)]
    assert [reply.json["outputs"]["w.out"] for reply in replies] == ["made", "made"]
    assert list(map(ran, replies)) == [{"w.make", "w.use"}, {"w.use"}]


def test_a_joint_run_is_not_given_a_list_from_before_a_move(launcher):
    with_its_own_list = NAMING.replace("output { File set", "output { File own = write_lines([list.out])  File set")
    launcher("run", write("w.wdl", with_its_own_list), "-s", "one", "--local-out-dir", "before")
    Path("before").rename("after")
    joint = write("joint.wdl", "version 1.0\nworkflow joint { input { File list } output { File out = list } }")
    command = "run", joint, "--from", "one", "list=@listed", "--local-out-dir", "after"
    assert "lists files by where they were before" in launcher(*command, code=2).err
    of_the_workflow = [word.replace("@listed", "@own") for word in map(str, command)]
    assert "lists files by where they were before" in launcher(*of_the_workflow, code=2).err
    launcher("rerun", "one", "--local-out-dir", "after")
    listed = Path(launcher(*command).json["outputs"]["joint.out"]).read_text()
    assert Path(listed.split()[-1]).read_text() == "listed\n"
