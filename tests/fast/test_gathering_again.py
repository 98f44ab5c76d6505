"""What may replace the files of a gathered folder, or a file that the user names."""

import errno
import hashlib
import os
import shutil
import time
from pathlib import Path

import pytest

from caper_like import api
from caper_like.base.overwriting import METADATA, require_replaceable
from caper_like.delivery import manifest, sources
from tests.support.cli import one_task, write
from tests.support.inside import problems_of
from tests.support.owned import awkward, command
from tests.support.released import snapshot

pytestmark = pytest.mark.usefixtures("embedded")

WDL = """version 1.0
workflow w { input { String line } call t { input: line = line } output { File o = t.o } }
task t { input { String line } command <<< ~{line} >>> output { File o = "o.txt" } }
"""
RELEASED_HEADER = "sample\tname\tvalue\tpath\tsize\tsha256\trun\tstatus\tworkflow\n"


def run(word, project=".", label="S1"):
    return api.run(write("w.wdl", WDL), {"w.line": f"echo {word} >o.txt"}, str_label=label, local_out_dir=project)


def gather(*runs):
    command("outputs", *(each.run for each in runs), "--to", "out")
    return Path("out/S1/o/o.txt").read_text()


def as_the_release_wrote_it():
    rows = Path("out/manifest.tsv").read_text().splitlines()[1:]
    write("out/manifest.tsv", RELEASED_HEADER + "".join("\t".join(row.split("\t")[:9]) + "\n" for row in rows))


@pytest.mark.parametrize("is_released", [False, True])
def test_only_a_later_run_of_the_same_project_replaces_a_sample(is_released):
    older, gathered, other = run("older", "a"), run("gathered", "a"), run("other", "a", "S2")
    foreign = run("foreign", "b")
    gather(gathered, other)
    if is_released:
        as_the_release_wrote_it()
    command("cleanup", gathered.run, "--all", "--delete")
    before = snapshot("out")
    assert "is newer than" in problems_of(gather, older)[0].message
    assert "is not a run of" in problems_of(gather, foreign)[0].message
    assert snapshot("out") == before
    Path("a").rename("moved")
    assert gather(run("newer", "moved")) == "newer\n"
    shutil.rmtree("out/S1")
    assert gather(foreign) == "foreign\n"


def test_the_links_that_the_release_made_are_replaced(launcher, monkeypatch):
    monkeypatch.setattr(sources, "COPIED_BYTES", 0)
    result = launcher("run", *awkward(), "-s", "x").json
    outputs, names = result["outputs"], hashlib.sha256(b"names\n").hexdigest()
    write("out/manifest.tsv", f"{RELEASED_HEADER}x\td\t\td/d\t22\t\t{result['run']}\tcomplete\tw\n")
    write("out/SHA256SUMS", f"{names}  d/d/private/patients.txt\n")
    Path("out/d").mkdir(), Path("out/d/d").symlink_to(outputs["w.d"])
    Path("out/linked").mkdir(), os.link("raw.txt", "out/linked/linked.txt")
    command("outputs", "x", "--to", "out")
    assert not Path("out/d/d").is_symlink() and Path("out/d/d/sub/x").read_text() == "data\n"
    assert "patients" not in Path("out/SHA256SUMS").read_text() and Path("private/patients.txt").exists()
    assert not os.path.samefile("raw.txt", "out/linked/linked.txt")


def test_another_disk_gets_copies(monkeypatch):
    def across_disks(source, target):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    result = run("one")
    monkeypatch.setattr(sources, "COPIED_BYTES", 0)
    monkeypatch.setattr(os, "link", across_disks)
    command("outputs", result.run, "--to", "out")
    assert Path("out/o/o.txt").read_text() == "one\n" and Path("out/o/o.txt").lstat().st_nlink == 1
    assert not Path("out/o/o.txt").is_symlink()


def test_a_named_pipe_is_left_out_with_a_warning(launcher):
    output = Path(run("one").outputs["w.o"])
    output.unlink(), os.mkfifo(output)
    assert "is a pipe" in launcher("outputs", "S1", "--to", "out").err
    assert sorted(os.listdir("out")) == ["SHA256SUMS", "manifest.tsv", "provenance.json"]
    launcher("cleanup", "S1", "--delete")


def test_a_file_that_launcher_did_not_write_is_never_replaced():
    metadata = Path(run("one").metadata)
    writers = {"r.html": ["report", "S1", "-o"], "l.zip": ["logs", "S1", "--export"]}
    sheet = write("samples.tsv", "label\nS1\n")
    for name, words in writers.items():
        command(*words, name), command(*words, name)
        assert "is not a" in problems_of(command, *words, sheet)[0].message
    problems_of(command, "report", "S1", "-o", "l.zip")
    problems_of(require_replaceable, write("inputs.json", {"w.line": "true"}), METADATA, "-m")
    require_replaceable(metadata, METADATA, "-m")
    crate = write("out/ro-crate-metadata.json", "mine")
    problems_of(command, "outputs", "S1", "--to", "out", "--crate")
    assert (sheet.read_text(), crate.read_text()) == ("label\nS1\n", "mine")


def test_an_output_that_was_edited_since_its_run_is_named(launcher):
    run = launcher("run", one_task("echo made >out", outputs='File out = "out"'), "-s", "liver", "--engine", "embedded")
    assert "was changed" not in launcher("outputs", "liver", "--to", "first").err
    time.sleep(0.02)  # the clock of files is coarse
    write(run.json["outputs"]["w.t.out"], "edited\n")
    assert "was changed after its run had ended" in launcher("outputs", "liver", "--to", "second", code=1).err
    (row,) = manifest.read(Path("second"))[0]
    assert row.status == "edited" and Path("second", row.path).read_text() == "edited\n"
    launcher("outputs", "liver", "--to", "second", "--partial")


def test_a_folder_that_lost_a_file_and_an_edited_input_that_was_passed_on_are_marked(launcher):
    wdl = """version 1.2
    workflow w { input { File sheet } call t  output { Directory whole = t.a  Directory cut = t.b  File same = sheet } }
    task t { command <<< mkdir -p a b/c; touch a/1 b/c/1 b/c/2 >>> output { Directory a = "a"  Directory b = "b" } }"""
    outputs = launcher("run", write("w.wdl", wdl), f"sheet={write('sheet', 'old')}").json["outputs"]
    time.sleep(0.02)  # the clock of files is coarse
    os.unlink(f"{outputs['w.cut']}/c/1")
    write("sheet", "new")
    launcher("outputs", "last", "--to", "out", code=1)
    statuses = {row.name: row.status for row in manifest.read(Path("out"))[0]}
    assert statuses == {"whole": "complete", "cut": "edited", "same": "edited"}


def test_editing_a_small_gathered_file_leaves_the_run_alone_and_a_large_one_takes_no_room():
    line = f"echo made >o.txt; head -c {sources.COPIED_BYTES + 1} /dev/zero >large"
    wdl = one_task(line, outputs='File o = "o.txt"  File large = "large"')
    result = api.run(wdl, str_label="S1")
    command("outputs", "S1", "--to", "out", "--flat")
    assert os.path.samefile("out/large", result.outputs["w.t.large"])
    Path("out/o.txt").write_text("mine\n")
    assert Path(result.outputs["w.t.o"]).read_text() == "made\n"
    assert "changed after it was gathered" in problems_of(command, "outputs", "S1", "--to", "out", "--flat")[0].message
    assert Path("out/o.txt").read_text() == "mine\n"


def test_cleanup_keeps_a_file_that_a_long_report_lists_at_its_end():
    line = "touch listed scratch; seq 10000 >o.txt; echo $PWD/listed >>o.txt"
    result = api.run(write("w.wdl", WDL), {"w.line": line})
    command("cleanup", result.run, "--delete")
    assert {"listed", "scratch"} & set(os.listdir(Path(result.outputs["w.o"]).parent)) == {"listed"}
