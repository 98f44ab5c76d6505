"""The script that runs a task's command in a job that shares no disk with us."""

import shlex
from collections.abc import Mapping, Sequence

from caper_like.jobs import epilogue
from caper_like.jobs.remote.record import INPUTS, WORK_DIR
from caper_like.jobs.task import STREAMS_TO_FILES

OUTSIDE = ".launcher-outside"
"""Only the work folder is uploaded. So this folder in it gets a link to each output that lies elsewhere."""

# As on a shared disk, the script runs itself again for the command alone.
_SCRIPT = """#!/bin/bash
if [ "$2" = command ]; then {{
cd {work_dir} || exit
export TMPDIR="$1" _JAVA_OPTIONS=-Djava.io.tmpdir="$1"
{exports}{streams_to_files}set --
{command}

}}; exit; fi
{{
{mark_processes}
{note_the_start}"$BASH" "$0" "$1" command
status=$?
cd {work_dir} || exit
{await_writers}
{link_outside}exit $status
}}
"""
# The copier gives an input the time of its original, so one that is no older than the mark has been altered.
# Tools such as gunzip and tar set an old time, so a hard link also tells whether it is still the same file.
_NOTE_THE_START = """began=$1/.launcher-began names=({names})
for number in "${{!names[@]}}"; do
  [[ ${{names[number]}} == {inputs}/* ]] || continue
  if [ -d "${{names[number]}}" ]; then mkdir "$began-$number"; else ln "${{names[number]}}" "$began-$number"; fi 2>/dev/null
done
: >"$began"
"""
_LINK_OUTSIDE = """is_older() {{
  local entry
  [ "$began" -nt "$1" ] || return
  [ -d "$1" ] && [ ! -L "$1" ] || return 0
  for entry in "$1"/*; do is_older "$entry" || return; done
}}
link() {{
  [ -e "$1" ] && [ ! -e "{outside}$1" ] || return 0
  mkdir -p "{outside}${{1%/*}}" && ln -s "$1" "{outside}$1" || exit
}}
IFS=
shopt -s nullglob dotglob
for number in "${{!names[@]}}"; do
  path=${{names[number]}}
  {{ [ -d "$began-$number" ] || [ "$path" -ef "$began-$number" ]; }} && is_older "$path" || link "$path"
done
shopt -u dotglob
for pattern in {patterns}; do for path in $pattern; do [ ! -f "$path" ] || link "$path"; done; done
"""


def text_of(command: str, variables: Mapping[str, str], names: Sequence[str], patterns: Sequence[str]) -> str:
    """`names` and `patterns` are those of the outputs that lie outside the work folder."""
    note_the_start = _NOTE_THE_START.format(inputs=INPUTS, names=shlex.join(sorted(names)))
    link_outside = _LINK_OUTSIDE.format(outside=OUTSIDE, patterns=shlex.join(patterns))
    return _SCRIPT.format(
        work_dir=WORK_DIR,
        exports="".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items()),
        streams_to_files=STREAMS_TO_FILES,
        command=command,
        mark_processes=epilogue.MARK_PROCESSES,
        note_the_start=note_the_start if names or patterns else "",
        await_writers=epilogue.await_writers(),
        link_outside=link_outside if names or patterns else "",
    )
