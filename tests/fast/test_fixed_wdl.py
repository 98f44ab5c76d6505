"""After a mistake in a WDL has been corrected."""

import zipfile
from pathlib import Path

import pytest

from tests.support.cli import write

pytestmark = pytest.mark.usefixtures("embedded")

LIBRARY = """version 1.0
task t { input { File f  String who  String word = "hullo" } command <<< ecko ~{word} ~{who} $(cat ~{f}) >>>
  output { String out = read_string(stdout()) } }"""


@pytest.mark.parametrize("zipped", [False, True])
def test_rerun_and_replay_say_so_and_take_it_with_latest(launcher, zipped):
    def save(text):
        if not zipped:
            return write("lib.wdl", text)
        with zipfile.ZipFile("lib.zip", "w") as archive:
            return archive.writestr("lib.wdl", text)

    save(LIBRARY)
    write("w.wdl", 'version 1.0\nimport "lib.wdl"\nworkflow w { input { File f } call lib.t { input: f = f } }')
    run = launcher(
        "run", "w.wdl", f"f={write('in', 'again')}", "t.who=you", *(["-p", "lib.zip"] * zipped), code=1
    ).json["run"]
    assert "--latest" not in launcher("rerun", run, code=1).err
    save(LIBRARY.replace("ecko", "echo").replace("hullo", "hello"))
    for command in ("rerun", "replay"):
        said = launcher(command, "last", code=1).err
        assert "lib.wdl has changed since run" in said and "add --latest" in said
    assert launcher("replay", "last", "--latest").out == "hello you again\n"
    assert launcher("rerun", "last", "--latest").json["outputs"] == {"w.t.out": "hello you again"}
    assert "--latest" not in launcher("rerun", "last").err
    Path("w.wdl").unlink()
    assert "Leave --latest out" in launcher("rerun", "last", "--latest", code=2).err
