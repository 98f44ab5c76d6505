"""The clients of a server. These tests leave it as they found it, so they share one."""

import os
import stat
import uuid
from pathlib import Path

import pytest
import requests

from caper_like import api
from tests.support.cli import Launcher, is_gone, one_task, write
from tests.support.server import start_server, submit, token

API = "/api/workflows/v1"
BACKEND_FILE = """akka.http.server.request-timeout = 20 millis
# A provider that no workflow can start on: it demands memory.
backend.providers.Mine { actor-factory = "cromwell.backend.impl.sfs.config.ConfigBackendLifecycleActorFactory"
  config { run-in-background = true, runtime-attributes = "Int? memory_mb", submit = "true" } }"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Launcher() as program:
        yield {"folder": tmp_path_factory.mktemp("server"), "launcher": program}


@pytest.fixture
def server(shared, monkeypatch):
    folder = shared["folder"]
    monkeypatch.setenv("LAUNCHER_HOME", str(folder / "home"))
    if "server" not in shared:
        flags = ("--out-dir", folder / "out", "--backend-file", write(folder / "own.conf", BACKEND_FILE))
        shared["server"] = start_server(shared["launcher"], *flags)
    return shared["server"]


def port_of(jvm):
    (listening,) = [each.laddr for each in jvm.net_connections() if each.status == "LISTEN"]
    assert listening.ip.endswith("127.0.0.1")
    return listening.port


def test_nobody_else_gets_in(server):
    assert stat.S_IMODE(Path(os.environ["LAUNCHER_HOME"], "token").stat().st_mode) == 0o600
    for path in ("/engine/v1/version", f"{API}/query", "/", "/static/page.css", "/nothing"):
        assert [requests.get(server.url + path, auth=login).status_code for login in (None, ("me", "wrong"))] == [
            401,
            401,
        ]
    assert requests.post(server.url + API, files={"workflowSource": "x"}).status_code == 401
    bearer = {"Authorization": f"Bearer {token()}"}
    assert requests.get(f"{server.url}/engine/v1/version", headers=bearer).json() == {"cromwell": "89"}
    backends = requests.get(f"{server.url}{API}/backends", auth=("any", token())).json()
    assert sorted(backends["supportedBackends"]) == ["Local", "Mine", "lsf", "pbs", "sge", "slurm"]

    # None of these may cost a connection to Cromwell.
    jvm = server.jvm()
    for method, path, body, status in (
        ("GET", f"{API}/%7B%22bad/outputs?a=%zz", None, 400),
        ("GET", "/api/nothing", None, 404),
        ("POST", "/api/ga4gh/wes/v1/runs", b"x", 404),
        ("POST", f"{API}/query", b"{not json" * 50_000, 400),
        ("POST", f"{API}/query", bytes(2 * 2**20), 413),
        ("PATCH", f"{API}/{uuid.uuid4()}/labels", b"{}", 404),
    ):
        assert requests.request(method, server.url + path, data=body, headers=bearer).status_code == status, path
    slow = {"workflowSource": one_task("true").read_text()}  # the first WDL takes Cromwell far longer than its limit
    assert requests.post(f"{server.url}/api/womtool/v1/describe", files=slow, headers=bearer).json()["valid"]
    with pytest.raises((requests.Timeout, requests.ConnectionError)):
        requests.get(f"http://127.0.0.1:{port_of(jvm)}/engine/v1/version", timeout=3)
    assert not is_gone(jvm.pid) and "Restarting" not in server.err


def test_cromwells_own_clients_work_through_the_gateway(server, launcher):
    url = server.url + API
    write(Path.home() / ".netrc", f"machine 127.0.0.1 login me password {token()}")
    workflow_id = str(uuid.uuid4())
    form = {
        "workflowSource": one_task("echo ~{n}", inputs="Int n").read_text(),
        "workflowInputs": '{"w.t.n": 1}',
        "workflowInputs_2": '{"w.t.n": 2}',
        "labels": '{"caper-str-label": "theirs"}',
        "workflowOnHold": "true",
        "requestedWorkflowId": workflow_id,
    }
    assert requests.post(url, files=form).json() == {"id": workflow_id, "status": "On Hold"}
    assert "already in use" in requests.post(url, files=form).json()["message"]
    assert "is missing" in requests.post(url, files={"workflowSource": form["workflowSource"]}).json()["message"]
    assert requests.get(f"{url}/{workflow_id}/status").json()["status"] == "On Hold"
    assert requests.post(f"{url}/{workflow_id}/releaseHold").ok
    assert launcher("watch", "theirs").json["outputs"] == {"w.t.out": "2"}
    assert requests.get(f"{url}/{workflow_id}/metadata").json()["outputs"] == {"w.t.out": "2"}
    batch = requests.post(
        f"{url}/batch", files={**form, "workflowInputs": '[{"w.t.n": 5}, {"w.t.n": 6}]', "requestedWorkflowId": ""}
    ).json()
    assert [requests.post(f"{url}/{each['id']}/abort").json()["status"] for each in batch] == ["Aborted"] * 2


def test_one_runs_stall_is_not_the_others(server, launcher):
    stalled, healthy = submit(launcher, one_task("echo a"), "-b", "Mine"), submit(launcher, "w.wdl")
    assert "NOT FOUND" in launcher("watch", stalled, code=1).err
    assert launcher("watch", healthy).json["status"] == "Succeeded"


def test_submit_and_wait_from_python(server):
    submitted = api.submit(one_task("echo ~{n}", inputs="Int n"), {"t.n": 3})
    assert (submitted.status, submitted.wait().outputs) == ("Submitted", {"w.t.out": "3"})
