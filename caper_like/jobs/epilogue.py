"""What both engines put into a task's script around its command.

After the command comes backend_templates/writers.sh, which waits for its background writers.
"""

import functools
import shlex
import sys

from caper_like.base.templates import template_file
from caper_like.jobs.node.records import CUT_OFF
from caper_like.jobs.task import own_rc_mark

MARK_PROCESSES = "export LAUNCHER_SCRIPT=$$"
"""Comes before the command, so that what it leaves running can be told from the processes of others."""


@functools.cache
def await_writers() -> str:
    """A container's end kills all that is in it, and Cromwell links globs at once. So the script itself must wait."""
    text = template_file("writers.sh").read_text().replace("{cut_off}", CUT_OFF)
    if sys.platform == "darwin":
        text += template_file("writers_by_ps.sh").read_text()
    lines = text.splitlines(keepends=True)
    return "".join(line for line in lines if line.lstrip()[:1] not in ("", "#"))


def note_own_rc(folder: str) -> str:
    """A test, true if the command has made a file named rc, in the work folder or in scratch."""
    return f'{{ [ -e "${{2:-.}}/rc" ] || [ -L "${{2:-.}}/rc" ]; }} && : >{shlex.quote(own_rc_mark(folder))}'
