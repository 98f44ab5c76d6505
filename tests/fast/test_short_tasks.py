"""What spares a short local task the costs of a cluster job, and that no promise goes with them."""

import itertools
import os
from pathlib import Path

import pytest

from caper_like.base.quantities import distinct_timestamp
from caper_like.jobs import capacity
from caper_like.jobs.capacity import Capacity
from caper_like.jobs.local import executor
from caper_like.jobs.local.ledger import Held, Ledger
from caper_like.jobs.record import Verdict, read_job
from caper_like.jobs.resources import Resources
from caper_like.planning.prepare import Plan
from caper_like.planning.request import Request
from caper_like.runs import index
from caper_like.runs.jobs import hours_of, jobs_of
from tests.support.cli import eventually, one_task, write
from tests.support.embedded import metadata, run
from tests.support.faults import deciding
from tests.support.inside import Heard, Jobs, settings_with
from tests.support.lost import kill_9
from tests.support.scheduler_suite import until_exists


@pytest.fixture
def jobs(monkeypatch):
    """Any task named `t` counts as short."""
    monkeypatch.setattr(capacity, "measure", lambda: Capacity(cpu=2, memory_mb=4096))
    monkeypatch.setattr(executor, "SHORT_SECONDS", 3600)
    with Jobs() as running:
        running.run("true", shard=99)
        yield running


def noting(number, then="true"):
    return f"echo {number} >>{Path.cwd()}/counter; {then}"


def counted():
    return sorted(map(int, Path("counter").read_text().split()))


def test_tasks_that_are_sent_ahead_keep_to_the_cores_and_run_once(jobs):
    tries = [jobs.wait(job).last for job in jobs.scatter(*map(noting, range(12)))]
    changes = sorted([*((each.started, 1) for each in tries), *((each.ended, -1) for each in tries)])
    assert max(itertools.accumulate(change for _, change in changes)) <= 2 and counted() == list(range(12))


def test_each_task_that_is_sent_ahead_finds_its_tmpdir_as_new(jobs):
    """A script is given it as its first argument."""
    is_new = '[ -z "$(ls -A "$1")" ] && [ "$(stat -Lc %a "$1")" = "$(stat -c %a .)" ] || exit 1'
    endings = ("true", 'touch "$1/left"', "true", 'chmod 500 "$1"') * 4
    ended = [jobs.wait(job) for job in jobs.scatter(*(f"{is_new}; {ending}" for ending in endings))]
    assert all(job.has_succeeded for job in ended)
    left = [Path(job.task.work_dir, "tmp.000000").exists() for job in ended]
    assert left == ["touch" in ending for ending in endings]


def test_those_behind_tasks_that_turn_out_long_come_back_and_can_be_paused_or_stopped(jobs):
    *long, paused, stopped = jobs.scatter(*(noting(number, until_exists("go")) for number in range(4)))
    jobs._until(lambda: stopped.tries and not stopped.last.submitted and stopped.reason == "for 1 free CPU")
    jobs.dispatcher.pause(True)
    jobs.dispatcher.withdraw(stopped.task.folder, Verdict.STOPPED)
    assert jobs.wait(stopped).verdict is Verdict.STOPPED
    write("go", "")
    assert all(jobs.wait(job).has_succeeded for job in long) and counted() == [0, 1]
    jobs.dispatcher.pause(False)
    assert len(jobs.wait(paused).tries) == 1 and counted() == [0, 1, 2]


def test_a_task_whose_record_was_never_saved_is_adopted(jobs):
    job = jobs.wait(jobs.submit(noting(1, until_exists("go")), name="unsaved"), "running")
    jobs.dispatcher.stop()
    os.unlink(f"{job.task.own_dir}/job.json")
    assert read_job(job.task.folder).last.job_id == job.last.job_id
    with Jobs() as successor:
        successor.dispatcher.run(job.task)
        adopted = eventually(lambda: successor.dispatcher.jobs.get(job.task.folder))
        write("go", "")
        assert successor.wait(adopted).has_succeeded and counted() == [1]


def test_after_a_power_cut_a_task_without_a_record_does_not_meet_its_own_leftovers(launcher):
    wdl = one_task(f"echo x >>out; touch {Path.cwd()}/began; {until_exists('go')}; cat out")
    first = launcher.start("run", wdl, "--engine", "embedded")
    eventually(Path("began").exists)
    kill_9(first.popen)
    first.popen.wait()  # or its lease would be waited out
    write("go", "")
    (ended,) = eventually(lambda: [path for path in Path("w").rglob("try-1.ended") if path.stat().st_size])
    for name in ("job.json", "try-1.started", "try-1.ended"):
        (ended.parent / name).write_bytes(b"")
    assert launcher("run", wdl, "--engine", "embedded", "--json").json["outputs"] == {"w.t.out": "x"}


@pytest.mark.parametrize("is_a_cohort", [False, True])
@pytest.mark.parametrize(
    ("pattern", "is_absent"),
    [
        ("submitted/**/*", False),
        ("submitted/settings.json", True),
        ("engine/*.json", False),
        ("engine/inputs.json", True),
    ],
)
def test_the_same_command_restores_the_kept_files_that_a_power_cut_has_taken(launcher, is_a_cohort, pattern, is_absent):
    wdl = one_task(f"echo ~{{name}} >>{Path.cwd()}/began; {until_exists('go')}", inputs='String name = "default"')
    names = ["a", "b"] if is_a_cohort else ["a"]
    given = ["--samples", write("samples.tsv", "t.name\na\nb\n")] if is_a_cohort else ["t.name=a"]
    first = launcher.start("run", wdl, *given, "--engine", "embedded")
    eventually(Path("began").exists)
    eventually(lambda: all(each["status"] == "Running" for each in launcher("list", "--json").json))
    kill_9(first.popen)
    first.popen.wait()  # or its lease would be waited out
    write("go", "")
    kept = {file: file.read_bytes() for file in Path().glob(f".launcher/runs/*/{pattern}") if file.is_file()}
    for file in (*kept, *Path().glob(".launcher/runs/*/hidden.json")):
        file.unlink() if is_absent else file.write_bytes(b"")
    assert "Type the command that started it again" in launcher("resume", "last", code=3).err
    launcher("run", wdl, *given, "--engine", "embedded")
    assert sorted(Path("began").read_text().split()) == names
    assert len(os.listdir(".launcher/runs")) == len(names)
    assert {file: file.read_bytes() for file in kept} == kept


@pytest.mark.parametrize(("destination", "expected"), [("here", {"submitted"}), ("server", {"submitted", "engine"})])
def test_a_runs_staged_files_are_synced_unless_its_command_restores_them(destination, expected):
    plan = Plan(Request(str(one_task("true")), destination=destination), settings_with(engine="embedded"), Heard())
    synced = set()
    with deciding(lambda point, path: synced.add(Path(path).name) if point.operation == "fsync" else None):
        plan.stage(plan.create_run())
    assert synced & {"submitted", "engine"} == expected


def test_a_cohort_is_not_resumed_or_repeated_without_the_files_of_any_one_sample(launcher):
    wdl = one_task(f"touch {Path.cwd()}/began; {until_exists('go')} # ~{{name}}", inputs="String name")
    first = launcher.start("run", wdl, *samples(3), "-s", "study", "--engine", "embedded")
    eventually(Path("began").exists)
    kill_9(first.popen)
    first.popen.wait()
    write("go", "")
    middle = index.all_runs()[1]
    (middle.submitted / "settings.json").unlink()
    assert f"run {middle.record.run} are damaged or gone" in launcher("resume", "study", code=3).err
    launcher("abort", "study")
    assert "Some did not finish" in launcher("rerun", "study", "--failed").err
    repeated = launcher("rerun", "study", code=1)
    assert "s1 cannot be run again" in repeated.err and "Type the command that started it" in repeated.err
    assert [each["label"] for each in repeated.json] == ["study-s0", "study-s2"]


def samples(count):
    return "--samples", write("samples.tsv", "t.name\n" + "".join(f"s{number}\n" for number in range(count)))


def test_the_short_tasks_of_many_samples_keep_to_the_cores_and_run_once(launcher):
    wdl = one_task(f"echo ~{{name}} >>{Path.cwd()}/began", inputs="String name")
    results = launcher("run", wdl, *samples(40), "--engine", "embedded").json
    assert sorted(Path("began").read_text().split()) == sorted(each["label"] for each in results) and len(results) == 40
    tries = [each for folder in Path().glob("*/*/call-t") for each in read_job(folder).tries]
    changes = sorted([*((each.started, 1) for each in tries), *((each.ended, -1) for each in tries)])
    assert len(tries) == 40 and max(itertools.accumulate(change for _, change in changes)) <= capacity.measure().cpu


def test_the_times_of_submission_keep_the_order_of_a_sheet(launcher):
    """A host takes its samples in that order, and a batch is halted by its first."""
    launcher("run", one_task("true", inputs="String name"), *samples(40), "--engine", "embedded")
    assert [each.record.str_label for each in reversed(index.all_runs())] == [f"s{number}" for number in range(40)]
    times = [distinct_timestamp() for _ in range(5)]
    assert times == sorted(set(times))


def test_a_sample_goes_on_whose_links_were_never_made(launcher):
    wdl = one_task(f"touch {Path.cwd()}/began; {until_exists('go')} # ~{{name}}", inputs="String name")
    command = ("run", wdl, *samples(2), "--engine", "embedded", "--max-concurrent-workflows", 1)
    first = launcher.start(*command)
    eventually(Path("began").exists)
    kill_9(first.popen)
    first.popen.wait()  # or its lease would be waited out
    last = index.all_runs()[0]
    index.link_of(last).unlink()
    Path(last.record.server, "runs", last.record.run).unlink()
    write("go", "")
    assert [each["status"] for each in launcher(*command).json] == ["Succeeded"] * 2
    assert index.all_runs()[0].record.run == last.record.run


def test_the_ending_reads_no_record_of_a_task_that_is_done():
    opened = []
    with deciding(lambda point, path: opened.append(Path(path).name) if point.operation == "open" else None):
        result = run(one_task("exit 3", runtime="continueOnReturnCode: 3").read_text())
    assert "events.jsonl" in opened and "job.json" not in opened
    (ended,) = index.all_runs()
    (job,), (call,) = jobs_of(ended), metadata(result)["calls"]["w.t"]
    assert (call["jobId"], call["returnCode"]) == (job.last.job_id, 3) and "launcherHours" not in call
    assert ended.record.hours == hours_of([job])


def test_samples_that_follow_each_other_share_one_runner(launcher):
    wdl = one_task(f"echo ~{{name}} $PPID >>{Path.cwd()}/parents", inputs="String name")
    sheet = write("samples.tsv", "t.name\na\nb\nc\n")
    launcher("run", wdl, "--samples", sheet, "--engine", "embedded", "--max-concurrent-workflows", 1)
    parents = dict(line.split() for line in Path("parents").read_text().splitlines())
    assert parents == dict.fromkeys("abc", parents["a"])


def test_a_newcomer_counts_all_on_the_page_of_a_launcher_that_is_busy_with_short_tasks(work):
    busy, newcomer, task = Ledger(str(work)), Ledger(str(work)), Held("0", "t_1", Resources())
    busy.tell([task], None, is_busy=False)
    assert newcomer.of_the_others() == ([], [])
    busy.leave()
    busy.tell([task], None, is_busy=True)
    assert newcomer.of_the_others() == ([task], []) and not newcomer.is_alone


@pytest.mark.parametrize("flags", [{}, {"job_setup": "true"}], ids=["run bare", "run whole"])
@pytest.mark.parametrize(
    ("command", "stdout", "rc"),
    [
        ("trap 'echo last' EXIT; echo \"first $#\"; exit 3", "first 0\nlast\n", "3\n"),
        ("echo own >rc; cat rc", "own\n", "own\n"),
        ("seq 3 | tee >(sleep 0.3; sort -r >>stdout) >/dev/null", "3\n2\n1\n", "0\n"),
        ("echo begun\n}\necho more", None, None),
        ("echo begun\nfi\necho more", None, None),
    ],
)
def test_a_script_leaves_the_same_files_however_it_is_run(flags, command, stdout, rc):
    wdl = 'version 1.1\ntask t { input { String line } command <<< ~{line} >>> runtime { returnCodes: "*" } }'
    ended = run(wdl, {"t.line": command}, **flags)
    folder = Path(metadata(ended)["calls"]["t.t"][0]["callRoot"], "execution")
    texts = [(folder / name).read_text() if (folder / name).exists() else None for name in ("stdout", "rc")]
    assert (texts, ended.status) == ([stdout, rc], "Succeeded" if rc else "Failed")
