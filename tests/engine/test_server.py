import json
import os
import signal
import socket
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import psutil
import pytest
import requests

from tests.support.cli import EXAMPLES, Process, eventually, is_gone, one_task, write
from tests.support.counted import ONCE_EACH, counted, ran, until_slow_runs
from tests.support.server import start_server, submit, token

API = "/api/workflows/v1"


@pytest.mark.usefixtures("each_engine")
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
    assert listed(example, "--show-subworkflow").count("-\tsample_qc") == 3
    launcher("unhold", "held")
    assert "exit code 1" in launcher("watch", held, code=1).err
    assert launcher("rerun", "held", "t.n=4").json["outputs"] == {"w.t.out": "4"}

    server.popen.terminate(), server.wait()
    assert launcher("metadata", example).json["status"] == "Succeeded"
    assert launcher("troubleshoot", held, "--json").json["problems"][0]["calls"] == ["w.t"]
    assert "was stopped" in launcher("submit", "w.wdl", "t.n=1", code=3).err


def test_every_kind_of_restart_reattaches_and_each_task_runs_once(launcher):
    server = launcher.start("server", "--port", "0")
    eventually(lambda: Path(".launcher/server/cromwell.log").exists())
    server.jvm().kill()  # while it starts
    server.until_it_says("Restarting it").until_it_says("Ready at")
    run = submit(launcher, counted())
    until_slow_runs()

    def until_reattached(times):
        eventually(lambda: Path(".launcher/server/cromwell.log").read_text().count("Restarting sub.slow") >= times)

    server.jvm().kill()
    eventually(lambda: server.err.count("Restarting it") == 2)
    until_reattached(1)

    for times, (blow, status, words) in enumerate(
        [(signal.SIGTERM, "Paused", "was stopped"), (signal.SIGKILL, "Lost", "is dead")], 2
    ):
        jvm = server.jvm()
        server.popen.send_signal(blow), server.popen.wait(60)
        eventually(lambda jvm=jvm: is_gone(jvm.pid))
        assert launcher.statuses() == [status] and words in launcher("submit", "w.wdl", code=3).err
        server = start_server(launcher)
        until_reattached(times)

    jvm = server.jvm()
    server.popen.suspend()
    Path(".launcher/server/lease.lock").unlink()  # as its successor would after half a minute
    start_server(launcher)
    assert is_gone(jvm.pid)
    server.popen.resume()
    assert "Another process has taken over" in server.wait(3).err and launcher.statuses() == ["Running"]

    write("go", "")
    watched = launcher("watch", run)
    assert (watched.json["outputs"], ran()) == ({"w.done": "last"}, ONCE_EACH)
    (slow,) = watched.metadata()["calls"]["w.sub"][0]["subWorkflowMetadata"]["calls"]["sub.slow"]
    assert slow["executionStatus"] == "Done"


@pytest.mark.usefixtures("each_engine")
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


def test_one_server_has_both_engines(launcher, monkeypatch):
    monkeypatch.delenv("LAUNCHER_ENGINE")
    url = start_server(launcher).url + API
    old = one_task("echo a")
    new = write("new.wdl", old.read_text().replace("1.0", "1.1"))
    runs = [submit(launcher, old), submit(launcher, new), submit(launcher, old, "--engine", "embedded")]
    results = {each["run"]: each for each in launcher("watch", *runs).json}
    assert [results[run]["engine"] for run in runs] == ["cromwell", "embedded", "embedded"]

    def listed():
        answer = requests.get(f"{url}/query", auth=("me", token()))
        assert answer.ok, answer.text
        return {row["id"] for row in answer.json()["results"]}

    eventually(lambda: listed() == {each["id"] for each in results.values()})


def test_a_lost_connection_stops_the_engine_at_once_and_restarts_are_bounded():
    """Cromwell is told to hang up on idle connections. The bound is lowered, since each restart costs a JVM."""
    hangs_up = write("own.conf", "akka.http.server.idle-timeout = 1500 millis")
    script = "from caper_like.cromwell import guarded_server; guarded_server.MOST_RESTARTS = 2; import caper_like.cli.main as m; m.main()"
    server = Process([sys.executable, "-c", script, "server", "--port", "0", "--backend-file", hangs_up])
    assert server.wait(3).err.count("Restarting it") == 2 and "restarted 2 times" in server.err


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
        # Cromwell lists a workflow's labels only after its status.
        eventually(lambda: [each["str_label"] for each in launcher("list", "--json").json] == ["mine", "never"])
        assert launcher.statuses() == ["On Hold"] * 2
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
