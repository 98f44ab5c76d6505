"""What becomes of the copies of a task's inputs, and of the files whose names the engine uses too."""

import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from caper_like.cromwell import handoff
from caper_like.jobs import capacity, epilogue
from caper_like.jobs.capacity import Capacity
from caper_like.jobs.environments.base import Bind
from caper_like.jobs.environments.binds import MOST_BINDS, protecting
from caper_like.jobs.local import runner_link
from caper_like.jobs.node_records import note_success
from caper_like.jobs.protection import copies
from caper_like.jobs.protection.editing import silenced_paths, silently_refused_links
from caper_like.jobs.protection.inputs import ProtectedInputs
from caper_like.jobs.protection.links import note_links
from caper_like.jobs.protection.plan import ProtectionPlan
from caper_like.jobs.protection.planner import plan_for
from caper_like.jobs.protection.protector import InputProtector
from caper_like.jobs.protection.unfollowed_links import unfollowed_paths
from caper_like.jobs.record import Job, Phase, Task, Verdict, read_job
from caper_like.jobs.resources import Resources
from tests.fast.test_handoff import SUBMIT
from tests.support.cli import eventually, one_task, write
from tests.support.embedded import failure, metadata, outputs, run
from tests.support.inside import Jobs
from tests.support.meddling import LARGE, WRITERS, writers_workflow
from tests.support.scheduler_suite import until_exists


def linked(target, call="t"):
    link = Path(f"call-{call}/inputs/1/{target.name}").absolute()
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(target)
    return link


def large(name):
    os.truncate(path := write(name, ""), LARGE)
    return path


@pytest.mark.parametrize(("version", "flags"), [("1.0", {}), ("1.2", {"scratch": "/tmp"})])
def test_an_output_that_is_an_edited_input_has_the_edit(version, flags):
    wdl = f"""version {version}
    task t {{ input {{ File f  File g  File h }}
      command <<< echo more >>~{{f}}; ln -s $(readlink -f ~{{f}}) link; sed -i s/G/edited/ ~{{g}} >>>
      output {{ Array[File] files = [f, "link", g, h]  String text = read_string(f) }} }}"""
    given = {name: str(write(name, f"{name.upper()}\n")) for name in "fgh"}
    for _ in ("computed", "reused"):
        found = outputs(wdl, given, **flags)
        assert [Path(each).read_text() for each in found["files"]] == ["F\nmore\n", "F\nmore\n", "edited\n", "H\n"]
        assert found["text"] == "F\nmore"
    assert [Path(each).read_text() for each in given.values()] == ["F\n", "G\n", "H\n"]
    assert [path.name for path in Path("t").glob("*/call-t/copies/*/*")] == ["f"]


@pytest.mark.usefixtures("embedded")
def test_a_replay_begins_with_the_original_and_spares_it(launcher):
    launcher("run", one_task("echo more >>~{f}; cp ~{f} seen", inputs="File f"), f"t.f={write('in', 'mine ')}")
    folder = launcher("replay", "last", "t", "--json").json["folder"]
    assert (Path(folder, "seen").read_text(), Path("in").read_text()) == ("mine more\n", "mine ")


def test_a_large_input_that_changes_under_a_task_fails_it():
    linked(original := large("big"))
    with Jobs() as jobs:
        job = jobs.submit(f"touch ../../up; {until_exists('go')}")
        eventually(Path("up").exists)
        write(original, "other"), write("go", "")
        assert (jobs.wait(job).verdict, job.last.changed_input) == (Verdict.INPUT_CHANGED, str(original))


@pytest.mark.parametrize(
    ("command", "tries"),
    [
        ("echo 'mkdir: /usr/lib/R: Read-only file system' >&2; exit 1", 1),
        ("echo 'cache: Device or resource busy' >&2", 1),
        ("ln -s ../inputs/1/big alias; echo x >>alias; true", 2),
        ("(echo x >>../inputs/1/big) 2>tool.log", 2),
        ("echo x >>../inputs/1/big; seq 99999 >&2", 2),
        ("echo 'x: Read-only file system' >&2; exit 1", 2),
    ],
)
def test_only_a_refusal_that_may_concern_an_input_is_worth_a_copy(command, tries):
    link = linked(original := large("big"))
    with Jobs() as jobs:
        assert len(jobs.run(command).tries) == tries
    assert original.stat().st_size == LARGE and link.is_symlink() == ("x >>" not in command)


@pytest.mark.parametrize(
    ("command", "paths"),
    [
        ("tool /a 2>/dev/null; tool /b", "/a"),
        ("tool --in=/a &>/dev/null; tool /b >/dev/null; tool /c >/dev/null 2>&1; tool /d 2>&1 >/dev/null", "/a /c"),
        ("tool /a 2>&-; tool /b >&/dev/null; tool /c 2>> '/dev/null'; tool /d 2>log", "/a /b /c"),
        ("tool /a; { tool /b; tool /c; } 2>/dev/null; (tool /d && (tool /e)) 2>/dev/null; tool /f", "/b /c /d /e"),
        ("for f in /a /b; do if true; then tool $f; fi; done 2>/dev/null; tool /c", "/a /b"),
        ("tool /a $(date) 2>/dev/null; x=$(tool /b 2>/dev/null); tool /c", "/a /b"),
        ("tool /a; exec 2>/dev/null; tool /b", "/b"),
        ("ln -s /d/a.h5 in.h5; ln -s /d/b.h5 /d/c.h5 .; tool ./in.h5 b.h5 2>/dev/null", "/d/a.h5 /d/b.h5"),
        ("(samtools view /a; zcat /b; samtools reheader -i h /c; python /d /e) 2>/dev/null", "/c /d /e"),
        ("(tool -t $(nproc) /a; tool $(date) --in=/b; samtools view -@ $(nproc) /c) 2>/dev/null", "/a /b"),
        ("f=$(readlink -f /a); ln -s /d/b .; n=`basename /d/b`; tool $f $n 2>/dev/null", "/a /d/b"),
        ("n=$(basename /d/a); tool --name $n 2>/dev/null", ""),
        ('f() { tool "$1" 2>/dev/null; }\nfunction g { f $1; }\nh() { tool $1; }; f /a; g /b; h /c', "/a /b"),
        ('f=/b; python 2>/dev/null <<END\nopen("/a"), open("$f")\nEND\npython <<END\nopen("/c")\nEND', "/a /b"),
        ("""(cp /a /b; cp -t . /c; tee /d /e; awk '{print >"/f"}' /g) 2>/dev/null""", "/b /d /e /f"),
        ("x=$(tool /a 2>&1); tool /b 2>&1 | grep ok; tool /c 2>&1 | tee log; tool /d 2>&1 || true", "/a /b"),
        (f"for f in /a {'b' * 4096}; do tool $f 2>/dev/null; done", "/a"),
        ('all=(/a /b); other=(/c); for f in "${all[@]}"; do tool $f 2>/dev/null; done', "/a /b"),
        ("x=$(tool /a); tool /b | wc; x=$(tool /c >log 2>&1)", ""),
    ],
)
def test_which_files_go_to_a_tool_whose_errors_are_thrown_away(command, paths):
    assert silenced_paths(command) == set(paths.split())


@pytest.mark.parametrize(
    ("command", "paths"),
    [
        ("tar czf o.tgz /a; tar -chf p.tar /b; tar xf /c; tar --create -f q /d", "/a /d"),
        ("rsync -a /a .; rsync -aL /b .; find /c -type f; find -L /d -type f; find /e -name x", "/a /c"),
        ("n=$(stat -c %s /a); du /b | cut -f1; du -h /c; stat -L /d >size", "/a /b"),
        ("mv /a out/; cp -r /b out; cp /c out; ln -s /d out; ln /e in.bam; tar cf o.tar out/", "/a /b"),
        ("cd ref; ln /a x.fa; tar cf ../o.tar x.*", "/a"),
        ("for f in /a /b; do ln $f ref/; done; x=$(find ref/ -type f)", "/a /b"),
        ("all=(/a /b); for f in ${all[@]}; do mv $f out; done; cat /c; tar cf o.tar out", "/a /b"),
        ("ln /a .; mv /b .; samtools index a", ""),
    ],
)
def test_which_files_go_to_a_program_that_does_not_follow_links(command, paths):
    assert unfollowed_paths(command) == set(paths.split())


HIDING_PYTHON = "import sys\ntry:\n    open(sys.argv[1], 'a').write('x')\nexcept OSError:\n    pass\n"


@pytest.mark.parametrize(
    ("call", "code", "is_copied"),
    [
        ("bash {}.sh {big}", 'tool "$1" 2>/dev/null', True),
        ("bash {}.sh other {big}", 'tool "$1" 2>/dev/null; tool "$2"', False),
        ("{}.sh -i {big}", 'while getopts i: o; do in=$OPTARG; done; tool "$in" 2>/dev/null', True),
        ("{}.sh -i {big}", 'while getopts i: o; do in=$OPTARG; done; which a 2>/dev/null; tool "$in"', False),
        ("{}.sh {big}", 'tar cf all.tar "$@"', True),
        ("script {big}", f"#!/usr/bin/python3\n{HIDING_PYTHON}", True),
        ("python3 -u {}.py {big}", HIDING_PYTHON.replace("pass", "raise"), False),
        ("python3 {}.py {big}", HIDING_PYTHON.replace("'a'", "'rb'"), False),
        ("python3 {}.py {big}", "try: t = open(f).read(); open(f, 'w').write(t)\nexcept: pass", True),
        (f"python3 - {{big}} <<END\n{HIDING_PYTHON}END", "", True),
        ("Rscript {}.R {big}", "try(cat('x', file = f, append = TRUE), silent = TRUE)", True),
        ("perl {}.pl {big}", 'open(F, ">>", $ARGV[0]);', True),
        ("perl {}.pl {big}", 'open(F, ">>", $ARGV[0]) or die;', False),
        ("cat {}.py {big}", HIDING_PYTHON, False),
    ],
)
def test_a_script_that_would_hide_a_refusal_gets_a_copy(monkeypatch, call, code, is_copied):
    for ending in ("", ".sh", ".py", ".R", ".pl"):
        write(f"bin/script{ending}", code).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()))
    link = linked(large("big"))
    plan = plan_of(call.format(Path("bin/script").absolute(), big=link))
    assert list(plan.replaced) == [str(link)] * is_copied


def plan_of(command):
    folder = str(Path("call-t").absolute())
    task = Task(folder, "t", folder, "", {}, folder, script_file=str(write("command", command)))
    job = Job(task, "local", Resources(), Phase.WAITING, 0)
    note_links(job)
    return plan_for(job, ProtectedInputs(job, ()))


def test_no_edit_is_lost_in_a_script_or_reaches_a_file_far_down_a_list():
    wdl = """version 1.0
    task t { input { File tool  File big  File list }
      command <<< bash ~{tool} ~{big}; tail -c 4 ~{big}; echo x >>$(tail -n 1 ~{list}); cat $(tail -n 1 ~{list}) >>>
      output { Array[String] seen = read_lines(stdout()) } }"""
    listed = [write(f"reads/{number}", "") for number in range(1100)]
    given = {
        "tool": write("tool.sh", '{ echo end >>"$1"; } 2>/dev/null || true'),
        "big": large("big"),
        "list": write("list.txt", "".join(f"{file}\n" for file in listed)),
    }
    assert outputs(wdl, {name: str(path) for name, path in given.items()})["seen"] == ["end", "x"]
    assert (given["big"].stat().st_size, listed[-1].read_text()) == (LARGE, "")


def test_on_a_mac_a_large_input_is_cloned_if_its_disk_can(monkeypatch):
    """The stand-in for clonefile copies, and fails for a file that is meant to be on another disk."""

    def clonefile(source, target, flags):
        return -1 if b"elsewhere" in source else subprocess.call(["cp", source, target])

    edited, unedited, elsewhere = (linked(large(name)) for name in ("edited", "unedited", "elsewhere"))
    plan = plan_of("tool")
    plan.may_use_namespace = False
    monkeypatch.setattr(copies, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr("ctypes.CDLL", lambda _: SimpleNamespace(clonefile=clonefile))
    protector = InputProtector(plan)
    protector.start(lambda: 0, lambda: None, ())
    assert [link.is_symlink() for link in (edited, unedited, elsewhere)] == [False, False, True]
    edited.write_text("new")
    assert protector.changed_input() is None
    protector.finish()
    assert (edited.read_text(), unedited.is_symlink(), Path("edited").stat().st_size) == ("new", True, LARGE)


def test_an_archive_holds_an_input_and_not_the_link_to_it():
    wdl = """version 1.0
    task t { input { File f  File g }
      command <<< mkdir d; ln ~{f} d/; mv ~{g} d/; tar cf d.tar d; tar xOf d.tar d/f; find d -type f -size +1 >>>
      output { Array[String] seen = read_lines(stdout()) } }"""
    given = {"f": str(write("f", "F\n")), "g": str(large("g"))}
    assert outputs(wdl, given)["seen"] == ["F", "d/g"]
    assert [os.stat(each).st_nlink for each in given.values()] == [1, 1]


def test_a_compressor_whose_errors_are_thrown_away_gets_a_file_and_not_a_link():
    assert silently_refused_links("(gunzip /a; xz -9 /b; gzip -dc /c; zcat /d) 2>/dev/null; gzip /e") == {"/a", "/b"}
    wdl = """version 1.0
    task t { input { File f }  command <<< gzip ~{f} 2>/dev/null; gzip -dc ~{f}.gz || true >>>
      output { String text = read_string(stdout()) } }"""
    assert outputs(wdl, {"f": str(write("in", "mine"))}) == {"text": "mine"}
    assert Path("in").read_text() == "mine"


@pytest.mark.parametrize("command", ["echo x >>../inputs/1/big; true", "echo 'cat: No space left on device' >&2"])
def test_a_job_that_nobody_watched_is_judged_alike(command):
    linked(large("big"))
    with Jobs() as jobs:
        job = jobs.wait(jobs.submit(f"{until_exists('go')}; {command}"), "running")
        jobs.dispatcher.stop()
        write("go", "")
        eventually(job.file("ended").exists)
        assert not note_success(read_job(job.task.folder))


def test_a_folder_that_the_engine_copied_is_never_used_again_once_altered():
    command = "mv ../inputs/2/reads/a.fq .; echo x >>../inputs/1/big"
    for call in ("t", "retry"):
        linked(large("big"), call), write(f"call-{call}/inputs/2/reads/a.fq", "")
    with Jobs() as jobs:
        first = jobs.run(command)
        retry = jobs.run(command, name="retry", retry_of=first)
    assert (first.verdict, len(first.tries), retry.has_succeeded, len(retry.tries)) == (
        Verdict.NEEDS_COPIES,
        1,
        True,
        1,
    )


def test_a_container_gets_few_binds_and_each_at_every_path_that_shows_the_file():
    plan = ProtectionPlan("/out/w/call-b", in_container=True)
    plan.read_only = [f"/out/w/call-{n}/big" for n in range(MOST_BINDS + 1)]
    plan.covered = {"/data/a.txt": "/out/w/call-b/copies/0/a.txt"}
    assert set(protecting([Bind("/out", "/out"), Bind("/data", "/data"), Bind("/data", "/alias")], plan)[3:]) == {
        Bind("/out/w", "/out/w", True),
        Bind("/out/w/call-b", "/out/w/call-b"),
        Bind("/out/w/call-b/copies/0/a.txt", "/data/a.txt"),
        Bind("/out/w/call-b/copies/0/a.txt", "/alias/a.txt"),
    }


def test_writers_finish_and_monitors_are_stopped(monkeypatch):
    monkeypatch.setattr(capacity, "measure", lambda: Capacity(cpu=8, memory_mb=4096))
    assert outputs(writers_workflow().read_text())["lines"] == [case[1] for case in WRITERS.values()]


@pytest.mark.parametrize("case", ["substituted", "behind_a_monitor"])
def test_on_a_mac_writers_are_found_with_ps(monkeypatch, case):
    monkeypatch.setattr(epilogue, "sys", SimpleNamespace(platform="darwin"))
    without_proc = epilogue.await_writers.__wrapped__().replace("-e /proc/self/stat", "-e /no/such/file")
    command, lines = WRITERS[case]
    script = write("script", f"({command}\n)\n{without_proc}wc -l <out >count")
    subprocess.run(["bash", script], start_new_session=True, check=True)
    assert int(Path("count").read_text()) == lines


def test_a_busy_writer_that_has_closed_its_input_finishes():
    """As `sort big >out &` is, once it has read all."""
    wdl = one_task("perl -e '1 while time < $^T + 6; print q(whole)' >out &", outputs='String out = read_string("out")')
    assert list(outputs(wdl.read_text()).values()) == ["whole"]


def test_a_task_keeps_its_own_rc_and_script_also_when_it_is_repeated():
    wdl = """version 1.2
    task own { input { File f } command <<< echo 'exit 9' >>script; echo mine >rc; gzip ~{f} >>>
      output { Array[File] files = glob("*") } }
    task none { command <<< touch a # not a script
      >>> output { Array[File] files = glob("*") } }
    workflow w { input { File f } call own { input: f } call none
      output { Array[File] files = flatten([own.files, none.files]) } }"""
    files = map(Path, outputs(wdl, {"f": str(write("in", "x"))})["files"])
    assert [(file.name, file.read_text()) for file in files] == [("rc", "mine\n"), ("script", "exit 9\n"), ("a", "")]
    assert "touch a" in next(Path("w").glob("*/call-none/execution/script")).read_text()


def test_a_script_that_a_tool_has_overwritten_is_never_run():
    wdl = """version 1.2
    task t { input { File f } command <<< echo 'exit 9' >scr''ipt; gzip ~{f} >>> output { Array[File] files = glob("*") } }"""
    (file,) = outputs(wdl, {"f": str(write("in", "x"))}, max_retries=1)["files"]
    assert Path(file).read_text() == "exit 9\n" and "attempt-2" in file


def test_for_cromwell_a_tasks_own_rc_is_a_failure_and_is_kept():
    work = Path("call-t/execution").absolute()
    write(work / "script", f"cd {work}\n(echo 0 >rc)\necho $? > {work}/rc.tmp\nmv {work}/rc.tmp {work}/rc\n")
    task = handoff.take(write(work / "script.submit", SUBMIT.replace("docker_image=a:1", "")), Path.cwd(), "w")
    with Jobs() as jobs:
        jobs.dispatcher.run(task)
        handoff.give_back(eventually(lambda: jobs.told)[0], may_retry=False, accepted_codes="0")
    assert "made a file named rc" in (work / "rc").read_text() and (work / "rc.own").read_text() == "0\n"


def test_a_retry_asks_for_what_its_own_attempt_says():
    wdl = """version 1.2
    task t { command <<< echo OutOfMemoryError >&2; exit ~{1 - task.attempt} >>>
      requirements { memory: "~{100 + step * task.attempt} MiB"  max_retries: 1 }
      hints { time_minutes: 5 + task.attempt }  input { Int step } }
    workflow w { scatter (step in [0, 20]) { call t { input: step } } }"""
    calls = metadata(run(wdl, memory_retry_multiplier=2))["calls"]["w.t"]
    requests = [read_job(call["callRoot"]).request for call in calls if call["attempt"] == 2]
    assert [(each.memory_mb, each.minutes) for each in requests] == [(200, 6), (120, 6)]


def test_a_write_that_found_no_room_is_no_success():
    wdl = "version 1.0\ntask t { command <<< echo ran >>../../../../ran; echo 'cat: write error: No space left on device' >&2 >>> }"
    assert "ran while the disk was full" in failure(run(wdl, max_reruns=1))
    assert Path("ran").read_text() == "ran\nran\n"


@pytest.mark.parametrize(
    ("start", "words"),
    [("raise NotImplementedError('no setsid')", "no setsid"), ("import os; os.kill(os.getpid(), 9)", "SIGKILL")],
)
def test_a_shared_runner_that_cannot_work_says_why(monkeypatch, start, words):
    monkeypatch.setattr(runner_link, "_START", start)
    monkeypatch.setattr(runner_link, "_MOST_KILLS", 2)
    monkeypatch.setattr(runner_link.RunnerLink, "_current", None)
    said = failure(run("version 1.0\ntask t { command <<< true >>> }"))
    assert "No task can start" in said and words in said
