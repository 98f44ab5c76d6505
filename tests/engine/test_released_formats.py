"""The runs that every release has stored are run again, and their finished tasks reused."""

import json
from pathlib import Path

import pytest

from tests.support.cli import write
from tests.support.released import FORMATS, unpack
from tests.support.server import start_server, submit


def outcome(result):
    calls = json.loads(Path(result["metadata"]).read_text())["calls"]
    reused = [calls[name][0]["callCaching"]["hit"] for name in ("w.first", "w.second")]
    return Path(result["outputs"]["w.result"]).read_text().strip(), reused


@pytest.mark.parametrize("version", FORMATS)
@pytest.mark.long
def test_its_runs_are_rerun_and_reused(launcher, version, monkeypatch):
    monkeypatch.chdir(unpack(version))
    write("go", "")
    launcher("abort", "lost")
    assert outcome(launcher("rerun", "lost").json) == ("c!", [True, False])
    start_server(launcher)
    assert outcome(launcher("rerun", "served").json) == ("d!", [True, True])
    assert outcome(launcher("watch", submit(launcher, "w.wdl", "sample=a")).json) == ("a!", [True, True])


@pytest.mark.parametrize("version", FORMATS)
def test_a_moved_folder_is_rerun_and_reused_where_it_now_is(launcher, version, work):
    old = unpack(version)
    (failed,) = launcher("list", "failed", "--json").json
    moved = old.rename(work / "moved")
    write(moved / "go", "")
    result = launcher("rerun", moved / "w" / failed["id"]).json
    assert outcome(result) == ("b!", [True, False])
    assert result["metadata"].startswith(f"{moved}/w/") and not old.exists()
