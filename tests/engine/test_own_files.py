"""A task alters only what it has made, and all that it has made is kept."""

from pathlib import Path

import pytest

from tests.support.cli import one_task, write
from tests.support.meddling import CASES, ON_THE_HOST, WRITERS, Meddling, writers_workflow


@pytest.mark.usefixtures("each_engine")
def test_tasks_that_alter_their_inputs_work_on_copies(launcher):
    meddling = Meddling(CASES | ON_THE_HOST)
    run = launcher(*meddling.arguments)
    meddling.check(run)
    assert run.err.count("gunzip alters its input files") == 1
    assert not list(Path("w").glob("*/call-neighbours/copies"))


@pytest.mark.usefixtures("engine")
def test_cromwell_gets_a_file_only_once_it_is_written(launcher):
    assert launcher("run", writers_workflow()).json["outputs"]["w.lines"] == [case[1] for case in WRITERS.values()]


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize(
    ("command", "outputs", "words"),
    [
        ("echo 0 >rc", 'File out = "rc"', "made a file named rc"),
        ("echo 0 >rc; sleep 300", 'File out = "rc"', "made a file named rc"),
        ("echo more >>~{f}", "File out = f", "Cromwell would pass on the unedited file"),
    ],
)
def test_what_cromwell_would_misread_fails(launcher, command, outputs, words):
    one_task(command, inputs="File f", outputs=outputs)
    assert words in launcher("run", "w.wdl", f"t.f={write('in', 'mine')}", code=1).err
    assert Path("in").read_text() == "mine"
