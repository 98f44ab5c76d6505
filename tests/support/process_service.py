"""A stand-in for a service: each job's three steps are local processes, with the real rclone and the lab's S3 server.

Its jobs are folders, so they outlive the launcher that submitted them. A task sees this machine's files, whatever its
image, and a private /launcher.
"""

import os
import signal
import subprocess
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from caper_like.base.errors import Problem
from caper_like.jobs import executors
from caper_like.jobs.record import Verdict
from caper_like.jobs.remote.service import Service, Status, Ticket
from tests.support.cli import REPOSITORY

_FOR_THE_COPIER = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    *("AWS_ENDPOINT_URL", "AWS_DEFAULT_REGION", "AWS_EC2_METADATA_DISABLED"),
)
MISSING_IMAGE = "localhost/lab/missing:1"
_SUPPORT = Path(__file__).parent


class ProcessService(Service):
    title = "the process stand-in"
    query_pauses = (0.1, 0.3)
    submissions_per_second = 1000.0

    def __init__(self, settings=None):
        super().__init__(settings)
        self.folder = Path(os.environ["PROCESS_SERVICE_FOLDER"])

    def submit(self, request):
        job = self.folder / request.name
        if job.exists():
            return request.name
        job.mkdir()
        (job / "image").write_text(request.image)
        if request.image == MISSING_IMAGE:
            (job / "verdict").write_text(Verdict.NO_ENVIRONMENT)
            return request.name
        keys = [f"{name}={os.environ[name]}" for name in _FOR_THE_COPIER if name in os.environ]
        for name, command in request.steps._asdict().items():
            words = ["/usr/bin/env", "-i", "PATH=/usr/bin:/bin", *(keys if name != "task" else ()), *command]
            (job / name).write_text("".join(f"{word}\0" for word in words))
        # The shell leaves at once, so the job is nobody's child.
        script = ["bash", _SUPPORT / "process_job.sh", os.environ["LAB_COPIER_ROOTFS"]]
        detached = 'setsid "$@" </dev/null >log 2>&1 & echo $! >pid'
        subprocess.run(["sh", "-c", detached, "sh", *script], cwd=job, check=True)
        return request.name

    def find(self, ticket):
        return ticket.name if (self.folder / ticket.name).exists() else None

    def statuses(self, tickets):
        return {each.name: self._status(self.folder / each.name) for each in tickets if self.find(each)}

    def _status(self, job):
        if (job / "verdict").exists():
            verdict = Verdict((job / "verdict").read_text())
            if verdict is Verdict.NO_ENVIRONMENT:
                problem = Problem(f"The image {MISSING_IMAGE} cannot be pulled.", "Check its name.")
                return Status("stuck", "no such image", verdict, problem)
            return Status("ended", "ended by the stand-in", verdict)
        if not (job / "ended").exists():
            return Status("running", host="stand-in")
        if not (job / "failed").exists():
            return Status("ended", host="stand-in")
        step, code = (job / "failed").read_text().split()
        return Status("ended", (job / f"{step}.log").read_text().strip(), exit_code=int(code), host="stand-in")

    def cancel(self, ticket):
        self.end(ticket.name, Verdict.CANCELLED)

    # For tests.

    def names(self):
        """Of every job that was ever submitted."""
        return sorted(job.name for job in self.folder.iterdir())

    def images(self):
        return {(job / "image").read_text() for job in self.folder.iterdir()}

    def running(self):
        return [name for name in self.names() if self._status(self.folder / name).state == "running"]

    def end(self, name, verdict):
        """As the service itself would, for instance with PREEMPTED or OUT_OF_MEMORY."""
        job = self.folder / name
        if not job.exists() or (job / "ended").exists():
            return
        with suppress(FileNotFoundError, ValueError, psutil.Error, ProcessLookupError):
            pid = int((job / "pid").read_text())
            if Path(psutil.Process(pid).cwd()) == job:
                os.killpg(pid, signal.SIGKILL)
        (job / "verdict.new").write_text(verdict)
        (job / "verdict.new").rename(job / "verdict")


@contextmanager
def process_service(lab, monkeypatch, folder):
    """Makes it the service of the backend `kubernetes`, here and in every launcher that the test starts."""
    lab("seaweedfs", "rclone")
    folder.mkdir()
    variables = {
        "PROCESS_SERVICE_FOLDER": str(folder),
        "PYTHONPATH": f"{_SUPPORT / 'process_site'}:{REPOSITORY}",
        "LAUNCHER_BACKEND": "kubernetes",
        "LAUNCHER_KUBERNETES_OUT_DIR": f"s3://lab/{uuid.uuid4().hex}",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(executors, "_service_for", ProcessService)
    service = ProcessService()
    try:
        yield service
    finally:
        for name in service.running():
            service.cancel(Ticket(name, "", name))
