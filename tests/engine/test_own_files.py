"""A task alters only what it has made, and all that it has made is kept."""

from pathlib import Path

import pytest

from tests.support.cli import one_task, write
from tests.support.meddling import CASES, ON_THE_HOST, Meddling

AWAITED = {
    "awaited": ("small", "cat ~{x} > >(sleep 3; sort)", "a\nb", 1),
    "monitored": ("small", "while :; do sleep 1; done & cat ~{x}", "b\na", 1),
}


def test_tasks_that_alter_their_inputs_work_on_copies(launcher, each_engine):
    cases = CASES | ON_THE_HOST | AWAITED
    if each_engine == "cromwell":  # it copies every Directory, so nothing is refused
        cases["move_many"] = (*cases["move_many"][:3], 1)
    meddling = Meddling(cases)
    run = launcher(*meddling.arguments)
    meddling.check(run)
    assert run.err.count("gunzip alters its input files") == 1
    assert not list(Path("w").glob("*/*/.launcher/*.copy-*"))


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize(
    ("command", "outputs", "words"),
    [
        ("echo 0 >rc; sleep 300", 'File out = "rc"', "made a file named rc"),
        ("echo more >>~{f}", "String out = read_string(f)", "Cromwell would use the unedited file"),
    ],
)
def test_what_cromwell_would_misread_fails(launcher, command, outputs, words):
    one_task(command, inputs="File f", outputs=outputs)
    assert words in launcher("run", "w.wdl", f"t.f={write('in', 'mine')}", code=1).err
    assert Path("in").read_text() == "mine"
