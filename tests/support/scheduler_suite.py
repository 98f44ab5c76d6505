"""What every scheduler must do. A subclass gives the `site` fixture: the backend's name, with it ready for use."""

import os
import shlex
import shutil
from pathlib import Path

import pytest

from caper_like.jobs.cancel import cancel_jobs
from caper_like.jobs.record import Verdict, read_job
from caper_like.jobs.schedulers import scheduler_for
from caper_like.jobs.watcher import ticket_of
from tests.support.cli import eventually, is_gone, one_task, write
from tests.support.inside import Jobs, stdout_of

SUBMIT = {"slurm": "sbatch", "sge": "qsub", "pbs": "qsub", "lsf": "bsub"}
STATUS = {"slurm": "squeue", "sge": "qstat", "pbs": "qstat", "lsf": "bjobs"}
AWKWARD = """a b 'c' "d" $HOME; $(touch injected) `e`"""


def wrap(monkeypatch, program, script):
    """Put a shell script in front of a program. In it, `real` runs the program."""
    wrapper = write(
        f"wrappers/{program}", f'#!/bin/bash\nreal() {{ {shutil.which(program)} "$@"; }}\ncd_={Path.cwd()}\n{script}\n'
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}:{os.environ['PATH']}")


def until_exists(path):
    return f"until [ -e {Path(path).absolute()} ]; do sleep 0.1; done"


class SchedulerSuite:
    @pytest.fixture
    def jobs(self, site):
        with Jobs(backend=site) as running:
            yield running

    def test_a_job_leaves_its_record(self, jobs, site):
        job = read_job(jobs.run("echo hello", cpu=2, memory="300 MB", time="10m").task.folder)
        assert (job.verdict, job.last.exit_code, stdout_of(job)) == (Verdict.EXITED, 0, "hello\n")
        assert job.last.command[0] == SUBMIT[site] and job.last.job_id[0].isdigit()
        assert job.last.submitted <= job.last.started <= job.last.ended
        assert job.last.host == os.uname().nodename and job.last.peak_memory_mb > 0

    def test_a_failed_task_is_a_failed_job(self, jobs):
        job = jobs.run("exit 3")
        assert (job.verdict, job.last.exit_code) == (Verdict.EXITED, 3)
        assert "3" in job.last.detail or "EXIT" in job.last.detail

    def test_a_cancel_from_outside_is_named(self, jobs):
        job = jobs.wait(jobs.submit("sleep 300"), "running")
        jobs.scheduler.cancel([ticket_of(job)])
        assert jobs.wait(job).verdict is Verdict.CANCELLED

    def test_abort_ends_our_jobs_and_no_others(self, jobs, site):
        with Jobs(backend=site) as other:
            bystander = other.wait(other.submit(until_exists("go"), name="bystander"), "running")
            job = jobs.submit("echo $BASHPID >../../pid; sleep 300")
            pid = int(eventually(lambda: Path("pid").exists() and Path("pid").read_text()))
            jobs.dispatcher.stop()
            assert cancel_jobs([read_job(job.task.folder)], jobs.scheduler) is None
            eventually(lambda: is_gone(pid))
            write("go", "")
            assert other.wait(bystander).last.exit_code == 0

    def test_a_submission_whose_answer_is_lost_runs_once(self, site, monkeypatch):
        wrap(monkeypatch, SUBMIT[site], 'echo >>$cd_/submitted; real "$@" >/dev/null; sleep 60')
        with Jobs(backend=site, scheduler_timeout=2) as jobs:
            job = jobs.run("echo ran >>../../counter")
        assert (job.last.exit_code, Path("counter").read_text(), Path("submitted").read_text()) == (0, "ran\n", "\n")
        assert "does not answer" in jobs.heard.warnings[0].message

    def test_a_job_that_was_queued_twice_runs_once(self, site, monkeypatch):
        wrap(monkeypatch, SUBMIT[site], 'real "$@" >/dev/null; sleep 1.5; real "$@"')
        with Jobs(backend=site) as jobs:
            job = jobs.run("echo ran >>../../counter; sleep 4")
        assert (job.verdict, job.last.exit_code, Path("counter").read_text()) == (Verdict.EXITED, 0, "ran\n")

    def test_many_jobs_cost_one_query(self, site, monkeypatch):
        wrap(monkeypatch, STATUS[site], 'echo "$1" >>$cd_/queries; real "$@"')
        with Jobs(backend=site, scheduler_poll_interval="1h") as jobs:
            running = [jobs.wait(jobs.submit(until_exists("go"), name=f"t{n}"), "running") for n in range(4)]
            jobs.dispatcher.stop()
            write("queries", "")
            states = scheduler_for(jobs.settings).states([ticket_of(job) for job in running])
            assert [state.stage for state in states.values()] == ["running"] * 4
            queries = [word for word in Path("queries").read_text().splitlines() if word != "--version"]
            assert len(queries) == 1  # PBS is also asked for its dialect, once

    def test_values_stay_text(self, site, monkeypatch):
        wrap(monkeypatch, SUBMIT[site], 'printf "%s\\n" "$@" >$cd_/arguments; real "$@"')
        flag = {"slurm": "--comment", "sge": "-A", "pbs": "-A", "lsf": "-Jd"}[site]
        value = "a;b$HOME" if site == "sge" else AWKWARD  # SGE itself refuses the rest
        flags = {
            f"{site}_extra_param": f"{flag} {shlex.quote(value)}",
            "job_setup": f"export NOTE={shlex.quote(AWKWARD)}",
        }
        with Jobs(backend=site, **flags) as jobs:
            assert stdout_of(jobs.run('echo "$NOTE"')) == f"{AWKWARD}\n"
            assert value in Path("arguments").read_text().splitlines()
            assert jobs.run("true", name="odd", queue=AWKWARD).verdict is Verdict.REFUSED
        assert not list(Path.cwd().rglob("injected"))

    def test_a_failing_set_up_line_is_named(self, site):
        with Jobs(backend=site, job_setup="module_that_is_not_there load") as jobs:
            job = jobs.run("true")
        assert job.verdict is Verdict.NOT_STARTED and "job-setup failed" in job.file("log").read_text()

    def test_a_wrong_queue_is_refused_before_launch(self, site, launcher):
        key = "slurm-partition" if site == "slurm" else f"{site}-queue"
        write("site.conf", f"backend={site}\n{key}=nope\n")
        refusal = launcher("run", one_task("true"), "-c", "site.conf", code=2).err
        valid = {"slurm": "long, scavenge, short", "sge": "long.q, short.q"}.get(site, "batch")
        assert "site.conf:2" in refusal and f"Set {key} to one of: {valid}." in refusal
        assert launcher.statuses() == []
