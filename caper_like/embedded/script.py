"""The script that runs a task's command."""

import shlex
from collections.abc import Mapping

from caper_like.jobs import temporary
from caper_like.jobs.record import INTO_SCRATCH, STREAMS_TO_FILES

# The outer braces make bash read all of it at once, so a command may overwrite a file named `script`.
# If rc cannot be written, the disk is full, and the command's own files may be cut short.
_SCRIPT = """#!/bin/bash
{{
cd {work_dir} || exit
export TMPDIR="${{1:-$PWD/{temporary}}}"
export _JAVA_OPTIONS=-Djava.io.tmpdir="$TMPDIR"
[ -d "$TMPDIR" ] || mkdir "$TMPDIR"
{exports}({into_scratch}
{command}

{closing}status=$?
echo $status >rc || exit
exit $status
}}
"""


def write(work_dir: str, command: str, variables: Mapping[str, str]) -> None:
    script = _SCRIPT.format(
        work_dir=shlex.quote(work_dir),
        temporary=temporary.NAME,
        into_scratch=INTO_SCRATCH,
        exports="".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items()),
        command=command,
        closing=STREAMS_TO_FILES,
    )
    with open(f"{work_dir}/script", "wb") as file:
        file.write(script.encode(errors="surrogateescape"))
