"""Sheets, inputs and outputs with which a run would succeed with a wrong result."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from caper_like.localize.cache import Cache
from caper_like.planning.check import check_all
from caper_like.planning.request import Request
from tests.support.cli import one_task, write
from tests.support.inside import Heard, checked, problems_of, settings_with

READS = "String id  String? batch  File read1  File? read2"


def samples(wdl, sheet, **settings):
    heard, chosen = Heard(), settings_with(**settings)
    every_run = check_all(Request(str(wdl), samples=str(sheet)), chosen, Cache(chosen, heard), heard)
    return [each.inputs for each in every_run], heard.warnings


def workflow(inputs, body="", version="1.2"):
    return write("w.wdl", f"version {version}\nworkflow w {{\n  input {{ {inputs} }}\n  {body}\n}}\n")


@pytest.fixture
def reads():
    write("r1.fq", "forward"), write("r2.fq", "reverse")
    return workflow(READS)


@pytest.mark.parametrize("text", ["id,batch,read1,read2\na,r1.fq,r2.fq", "id;batch;read1;read2;\na;r1.fq;r2.fq;"])
def test_a_row_whose_files_have_moved_is_refused(reads, text):
    (problem,) = problems_of(samples, reads, write("s.csv", text))
    cells = len(text.splitlines()[1].replace(";", ",").split(","))
    assert problem.place.line == 2
    assert problem.message == (
        f"This row has {cells} cells, and the header has {cells + 1}, so the file r1.fq is in the column batch."
    )


def test_a_trimmed_row_runs_with_a_warning(reads, work):
    rows = "".join(f"s{number}\tb\tr1.fq\n" for number in range(7))
    inputs, warnings = samples(reads, write("s.tsv", f"id\tbatch\tread1\tread2\t\t\nwhole\t\tr1.fq\tr2.fq\n{rows}"))
    assert inputs[1] == {"w.id": "s0", "w.batch": "b", "w.read1": f"{work}/r1.fq"}
    assert [each.place.line for each in warnings] == [3, 4, 5, 6, 7, 8]
    assert warnings[0].message.startswith("This row has 3 cells, and the header has 4")
    assert "2 more rows" in warnings[-1].message


def test_only_what_can_be_read_again_is_a_file_input():
    os.mkfifo("fifo"), os.symlink("fifo", "link")
    wdl = workflow("Array[File] files")
    with write("data", "1").open() as opened:
        names = ["fifo", "link", f"/dev/fd/{opened.fileno()}", "/dev/zero", "/dev/null", "data"]
        problems = problems_of(checked, wdl, None, *(f"files={name}" for name in names))
    assert [each.message.partition(",")[0] for each in problems] == [
        "files[0] is a pipe",
        "files[1] is a pipe",
        "files[2] is a stream of this command",
        "files[3] is a device",
    ]
    problems = problems_of(checked, workflow('File f = "fifo"', 'Array[String] lines = read_lines("link")'))
    assert sorted(each.place.line for each in problems) == [3, 4]


def test_a_sheet_and_an_inputs_file_may_be_pipes(reads, work):
    """Each is larger than a pipe's buffer."""
    write("s.csv", f"id,#note,read1\na,{'x' * 100_000},r1.fq\nb,,r2.fq\n")
    write("i.json", {"batch": "y" * 100_000, "read2": "r2.fq"})
    with (
        subprocess.Popen(["cat", "s.csv"], stdout=subprocess.PIPE) as sheet,
        subprocess.Popen(["cat", "i.json"], stdout=subprocess.PIPE) as shared,
    ):
        request = Request("w.wdl", f"/dev/fd/{shared.stdout.fileno()}", samples=f"/dev/fd/{sheet.stdout.fileno()}")
        _, last = check_all(request, settings_with(), Cache(settings_with(), Heard()), Heard())
    assert last.inputs == {
        "w.id": "b",
        "w.batch": "y" * 100_000,
        "w.read1": f"{work}/r2.fq",
        "w.read2": f"{work}/r2.fq",
    }


def test_a_wdl_from_a_pipe_is_not_read_again_by_a_rerun(launcher):
    os.mkfifo("fifo.wdl")
    with subprocess.Popen(["cp", one_task("echo once"), "fifo.wdl"]):
        launcher("run", "fifo.wdl")
    assert launcher("rerun", "last").json["outputs"] == {"w.t.out": "once"}


@pytest.mark.parametrize(
    ("inputs", "body", "given", "settings", "remedy"),
    [
        ("Directory d", "", ["d=."], {}, "local-out-dir"),
        ("Array[Directory] d", "", ["d=raw", "d=here"], {}, "local-out-dir"),
        ("Directory d", "", ["d=linking"], {}, "local-out-dir"),
        ("Directory d", "", ["d=w"], {}, "local-out-dir"),
        ('Directory d = "."', "", [], {}, "local-out-dir"),
        ("String top", 'Directory d = top + "/deep"', ["top=raw"], {"local_out_dir": "raw/deep/out"}, "local-out-dir"),
        ("Directory d", "", ["d=raw"], {"local_loc_dir": "raw/new/cache"}, "local-loc-dir"),
    ],
)
def test_launchers_folders_inside_an_input_are_refused(work, inputs, body, given, settings, remedy):
    write("raw/deep/a", ""), write("w/a", ""), write("linking/deep/a", "")
    os.symlink(".", "here"), os.symlink(work.parent, "linking/deep/up")
    (problem,) = problems_of(checked, workflow(inputs, body), None, *given, settings=settings_with(**settings))
    assert "is inside the input" in problem.message
    assert problem.advice == f"Set {remedy} to a folder elsewhere."


def test_an_input_inside_the_output_folder_is_fine_but_not_the_reverse(work):
    write("raw/a", ""), write("w/earlier/call-t/index/a", "")
    os.symlink("../raw", "raw/circle"), os.symlink("../w/earlier", "raw/results")
    wdl = workflow('Directory d = "."')
    assert checked(wdl, None, "d=raw").inputs == {"w.d": f"{work}/raw"}
    (problem,) = problems_of(samples, wdl, write("s.csv", "label,d\nliver,raw\nlung,."))
    assert problem.message.startswith(f"The output folder, {work}, is inside the input w.d of sample lung")


def test_outputs_at_fixed_temporary_paths_are_refused_but_not_reference_data(work):
    """Nothing runs, so nothing is written there."""
    left, reference = write("left.txt", "from an earlier run"), write("ref/genome.fa", ">1")
    assert left.is_relative_to("/tmp")
    refused = [
        f'File left = "{left}"',
        'String text = read_string("/var/tmp/launcher-absent.txt")',
        'Array[File] found = glob("/tmp/*.bam")',
        'File joined = folder + "/x.txt"',
        'Array[File] some = [stdout(), "~{folder}/y.txt"]',
    ]
    allowed = [
        f'File genome = "{reference}"',
        f'Array[File] all = glob("{reference.parent}/*.fa")',
        'String release = read_string("/etc/os-release")',
        'String only_a_name = "/tmp/launcher-absent.txt"',
        'File? none = "/tmp/launcher-absent.txt"',
        'File chosen = "~{given}/z.txt"',
    ]
    inputs = 'String folder = "/dev/shm/launcher-absent"  String given'
    wdl = one_task(f"wc {reference} > '{left}'", inputs=inputs, outputs="\n".join(["", *refused, *allowed]))
    problems = problems_of(checked, wdl, None, f"t.given={work}")
    lines = wdl.read_text().splitlines()
    assert [lines[each.place.line - 1] for each in problems] == refused
    assert "other tasks overwrite it" in problems[0].message and "working folder" in problems[0].advice


def test_each_sample_has_its_own_folder_of_copies_also_after_reruns(launcher):
    wdl = write(
        "w.wdl",
        'version 1.1\ntask t { input { String name } command <<< echo ~{name} >out >>> output { File f = "out" } }',
    )
    options = write("o.json", {"final_workflow_outputs_dir": "final", "use_relative_output_paths": True})
    launcher("run", wdl, "--samples", write("s.csv", "name\nliver\n../lung"), "-o", options)
    elsewhere = write("elsewhere/a", "").parent
    launcher("rerun", "liver", "name=second", "--local-out-dir", Path.cwd(), cwd=elsewhere)
    launcher("rerun", "liver", "name=third", "--local-out-dir", Path.cwd(), cwd=elsewhere)
    copies = {str(path): path.read_text() for path in Path().glob("**/final/**/out")}
    assert copies == {"final/liver/out": "third\n", "final/..%2Flung/out": "../lung\n"}
    assert json.loads(next(Path(".launcher/runs").glob("*/submitted/options.json")).read_text()) == json.loads(
        options.read_text()
    )
