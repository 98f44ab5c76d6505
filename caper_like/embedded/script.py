"""The script that runs a task's command."""

import os
import shlex
from collections.abc import Mapping

from caper_like.base.debug_log import expecting
from caper_like.base.files import exists
from caper_like.base.lazy import lazy_pattern
from caper_like.base.writing import BUFFER_BYTES
from caper_like.jobs import epilogue
from caper_like.jobs.node import temporary
from caper_like.jobs.node.records import BARE
from caper_like.jobs.task import INTO_SCRATCH, STREAMS_TO_FILES, own_rc_mark, script_in

# The script runs itself again for the command alone. The shared runner asks for only that part, and does the rest.
# Bash reads each part whole, so a command may overwrite a file named `script`. A stray `}` or `fi` is a syntax error.
# If rc cannot be written, the disk is full, and the command's own files may be cut short.
_START = '#!/bin/bash\nif [ "$3" = {bare} ]; then {{\ncd {work_dir} || exit\n'
_START_IN_FORMAT_1 = "#!/bin/bash\n{{\ncd {work_dir} || exit\n"
_REST = """export TMPDIR="${{1:-$PWD/{temporary}}}"
export _JAVA_OPTIONS=-Djava.io.tmpdir="$TMPDIR"
[ -d "$TMPDIR" ] || mkdir "$TMPDIR"{make_way}
{exports}{streams_to_files}{into_scratch}
{command}

}}; exit; fi
{{
{mark_processes}
"$BASH" "$0" "$1" "$2" {bare}
status=$?
cd {work_dir} || exit
{await_writers}{put_back}{note_own_rc} || echo $status >rc || exit
exit $status
}}
"""
_MAY_NAME_A_SCRIPT = lazy_pattern(r"(?<![\w.-])script(?![\w.-])")


def write(work_dir: str, command: str, variables: Mapping[str, str]) -> bool:
    """Returns whether it can be run bare.

    If the command may make a file named `script`, a second one is run whole, which takes ours out of its way.
    """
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
        streams_to_files=STREAMS_TO_FILES,
        bare=BARE,
        await_writers=epilogue.await_writers(),
        put_back=f'[ -e "${{2:-.}}/script" ] || cp {shlex.quote(ours)} script\n' if makes_way else "",
        note_own_rc=epilogue.note_own_rc(folder),
    )
    paths = [f"{work_dir}/script"]
    if makes_way:
        paths.append(ours)
        with expecting(FileExistsError):
            os.mkdir(os.path.dirname(ours))
    for path in paths:
        with open(path, "wb", BUFFER_BYTES) as file:
            file.write(script.encode(errors="surrogateescape"))
    return not makes_way


def is_ours(path: str) -> bool:
    """Whether this file of a work folder is the engine's, and not the task's own of the same name."""
    work_dir, name = os.path.split(path)
    if name == "rc":
        return not exists(own_rc_mark(os.path.dirname(work_dir)))
    if name == "script":
        forms = (_START, _START_IN_FORMAT_1)
        starts = tuple(os.fsencode(form.format(work_dir=shlex.quote(work_dir), bare=BARE)) for form in forms)
        with open(path, "rb") as file:
            return file.read(len(starts[0])).startswith(starts)
    return name in ("stdout", "stderr")
