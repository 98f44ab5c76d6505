import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from caper_like.base.templates import render
from caper_like.jobs import capacity
from caper_like.jobs.cancel import cancel_jobs
from caper_like.jobs.capacity import Capacity
from caper_like.jobs.environments.base import Launch
from caper_like.jobs.local import processes
from caper_like.jobs.local.machine import this_machine
from caper_like.jobs.record import Verdict, read_job
from caper_like.jobs.resources import BadAttribute, Resources, from_attributes
from tests.support.cli import eventually, is_gone, write
from tests.support.executor_suite import ExecutorSuite, until_exists
from tests.support.inside import Jobs, stdout_of


@pytest.fixture
def jobs(monkeypatch):
    monkeypatch.setattr(capacity, "measure", lambda: Capacity(cpu=4, memory_mb=4096))
    with Jobs() as running:
        yield running


class TestThisMachine(ExecutorSuite):
    queries_in_a_poll = 0  # the runner tells of each end

    @pytest.fixture
    def site(self, monkeypatch):
        monkeypatch.setattr(capacity, "measure", lambda: Capacity(cpu=4, memory_mb=4096))
        return "local"

    def count_queries(self, site, monkeypatch):
        asked, is_running = [], processes.is_running
        monkeypatch.setattr(processes, "is_running", lambda job: asked.append(job) or is_running(job))
        return lambda: len(asked)


def test_tasks_start_only_while_they_fit(jobs):
    first = jobs.wait(jobs.submit(until_exists("go"), name="first", cpu=2, memory="3 GB"), "running")
    assert jobs.run("true", name="small", cpu=2).last.exit_code == 0
    large, wide = jobs.submit("true", name="large", memory="2 GB"), jobs.submit("true", name="wide", cpu=3)
    assert jobs.run("true", name="fits_beside_the_oldest").last.exit_code == 0
    assert [(job.phase, job.reason) for job in (wide, large)] == [
        ("waiting", "for 3 free CPUs"),
        ("waiting", "for free memory"),
    ]
    write("go", "")
    assert all(jobs.wait(job).last.started >= jobs.wait(first).last.ended for job in (wide, large))


def test_narrow_tasks_do_not_overtake_a_wide_one(jobs):
    jobs.wait(jobs.submit(until_exists("go"), name="first"), "running")
    wide, narrow = jobs.submit("true", name="wide", cpu=4), jobs.submit("true", name="narrow")
    jobs._until(lambda: narrow.reason or narrow.tries)
    write("go", "")
    assert jobs.wait(narrow).last.started >= jobs.wait(wide).last.ended


def test_tasks_take_turns_on_the_gpus(monkeypatch):
    monkeypatch.setattr(capacity, "measure", lambda: Capacity(cpu=4, memory_mb=4096))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2,3,4,5,6,7")
    with Jobs() as jobs:
        jobs.wait(jobs.submit(until_exists("go"), name="first", gpu=8), "running")
        second = jobs.submit("true", name="second", gpu=8)
        assert jobs._until(lambda: second.reason or second.tries) == "for 8 free GPUs"
        assert jobs.run("true", name="without").last.exit_code == 0


def test_an_adopted_job_takes_up_room(jobs):
    job = jobs.wait(jobs.submit(until_exists("go"), cpu=4), "running")
    jobs.dispatcher.stop()
    this_machine().lanes.clear()  # as in a new process
    with Jobs() as successor:
        successor.dispatcher.recover([read_job(job.task.folder)])
        new = successor.submit("true", name="new")
        assert successor._until(lambda: new.reason or new.tries) == "for 1 free CPU"
        write("go", "")
        assert successor.wait(new).last.exit_code == 0


def test_a_task_larger_than_the_machine_runs_alone(jobs):
    huge = jobs.wait(jobs.submit(until_exists("go"), name="huge", cpu=64), "running")
    small = jobs.submit("true", name="small")
    eventually(lambda: small.reason)
    write("go", "")
    assert jobs.wait(small).last.started >= jobs.wait(huge).last.ended
    assert "runs alone" in jobs.heard.warnings[0].message


def test_abort_ends_processes_that_detach_or_ignore_sigterm(jobs):
    job = jobs.submit("(setsid bash -c 'trap \"\" TERM; echo $$ >../../pid; while :; do sleep 1; done' &); sleep 300")
    pid = int(eventually(lambda: Path("pid").exists() and Path("pid").read_text()))
    jobs.dispatcher.stop()
    cancel_jobs([left := read_job(job.task.folder)], jobs.executor)
    eventually(lambda: is_gone(pid))
    assert left.verdict is Verdict.ABORTED


def test_a_job_killed_from_outside_is_noticed_and_leaves_nothing(jobs):
    job = jobs.submit("echo $BASHPID >../../pid; sleep 300")
    pid = int(eventually(lambda: Path("pid").exists() and Path("pid").read_text()))
    job_id = eventually(lambda: job.last.job_id)  # the task may begin before its runner has reported it
    psutil.Process(int(job_id)).send_signal(signal.SIGKILL)
    assert jobs.wait(job).verdict is Verdict.KILLED and is_gone(pid)


def test_a_task_gets_default_signals_and_no_secrets(jobs, monkeypatch):
    monkeypatch.setenv("LAUNCHER_MYSQL_DB_PASSWORD", "hunter2")
    assert (
        stdout_of(jobs.run('yes | head -n 1 >/dev/null; echo "${PIPESTATUS[0]} $LAUNCHER_MYSQL_DB_PASSWORD"'))
        == "141 \n"
    )


def test_peak_memory_is_measured(jobs):
    assert jobs.run("head -c 200000000 /dev/zero | tail -n 1 >/dev/null").last.peak_memory_mb > 190


def test_error_keys_earn_more_memory_up_to_the_cap():
    with Jobs(max_memory="1200M") as jobs:
        first = jobs.run("echo java.lang.OutOfMemoryError >&2; exit 1", memory="1000 MB")
        assert jobs.run("exit 1", name="second", retry_of=first, memory="1000 MB").request.memory_mb == 1200
        plain = jobs.run("exit 1", name="plain", memory="1000 MB")
        assert jobs.run("true", name="again", retry_of=plain, memory="1000 MB").request.memory_mb == 1000


@pytest.mark.parametrize(
    ("files", "environ", "expected"),
    [
        (
            {
                "proc/self/cgroup": "0::/a/b",
                "sys/fs/cgroup/a/memory.max": "104857600",
                "sys/fs/cgroup/a/b/memory.max": "max",
                "sys/fs/cgroup/a/b/cpu.max": "50000 100000",
            },
            {},
            (1, 100),
        ),
        (
            {
                "proc/self/cgroup": "4:memory:/j\n2:cpu,cpuacct:/",
                "sys/fs/cgroup/memory/j/memory.limit_in_bytes": "209715200",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "100000",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
            {},
            (1, 200),
        ),
        ({}, {"SLURM_CPUS_ON_NODE": "1", "SLURM_MEM_PER_NODE": "300"}, (1, 300)),
        ({}, {"NSLOTS": "1", "SLURM_MEM_PER_NODE": "0", "SLURM_MEM_PER_CPU": "400"}, (1, 400)),
    ],
)
def test_capacity_is_what_the_process_was_given(work, files, environ, expected):
    for name, text in files.items():
        write(name, text)
    assert capacity.measure(environ, work) == Capacity(*expected)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({}, Resources()),
        ({"cpu": "4", "memory": "1.5 GiB", "time": "2"}, Resources(4, 1536, 120)),
        ({"time": "90m", "gpu": "true"}, Resources(minutes=90, gpus=1)),
        ({"time": "9", "time_minutes": "5", "gpu": "true", "gpuCount": "2"}, Resources(minutes=5, gpus=2)),
        ({"gpu": "a100:2", "partition": "p", "sge_queue": "q"}, Resources(gpus=2, gpu_type="a100", queue="p")),
    ],
)
def test_runtime_attributes(attributes, expected):
    assert from_attributes(attributes, "slurm") == expected


@pytest.mark.parametrize("attributes", [{"time": "soon"}, {"gpu": "1; echo x"}, {"time_minutes": "inf"}])
def test_a_bad_attribute_is_named(attributes):
    with pytest.raises(BadAttribute, match=next(iter(attributes))):
        from_attributes(attributes, "slurm")


@settings(max_examples=40)
@given(st.lists(st.text("a $;'\"`\\\n*(){}#&|\u00e9"), min_size=1, max_size=3))
def test_the_job_script_keeps_every_word(words):
    printer = write("print", '#!/bin/bash\nshift 7; printf "%s\\0" "$@"')
    printer.chmod(0o755)
    fixed = {
        "name": "t",
        "work_dir": ".",
        "setup": None,
        "preamble": (),
        "job_id": "1",
        "stop": "",
        "runner": "r",
        "prefix": "p",
        "options": ["--work-dir=."],
        "on_slurm": True,
    }
    script = write("job.sh", render("job.sh", python=printer, command=Launch(words).line, **fixed))
    assert subprocess.run(["bash", script], capture_output=True, text=True).stdout.split("\0")[:-1] == words


@pytest.mark.parametrize("flags", [{}, {"job_setup": "true"}], ids=["shared runner", "own runner"])
@pytest.mark.parametrize("ending", ["succeeds", "is cancelled"])
def test_no_process_outlives_its_task(flags, ending):
    here = Path.cwd()
    stubborn = write("stubborn", f"trap '' TERM; echo $$ >>{here}/pids; exec sleep 300")
    children = "".join(f"({way} /bin/bash {stubborn} >/dev/null 2>&1 &)\n" for way in ("", "setsid", "env -i setsid"))
    with Jobs(**flags) as jobs:
        job = jobs.submit(children + until_exists("go"))
        eventually(lambda: Path("pids").exists() and len(Path("pids").read_text().split()) == 3)
        pids = list(map(int, Path("pids").read_text().split()))
        jobs.run("true", name="neighbour")
        assert not any(map(is_gone, pids))
        if ending == "succeeds":
            write("go", "")
            assert jobs.wait(job).has_succeeded
    assert all(map(is_gone, pids))
