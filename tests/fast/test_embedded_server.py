"""The embedded engine in a server."""

import re
from pathlib import Path

import pytest
import requests

from tests.support.cli import eventually, one_task, write
from tests.support.counted import ONCE_EACH, counted, ran, until_slow_runs
from tests.support.embedded import STEP
from tests.support.server import start_server, submit, token

pytestmark = pytest.mark.usefixtures("embedded")


class TestServer:
    def test_after_kill_9_it_goes_on_and_each_task_runs_once(self, launcher):
        server = start_server(launcher)
        name = submit(launcher, counted(), "--disable-call-caching")
        until_slow_runs()
        server.popen.kill(), server.popen.wait()
        write("go", "")  # so that the task ends while nobody is there
        eventually(lambda: list(Path("w").rglob("call-slow/.launcher/try-1.ended")))
        start_server(launcher)
        assert (launcher("watch", name).json["outputs"], ran()) == ({"w.done": "last"}, ONCE_EACH)

    def test_a_failure_before_a_restart_does_not_cut_off_a_running_job(self, launcher):
        wdl = f"""version 1.0
        workflow w {{
          call step as early {{ input: line = "until [ -e {Path.cwd()}/started ]; do sleep 0.05; done" }}
          Int fails = read_int(early.out)
          call step as a  call step as b {{ input: files = [a.out] }}  call step as c {{ input: files = [b.out] }}
          call step as slow {{ input: files = [c.out],
            line = "touch {Path.cwd()}/started; until [ -e {Path.cwd()}/go ]; do sleep 0.05; done" }}
        }}"""
        server = start_server(launcher)
        name = submit(launcher, write("w.wdl", wdl + STEP))
        events = Path(f".launcher/runs/{name}/events.jsonl")
        eventually(lambda: events.exists() and re.search(r'"w\.early".*"Done"', events.read_text()))
        server.popen.kill(), server.popen.wait()
        write("go", "")
        start_server(launcher)
        launcher("watch", name, code=1)
        assert launcher("metadata", name).json["calls"]["w.slow"][0]["executionStatus"] == "Done"

    def test_cromwells_clients_are_answered(self, launcher):
        url, login = f"{start_server(launcher).url}/api/workflows/v1", ("me", token())
        form = {"workflowSource": one_task("echo hi").read_text(), "labels": '{"project": "x"}'}
        workflow = requests.post(url, files=form, auth=login).json()["id"]
        launcher("watch", workflow)

        def get(path):
            return requests.get(f"{url}/{path}", auth=login)

        assert (
            get(f"{workflow}/outputs").json()["outputs"]
            == get(f"{workflow}/metadata").json()["outputs"]
            == {"w.t.out": "hi"}
        )
        assert [row["id"] for row in get("query?label=project:x&status=Succeeded").json()["results"]] == [workflow]
        assert get("query?name=other").json()["results"] == [] and get(f"{workflow}/timing").status_code == 501

    def test_it_keeps_to_its_limit_on_workflows(self, launcher):
        start_server(launcher, "--max-concurrent-workflows", "1")
        first = submit(launcher, counted())
        until_slow_runs()
        second = submit(launcher, one_task("true", name="other.wdl"))
        eventually(lambda: Path(f".launcher/runs/{second}/events.jsonl").exists())
        assert launcher.statuses() == ["Submitted", "Running"]
        write("go", "")
        launcher("watch", first, second)
