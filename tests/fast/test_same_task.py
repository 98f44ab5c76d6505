"""More of the rule for "the same task", on the embedded engine. tests/engine/test_same_task.py has what both must do."""

import errno
import gzip
import json
import os
from pathlib import Path

import pytest

from caper_like.reuse import folder_listing, folder_stamp, lists, versions
from caper_like.reuse.folder_listing import forget_listings
from tests.support import same_task
from tests.support.cli import eventually, one_task, write
from tests.support.embedded import failure, outputs, reused, run
from tests.support.faults import failing
from tests.support.lost import kill_9
from tests.support.same_task import LISTED, REPLICATES, lose_a_run, newly_ran
from tests.support.scheduler_suite import until_exists

pytestmark = pytest.mark.usefixtures("embedded")


def echoing(command, inputs=""):
    return one_task(command, inputs=inputs).read_text()


def test_plan_names_what_has_changed_and_an_old_version_finds_its_old_result(launcher, monkeypatch):
    arguments = same_task.workflow()
    same_task.install("OLD", monkeypatch)
    launcher("run", *arguments)
    same_task.install("NEW", monkeypatch)
    reasons = {call["name"]: call["reason"] for call in launcher("plan", *arguments, "--json").json["calls"]}
    assert reasons["w.text"] == f"the file {Path.cwd()}/ref.txt has changed"
    assert reasons["w.variable"] == "the variable GENOME has changed"
    launcher("run", *arguments), newly_ran()
    same_task.install("OLD", monkeypatch)
    assert launcher("run", *arguments).json["outputs"]["w.tool.out"] == "OLD"
    assert newly_ran() == ["folder", "pattern", "prefix"]  # whose files count by their times


def test_a_change_counts_however_far_down_a_folder_or_a_list_it_is(monkeypatch):
    monkeypatch.setattr(lists, "_LARGE_TABLE", 100)
    monkeypatch.setattr(lists, "_START_OF_A_TABLE", 300)
    monkeypatch.setattr(folder_stamp, "REST_FOR_EACH_WALK", 0)
    files = [write(f"db/{number:03}.txt", "") for number in range(210)]
    sheet = write("sheet.tsv", "".join(f"{file}\n" for file in files))
    for command in (f"grep -rh . {files[0].parent}", f"xargs cat <{sheet}"):
        wdl = echoing(command)
        for text in ("old", "newer"):
            files[-1].write_text(text)
            assert outputs(wdl) == {"t.out": text}
        assert reused(run(wdl))["t"] == [True]


def test_a_file_that_comes_or_goes_counts_in_a_folder_that_a_program_reads():
    first = write("reports/liver.txt", "liver\n")
    wdl = echoing(f"grep -rh . {first.parent} | sort | xargs")
    assert outputs(wdl) == {"t.out": "liver"}
    write("reports/.DS_Store", ""), write("reports/copy.log", "")
    assert reused(run(wdl))["t"] == [True]
    write("reports/late/lung.txt", "lung\n")
    assert outputs(wdl) == {"t.out": "liver lung"}
    first.unlink()
    assert outputs(wdl) == {"t.out": "lung"}


def test_job_setup_counts_but_not_the_values_that_it_makes_up():
    wdl = echoing("echo $VERSION; [ -d $WORK ]")
    runs = [run(wdl, job_setup=f"export VERSION={each} WORK=$(mktemp -d -p $PWD)") for each in (1, 1, 2)]
    assert [(each.outputs["w.t.out"], reused(each)["t"]) for each in runs] == [
        ("1", [False]),
        ("1", [True]),
        ("2", [False]),
    ]


def test_a_secret_counts_and_is_not_stored(monkeypatch):
    for token, is_reused in (("first-secret", False), ("first-secret", True), ("other-secret", False)):
        monkeypatch.setenv("API_TOKEN", token)
        assert reused(run(echoing('[ -n "$API_TOKEN" ]')))["t"] == [is_reused]
    assert not [file for file in Path.cwd().rglob("*") if file.is_file() and b"-secret" in file.read_bytes()]


def test_a_script_that_is_edited_while_it_runs_is_run_again():
    script = write("script.sh", f"echo one\nsed -i s/one/two/ {Path.cwd()}/script.sh\n")
    assert [outputs(echoing(f"bash {script}"))["t.out"] for _ in range(2)] == ["one", "two"]


@pytest.mark.parametrize(
    "command",
    [
        "cat $(zcat HERE/list.txt.gz)",
        "cat $(tail -1 HERE/long.tsv)",
        "cd HERE; cat ref",
        "bash step.sh",
        "bash HERE/runs_a_tool.sh",
        "bash HERE/reads_a_variable.sh",
    ],
)
def test_what_a_command_reaches_by_a_detour_counts(command, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path.cwd()}/bin:{os.environ['PATH']}")
    line = f"{Path.cwd()}/ref\n"
    write("list.txt.gz", gzip.compress(line.encode())), write("long.tsv", "no path\n" * 20_000 + line)
    write("runs_a_tool.sh", "tool"), write("reads_a_variable.sh", "echo $GENOME")
    for version in ("old", "newer"):
        monkeypatch.setenv("GENOME", version), write("ref", version), write("bin/step.sh", f"echo {version}")
        write("bin/tool", f"#!/bin/sh\necho {version}").chmod(0o755)
        assert outputs(echoing(command.replace("HERE", str(Path.cwd()))))["t.out"] == version


@pytest.mark.parametrize(
    "command", ["F=HERE/notes; false && echo >>$F; true", "true --log HERE/all.log", "head -1 HERE/config.tsv"]
)
def test_a_log_that_others_write_reruns_nothing(command):
    write("config.tsv", f"name\tx\nlog\t{Path.cwd()}/all.log\n")
    for text, is_reused in (("one", False), ("one two", True)):
        write("notes", text), write("all.log", text)
        assert reused(run(echoing(command.replace("HERE", str(Path.cwd())))))["t"] == [is_reused]


def test_a_result_of_format_1_is_reused_unless_what_it_read_is_newer():
    def as_format_1():
        (file,) = Path(".launcher/calls/tasks").glob("*/*.json")
        write(
            file,
            {key: value for key, value in json.loads(file.read_text()).items() if key not in ("dependencies", "time")},
        )

    wdl = echoing(f"cat {write('ref', 'OLD')}")
    run(wdl), as_format_1()
    assert reused(run(wdl))["t"] == [True]
    os.utime(write("ref", "NEW"), (1, 1))  # its record is whole by now, so an older file is noticed too
    assert outputs(wdl)["t.out"] == "NEW"
    as_format_1()
    os.utime(write("ref", "NEWER"), (2**31, 2**31))
    assert outputs(wdl)["t.out"] == "NEWER"


def test_more_replicates_keep_the_earlier_ones():
    wdl = REPLICATES.replace("HERE", os.getcwd())
    few, many = (outputs(wdl, {"n": n}) for n in (3, 40))
    assert many["draws"][:3] == few["draws"] and len({*many["draws"], many["other"]}) == 41
    assert outputs(wdl, {"n": 40}) == many


@pytest.mark.parametrize("flags", [[], ["--disable-call-caching"]])
def test_a_resumed_run_makes_a_deleted_output_again_and_nothing_else(launcher, flags):
    write("list", "quick\nslow\n")
    lose_a_run(launcher, "list=list", *flags)
    next(Path.cwd().glob("w/*/call-t/shard-0/execution/x")).unlink()
    write("list", "slow\nquick\n")
    launcher("resume", "last")
    files = launcher("watch", "last").json["outputs"]["w.files"]
    assert [Path(file).read_text() for file in files] == ["slow\n", "quick\n"] and newly_ran() == ["quick"]


def test_a_resumed_run_takes_the_result_that_has_replaced_its_own(launcher):
    wdl = f"""version 1.0
    workflow w {{ call draw  call wait {{ input: after = draw.out }}  output {{ String out = draw.out }} }}
    task draw {{ command <<< date +%N >>> output {{ String out = read_string(stdout()) }} }}
    task wait {{ input {{ String after }} command <<< touch {Path.cwd()}/waits; {until_exists("go")} >>> }}"""
    process = launcher.start("run", write("w.wdl", wdl))
    eventually(Path("waits").exists), kill_9(process.popen), write("go", "")
    lost = launcher("status", "last", "--json").json["run"]
    forced = launcher("run", "w.wdl", "--force", "draw").json
    launcher("resume", lost)
    assert forced["run"] != lost and launcher("watch", lost).json["outputs"] == forced["outputs"]


def test_aborting_a_lost_cohort_keeps_its_last_task(launcher):
    write("list", "quick\nslow\n"), write("s.tsv", "label\tlist\none\tlist\n")
    lose_a_run(launcher, "--samples", "s.tsv")
    launcher("abort", "one")
    assert launcher("run", "w.wdl", "list=list").reused() == {"w.t": [True, True]}


def test_a_cohort_forces_a_shared_task_once(launcher):
    write("w.wdl", LISTED.replace("HERE", os.getcwd()).replace("WAIT", "true"))
    write("list", "shared\n"), write("s.tsv", "label\tlist\none\tlist\ntwo\tlist\n")
    for flags in ([], ["--force", "t"], ["--force", "t"]):
        launcher("run", "w.wdl", "--samples", "s.tsv", *flags)
        assert newly_ran() == ["shared"]


def test_two_tasks_may_not_write_one_output_file():
    """The path is computed, since a fixed one in /tmp is refused before the run."""
    wdl = f"""version 1.0
    workflow w {{ scatter (name in ["a", "b"]) {{ call t {{ input: name = name }} }} }}
    task t {{ input {{ String name  String to = "{Path.cwd()}/" + sub(name, ".+", "summary") }} command <<< echo ~{{name}} >~{{to}} >>> output {{ File f = to }} }}"""
    assert "wrote their output to the same file" in failure(run(wdl))
    assert outputs(wdl.replace('"summary"', "name")).keys() == {"t.f"}


def test_a_large_folder_is_not_walked_for_each_shard(monkeypatch):
    walks = []
    monkeypatch.setattr(folder_listing, "REST_FOR_EACH_WALK", 10**6)
    monkeypatch.setattr(
        folder_listing, "files_under", lambda top, walk=folder_listing.files_under: walks.append(top) or walk(top)
    )
    for number in range(100):
        write(f"db/{number}", "")
    wdl = """version 1.2
    workflow w { input { Directory d } scatter (i in range(20)) { call t { input: d, i } } }
    task t { input { Directory d  Int i } Float gb = size(d) command <<< cat ~{d}/~{i} >>> }"""
    outputs(wdl, {"d": "db"})
    assert walks == [f"{Path.cwd()}/db"]


def test_a_file_that_is_too_large_to_read_counts_by_its_time_and_samples(monkeypatch):
    monkeypatch.setattr(versions, "READ_WHOLE", 0)
    file = write("reads", "A" * 10**6)
    first, status = versions.of_path(str(file)), file.stat()
    file.chmod(0o600)
    assert not first.content and first.is_same_as(versions.of_path(str(file)))
    os.utime(write(file, "C" + "A" * (10**6 - 1)), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert not first.is_same_as(versions.of_path(str(file)))


@pytest.mark.parametrize(
    ("name", "text", "is_listed"),
    [
        ("a.csv", "\ufeffname;file\r\nliver;PATH\r\n", True),
        ("a.txt", "\ufeffPATH", True),
        ("a.json", '{"reads": ["PATH"]}', True),
        ("a.yaml", "reads:\n  - PATH  # lane 1\n", True),
        ("a.txt", "# made from PATH\n", False),
        ("a.vcf", "##reference=file://PATH\nchr1\tPATH\n", False),
    ],
)
def test_the_files_in_a_table(name, text, is_listed):
    listed = str(write("reads 1.fq" if name == "a.csv" else "reads.fq", ""))
    assert lists.paths_in_a_table(str(write(name, text.replace("PATH", listed)))) == ((listed,) if is_listed else ())


def test_a_new_run_does_not_believe_an_earlier_walk_of_a_large_folder(monkeypatch):
    monkeypatch.setattr(folder_stamp, "REST_FOR_EACH_WALK", 10**9)  # as after a slow walk
    folder = str(write("refs/genome", "old").absolute().parent)
    before = folder_stamp.stamp_of_folder(folder).digest
    write("refs/genome", "edited")
    assert folder_stamp.stamp_of_folder(folder).digest == before
    forget_listings()
    assert folder_stamp.stamp_of_folder(folder).digest != before


@pytest.mark.parametrize("rest", [0, 10**9])
def test_a_folder_that_is_too_large_to_compare_is_the_same_only_within_a_run(monkeypatch, rest):
    monkeypatch.setattr(folder_stamp, "REST_FOR_EACH_WALK", rest)
    monkeypatch.setattr(folder_stamp, "_MOST_FILES", 2)
    for name in "abc":
        folder = str(write(f"refs/{name}", "old").absolute().parent)
    before = folder_stamp.stamp_of_folder(folder).digest
    assert folder_stamp.stamp_of_folder(folder).digest == before
    write("refs/c", "edited")
    forget_listings()
    assert folder_stamp.stamp_of_folder(folder).digest != before


def test_a_folder_that_cannot_be_listed_just_now_is_not_taken_for_an_empty_one():
    folder = str(write("refs/inner/genome", "old").absolute().parents[1])
    for look in (folder_stamp.stamp_of_folder, lambda top: versions.of_members(top, is_read=True)):
        with failing(errno.EIO, "scandir", "inner"), pytest.raises(OSError, match="Input/output"):
            look(folder)
