"""The script that runs a task's command."""

import os
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress

from caper_like.base.files import BUFFER_BYTES, exists
from caper_like.jobs import epilogue, temporary
from caper_like.jobs.record import INTO_SCRATCH, STREAMS_TO_FILES, own_rc_mark, script_in

# The outer braces make bash read all of it at once, so a command may overwrite a file named `script`.
# If rc cannot be written, the disk is full, and the command's own files may be cut short.
_START = "#!/bin/bash\n{{\ncd {work_dir} || exit\n"
_REST = """export TMPDIR="${{1:-$PWD/{temporary}}}"
export _JAVA_OPTIONS=-Djava.io.tmpdir="$TMPDIR"; {mark_processes}
[ -d "$TMPDIR" ] || mkdir "$TMPDIR"{make_way}
{exports}({into_scratch}
{command}

{closing}status=$?
{await_writers}{put_back}{note_own_rc} || echo $status >rc || exit
exit $status
}}
"""
_MAY_NAME_A_SCRIPT = re.compile(r"(?<![\w.-])script(?![\w.-])")


def write(work_dir: str, command: str, variables: Mapping[str, str]) -> None:
    """If the command may make a file named `script`, a second one is run, which takes ours out of its way."""
    folder = os.path.dirname(work_dir)
    ours = script_in(folder)
    makes_way = _MAY_NAME_A_SCRIPT.search(command)
    script = (_START + _REST).format(
        work_dir=shlex.quote(work_dir),
        temporary=temporary.NAME,
        mark_processes=epilogue.MARK_PROCESSES,
        make_way="; rm -rf script" if makes_way else "",
        into_scratch=INTO_SCRATCH,
        exports="".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items()),
        command=command,
        closing=STREAMS_TO_FILES,
        await_writers=epilogue.await_writers(),
        put_back=f'[ -e "${{2:-.}}/script" ] || cp {shlex.quote(ours)} script\n' if makes_way else "",
        note_own_rc=epilogue.note_own_rc(folder),
    )
    if makes_way:
        with suppress(FileExistsError):
            os.mkdir(os.path.dirname(ours))
    for path in (f"{work_dir}/script", *([ours] if makes_way else ())):
        with open(path, "wb", BUFFER_BYTES) as file:
            file.write(script.encode(errors="surrogateescape"))


def is_ours(path: str) -> bool:
    """Whether this file of a work folder is the engine's, and not the task's own of the same name."""
    work_dir, name = os.path.split(path)
    if name == "rc":
        return not exists(own_rc_mark(os.path.dirname(work_dir)))
    if name == "script":
        start = os.fsencode(_START.format(work_dir=shlex.quote(work_dir)))
        with open(path, "rb") as file:
            return file.read(len(start)) == start
    return name in ("stdout", "stderr")
