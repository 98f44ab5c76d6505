"""The record that every job leaves beside its call."""

import functools
import time
from enum import StrEnum
from pathlib import Path

from msgspec import Struct

from caper_like.base.debug_log import log_ignored
from caper_like.base.errors import Problem
from caper_like.base.files import exists, read_bytes
from caper_like.base.records import FORMAT, Damaged, read_json, read_json_if_whole, write_json
from caper_like.jobs.resources import Resources
from caper_like.jobs.task import Task
from caper_like.reuse.input_stamps import InputsStamp
from caper_like.settings.catalogue import HIDDEN_FOLDER


class Phase(StrEnum):
    WAITING = "waiting"
    """With us: for room on this machine, a job limit, or a scheduler that does not answer."""
    PULLING = "pulling"
    QUEUED = "queued"
    RUNNING = "running"
    ENDED = "ended"


class Verdict(StrEnum):
    EXITED = "exited"
    """The task's command ran to its end. Its exit code tells the rest."""
    OUT_OF_MEMORY = "out-of-memory"
    TIMEOUT = "timeout"
    CANCELLED = "cancelled"
    PREEMPTED = "preempted"
    NODE_FAILURE = "node-failure"
    KILLED = "killed"
    """By a signal, or gone without a trace, and nobody says why."""
    NOT_STARTED = "not-started"
    """The job began but the task did not: its set-up line or container failed."""
    REFUSED = "refused"
    NO_ENVIRONMENT = "no-environment"
    NO_SCRATCH = "no-scratch"
    """Its scratch folder is missing or full."""
    DISK_FULL = "disk-full"
    """Its command ran while the disk was full, so its files may be cut short."""
    INPUT_CHANGED = "input-changed"
    """An input of which it had no private copy changed while it ran."""
    OWN_RC = "own-rc"
    """It made a file named rc, which Cromwell takes for its exit code."""
    NEEDS_COPIES = "needs-copies"
    """It tried to alter an input. Like the next, this leads to a further try wherever one is possible."""
    NEEDS_REAL_USER = "needs-real-user"
    """It ran a program that does not work in a user namespace."""
    COPY_FAILED = "copy-failed"
    """Its inputs could not be fetched from a bucket, or its outputs not be uploaded."""
    NOT_PERMITTED = "not-permitted"
    """A service or a bucket denied what its job needs."""
    STOPPED = "stopped"
    """By `launcher abort --task`."""
    ABORTED = "aborted"
    """Stopped by us, because its run was."""


class Environment(Struct, frozen=True, omit_defaults=True):
    kind: str = "host"
    image: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {self.image}".strip()

    @property
    def is_container(self) -> bool:
        return self.kind not in ("host", "conda")


_path = functools.lru_cache(maxsize=256)(Path)
"""A job's paths are asked for several times in a row, and a Path is slow to make."""


class Try(Struct, omit_defaults=True):
    """One submission. Preemption or a node failure leads to another within the same attempt."""

    name: str
    """Unique, so that the job can be found when a submission's answer is lost."""
    command: list[str] = []
    stop_command: list[str] = []
    """Ends its container, where that is not among the job's own processes."""
    job_id: str | None = None
    submitted: float | None = None
    host: str | None = None
    started: float | None = None
    ended: float | None = None
    exit_code: int | None = None
    signal: int | None = None
    peak_memory_mb: float | None = None
    cpu_seconds: float | None = None
    verdict: Verdict | None = None
    detail: str = ""
    """The scheduler's own words."""
    memory_limit_mb: int | None = None
    """What the scheduler granted, where it says so."""
    disk_was_full: bool = False
    """At some time while it ran, as its runner found."""
    command_ended: float | None = None
    """With scratch, when its files began to be moved back."""
    disk: str | None = None
    """The folder where its owner notes when the disk was full."""
    protection: str | None = None
    """What kept it from altering its inputs: a `mount` or `user` namespace, a `container`, or `none`."""
    changed_input: str | None = None
    cut_off: bool = False
    """A process that had yet to finish reading a pipe was stopped, after it had long been idle."""
    array: str | None = None
    """The name of the job array that it was submitted in."""
    index: int = 0
    """Its place there, from 1."""
    spans_runs: bool = False
    """That array also has jobs of other runs."""
    is_plain: bool = False
    """This machine's shared runner has it, so it has no job script."""
    location: str | None = None
    """The URL of its own folder in a bucket. Its files are in `execution` there."""
    site: str | None = None
    """Where its service has it, such as a cluster and a namespace. Its absence elsewhere proves nothing."""

    def note(self, ended: "Ended") -> None:
        self.ended, self.exit_code, self.signal = ended.time, ended.exit_code, ended.signal
        self.peak_memory_mb, self.cpu_seconds = ended.peak_memory_mb, ended.cpu_seconds
        self.detail, self.disk_was_full = ended.scratch_problem or self.detail, ended.disk_was_full
        self.protection, self.changed_input, self.cut_off = ended.protection, ended.changed_input, ended.cut_off
        self.command_ended = ended.command_ended


class Job(Struct):
    task: Task
    scheduler: str
    request: Resources
    phase: Phase
    since: float
    reason: str = ""
    """What it is waiting for."""
    environment: Environment = Environment()
    image_stamp: str = ""
    """Changes when the image behind the same name does."""
    tries: list[Try] = []
    verdict: Verdict | None = None
    problem: Problem | None = None
    """Why it was refused, or has no environment."""
    engine_files: list[str] = []
    """What the work folder held before the first try."""
    inputs: InputsStamp | None = None
    """Its input files, as they were when it was handed over."""
    links: dict[str, str] | None = None
    """What each name in its inputs folder led to before the first try. Empty for one that is no link."""
    copies_stamp: str = ""
    """Of what only the engine can make again: its script, and inputs that it has copied, as Cromwell does a Directory."""
    refusal: str = ""
    """The line of a log which showed that it alters its inputs. Later tries get copies of them."""
    without_namespace: bool = False
    held: bool = False
    """By us, because its run is paused."""
    withdrawn: Verdict | None = None
    """It is to be cancelled, and to end with this verdict once the scheduler no longer has it."""
    format: int = FORMAT

    @property
    def last(self) -> Try:
        return self.tries[-1] if self.tries else Try("")

    @property
    def prefix(self) -> str:
        """Of the paths of the last try's files."""
        return f"{self.task.folder}/{HIDDEN_FOLDER}/try-{len(self.tries)}"

    @property
    def plan_file(self) -> str:
        """It tells the last try's runner how to protect the inputs. Empty if there are none."""
        return f"{self.prefix}.inputs" if self.links else ""

    def file(self, suffix: str) -> Path:
        """One of the last try's files: sh, log, started or ended."""
        return _path(f"{self.prefix}.{suffix}")

    @property
    def is_submitted(self) -> bool:
        """Whether the scheduler has, or may have, a try of it that has come to no verdict."""
        return self.phase is not Phase.ENDED and bool(self.tries) and not self.last.verdict

    @property
    def is_in_doubt(self) -> bool:
        """Whether a waiting job may have been submitted, though no answer came."""
        return self.is_submitted and self.last.submitted is not None

    @property
    def has_succeeded(self) -> bool:
        return self.verdict is Verdict.EXITED and not self.last.exit_code

    def save(self, sync: bool = False) -> None:
        write_json(record_in(self.task.folder), self, sync=sync)

    def close(self, verdict: Verdict, problem: Problem | None = None) -> None:
        if self.is_submitted:
            self.last.verdict = verdict
            self.last.ended = time.time()
        self.since = time.time()
        self.reason = ""
        self.verdict = verdict
        self.problem = problem
        self.phase = Phase.ENDED  # last, since other threads take it to mean that the rest is there


class Started(Struct):
    """Written by the runner, on the node."""

    host: str
    time: float
    job_id: str | None = None
    runner: str | None = None
    """The shared runner that will record its end, if that is not the job itself."""
    job: Job | None = None
    """Stands in for a record that has not been saved yet."""


class Ended(Struct):
    """Written by the runner, on the node."""

    time: float
    exit_code: int
    signal: int | None
    peak_memory_mb: float | None
    cpu_seconds: float | None
    scratch_problem: str | None = None
    disk_was_full: bool = False
    protection: str | None = None
    changed_input: str | None = None
    cut_off: bool = False
    command_ended: float | None = None


def job_name(task: str, unique: str) -> str:
    return f"{task[:60]}_{unique}"


def record_in(call_folder: str | Path) -> str:
    return f"{call_folder}/{HIDDEN_FOLDER}/job.json"


def read_job(call_folder: str | Path) -> Job | None:
    """A plain task on this machine may start before its record is saved, which its runner then notes with the start."""
    job = _saved_job(call_folder)
    if job:
        return job
    started = read_json_if_whole(f"{call_folder}/{HIDDEN_FOLDER}/try-1.started", Started)
    if not started or not started.job:
        return _saved_job(call_folder)  # the task may have ended meanwhile
    job = started.job
    job.last.job_id, job.last.host, job.last.started = started.job_id, started.host, started.time
    job.phase, job.since, job.reason = Phase.RUNNING, started.time, ""
    return job


def _saved_job(call_folder: str | Path) -> Job | None:
    try:
        return read_json(record_in(call_folder), Job)
    except Damaged:
        # A plain task's record is not synced, so a power cut may leave it empty. That also ends the task.
        if read_bytes(record_in(call_folder)) or exists(f"{call_folder}/{HIDDEN_FOLDER}/try-1.sh"):
            raise
        return None


def has_lost_its_record(call_folder: str) -> bool:
    """Whether a task has run in this folder, but a power cut has left no record of what was there before."""
    own = f"{call_folder}/{HIDDEN_FOLDER}"
    has_run = exists(own) and (exists(f"{own}/try-1.started") or exists(f"{own}/try-1.ended"))
    return has_run and not _has_a_record(call_folder)


def _has_a_record(call_folder: str) -> bool:
    try:
        return read_job(call_folder) is not None
    except Damaged as error:
        log_ignored(error)
        return True
