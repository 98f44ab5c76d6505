"""The remote executor on a real Kubernetes and a real S3 server, as a user who has only the manual's role."""

import copy
import hashlib
import io
import json
import os
from pathlib import Path

import pytest
import yaml

from caper_like.jobs.cancel import cancel_jobs
from caper_like.jobs.record import Phase, Verdict, read_job
from caper_like.jobs.remote.kubernetes import api, manifest, states
from caper_like.jobs.remote.kubernetes.service import Kubernetes
from caper_like.jobs.remote.record import results_of, url_of
from caper_like.jobs.remote.service import NoAnswer
from caper_like.storage.choosing import storage_for
from tests.support.cli import eventually, write
from tests.support.inside import settings_with
from tests.support.remote import RemoteExecutorSuite, RemoteJobs, as_a_user, content_of, relay_to, signal_server

MISSING_IMAGE = "localhost/lab/missing:1"


@pytest.fixture
def namespace(kubernetes, seaweedfs, monkeypatch):
    """Tasks reserve only a little of a core, so that tests which share the node never wait for each other."""
    real = manifest._requirements

    def lighter(request):
        requirements = real(request)
        if request.resources.cpu <= 2:
            requirements["requests"]["cpu"] = "10m"
        return requirements

    monkeypatch.setattr(manifest, "_requirements", lighter)
    return as_a_user(kubernetes, seaweedfs, monkeypatch)


@pytest.fixture
def signals():
    with signal_server() as server:
        yield server


class TestExecutor(RemoteExecutorSuite):
    @pytest.fixture
    def site(self, namespace, signals):
        self.namespace, self.signals = namespace, signals
        return "kubernetes"

    def owner(self, site, **flags):
        return RemoteJobs(**flags)

    def stdout_of(self, job):
        return content_of(url_of(job, "stdout")).decode()

    def start_endless(self, jobs):
        job = jobs.wait(jobs.submit("sleep 300", name="endless"), "running")
        return job, lambda: not self.namespace.objects("jobs,pods", "-l", f"launcher/job={job.last.name}")

    def check_record(self, job, jobs):
        assert job.last.host == "127.0.0.1" and job.last.cpu_seconds is not None
        eventually(lambda: not self.namespace.objects("jobs,pods"))

    def run_with_a_lost_answer(self, site, monkeypatch, command):
        """The answer is lost, and the job has ended and been forgotten before anyone asks again."""
        real, submitted = Kubernetes.submit, []

        def submit(service, request):
            submitted.append(real(service, request))
            if len(submitted) > 1:
                return submitted[-1]
            self.namespace.kubectl("wait", f"job/{request.name}", "--for=condition=Complete", "--timeout=170s")
            self.namespace.kubectl("delete", "job", request.name, "--cascade=foreground")
            raise NoAnswer("the connection broke")

        monkeypatch.setattr(Kubernetes, "submit", submit)
        with self.owner(site) as jobs:
            job = jobs.run(command)
        assert len(submitted) == 2 and jobs.heard.notes == ["Kubernetes answers again."]
        return job

    def test_many_jobs_cost_one_query_at_most(self, site, monkeypatch):
        """A page at a time."""
        monkeypatch.setattr(api, "_PAGE_SIZE", 2)
        real, asked = api.ApiServer.ask, []

        def ask(server, method, path, *arguments, **query):
            asked.append((path.rpartition("/")[2], "continue" in query))
            return real(server, method, path, *arguments, **query)

        with self.owner(site) as jobs:
            running = [jobs.submit("sleep 300", name=f"t{n}") for n in range(3)]
            for job in running:
                jobs.wait(job, "running")
            monkeypatch.setattr(api.ApiServer, "ask", ask)
            eventually(lambda: len(asked) > 4)
            jobs.dispatcher.stop()
            first = asked.index(("pods", False))
            assert asked[first : first + 4] == [("pods", False), ("pods", True)] * 2
            assert {job.phase for job in running} == {Phase.RUNNING}
        assert jobs.refusal is None and not self.namespace.objects("jobs,pods")


def test_files_with_odd_names_come_and_go_and_the_task_gets_no_keys(namespace, seaweedfs):
    names = ["a b", 'it\'s "x"', "$(HOME) $$", "é [1]*", "#;", "line\nbreak", "-rf"]
    storage = storage_for(seaweedfs, settings_with())
    for name in names:
        storage.write(f"{seaweedfs}/given/{name}", io.BytesIO(name.encode()))
    inputs = {f"/launcher/inputs/0/{name}": f"{seaweedfs}/given/{name}" for name in names} | {
        "/launcher/inputs/1/whole/": f"{seaweedfs}/given/",
        "/launcher/inputs/2/empty/": "",
        "/launcher/inputs/3/small": str(write("small", "travels")),
    }
    command = """
        set -e
        cp /launcher/inputs/0/* .; cp -r /launcher/inputs/1/whole /launcher/inputs/2/empty .
        mkdir whole/void; ln -s /launcher/inputs/3/small link.txt; ln -s /etc/lab-image image.txt
        ln -s /proc/1/environ environ; echo >unwanted; echo >/mnt/extra/file
        env; ls /var/run/secrets || true
    """
    uploads = [*names, "whole", "empty/", "*.txt", "environ", "optional"]
    with RemoteJobs() as jobs:
        job = jobs.run(command, inputs=inputs, uploads=uploads, disks="local-disk 1 SSD, /mnt/extra 1 GiB")
        assert job.has_succeeded, job.last.detail
        results = results_of(job)
        expected = {f"{folder}{name}": name.encode() for name in names for folder in ("", "whole/")}
        expected |= {"link.txt": b"travels", "image.txt": b"lab\n"}
        assert set(results.files) == {*expected, "environ", "stdout", "stderr"}
        assert results.folders == ["empty", "whole", "whole/void"]
        for name, content in expected.items():
            assert content_of(url_of(job, name)) == content
            assert (results.files[name].size, results.files[name].md5) == (
                len(content),
                hashlib.md5(content).hexdigest(),
            )
        seen = content_of(url_of(job, "stdout")) + content_of(url_of(job, "environ"))
        assert b"PATH=" in seen and b"AWS_" not in seen and b"kubernetes.io" not in seen


def test_each_failure_has_its_verdict_and_a_next_step(namespace, seaweedfs):
    hog = "x=$(head -c 200000000 /dev/zero | tr '\\0' a)"
    with RemoteJobs(kubernetes_start_wait="3s", max_reruns=0) as jobs:
        cases = {
            "image": jobs.submit("true", "image", docker=MISSING_IMAGE),
            "no_bash": jobs.submit("true", "no_bash", docker=jobs.settings.copier_image),
            "cores": jobs.submit("true", "cores", cpu=4096),
            "gpu": jobs.submit("true", "gpu", gpu="a100:1"),
            "memory": jobs.submit(f"echo before; ({hog}); true", "memory", memory="30 MB"),
            "disk": jobs.submit("head -c 9000000 /dev/zero >big; sleep 300", "disk", disks="2 MiB"),
            "time": jobs.submit("echo begun; sleep 300", "time", time_minutes=7),
            "input": jobs.submit("true", "input", inputs={"/launcher/inputs/0/a": f"{seaweedfs}/absent"}),
            "deleted": jobs.submit("sleep 300", "deleted"),
        }
        pod = namespace.pod_of(jobs.wait(cases["time"], "running"))
        assert pod["spec"]["activeDeadlineSeconds"] == 420
        namespace.kubectl("patch", "pod", pod["metadata"]["name"], "-p", '{"spec": {"activeDeadlineSeconds": 1}}')
        namespace.kubectl("delete", "job", jobs.wait(cases["deleted"], "running").last.job_id, "--wait=false")
        ended = {name: read_job(jobs.wait(job).task.folder) for name, job in cases.items()}
        eventually(lambda: not namespace.objects("jobs,pods"))

    assert {name: job.verdict for name, job in ended.items()} == {
        "image": Verdict.NO_ENVIRONMENT,
        "no_bash": Verdict.NO_ENVIRONMENT,
        "cores": Verdict.REFUSED,
        "gpu": Verdict.REFUSED,
        "memory": Verdict.OUT_OF_MEMORY,
        "disk": Verdict.DISK_FULL,
        "time": Verdict.TIMEOUT,
        "input": Verdict.COPY_FAILED,
        "deleted": Verdict.CANCELLED,
    }
    for name, message, advice in [
        ("image", MISSING_IMAGE, "name and tag"),
        ("no_bash", '"bash"', "has bash"),
        ("cores", "Insufficient cpu", "--override"),
        ("gpu", "No node fits", "--override"),
        ("disk", "exceeds the limit", "Raise disks"),
        ("input", f"{seaweedfs}/absent does not exist", "still in the bucket"),
    ]:
        assert message in ended[name].problem.message and advice in ended[name].problem.advice, ended[name]
    assert Path(ended["memory"].task.work_dir, "stdout").read_text() == "before\n"
    assert Path(ended["time"].task.work_dir, "stdout").read_text() == "begun\n"


def test_a_task_whose_pod_is_taken_away_runs_again(namespace, signals):
    with RemoteJobs() as jobs:
        evicted, deleted = (jobs.submit(signals.until("go"), name) for name in ("evicted", "deleted"))
        pod = namespace.pod_of(jobs.wait(evicted, "running"))["metadata"]["name"]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        path = f"/api/v1/namespaces/{namespace.name}/pods/{pod}/eviction"
        namespace.kubectl("create", "--raw", path, "-f", "-", stdin=json.dumps(eviction))
        namespace.kubectl("delete", "pod", namespace.pod_of(jobs.wait(deleted, "running"))["metadata"]["name"])
        eventually(lambda: len(evicted.tries) == len(deleted.tries) == 2)
        signals.raised.add("go")
        assert [each.verdict for each in jobs.wait(evicted).tries] == [Verdict.PREEMPTED, Verdict.EXITED]
        assert [each.verdict for each in jobs.wait(deleted).tries] == [Verdict.NODE_FAILURE, Verdict.EXITED]
        assert evicted.has_succeeded and evicted.last.location == f"{evicted.task.remote.folder}/try-2"


def test_a_copy_that_fails_is_named_and_an_upload_outlasts_an_outage(namespace, signals, monkeypatch):
    monkeypatch.setattr(manifest, "_SIDECAR", copy.deepcopy(manifest._SIDECAR))
    manifest._SIDECAR["readinessProbe"] |= {"initialDelaySeconds": 0, "periodSeconds": 1}
    monkeypatch.setattr(states, "PROBE_SECONDS", 0)
    with relay_to(os.environ["AWS_ENDPOINT_URL"]) as relay:
        secret = namespace.secret("relayed", os.environ["AWS_SECRET_ACCESS_KEY"])
        secret["stringData"]["AWS_ENDPOINT_URL"] = relay.url
        namespace.create(secret)
        flags = {"kubernetes_secret": "relayed", "max_reruns": 0}
        with RemoteJobs(**flags) as patient, RemoteJobs(**flags, file_error_wait="0s") as hasty:
            finished = patient.wait(patient.submit(signals.until("go"), "finished"), "running")
            eventually(lambda: namespace.pod_of(finished)["status"]["initContainerStatuses"][1]["ready"])
            eventually(lambda: not finished.reason)
            relay.is_broken = True
            signals.raised.add("go")
            failed = hasty.run("true", name="failed")
            assert failed.verdict is Verdict.COPY_FAILED and "reach the bucket" in failed.problem.advice
            assert failed.problem.message.startswith("fetch: ") and relay.url in failed.problem.message
            eventually(lambda: "upload keeps failing" in finished.reason)
            relay.is_broken = False
            assert patient.wait(finished).has_succeeded and len(finished.tries) == 1


def test_a_missing_permission_is_named(namespace, monkeypatch):
    assert Kubernetes(settings_with()).check() == []
    namespace.create(
        namespace.secret("wrong", "not-the-key"),
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "guest"}},
    )
    with RemoteJobs(kubernetes_secret="wrong") as denied, RemoteJobs(kubernetes_secret="absent") as keyless:
        first, second = denied.submit("true", "denied"), keyless.submit("true", "keyless")
        assert denied.wait(first).verdict is Verdict.NOT_PERMITTED and "kubernetes-secret" in first.problem.advice
        assert keyless.wait(second).problem.message.endswith('secret "absent" not found.')

    # This time launcher signs in as it would inside a pod.
    cluster = yaml.safe_load(namespace.kubectl("config", "view", "--raw"))["clusters"][0]["cluster"]
    token = write("token", namespace.kubectl("create", "token", "guest").strip())
    monkeypatch.setattr("kubernetes.config.incluster_config.SERVICE_TOKEN_FILENAME", str(token))
    monkeypatch.setattr("kubernetes.config.incluster_config.SERVICE_CERT_FILENAME", cluster["certificate-authority"])
    monkeypatch.setattr(api, "_NAMESPACE_FILE", write("namespace", namespace.name))
    monkeypatch.setenv("KUBECONFIG", "absent")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", cluster["server"].rpartition(":")[2])
    (problem,) = Kubernetes(settings_with()).check()
    assert problem.message.endswith("you may not create jobs, list jobs, delete jobs, list pods, list events.")
    with RemoteJobs() as jobs:
        job = jobs.run("true")
    assert job.verdict is Verdict.NOT_PERMITTED and "docs/kubernetes.md" in job.problem.advice


def test_a_job_waits_for_the_quota_and_a_pause_takes_it_back(namespace, signals):
    namespace.kubectl("create", "quota", "small", "--hard=requests.memory=500Mi")
    eventually(lambda: namespace.objects("quota")[0]["status"].get("used"))
    with RemoteJobs() as jobs:
        first = jobs.wait(jobs.submit(signals.until("go"), "first", memory="300 MiB"), "running")
        second = jobs.submit(f"{signals.send('ran')} || true", "second", memory="300 MiB")
        too_large = jobs.run("true", name="too_large", memory="600 MiB")
        assert "more than the namespace's quota" in too_large.problem.message
        eventually(lambda: second.reason.startswith("for room in the namespace's quota"))

        jobs.dispatcher.pause(True)
        eventually(lambda: second.reason == "for the run to be resumed")
        signals.raised.add("go")
        assert jobs.wait(first).has_succeeded
        eventually(lambda: not namespace.objects("jobs,pods"))
        assert not signals.counts["ran"]
        jobs.dispatcher.pause(False)
        assert jobs.wait(second).has_succeeded and signals.counts["ran"] == 1


def test_an_abort_keeps_a_success_that_nobody_saw_and_trusts_no_other_namespace(namespace, signals):
    with RemoteJobs() as jobs:
        job = jobs.wait(jobs.submit(signals.until("go")), "running")
        jobs.dispatcher.stop()
        signals.raised.add("go")
        namespace.kubectl("wait", f"job/{job.last.job_id}", "--for=condition=Complete", "--timeout=170s")
        refusal = cancel_jobs([job], RemoteJobs(kubernetes_namespace="default").executor)
        assert f"they are in the namespace {namespace.name}" in refusal.message and job.phase is Phase.RUNNING
    assert job.has_succeeded and "stdout" in results_of(job).files
