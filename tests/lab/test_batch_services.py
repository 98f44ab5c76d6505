"""The remote executor on stand-ins for Google Batch and AWS Batch, which run each job's containers with Podman."""

import os
import uuid
from pathlib import Path

import pytest

from caper_like.jobs.cancel import cancel_jobs
from caper_like.jobs.record import Verdict, read_job
from caper_like.jobs.remote import queries
from caper_like.jobs.remote.aws_batch.service import AwsBatch
from caper_like.jobs.remote.google_batch.service import GoogleBatch
from caper_like.jobs.remote.record import url_of
from tests.support.batch.aws import OTHER_QUEUE, AwsStandIn, amounts_of
from tests.support.batch.containers import COPIER_IMAGE, IMAGE_WITH_AN_ENTRY_POINT, TASK_IMAGE
from tests.support.batch.google import GoogleStandIn
from tests.support.cli import eventually, write
from tests.support.cloud import get, google_key, put
from tests.support.remote import RemoteExecutorSuite, RemoteJobs, signal_server

only_aws = pytest.mark.parametrize("cloud", ["aws"], indirect=True)
only_gcp = pytest.mark.parametrize("cloud", ["gcp"], indirect=True)


@pytest.fixture(params=["aws", "gcp"])
def cloud(request, lab, monkeypatch, tmp_path):
    """The stand-in, as launcher's backend. `out` is the output folder."""
    name = request.param
    lab("podman", "rclone", "seaweedfs" if name == "aws" else "gcs")
    if name == "aws":
        keys = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_EC2_METADATA_DISABLED")
        stand_in = AwsStandIn(tmp_path, {key: os.environ[key] for key in keys})
    else:
        endpoint = f"{os.environ['STORAGE_EMULATOR_HOST']}/storage/v1/"
        stand_in = GoogleStandIn(tmp_path, {"RCLONE_GCS_ENDPOINT": endpoint, "RCLONE_GCS_ANONYMOUS": "true"})
    stand_in.name, stand_in.out = name, f"{'s3' if name == 'aws' else 'gs'}://lab/{uuid.uuid4().hex}"
    queries._shared.clear()  # the last test's stand-in had the same queue
    with stand_in:
        variables = stand_in.variables() | {
            "LAUNCHER_BACKEND": name,
            f"LAUNCHER_{name.upper()}_OUT_DIR": stand_in.out,
            "LAUNCHER_COPIER_IMAGE": COPIER_IMAGE,
            "https_proxy": stand_in.url,  # so that nothing an SDK might try gets further
        }
        if name == "gcp":
            variables["LAUNCHER_GCP_SERVICE_ACCOUNT_KEY_JSON"] = str(google_key(f"{stand_in.url}/token"))
        for variable, value in variables.items():
            monkeypatch.setenv(variable, value)
        for service in (AwsBatch, GoogleBatch):
            monkeypatch.setattr(service, "query_pauses", (0.2, 0.3))
        yield stand_in


@pytest.fixture
def signals():
    with signal_server() as server:
        yield server


class BatchJobs(RemoteJobs):
    def __init__(self, **flags):
        super().__init__(engine="embedded", **flags)

    def submit(self, command, docker=TASK_IMAGE, **options):
        return super().submit(command, docker=docker, **options)


def started(jobs, signals, name, **attributes):
    """A job whose command has written to stderr, and goes on until the signal `go`."""
    job = jobs.submit(f"echo begun >&2; {signals.send(name)}; {signals.until('go')}", name=name, **attributes)
    eventually(lambda: signals.counts[name])
    return job


def last_job_of(cloud, job):
    return next(each for each in reversed(cloud.jobs) if each.name == job.last.name)


class TestExecutor(RemoteExecutorSuite):
    @pytest.fixture
    def site(self, cloud, signals):
        self.cloud, self.signals = cloud, signals
        return cloud.name

    def owner(self, site, **flags):
        return BatchJobs(**flags)

    def stdout_of(self, job):
        return get(url_of(job, "stdout")).decode()

    def start_endless(self, jobs):
        job = jobs.wait(jobs.submit("sleep 300", name="endless"), "running")
        return job, lambda: last_job_of(self.cloud, job) not in self.cloud.running()

    def check_record(self, job, jobs):
        assert job.last.cpu_seconds is not None and job.last.peak_memory_mb is None
        if self.cloud.name == "gcp":
            eventually(lambda: not self.cloud.kept())
        else:  # the machine would keep its files for hours
            (disk,) = self.cloud.folder.glob("job-*/disk-0")
            assert os.listdir(disk) == [".launcher"]

    def run_with_a_lost_answer(self, site, monkeypatch, command):
        self.cloud.fail(self.cloud.submission, 429, 500, "lost")
        with self.owner(site) as jobs:
            job = jobs.run(command)
        assert len(self.cloud.jobs) == 1 and self.cloud.counts[self.cloud.submission] == 3
        return job

    def count_queries(self, site, monkeypatch):
        return lambda: self.cloud.counts[self.cloud.query] + self.cloud.counts["get"]


def test_each_failure_has_its_verdict_and_next_step(cloud, signals):
    with BatchJobs(max_reruns=0, file_error_wait=0) as jobs:
        expected = [
            (jobs.submit("true", name="image", docker="registry.test/missing:1"), Verdict.NO_ENVIRONMENT, "may pull"),
            (jobs.submit("true", name="large", cpu=500), Verdict.REFUSED, "cpu, memory"),
            (
                jobs.submit("true", name="input", inputs={"/launcher/inputs/a": f"{cloud.out}/absent"}),
                Verdict.COPY_FAILED,
                "still in the bucket",
            ),
        ]
        for mishap, verdict, advice in (
            ("memory", Verdict.OUT_OF_MEMORY, "Raise memory"),
            ("time", Verdict.TIMEOUT, "Raise time"),
            ("preemption", Verdict.PREEMPTED, "--spot"),
        ):
            job = started(jobs, signals, mishap, memory="100 MB", time="1m")
            last_job_of(cloud, job).suffer(mishap)
            expected.append((jobs.wait(job), verdict, advice))
            assert mishap == "preemption" or Path(job.task.work_dir, "stderr").read_text() == "begun\n"
        for job, _, _ in expected:
            jobs.wait(job)

        cloud.disk_size, inputs = 2**20, {"/launcher/inputs/a": put(f"{cloud.out}/large", bytes(2**21))}
        expected.append((jobs.run("true", name="disk", inputs=inputs), Verdict.DISK_FULL, "disk"))
        cloud.fail(cloud.submission, 403)
        expected.append((jobs.run("true", name="denied"), Verdict.NOT_PERMITTED, "batch"))
        if cloud.name == "aws":
            cloud.disk_size = None
            job = jobs.run("true", name="entry", docker=IMAGE_WITH_AN_ENTRY_POINT)
            expected.append((job, Verdict.NO_ENVIRONMENT, "ENTRYPOINT []"))
            cloud.identity = cloud.identity | {"AWS_SECRET_ACCESS_KEY": "wrong"}
            expected.append((jobs.run("true", name="bucket"), Verdict.NOT_PERMITTED, "s3:PutObject"))
    for job, verdict, advice in expected:
        assert (job.verdict, len(job.tries)) == (verdict, 1) and advice in job.problem.advice, job
    eventually(lambda: not cloud.running())


def test_spot_tries_use_up_no_rerun_and_the_request_has_what_the_task_asks_for(cloud, signals):
    attributes = {"cpu": 4, "memory": "3 GiB", "time": "90m", "gpu": "l4:2", "disks": "local-disk 50 SSD, /data 1 HDD"}
    attributes |= {"preemptible": 1, "zones": "europe-west4-a us-east1-b", "queueArn": OTHER_QUEUE, "noAddress": "true"}
    with BatchJobs(max_reruns=0, spot=5, gcp_compute_service_account="jobs@lab.test") as jobs:
        cloud.fail(cloud.submission, "lost")  # so it must be found in the task's own queue or region
        job = jobs.submit(f"stat -c %a /data; {signals.send('ran')}; {signals.until('go')}", **attributes)
        eventually(lambda: signals.counts["ran"])
        cloud.jobs[0].suffer("preemption")
        eventually(lambda: signals.counts["ran"] == 2)
        signals.raised.add("go")
        assert [each.verdict for each in jobs.wait(job).tries] == [Verdict.PREEMPTED, Verdict.EXITED]
    assert get(url_of(job, "stdout")) == b"777\n"
    first, second = cloud.jobs
    if cloud.name == "aws":
        assert amounts_of(first.containers["task"]) == {"VCPU": 3, "MEMORY": 3072, "GPU": 2}
        assert (first.request["jobQueue"], first.request["timeout"]) == (OTHER_QUEUE, {"attemptDurationSeconds": 5400})
        assert cloud.counts["register_job_definition"] == 1
        return
    task, allocation = first.request.task_groups[0].task_spec, first.request.allocation_policy
    machines = [each.request.allocation_policy.instances[0].policy for each in (first, second)]
    assert [each.provisioning_model.name for each in machines] == ["SPOT", "STANDARD"]
    assert [(each.type_, each.count) for each in machines[0].accelerators] == [("nvidia-l4", 2)]
    disks = [(each.new_disk.type_, each.new_disk.size_gb) for each in machines[0].disks]
    assert disks == [("pd-ssd", 50), ("pd-standard", 10)]
    assert (task.compute_resource.cpu_milli, task.runnables[1].timeout.total_seconds()) == (4000, 5400)
    assert "--memory=3072m" in task.runnables[1].container.options and task.compute_resource.memory_mib > 3072
    assert list(allocation.location.allowed_locations) == ["zones/europe-west4-a"]
    assert allocation.service_account.email == "jobs@lab.test"
    assert allocation.network.network_interfaces[0].no_external_ip_address


@only_aws
def test_an_abort_also_ends_the_second_job_of_a_repeated_submission(cloud):
    cloud.has_machines, cloud.lists_new_jobs, cloud.page_size = False, False, 1
    cloud.fail("submit_job", "lost")
    with BatchJobs() as jobs:
        job = jobs.wait(jobs.submit("true"), "queued")
        jobs._until(lambda: job.reason == "for AWS Batch to find a machine")
        jobs.dispatcher.stop()
        cloud.lists_new_jobs = True
        cloud.fail("terminate_job", 429)
        assert cancel_jobs([read_job(job.task.folder)], jobs.executor) is None
        assert [each.mishap for each in cloud.jobs] == ["cancel", "cancel"]


@only_gcp
def test_a_job_that_is_not_listed_is_not_taken_for_gone(cloud):
    cloud.has_machines, cloud.page_size = False, 1
    with BatchJobs() as jobs:
        three = [jobs.submit("true", name=name) for name in "abc"]

        def all_wait(reason):
            jobs._until(lambda: all(job.reason == reason for job in three))

        all_wait("for Google Batch to start a machine")
        assert not cloud.counts["get"]
        cloud.unreachable = True
        all_wait("for Google Batch to reach the job's region")
        cloud.lists_new_jobs, cloud.unreachable = False, False
        all_wait("for Google Batch to start a machine")
    assert [each.mishap for each in cloud.jobs] == ["cancel"] * 3 and jobs.refusal is None


WORKFLOW = """version 1.1
workflow w {
  input { File words }
  call shout { input: text = words }
  call count { input: text = shout.loud }
  output { Int letters = count.letters  File loud = shout.loud }
}
task shout {
  input { File text }
  command <<< tr a-z A-Z <'~{text}' >"it's loud.txt" >>>
  runtime { container: "IMAGE"  disks: "20 GiB"  preemptible: 1 }
  output { File loud = "it's loud.txt" }
}
task count {
  input { File text }
  command <<< wc -c <"~{text}" >>>
  runtime { container: "IMAGE" }
  output { Int letters = read_int(stdout()) }
}
"""


def test_a_whole_run_is_checked_first_then_reused_and_aborted_without_its_launcher(cloud, launcher):
    write("w.wdl", WORKFLOW.replace("IMAGE", TASK_IMAGE))
    command = ("run", "w.wdl", f"words={write('my words.txt', 'hello')}", "--json")
    cloud.fail("list_jobs" if cloud.name == "aws" else "list", 403)
    assert "Batch refuses" in launcher(*command, code=2).err

    run = launcher(*command)
    outputs = run.json["outputs"]
    assert "embedded, because the workflow is WDL 1.1" in run.err
    assert (outputs["w.letters"], get(outputs["w.loud"])) == (5, b"HELLO") and outputs["w.loud"].startswith(cloud.out)
    if cloud.name == "gcp":
        machine = cloud.jobs[0].request.allocation_policy.instances[0].policy
        assert (machine.provisioning_model.name, machine.disks[0].new_disk.size_gb) == ("SPOT", 20)
    assert launcher(*command).reused() == {"w.shout": [True], "w.count": [True]} and len(cloud.jobs) == 2

    cloud.has_machines = False
    lost = launcher.start(*command, "--force", "shout", "-s", "lost")
    eventually(lambda: len(cloud.jobs) == 3)
    lost.popen.kill(), lost.popen.wait()
    launcher("abort", "lost")
    assert cloud.jobs[2].mishap == "cancel"
