import signal
import subprocess
import sys
from pathlib import Path

import pytest

from caper_like.jobs.record import Verdict
from caper_like.jobs.retries import deserves_retry
from tests.support.cli import EXAMPLES, eventually, one_task, write
from tests.support.inside import Jobs, stdout_of
from tests.support.scheduler_suite import SchedulerSuite, until_exists
from tests.support.slurm import controller_frozen, queue, slurm

HOG = f"{sys.executable} -c 'import time; data = b\"x\" * (150 << 20); time.sleep(4)'"


@pytest.fixture
def site(lab):
    lab("slurm")
    yield "slurm"
    if leftovers := queue():
        slurm("scancel", *leftovers)
    eventually(lambda: not queue())


class TestSlurm(SchedulerSuite):
    def test_a_timeout_is_retried_with_more_time(self, jobs):
        job = jobs.wait(jobs.submit("sleep 300", time="5m"), "running")
        slurm("scontrol", "update", f"job={job.last.job_id}", "EndTime=now+1")
        assert jobs.wait(job).verdict is Verdict.TIMEOUT and deserves_retry(job, jobs.settings)
        assert "--time=10" in jobs.run("true", name="retry", retry_of=job, time="5m").last.command

    def test_preemption_reruns_in_a_clean_folder_a_bounded_number_of_times(self, site):
        with Jobs(backend=site, slurm_partition="scavenge", max_reruns=1) as jobs:
            job = jobs.submit("mkdir made || exit 1; sleep 300")
            for tries in (1, 2):
                eventually(lambda tries=tries: len(job.tries) == tries and Path(job.task.work_dir, "made").exists())
                slurm("sbatch", "--wait", "-p", "long", "-c", "16", "-o", "/dev/null", "--wrap", "true")
            assert [each.verdict for each in jobs.wait(job).tries] == [Verdict.PREEMPTED] * 2
            assert not deserves_retry(job, jobs.settings)

    def test_a_node_failure_is_rerun(self, jobs):
        job = jobs.wait(jobs.submit(until_exists("go")), "running")
        slurm("scontrol", "update", "node=node1", "state=down", "reason=test")
        eventually(lambda: job.tries[0].verdict)
        subprocess.run(["scontrol", "update", "node=node1", "state=resume"], check=False)  # it may be back already
        write("go", "")
        assert [each.verdict for each in jobs.wait(job).tries] == [Verdict.NODE_FAILURE, Verdict.EXITED]

    def test_a_frozen_controller_fails_nothing_and_runs_nothing_twice(self, jobs):
        first = jobs.wait(jobs.submit(until_exists("go"), name="first"), "running")
        with controller_frozen():
            second = jobs.submit("echo ran >>../../counter", name="second")
            eventually(lambda: "to answer" in second.reason)
        write("go", "")
        assert [jobs.wait(job).last.exit_code for job in (first, second)] == [0, 0]
        eventually(lambda: not queue())
        assert Path("counter").read_text() == "ran\n"

    def test_a_job_limit_means_waiting(self, site):
        limit = ("sacctmgr", "-i", "modify", "user", "root", "where", "account=other", "set")
        slurm(*limit, "MaxSubmitJobs=1")
        try:
            eventually(lambda: "MaxSubmitJobs=1(" in slurm("scontrol", "show", "assoc_mgr"))
            with Jobs(backend=site, slurm_account="other") as jobs:
                first, second = jobs.submit(until_exists("go"), name="first"), jobs.submit("true", name="second")
                eventually(lambda: "job limit" in second.reason)
                write("go", "")
                assert [jobs.wait(job).last.exit_code for job in (first, second)] == [0, 0]
        finally:
            slurm(*limit, "MaxSubmitJobs=-1")

    def test_a_job_does_not_inherit_its_submitters_variables(self, site, monkeypatch):
        monkeypatch.setenv("SLURM_MEM_PER_NODE", "4096")
        with Jobs(backend=site, memory_per_cpu=True) as jobs:
            assert stdout_of(jobs.run("srun echo ok", memory="200 MB")) == "ok\n"


@pytest.mark.usefixtures("site", "engine")
class TestWorkflows:
    @pytest.mark.usefixtures("each_engine")
    def test_the_example_in_an_awkward_folder(self, launcher):
        run = launcher(
            "run",
            EXAMPLES / "read_stats.wdl",
            "-i",
            EXAMPLES / "inputs.json",
            "-b",
            "slurm",
            "--out-dir",
            "a 'b' $c;%j",
        )
        assert run.json["outputs"]["read_stats.total_reads"] == 480
        job_id = run.metadata()["calls"]["read_stats.merge_rows"][0]["jobId"]
        # Accounting calls a job "allocation" until the controller's record of it arrives.
        eventually(lambda: slurm("sacct", "-nXP", "-j", job_id, "-o", "JobName").startswith("merge_rows"))
        assert (
            launcher("inspect", job_id, "--json").json["attempts"][0]["submit_command"].startswith("sbatch --parsable")
        )

    @pytest.mark.usefixtures("each_engine")
    def test_a_memory_kill_is_retried_with_more(self, launcher):
        run = launcher(
            "run", one_task(f"{HOG}; echo ok", 'memory: "100 MB"'), "-b", "slurm", "--memory-retry-multiplier", "3"
        )
        assert "more memory than it asked for" in run.err and "Retrying t with 1 CPU, 300 MB" in run.err
        assert run.json["outputs"] == {"w.t.out": "ok"}

    @pytest.mark.usefixtures("embedded")
    def test_a_memory_kill_at_the_cap_names_the_cap(self, launcher):
        launcher("run", one_task(HOG, 'memory: "1 GB"'), "-b", "slurm", "--max-memory", "100M", code=1)
        (problem,) = launcher("troubleshoot", "--json").json["problems"]
        assert (problem["cause"], problem["attempts"], problem["arguments"]) == (
            "out-of-memory",
            1,
            ["--override=w.t.memory=200M", "--max-memory=200M"],
        )
        assert problem["usage"]["memory_used_mb"] > problem["usage"]["memory_requested_mb"] == 100

    @pytest.mark.usefixtures("embedded")
    def test_a_cancel_is_not_taken_for_lack_of_memory(self, launcher):
        run = launcher.start("run", one_task("trap '' TERM; echo Killed >&2; sleep 300"), "-b", "slurm").until_it_says(
            "1 running"
        )
        slurm("scancel", *queue())
        assert "cancelled by a user" in run.wait(1).err
        assert [(each["cause"], each["attempts"]) for each in launcher("troubleshoot", "--json").json["problems"]] == [
            ("cancelled", 1)
        ]

    @pytest.mark.usefixtures("embedded")
    def test_a_queued_task_says_why_and_ctrl_c_cancels_it_alone(self, launcher):
        blocker = slurm("sbatch", "--parsable", "-p", "long", "-c", "16", "-o", "/dev/null", "--wrap", "sleep 300")
        run = launcher.start("run", one_task("true"), "-b", "slurm", "--scheduler-poll-interval", "1").until_it_says(
            "(queued: Resources, "
        )
        assert "w.t: queued (Resources) since" in launcher("troubleshoot").out
        run.popen.send_signal(signal.SIGINT)
        run.wait(130)
        assert queue() == [blocker]

    @pytest.mark.usefixtures("embedded")
    def test_abort_cancels_what_a_lost_run_left(self, launcher):
        run = launcher.start("run", one_task("sleep 300"), "-b", "slurm").until_it_says("1 running")
        run.popen.kill(), run.popen.wait()
        assert launcher("troubleshoot", "--json").json["waiting"][0]["job_ids"] == queue()
        launcher("abort", "last")
        eventually(lambda: not queue())

    @pytest.mark.usefixtures("embedded")
    def test_constant_requests_are_refused_before_launch_and_computed_ones_at_once(self, launcher):
        refusal = launcher("run", one_task("true", "time: 72"), "-b", "slurm", code=2).err
        assert "w.wdl:8" in refusal and "Requested time limit is invalid" in refusal and "for 00:30:00" in refusal
        assert "one of: lab, other" in launcher("run", "w.wdl", "-b", "slurm", "--slurm-account", "nope", code=2).err
        run = launcher("run", one_task("true", 'memory: "~{4 * 5} GB"'), "-b", "slurm", code=1)
        assert "asked for 1 CPU, 20 GB" in run.err and "Partition short allows 16 CPUs and 8192 MB" in run.err
        assert [(each["cause"], each["attempts"]) for each in launcher("troubleshoot", "--json").json["problems"]] == [
            ("request-refused", 1)
        ]

    def test_doctor_runs_a_job_that_submits_another(self, launcher):
        assert "Compute nodes can submit jobs" in launcher("doctor", "-b", "slurm").out
