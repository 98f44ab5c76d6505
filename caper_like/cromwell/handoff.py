"""Taking a task from Cromwell, and giving back how it ended.

Cromwell acts the moment that a task's rc file exists. So the task's script is stripped of the line that writes it,
and we write it once the scheduler's verdict is in.
"""

import os
import re
import shlex
from pathlib import Path

from caper_like.base.backoff import retrying
from caper_like.base.errors import Place, Unavailable
from caper_like.base.files import exists
from caper_like.base.writing import write_bytes, write_text
from caper_like.jobs import epilogue
from caper_like.jobs.record import Job, Verdict
from caper_like.jobs.task import INTO_SCRATCH, CallId, Task
from caper_like.jobs.verdict_text import describe_ending
from caper_like.runs.attributes import DOCKER, ENVIRONMENT_KEY, GPU
from caper_like.runs.events import accepts
from caper_like.runs.metadata import VERDICT_MARK
from caper_like.wdl.dialects import is_an_inner_scatter

_KILLED = 79
"""What Cromwell itself writes for a job that vanished: an ordinary failure, which maxRetries covers."""
_TAKEN_FOR_ABORTS = (130, 137, 143)
_PUBLISH_RC = re.compile(rb"^mv \S+/rc\.tmp \S+/rc\s*\Z", re.MULTILINE)
_BEFORE_THE_COMMAND = re.compile(rb"^tee .* >&2 &\n\(\ncd \S+$", re.MULTILINE)
_OUR_TMPDIR = '[ -z "$1" ] || export TMPDIR="$1" _JAVA_OPTIONS=-Djava.io.tmpdir="$1"'
_LISTING_A_GLOB = re.compile(rb"^ls -1 (\S+) \| grep -v cromwell_glob_control_file > (\S+)$", re.MULTILINE)
_WITH_SAME_NAMES = (
    rb"\g<0>; if [ -e \1/.namesakes ]; then sort -s -t/ -k1,1 -o \1/.namesakes \2 \1/.namesakes;"
    rb" sed -E 's|(.*)/(.*)|\\2/\\1|' \1/.namesakes > \2; fi"
)
"""Cromwell's list has each name once, and would lose all but one of `parts/*/calls.txt`."""
_END_OF_SUBMIT = re.compile(r"LAUNCHER_INBOX.*; exit\n")
_AWAIT_STREAMS = 'for s in 0.002 0.008 0.04 0.15 0.3 0.5 1; do [ -n "$(jobs -rp)" ] || break; sleep $s; done\n'
"""A container's end would kill the `tee`s that copy the task's streams. A daemon that the task left keeps them alive."""
_ATTEMPT = re.compile(r"(.*)/attempt-(\d+)")
_NO_MEMORY_REQUEST = ("", "0", "1")


def take(submit_script: Path, root: Path, workflow: str, may_use_scratch: bool = False) -> Task:
    """Raises Unavailable if Cromwell's scripts are not of the form that we know."""
    work_dir = submit_script.parent
    folder = work_dir.parent
    task = Task(
        folder=str(folder),
        name=next(part for part in reversed(folder.parts) if part.startswith("call-")).removeprefix("call-"),
        work_dir=str(work_dir),
        exit_file=str(work_dir / "rc.tmp"),
        attributes=_attributes(submit_script),
        root=str(root),
        retry_of=_previous_attempt(str(folder)),
        reserves_rc=True,
        call=call_in(workflow, str(folder).removeprefix(str(root))),
    )
    if not exists(task.script):
        script, published = _PUBLISH_RC.subn(b"", retrying((work_dir / "script").read_bytes))
        if published != 1:
            raise _unknown_form(work_dir / "script", "does not end by moving rc.tmp to rc")
        script = _LISTING_A_GLOB.sub(_WITH_SAME_NAMES, script)
        # The script's own status is that of its last line. A scheduler's accounts should show the task's.
        ending = f'{_AWAIT_STREAMS}exit "$(< {shlex.quote(task.exit_file)})"\n'
        retrying(lambda: Path(task.own_dir).mkdir(exist_ok=True))
        script = _with_our_folders(script, task, ending) if may_use_scratch else _with_our_tmpdir(script)
        script = _with_our_epilogue(script, task)
        write_bytes(task.script, script + ending.encode())
    return task


def call_in(workflow: str, folder: str) -> CallId:
    """From a call's folder below the output folder, which is all that Cromwell tells of it."""
    parts = folder.split("/")
    calls = (part.removeprefix("call-") for part in parts if part.startswith("call-"))
    name = ".".join([workflow, *(call for call in calls if not is_an_inner_scatter(call))])
    shards = (int(part.removeprefix("shard-")) for part in parts if re.fullmatch(r"shard-\d+", part))
    return CallId(name, tuple(shards))


def _with_our_tmpdir(script: bytes) -> bytes:
    """Every line keeps its number, which bash's messages give."""
    ours = f"; {epilogue.MARK_PROCESSES}; {_OUR_TMPDIR}; {INTO_SCRATCH}"
    return _BEFORE_THE_COMMAND.sub(lambda start: start[0] + ours.encode(), script, 1)


def _with_our_epilogue(script: bytes, task: Task) -> bytes:
    """Between the command and the linking of its globs."""
    head, exit_line, tail = script.rpartition(_exit_line(task))
    ours = f"{epilogue.await_writers()}{epilogue.note_own_rc(task.folder)}\n"
    return head + exit_line + ours.encode() + tail if exit_line else script


def _exit_line(task: Task) -> bytes:
    return f"echo $? > {task.exit_file}\n".encode()


def _with_our_folders(script: bytes, task: Task, ending: str) -> bytes:
    """What follows the command links the files that globs match. From scratch they must first be brought back."""
    head, exit_line, tail = script.rpartition(_exit_line(task))
    if not exit_line or not _BEFORE_THE_COMMAND.search(head):
        raise _unknown_form(Path(task.work_dir, "script"), "has no place where it could change to a scratch folder")
    write_bytes(task.collecting_script, tail)
    return _with_our_tmpdir(head) + exit_line + f'if [ -n "$2" ]; then\n{ending}fi\n'.encode() + tail


def needs_accepted_codes(job: Job, may_retry: bool) -> bool:
    """Whether the job's rc depends on the task's continueOnReturnCode."""
    return _needs_our_verdict(job, may_retry) if job.verdict is Verdict.EXITED else may_retry


def _needs_our_verdict(job: Job, may_retry: bool) -> bool:
    """Cromwell would take the job's exit code for an abort, or would retry a command that cannot succeed."""
    return job.last.exit_code in _TAKEN_FOR_ABORTS or bool(job.last.exit_code and not may_retry)


def give_back(job: Job, may_retry: bool, accepted_codes: str | None) -> None:
    """Cromwell must accept no job but one whose command ran to its end, whatever the accepted codes are."""
    code = job.last.exit_code or 0
    is_known = accepted_codes is not None
    is_passed_on = not _needs_our_verdict(job, may_retry) or accepts(accepted_codes or "", code)
    if job.verdict is Verdict.EXITED and is_passed_on:
        text = str(code)
    elif may_retry and is_known and not accepts(accepted_codes or "", _KILLED):
        text = str(_KILLED)
    else:
        # Cromwell neither retries nor accepts an rc that is not a number, whatever continueOnReturnCode says.
        text = VERDICT_MARK + describe_ending(job, job.verdict or Verdict.KILLED)
    work_dir = Path(job.task.work_dir)
    for stream in ("stdout", "stderr"):  # failOnStderr reads it even for a task that never ran
        if job.verdict is not Verdict.EXITED and not exists(work_dir / stream):
            (work_dir / stream).touch()
    if job.verdict is Verdict.OWN_RC and os.path.lexists(work_dir / "rc") and not os.path.lexists(work_dir / "rc.own"):
        (work_dir / "rc").rename(work_dir / "rc.own")
    write_text(work_dir / "rc", f"{text}\n")


def _unknown_form(script: Path, fault: str) -> Unavailable:
    advice = "Remove the cromwell and cromwell-version settings, and any `submit` of this backend in your backend file."
    message = f"launcher cannot run this task safely: the script that Cromwell wrote {fault}."
    return Unavailable(message, advice, Place(str(script)))


def _attributes(submit_script: Path) -> dict[str, str]:
    _, *lists = _END_OF_SUBMIT.split(retrying(submit_script.read_bytes).decode(errors="replace"))
    pairs = re.findall(r"^ *(\w+)=(.*)$", lists[0], re.MULTILINE) if len(lists) == 1 else []
    if not {"cpu", "memory_mb"} <= dict(pairs).keys():
        raise _unknown_form(submit_script, "does not list the task's runtime attributes once")
    attributes = {name: value.strip() for name, value in pairs if value.strip() and name != ENVIRONMENT_KEY}
    memory = attributes.pop("memory_mb", "")
    if memory not in _NO_MEMORY_REQUEST:
        attributes["memory"] = f"{memory} MB"
    usual_names = {DOCKER: "docker", GPU: "gpu"}
    return {usual_names.get(name, name): value for name, value in attributes.items()}


def _previous_attempt(folder: str) -> str | None:
    retry = _ATTEMPT.fullmatch(folder)
    if not retry:
        return None
    return retry[1] if retry[2] == "2" else f"{retry[1]}/attempt-{int(retry[2]) - 1}"
