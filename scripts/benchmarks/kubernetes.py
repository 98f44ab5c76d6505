"""What launcher adds to Kubernetes's own time, and what passes through its host."""

import json
import os
import socket
import socketserver
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from benchmarks.harness import LAUNCHER, SCRIPTS, Bench, Figure, at_most
from caper_like.jobs.record import Job, Phase
from caper_like.jobs.remote.archive import archive_of
from caper_like.jobs.remote.folder import TryFolder
from caper_like.jobs.remote.kubernetes.manifest import job_for
from caper_like.jobs.remote.service import JobRequest
from caper_like.jobs.remote.steps import steps_for
from caper_like.jobs.resources import Resources
from caper_like.jobs.task import Remote, Task
from caper_like.settings import loading

_WIDTH = 100
_RELAY = """version 1.0
workflow relay {
  call make
  call count { input: file = make.file }
  output { String counted = count.counted  Float size = size(make.file) }
}
task make {
  command <<< head -c 1073741824 /dev/zero >big >>>
  output { File file = "big" }
}
task count {
  input { File file }
  command <<< wc -c <~{file} >>>
  output { String counted = read_string(stdout()) }
}
"""


def kubernetes(bench: Bench) -> Iterator[Figure]:
    with bench.lab("seaweedfs") as s3, bench.lab("kubernetes") as cluster:
        os.environ.update(s3)  # the bare Jobs' files are uploaded from this process
        kubectl = cluster["LAB_KUBECTL"]
        keys = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL")
        bench.time(
            kubectl, "create", "secret", "generic", "bucket", *(f"--from-literal={key}={s3[key]}" for key in keys)
        )
        env = {
            **s3,
            **cluster,
            "LAUNCHER_ENGINE": "embedded",
            "LAUNCHER_BACKEND": "kubernetes",
            "LAUNCHER_KUBERNETES_OUT_DIR": "s3://lab/out",
            "LAUNCHER_KUBERNETES_SECRET": "bucket",
            "LAUNCHER_COPIER_IMAGE": cluster["LAB_COPIER_IMAGE"],
            "LAUNCHER_DOCKER": cluster["LAB_KUBE_IMAGE"],
        }
        bare = _bare_jobs(bench, cluster)
        ours = bench.time(LAUNCHER, "run", SCRIPTS / "workflows/fan.wdl", f"width={_WIDTH}", env=env)
        assert json.loads(ours.out)["outputs"]["fan.squares"] == [n * n for n in range(_WIDTH)]
        yield Figure(
            f"Scatter of {_WIDTH} on Kubernetes",
            f"{ours.seconds:.0f} s; bare Jobs: {bare:.0f} s",
            "at most 1.5 times bare Jobs",
            ours.seconds <= 1.5 * bare,
        )
        yield Figure("launcher's own processor time for it", f"{ours.cpu_seconds:.1f} s")

        folder = bench.folder()
        (folder / "relay.wdl").write_text(_RELAY)
        with _counting_relay(s3["AWS_ENDPOINT_URL"]) as (url, sizes):
            timing = bench.time(LAUNCHER, "run", "relay.wdl", cwd=folder, env=env | {"AWS_ENDPOINT_URL": url})
        assert json.loads(timing.out)["outputs"] == {"relay.counted": str(2**30), "relay.size": 2**30}
        yield at_most(
            "All that the host gets from S3 while 1 GiB passes between two tasks", sum(sizes) / 1024, 64, "KiB"
        )


def _bare_jobs(bench: Bench, cluster: dict[str, str]) -> float:
    """The same pods, made by one `kubectl create`. Their scripts are in the bucket before the clock starts."""
    settings, folder, jobs = loading.restore({"kubernetes-secret": "bucket"}), bench.folder(), []
    for number in range(_WIDTH):
        name, location = f"bare-{number}", f"s3://lab/bare/{number}"
        (folder / "task.sh").write_text(f"echo $(( {number} * {number} )) >stdout 2>stderr\n")
        TryFolder(location, settings).put_job(archive_of(Remote(location, uploads=[]), folder / "task.sh"))
        job = Job(Task("", name, "", "", {}, ""), "kubernetes", Resources(), Phase.WAITING, 0)
        images, steps = (cluster["LAB_KUBE_IMAGE"], cluster["LAB_COPIER_IMAGE"]), steps_for(location, settings, True)
        jobs.append(job_for(JobRequest(name, "bare", *images, steps, Resources(), [], job), settings))
    (folder / "jobs.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": jobs}))

    def kubectl(*arguments: object) -> None:
        subprocess.run([cluster["LAB_KUBECTL"], *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)

    began = time.perf_counter()
    kubectl("create", "--validate=false", "-f", folder / "jobs.json")
    kubectl("wait", "jobs", "--all", "--for=condition=Complete", "--timeout=30m")
    seconds = time.perf_counter() - began
    kubectl("delete", "jobs", "--all", "--cascade=foreground")
    return seconds


@contextmanager
def _counting_relay(endpoint: str) -> Iterator[tuple[str, list[int]]]:
    """Another address of the server, and the size of each piece that it sends through there."""
    address, sizes = urlsplit(endpoint), []

    def pump(source: socket.socket, target: socket.socket, noted: list[int]) -> None:
        with suppress(OSError):
            while piece := source.recv(2**16):
                noted.append(len(piece))
                target.sendall(piece)
            target.shutdown(socket.SHUT_WR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection((address.hostname, address.port)) as server:
                threading.Thread(target=pump, args=(self.request, server, []), daemon=True).start()
                pump(server, self.request, sizes)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{relay.server_address[1]}", sizes
        relay.shutdown()


CASES = {"kubernetes": kubernetes}
