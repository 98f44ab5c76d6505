"""What users already have: croo, Caper's client, older Cromwells, and an account that is not root."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.cli import EXAMPLES, eventually, one_task, write
from tests.support.server import start_server, token
from tests.support.users import command_as

EXAMPLE = (EXAMPLES / "read_stats.wdl", "-i", EXAMPLES / "inputs.json")


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.usefixtures("each_engine")
@pytest.mark.long
def test_croo_organises_our_outputs(lab, engine, launcher):
    run = launcher("run", *EXAMPLE).json
    write("croo.json", {"read_stats.merge_rows": {"report": {"path": "qc/${basename}", "table": "QC/Report"}}})
    output_of(lab("croo")["LAB_CROO"], run["metadata"], "--out-def-json", "croo.json", "--out-dir", "organised")
    assert Path("organised/qc/report.tsv").samefile(run["outputs"]["read_stats.report"])


def test_capers_client_works_through_netrc(lab, engine, launcher):
    port = start_server(launcher).url.rpartition(":")[2]
    write(Path.home() / ".netrc", f"machine localhost login me password {token()}")
    write(Path.home() / ".caper/default.conf", f"port={port}\nwomtool={engine}/share/cromwell/womtool.jar")
    caper = lab("croo")["LAB_CAPER"]
    one_task("echo theirs")
    output_of(caper, "submit", "w.wdl", "-s", "from-caper", "--hold", "--ignore-womtool")
    eventually(lambda: "On Hold" in output_of(caper, "list", "from-caper"))
    output_of(caper, "unhold", "from-caper")
    assert launcher("watch", "from-caper").json["outputs"] == {"w.t.out": "theirs"}
    eventually(lambda: '"w.t.out": "theirs"' in output_of(caper, "metadata", "from-caper"))


@pytest.mark.long
def test_the_oldest_cromwell_runs_and_reuses_the_example(launcher, monkeypatch):
    monkeypatch.delenv("LAUNCHER_CONDA_CHANNEL")
    # They are kept with the lab's other downloads.
    monkeypatch.setenv(
        "LAUNCHER_ENGINE_DIR", f"{os.environ.get('LAB_CACHE', tempfile.gettempdir() + '/lab-cache')}/engines"
    )
    first, second = (launcher("run", *EXAMPLE, "--cromwell-version", "79") for _ in range(2))
    assert first.json["outputs"]["read_stats.total_reads"] == second.json["outputs"]["read_stats.total_reads"] == 480
    assert first.metadata()["workflowProcessingEvents"][0]["cromwellVersion"] == "79"
    assert "all 9 tasks reused" in second.err


@pytest.mark.usefixtures("each_engine")
def test_the_example_without_root_in_an_awkward_folder(engine, work):
    folder = work / 'it\'s "m\u00fd" dir'
    shutil.copytree(EXAMPLES, folder)
    output_of("chown", "-R", "nobody", work.parent)
    command = [*command_as("nobody"), "run", "read_stats.wdl", "-i", "inputs.json"]
    result = output_of(*command, cwd=folder, env=os.environ | {"LC_ALL": "C"})
    assert '"read_stats.total_reads": 480' in result
    assert {path.owner() for path in folder.rglob("*")} == {"nobody"}
