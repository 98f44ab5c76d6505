"""The script that runs a remote task and lists what to upload, run here on a folder in place of the job's disk."""

import io
import shlex
import subprocess
import tarfile
import tempfile
from pathlib import Path

import msgspec
from hypothesis import example, given, settings
from hypothesis import strategies as st

from caper_like.jobs.remote.archive import archive_of
from caper_like.jobs.remote.folder import TaskSummary
from caper_like.jobs.remote.steps import plain_name
from caper_like.jobs.task import Remote
from tests.support.cli import write

NAMES = st.text("ab .-*?[]{}~$`'\"\\\n\t#é\u201b\u2400\u240a\u241f\u2421\uff0f", min_size=1, max_size=5).filter(
    lambda name: name not in (".", "..")
)


def wrapped(command, uploads):
    """The exit code, the files and the folders."""
    root = Path(tempfile.mkdtemp(dir=Path.cwd())).resolve()
    archive = archive_of(Remote("s3://b/f", uploads=uploads), write("script", f"touch stdout stderr\n{command}"))
    with tarfile.open(fileobj=io.BytesIO(archive)) as packed:
        packed.extraction_filter = lambda member, _: member
        packed.extractall(root)
    own = root / ".launcher"
    subprocess.run(["mkfifo", own / "to-task"], check=True)
    subprocess.run(["bash", own / "wrapper.sh", root, own / "task.sh"], check=True)
    summary = msgspec.json.decode((own / "summary").read_bytes(), type=TaskSummary)
    files = set(map(plain_name, summary.files)) - {"stdout", "stderr"}
    return summary.exit_code, files, set(map(plain_name, summary.folders))


@settings(max_examples=25)
@example({"a\n", "a", "-", "\\", "[a]", "\u201b\n\u240a\u2400\u241f\u2421\uff0f"})
@given(st.sets(NAMES, min_size=1, max_size=4))
def test_any_name_is_listed_as_it_is(names):
    paths = [f"./{folder}{name}" for name in names for folder in ("", "folder/")]
    listed = wrapped(f"mkdir folder; touch {shlex.join(paths)}", [*names, "folder"])
    assert listed == (0, {path[2:] for path in paths}, {"folder"})


def test_globs_follow_bash_and_links_lead_nowhere_for_ever():
    command = """
        mkdir -p d/e other; touch a.txt .hidden.txt b.bam d/.kept other/x.txt
        ln -s .. d/up; ln -s ../other d/beside; ln -s ../d other/back; ln -s nothing dangling.txt; mkfifo pipe.txt
        exit 3
    """
    code, files, folders = wrapped(command, ["*.txt", "./d/", "absent", "../tmp", "/etc/passwd"])
    assert (code, files, folders) == (3, {"a.txt", "d/.kept", "d/beside/x.txt"}, {"d", "d/e", "d/beside"})
    assert wrapped("touch .a b", None)[1] == {".a", "b"}
