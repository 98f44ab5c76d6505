import json
import os
import signal
import socket
import stat
import subprocess
import uuid
from itertools import pairwise
from pathlib import Path

import psutil
import pytest
import requests

from tests.support.cli import EXAMPLES, eventually, is_gone, one_task, write
from tests.support.counted import ONCE_EACH, counted, ran, until_slow_runs
from tests.support.server import start_server, submit, token

API = "/api/workflows/v1"


def port_of(jvm):
    (listening,) = [each.laddr for each in jvm.net_connections() if each.status == "LISTEN"]
    assert listening.ip.endswith("127.0.0.1")
    return listening.port


def test_submitting_holding_and_listing(launcher, work):
    server = start_server(launcher, "--out-dir", "my out")
    one_task("echo ~{n}; exit $((~{n} == 3))", inputs="Int n")
    for n in (1, 2):
        write(f"s{n}.json", {"t.n": n})
    assert "bad.json:1" in launcher("submit", "w.wdl", "--each", "s1.json", write("bad.json", {"t.n": "x"}), code=2).err
    assert launcher.statuses() == []

    each = submit(launcher, "w.wdl", "--each", "s1.json", "s2.json").split()
    held = submit(launcher, "w.wdl", "t.n=3", "--hold", "-s", "held", "-l", write("labels.json", {"project": "x"}))
    example = submit(
        launcher, EXAMPLES / "read_stats.wdl", "-i", EXAMPLES / "inputs.json", "--max-concurrent-tasks", "1"
    )
    assert sorted(result["outputs"]["w.t.out"] for result in launcher("watch", *each).json) == ["1", "2"]
    result = launcher("watch", example).json
    assert result["outputs"]["read_stats.total_reads"] == 480 and result["metadata"].startswith(
        f"{work}/my out/read_stats/"
    )
    tries = [json.loads(path.read_text())["tries"][0] for path in Path("my out/read_stats").rglob("job.json")]
    spans = sorted((each["started"], each["ended"]) for each in tries)
    assert len(spans) == 9 and all(earlier[1] <= later[0] for earlier, later in pairwise(spans))

    def listed(*flags):
        return launcher("list", "-f", "str_label,name", *flags).out.splitlines()[1:]

    assert listed("--status", "on hold") == listed("--label", "project=x") == ["held\tw"]
    assert listed("--label", "s?", "--name", "w") == ["s2\tw", "s1\tw"]
    assert listed(example, "--show-subworkflow").count("None\tsample_qc") == 3
    launcher("unhold", "held")
    assert "exit code 1" in launcher("watch", held, code=1).err
    assert launcher("rerun", "held", "t.n=4").json["outputs"] == {"w.t.out": "4"}

    server.popen.terminate(), server.wait()
    assert launcher("metadata", example).json["status"] == "Succeeded"
    assert launcher("troubleshoot", held, "--json").json["problems"][0]["calls"] == ["w.t"]
    assert "was stopped" in launcher("submit", "w.wdl", "t.n=1", code=3).err


@pytest.mark.parametrize("blow", ["sigterm", "kill-9", "engine", "frozen"])
def test_a_restart_reattaches_and_each_task_runs_once(launcher, blow):
    server = start_server(launcher)
    run = submit(launcher, counted())
    until_slow_runs()
    jvm = server.jvm()
    if blow == "engine":
        jvm.kill()
        server.until_it_says("Restarting it")
    elif blow == "frozen":
        server.popen.suspend()
        Path(".launcher/server/lease.lock").unlink()  # as its successor would after half a minute
        start_server(launcher)
        assert is_gone(jvm.pid)
        server.popen.resume()
        assert "Another process has taken over" in server.wait(3).err and launcher.statuses() == ["Running"]
    else:
        server.popen.send_signal(signal.SIGTERM if blow == "sigterm" else signal.SIGKILL)
        server.popen.wait(60)
        eventually(lambda: is_gone(jvm.pid))
        assert launcher.statuses() == ["Paused" if blow == "sigterm" else "Lost"]
        assert ("was stopped" if blow == "sigterm" else "is dead") in launcher("submit", "w.wdl", code=3).err
        start_server(launcher)
    write("go", "")
    watched = launcher("watch", run)
    assert (watched.json["outputs"], ran()) == ({"w.done": "last"}, ONCE_EACH)
    assert (
        watched.metadata()["calls"]["w.sub"][0]["subWorkflowMetadata"]["calls"]["sub.slow"][0]["executionStatus"]
        == "Done"
    )


def test_an_engine_that_is_killed_while_it_starts_is_started_again(launcher):
    server = launcher.start("server", "--port", "0")
    eventually(lambda: Path(".launcher/server/cromwell.log").exists())
    server.jvm().kill()
    server.until_it_says("Restarting it").until_it_says("Ready at")


def test_aborting_with_the_server_up_down_and_on_exit(launcher):
    def start_one(tag):
        write("counter", "")
        run = submit(launcher, counted(), f"tag={tag}")
        until_slow_runs()
        eventually(lambda: "w.sub.slow: running since" in launcher("troubleshoot", run).out)
        return int(launcher("inspect", run, "slow", "--json").json["attempts"][0]["usage"]["job_id"])

    server = start_server(launcher)
    pid = start_one("a")
    launcher("abort", "last")
    assert is_gone(pid)
    pid = start_one("b")
    server.popen.terminate(), server.wait()
    assert not is_gone(pid)
    launcher("abort", "last")
    assert is_gone(pid)
    server = start_server(launcher, "--abort-on-exit")
    pid = start_one("c")
    server.popen.terminate(), server.wait()
    assert is_gone(pid) and launcher.statuses() == ["Aborted"] * 3


def test_nobody_else_gets_in(launcher):
    server = start_server(launcher, "--backend-file", write("own.conf", "akka.http.server.request-timeout = 20 millis"))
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
    assert sorted(backends["supportedBackends"]) == ["Local", "lsf", "pbs", "sge", "slurm"]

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
    with pytest.raises(requests.Timeout):
        requests.get(f"http://127.0.0.1:{port_of(jvm)}/engine/v1/version", timeout=3)
    assert not is_gone(jvm.pid) and "Restarting" not in server.err


def test_a_lost_connection_stops_the_engine_at_once_and_restarts_are_bounded(launcher):
    """Cromwell is told to hang up on idle connections."""
    hangs_up = write("own.conf", "akka.http.server.idle-timeout = 1500 millis")
    server = start_server(launcher, "--backend-file", hangs_up)
    assert server.wait(3).err.count("Restarting it") == 5 and "restarted 5 times" in server.err


def test_cromwells_own_clients_work_through_the_gateway(launcher):
    url = start_server(launcher).url + API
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


def test_ports_holders_and_heartbeats(launcher):
    one_task("echo a")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "it is taken" in launcher("server", "--port", port, code=3).err
    assert "No server is running" in launcher("submit", "w.wdl", "--port", port, code=3).err

    server = launcher.start("server", "--port", "0", "--no-auth", "--exit-when-idle", "8s").until_it_says(
        "can run commands as you"
    )
    server.jvm().suspend()
    early = launcher("submit", "w.wdl", "--hold", "--max-concurrent-tasks", "99999").err
    assert "still starting" in early and "max-concurrent-tasks is ignored" in early
    server.jvm().resume()
    url = eventually(lambda: server.out.strip())
    assert f"http://{Path(os.environ['LAUNCHER_HOME'], 'server_heartbeat').read_text()}" == url
    assert requests.get(f"{url}/engine/v1/version").ok
    assert f"in use by process {server.popen.pid}" in launcher("server", "--port", "0", code=3).err
    assert url.removeprefix("http://") in launcher("submit", "w.wdl", "--port", port, code=3).err
    run = submit(launcher, "w.wdl", "--no-server-heartbeat", "--port", url.rpartition(":")[2])
    launcher("unhold", "*")
    assert "No workflow for 8s" in server.wait().err
    assert launcher.statuses() == ["Succeeded"] * 2 and launcher("list", "--json").json[0]["run"] == run


def test_one_runs_stall_is_not_the_others(launcher):
    demands_memory = """backend.providers.Mine { actor-factory = "cromwell.backend.impl.sfs.config.ConfigBackendLifecycleActorFactory"
        config { run-in-background = true, runtime-attributes = "Int? memory_mb", submit = "true" } }"""
    start_server(launcher, "--backend-file", write("own.conf", demands_memory))
    stalled, healthy = submit(launcher, one_task("echo a"), "-b", "Mine"), submit(launcher, "w.wdl")
    assert "NOT FOUND" in launcher("watch", stalled, code=1).err
    assert launcher("watch", healthy).json["status"] == "Succeeded"


def test_clients_against_a_plain_cromwell(launcher, engine, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    write(
        "plain.conf",
        f"""include required(classpath("application"))
        webservice {{ interface = "127.0.0.1", port = {port} }}
        system {{ new-workflow-poll-rate = 1, job-rate-control.per = 100 millis, abort.scan-frequency = 1 second }}
        services.MetadataService.config {{ db-flush-rate = 100 millis, metadata-read-row-number-safety-threshold = 85 }}
        services.KeyValue.config.db-flush-rate = 50 millis
        backend.providers.Local.config.script-epilogue = "" """,
    )
    java = [engine / "lib/jvm/bin/java", "-XX:TieredStopAtLevel=1", "-Dconfig.file=plain.conf"]
    with open("plain.log", "w") as log:
        plain = psutil.Popen(
            [*java, "-jar", engine / "share/cromwell/cromwell.jar", "server"], stdout=log, stderr=subprocess.STDOUT
        )
    try:
        eventually(lambda: "service started" in Path("plain.log").read_text(), seconds=300)
        write(Path.home() / ".caper/default_server_heartbeat", f"127.0.0.1:{port}")
        wdl = counted(wait="echo oops >&2; exit 7")
        held = submit(launcher, wdl, "--hold", "-s", "never")
        failing = submit(launcher, wdl, "--hold", "-s", "mine", "--max-retries", "0")
        eventually(lambda: launcher.statuses() == ["On Hold"] * 2)
        launcher("unhold", "mine"), launcher("abort", held)
        eventually(lambda: launcher.statuses() == ["Failed", "Aborted"])
        assert (
            "exceeds configured limit"
            in requests.get(f"http://127.0.0.1:{port}{API}/{failing}/metadata?expandSubWorkflows=true").text
        )
        inner = launcher("metadata", "mine").json["calls"]["w.sub"][0]["subWorkflowMetadata"]["calls"]["sub.slow"][0]
        assert (inner["returnCode"], inner["inputs"]["name"]) == (7, "slow")
        (problem,) = launcher("troubleshoot", failing[:8], "--json").json["problems"]
        assert (problem["calls"], problem["evidence"][0]["lines"]) == (["w.sub.slow"], ["oops"])
        assert len(json.loads(launcher("list", "--show-subworkflow", "--json").out)) == 3
    finally:
        plain.kill(), plain.wait()
    assert "cannot be reached" in launcher("list", "--port", port, code=3).err
