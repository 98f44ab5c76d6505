import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.owned import awkward, command


def contents(folder):
    paths = list(Path(folder).rglob("*"))
    assert not [path for path in paths if path.is_symlink()]
    return {str(path.relative_to(folder)): path.read_text() for path in paths if path.is_file()}


@pytest.mark.usefixtures("each_engine")
def test_a_gathered_folder_stands_alone_and_cleanup_keeps_what_outputs_list(launcher, monkeypatch):
    monkeypatch.setattr("caper_like.delivery.sources.COPIED_BYTES", 0)  # as if every file were large
    run = launcher("run", *awkward(), "-s", "x").json
    own, root = Path(run["outputs"]["w.own"]), Path(run["metadata"]).parent
    command("cleanup", "x", "--delete")
    left = {path.name for path in root.rglob("*")}
    assert {"listed.txt", "in-table.txt", "by-name.txt", "beside", "empty"} <= left and "scratch.txt" not in left

    assert "without 2 links" in command("outputs", "x", "--to", "out").stderr
    assert contents("out/d") == {"d/sub/x": "data\n", "d/beside": "beside\n", "d/made/m": "made\n"}
    assert Path("out/d/d/empty").is_dir()
    assert own.samefile("out/own/own.txt") and os.stat("out/d/d/sub/x").st_nlink == 2
    assert not any(os.path.samefile("raw.txt", f"out/{name}/{name}.txt") for name in ("linked", "hard"))

    command("outputs", "x", "--to", "sent"), command("outputs", "x", "--to", "sent", "--copy")
    assert {path.stat().st_nlink for path in Path("sent").rglob("*") if path.is_file()} == {1}

    before = contents("out")
    assert json.loads(command("cleanup", "x", "--all", "--delete", "--json").stdout)[0]["label"] == "x"
    assert not root.exists() and contents("out") == contents("sent") == before
    subprocess.run(["sha256sum", "-c", "--quiet", "SHA256SUMS"], cwd="out", check=True)
