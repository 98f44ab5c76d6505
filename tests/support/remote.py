"""Remote tasks made by hand, and the lab's Kubernetes as a user with the manual's role sees it."""

import json
import os
import re
import socket
import socketserver
import subprocess
import threading
import uuid
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from caper_like.jobs.task import CallId, Remote, Task
from caper_like.settings.backends import bucket_folders
from caper_like.storage.choosing import storage_for
from tests.support.cli import REPOSITORY, write
from tests.support.executor_suite import ExecutorSuite
from tests.support.inside import Jobs, settings_with


class RemoteJobs(Jobs):
    def __init__(self, **flags):
        super().__init__(**flags)
        self.run_id = uuid.uuid4().hex

    def submit(self, command, name="t", inputs=None, uploads=(), **attributes):
        folder = Path(f"call-{name}").absolute()
        work = folder / "execution"
        work.mkdir(parents=True, exist_ok=True)
        attributes = {key: str(value) for key, value in attributes.items()}
        if "docker" not in attributes:
            attributes["docker"] = os.environ["LAB_KUBE_IMAGE"]
        url = f"{bucket_folders(self.settings).outputs}/call-{name}"
        remote = Remote(url, inputs or {}, None if uploads is None else list(uploads), self.run_id)
        task = Task(str(folder), name, str(work), f"{work}/rc.tmp", attributes, str(Path.cwd()))
        task.call, task.remote = CallId(name), remote
        write(task.script, f"(\n{command}\n) >stdout 2>stderr\n")
        self.dispatcher.run(task)
        return self._until(lambda: self.dispatcher.jobs.get(task.folder))


def content_of(url):
    storage = storage_for(url, settings_with())
    with storage.open(url, 0, storage.stat(url)) as body:
        return b"".join(body.chunks)


class Namespace:
    """`kubectl` acts as the administrator."""

    def __init__(self, name):
        self.name = name

    def kubectl(self, *arguments, stdin=None):
        command = [os.environ["LAB_KUBECTL"], "-n", self.name, *arguments]
        return subprocess.run(command, input=stdin, text=True, stdout=subprocess.PIPE, check=True).stdout

    def objects(self, kinds, *arguments):
        return json.loads(self.kubectl("get", kinds, "-o", "json", *arguments))["items"]

    def pod_of(self, job):
        (pod,) = self.objects("pods", "-l", f"job-name={job.last.job_id}")
        return pod

    def create(self, *objects):
        self.kubectl("create", "-f", "-", stdin=yaml.safe_dump_all(objects))

    def secret(self, name, key):
        keys = {"AWS_ACCESS_KEY_ID": os.environ["AWS_ACCESS_KEY_ID"], "AWS_SECRET_ACCESS_KEY": key}
        return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": keys}

    def kubeconfig_of(self, account):
        config = yaml.safe_load(self.kubectl("config", "view", "--raw"))
        config["users"][0]["user"] = {"token": self.kubectl("create", "token", account).strip()}
        config["contexts"][0]["context"]["namespace"] = self.name
        return str(write(Path.home() / f"{account}.kubeconfig", yaml.safe_dump(config)))


def as_a_user(name, out_dir, monkeypatch):
    """Sets up the namespace as the manual says, and makes it launcher's backend."""
    namespace = Namespace(name)
    manual = (REPOSITORY / "docs/kubernetes.md").read_text()
    role = yaml.safe_load(re.search(r"```yaml\n(.*?kind: Role\n.*?)```", manual, re.DOTALL)[1])
    binding = {
        "apiVersion": role["apiVersion"],
        "kind": "RoleBinding",
        "metadata": {"name": "launcher"},
        "roleRef": {"kind": "Role", "name": role["metadata"]["name"]},
        "subjects": [{"kind": "ServiceAccount", "name": "user"}],
    }
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "user"}}
    namespace.create(role, account, binding, namespace.secret("bucket", os.environ["AWS_SECRET_ACCESS_KEY"]))
    variables = {
        "KUBECONFIG": namespace.kubeconfig_of("user"),
        "LAUNCHER_BACKEND": "kubernetes",
        "LAUNCHER_KUBERNETES_OUT_DIR": out_dir,
        "LAUNCHER_KUBERNETES_SECRET": "bucket",
        "LAUNCHER_COPIER_IMAGE": os.environ["LAB_COPIER_IMAGE"],
    }
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    return namespace


class Signals:
    """How a test and its pods, which share this machine's network, tell each other things."""

    def __init__(self):
        self.counts, self.raised, self.url = Counter(), set(), ""

    def send(self, name):
        """A command. It fails unless the test has raised that name."""
        return f"wget -q -O /dev/null {self.url}/{name} 2>/dev/null"

    def until(self, name):
        return f"until {self.send(name)}; do sleep 0.3; done"


@contextmanager
def signal_server():
    signals = Signals()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            signals.counts[self.path[1:]] += 1
            self.send_response(200 if self.path[1:] in signals.raised else 404)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        signals.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield signals
        server.shutdown()


class RemoteExecutorSuite(ExecutorSuite):
    """Its tasks are reached through `signals`, which the fixture `site` sets."""

    def until_released(self):
        return self.signals.until("go")

    def release(self):
        self.signals.raised.add("go")

    def counted(self):
        return f"{self.signals.send('ran')} || true"

    def count(self):
        return self.signals.counts["ran"]


class _Relayed(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.target) as upstream:
            threading.Thread(target=self._pump, args=(self.request, upstream), daemon=True).start()
            self._pump(upstream, self.request)

    def _pump(self, source, target):
        with suppress(OSError):
            while (piece := source.recv(2**16)) and not self.server.is_broken:
                target.sendall(piece)
            target.shutdown(socket.SHUT_RDWR)


@contextmanager
def relay_to(url):
    """Another address of a server that tests share. While `is_broken` is set, it drops every connection."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Relayed) as relay:
        relay.target, relay.url = ("127.0.0.1", urlsplit(url).port), f"http://127.0.0.1:{relay.server_address[1]}"
        relay.daemon_threads, relay.is_broken = True, False
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield relay
        relay.shutdown()
