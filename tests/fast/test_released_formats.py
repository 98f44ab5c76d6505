"""What every release has stored must open whole. tests/engine/test_released_formats.py runs these again."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from caper_like.base.records import NewerFormat
from caper_like.jobs.node.processes import MARK
from caper_like.server.serving import new_lifetime
from tests.support.cli import eventually
from tests.support.inside import Heard, settings_with
from tests.support.released import FORMATS, UNFINISHED, assert_nothing_ran_twice, give_the_job, snapshot, unpack


@pytest.mark.parametrize("version", FORMATS)
def test_its_runs_are_listed_and_diagnosed_without_a_write(launcher, version):
    out = unpack(version)
    before = snapshot(out, os.environ["LAUNCHER_HOME"])
    listed = launcher("list", "--json")
    statuses = {"served": "Succeeded", "lost": "Lost", "failed": "Failed", "succeeded": "Succeeded"}
    assert ({run["str_label"]: run["status"] for run in listed.json}, listed.err) == (statuses, "")
    reports = launcher("troubleshoot", *statuses, "--json").json
    assert [[problem["cause"] for problem in report["problems"]] for report in reports] == [
        [],
        ["lost"],
        ["tools-missing"],
        [],
    ]
    for label, word in (("succeeded", "a!"), ("served", "d!")):
        assert Path(launcher("outputs", label, "--json").json["w.result"]).read_text() == f"{word}\n"
    assert launcher("status", "lost", "--json").json["counts"] == {"running": 1, "done": 1}
    assert launcher("usage", "served", "--json").json["calls"][0]["jobs"] == 1
    assert "no_such_tool" in launcher("logs", "failed", "--failed").out
    launcher("report", "failed", "-o", "report.html")
    assert snapshot(out, os.environ["LAUNCHER_HOME"]) == before


@pytest.mark.parametrize("version", UNFINISHED)
def test_a_run_that_was_killed_goes_on_with_the_task_that_still_runs(launcher, monkeypatch, version):
    """A process stands in for that task, and ends with the record that the release wrote for it."""
    monkeypatch.chdir(unpack(version) / "local")
    (own,) = Path.cwd().glob("w/*/call-second/.launcher")
    ended = (own / "try-1.ended").rename("ended")
    name = json.loads((own / "job.json").read_text())["tries"][0]["name"]
    command = ["sh", "-c", 'read line; mv "$0" "$1"', ended, own / "try-1.ended"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | {MARK: name}) as task:
        give_the_job(own, str(task.pid))
        (events,) = Path(".launcher/runs").glob("*/events.jsonl")
        size_when_lost = events.stat().st_size
        launcher("resume", "local")
        eventually(lambda: events.stat().st_size > size_when_lost)
    assert_nothing_ran_twice(launcher("watch", "local").json, str(task.pid))


@pytest.mark.parametrize("record", ["run.json", "job.json"])
def test_a_newer_record_is_refused_by_name_and_never_rewritten(launcher, record):
    out = unpack(FORMATS[-1])
    (lost,) = launcher("list", "lost", "--json").json
    pattern = (
        f".launcher/runs/{lost['run']}/run.json" if record == "run.json" else f"w/{lost['id']}/call-second/*/job.json"
    )
    (path,) = out.glob(pattern)
    path.write_text(newer := json.dumps(json.loads(path.read_text()) | {"format": 7, "novelty": True}))
    refusal = launcher("abort", lost["run"], code=2).err
    assert str(path) in refusal and "format 7" in refusal and "Upgrade launcher" in refusal
    launcher("cleanup", lost["run"], "--all", "--delete", code=2)
    assert path.read_text() == newer
    listed = launcher("list", "--json")
    assert (len(listed.json), "format 7" in listed.err) == ((3, True) if record == "run.json" else (4, False))


def test_a_server_does_not_take_a_newer_servers_folder():
    out = unpack(FORMATS[-1])
    path = out / ".launcher/server/server.json"
    path.write_text(newer := json.dumps(json.loads(path.read_text()) | {"format": 7}))
    with pytest.raises(NewerFormat), new_lifetime(settings_with(local_out_dir=out), Heard()).holding():
        pass
    assert path.read_text() == newer
