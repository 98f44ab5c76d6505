"""The README and the tutorial, typed in as a reader would.

In a `console` block, `$ ` starts a command. It must exit with 0, or as its `# exit code N` comment says. The lines under
it must be among its output, in that order, and `...` stands for any text.
"""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.cli import EXAMPLES, REPOSITORY, Process, eventually

DIFFERS_EACH_TIME = re.compile(
    r"(?<=Run )\w{8}(?=:)|(?<=batch-)\w{8}|(?<=  )\w{8}(?=  Succeeded|  Failed)"
    r"|(?<=after )\w+|(?<=time )\w+(?= of)|(?<=job )\d+ on [^,]+|(?<=memory )\d+ MB(?= of)|(?<=127\.0\.0\.1:)\d+"
)
UNTIL_INTERRUPTED = "until you press Ctrl-C"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def steps(page):
    for block in blocks(page, "console"):
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, *shown = filter(None, step.splitlines())
            yield command, shown


def pattern_for(line):
    line = DIFFERS_EACH_TIME.sub("...", line.replace("/home/me", str(Path.home())))
    return ".+".join(map(re.escape, line.split("...")))


def type_in(command, is_endless):
    """Returns the exit code and the output. A `cd` lasts, as it does in the reader's shell."""
    if command.startswith("cd "):
        os.chdir(os.path.expanduser(command.removeprefix("cd ")))
        return 0, ""
    shell = Process(["bash", "-c", f"exec 2>&1\n{'exec ' * is_endless}{command}"])
    try:
        if is_endless:
            eventually(lambda: UNTIL_INTERRUPTED in shell.out or shell.popen.poll() is not None)
            return shell.popen.poll() or 0, shell.out
        return shell.popen.wait(120), shell.out
    finally:
        if shell.popen.poll() is None:
            shell.popen.terminate()
            shell.popen.wait(60)


@pytest.mark.parametrize("name", ["README.md", "docs/tutorial.md"])
def test_the_commands_do_what_the_page_shows(name, monkeypatch):
    page = REPOSITORY / name
    assert blocks(page, "console") and not [block for block in blocks(page, "sh") if "launcher" in block]
    shutil.copytree(EXAMPLES, "examples")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("LC_COLLATE", "C")
    monkeypatch.delenv("LC_ALL", raising=False)
    for command, shown in steps(page):
        code, output = type_in(command, is_endless=any(UNTIL_INTERRUPTED in line for line in shown))
        assert code == int(command.partition("# exit code ")[2] or 0), f"{command}\n{output}"
        rest = iter(output.splitlines())
        for line in shown:
            assert any(re.fullmatch(pattern_for(line), each) for each in rest), f"{command}\n{line}\n\n{output}"
