"""A run is a folder of plain files, each with one writer. docs/run-format.md describes them."""

import functools
import os
import shlex
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from caper_like.base.backoff import retrying
from caper_like.base.claims import Claim
from caper_like.base.debug_log import log_ignored
from caper_like.base.errors import Problem
from caper_like.base.files import ABSENT, exists, names_in, read_bytes
from caper_like.base.heartbeat import lives
from caper_like.base.lazy import lazy_module
from caper_like.base.processes import Process
from caper_like.base.records import FORMAT, read_json
from caper_like.base.writing import Sync, in_new_folder, write_text
from caper_like.runs.pipeline import Pipeline
from caper_like.runs.relocation import Relocation
from caper_like.settings.catalogue import HIDDEN_FOLDER, UNFINISHED_RUNS

if TYPE_CHECKING:
    from caper_like.runs import hosts
else:
    hosts = lazy_module("caper_like.runs.hosts")


PARTIAL = "Partial"
"""It has done all that --until asked for."""
NOT_STARTED = "Not started"
"""Its batch was halted before its turn came."""
ENDED = ("Succeeded", "Failed", "Aborted", PARTIAL, NOT_STARTED)
LOST = "Lost"
STATUSES = ("Queued", "Preparing", "Submitted", "On Hold", "Running", "Paused", "Aborting", *ENDED, LOST)
ABORTED_EXIT_CODE = 130
ABORT, PAUSE, RELEASE, CANCEL_PREFIX = "abort", "pause", "release", "cancel-"


class Hours(Struct, frozen=True):
    """Requested resources, times the hours that jobs held them."""

    cpu: float = 0.0
    gb: float = 0.0
    gpu: float = 0.0


class RunRecord(Struct, kw_only=True, gc=False):
    format: int = FORMAT
    run: str
    id: str | None = None
    """The workflow's id, once the engine has given it one."""
    status: str
    name: str
    str_label: str | None = None
    labels: dict[str, str] = {}
    user: str
    backend: str
    engine: str = "cromwell"
    wdl: str
    pipeline: Pipeline | None = None
    """The repository and commit of a WDL that was named in one."""
    submission: str
    start: str | None = None
    end: str | None = None
    owner: Process | None = None
    """The process that writes this record."""
    server: str | None = None
    """The folder of the server or leader that hosts this run, and then writes this record."""
    hold: bool = False
    is_sample: bool = False
    """It is one of a cohort's runs, or repeats one."""
    is_a_test: bool = False
    """It is of `launcher test`, or repeats such a run. Its id finds it, but it is not listed."""
    study: str | None = None
    """The name under which its sheet was run."""
    drawn_from: list[str] = []
    """The names of the runs whose outputs it takes."""
    rerun_of: str | None = None
    batch: str | None = None
    """Of a run that deletes its intermediate files, the id of the batch whose samples may share some."""
    inputs_digest: str | None = None
    """Of the workflow's name, its inputs and its label."""
    request_digest: str | None = None
    """Of all that was asked for, and of the input files as they were."""
    own_files: dict[str, str] = {}
    """For each input from a sheet's row that names files, a digest of those as they were."""
    forced: dict[str, str] = {}
    """For each call that --force names, by its full name, the time before which its results do not count."""
    until: list[str] = []
    """The patterns of the tasks after which it stops."""
    halted: str | None = None
    """Why its batch was halted before this sample had finished or failed."""
    resumed: list[str] = []
    """Each time at which it was taken up after it was lost."""
    secret_keys: list[str] = []
    """The settings that were set, and whose values are not kept."""
    command: list[str] = []
    cwd: str
    """Where it, or the first of the runs that it repeats, was started."""
    out_dir: str
    plain_out_dir: str
    """The same folder, as the engine and the jobs spell it."""
    workflow_root: str | None = None
    metadata: str | None = None
    metadata_copy: str | None = None
    exit_code: int | None = None
    version: str | None = None
    """The workflow's own, from its meta section."""
    images: list[str] = []
    has_subworkflows: bool = False
    hours: Hours | None = None
    problems: list[Problem] = []
    """What ended the run, where that was not a task."""
    warnings: list[Problem] = []
    """What went wrong in ending it."""
    cloud_jobs_left: list[str] = []

    def __post_init__(self) -> None:
        """So that damage is named when the record is read, and not where it is shown."""
        if not (self.out_dir.startswith("/") and self.plain_out_dir.startswith("/")):
            raise ValueError("its output folder is no absolute path")
        for moment in (self.submission, self.start, self.end, *self.resumed):
            if moment is not None and not 1970 < datetime.fromisoformat(moment).year < 9999:
                raise ValueError(f"{moment} is no time at which it can have run")


class Run:
    def __init__(self, folder: Path | str, record: RunRecord, moved: Relocation | None = None) -> None:
        self._folder = folder
        self.record = _relocated(record, moved)
        self.moved = moved
        self._claim: Claim | None = None

    @classmethod
    def open(cls, folder: Path | str) -> "Run | None":
        """The run in this folder, wherever its record says that it is. Listing does this ten thousand times."""
        record = read_json(f"{folder}/run.json", RunRecord)
        if not record:
            return None
        tail = f"/{HIDDEN_FOLDER}/runs/{record.run}"
        here = os.readlink(folder) if os.path.islink(folder) else str(folder)
        if here == record.out_dir + tail or _is_same_folder(folder, record.out_dir + tail):
            return cls(record.out_dir + tail, record)
        # A copy of the record's folder alone has no outputs, and must not be taken for the run that has.
        here = os.path.abspath(here if here.endswith(tail) else os.path.realpath(folder))
        if not here.endswith(tail):
            return None
        return cls(here, record, Relocation(record.out_dir, here.removesuffix(tail), record.plain_out_dir))

    @functools.cached_property
    def folder(self) -> Path:
        return Path(self._folder)

    @property
    def _record_file(self) -> str:
        return f"{self._folder}/run.json"

    @property
    def is_copy(self) -> bool:
        """Whether the run is also still in the place where it ran. Its jobs and its bucket then belong to that one."""
        try:
            return self.moved is not None and exists(f"{self.moved.reverse.of_path(str(self.folder))}/run.json")
        except PermissionError as error:  # as when it was copied from a colleague
            log_ignored(error)
            return True

    @property
    def handle(self) -> str:
        """What names it in a command. Its id would name the original of a copy."""
        return shlex.quote(str(self.folder)) if self.moved else self.record.run

    def own(self) -> None:
        """Become the one process that writes this run. The last owner finds out at its next step."""
        self._claim = self._claim or Claim(self.folder)
        self.refresh()

    @property
    def claim(self) -> Claim:
        assert self._claim, "Only a run's owner may write it."
        return self._claim

    def create(self, sync: Sync = "content") -> None:
        in_new_folder(Path(self._record_file))
        self._claim = Claim(self.folder)
        self.claim.write_json(self._record_file, self.record, sync=sync)

    def update(self, **fields: Any) -> None:
        """Change the record. If that cannot be written, it stays as it was."""
        record = replace(self.record, **fields)
        self.claim.write_json(self._record_file, _relocated(record, self.moved and self.moved.reverse))
        self.record = record

    def refresh(self) -> None:
        record = read_json(self._record_file, RunRecord)
        if record:
            self.record = _relocated(record, self.moved)

    @property
    def status(self) -> str:
        """The record's word, unless the process that should be keeping it true is gone."""
        if self.record.status in ENDED:
            return self.record.status
        return self.status_given(self.host_state())

    @property
    def is_left_by_a_failure(self) -> bool:
        """Its own, or that of the first samples of its batch. `rerun --failed` takes both."""
        return self.record.status == "Failed" or self.record.halted is not None

    def status_given(self, host_state: str) -> str:
        if host_state in ("starting", "ready") or self.record.status == LOST:
            is_paused_before_its_turn = self.record.status == "Submitted" and exists(self.pause_request)
            return "Paused" if is_paused_before_its_turn else self.record.status
        self.refresh()  # it may have ended since the record was read
        if self.record.status in ENDED or (self.record.status == "On Hold" and host_state != "dead"):
            return self.record.status
        return {"queued": "Queued", "stopped": "Paused"}.get(host_state, LOST)

    def host_state(self) -> str:
        """Of the process that hosts the run: queued, starting, ready, stopped or dead."""
        if self.moved or self.record.status == LOST:
            return "dead"
        if self.record.server:
            return hosts.state_of(Path(self.record.server))
        return "ready" if lives(self.record.owner, self.last_heartbeat()) else "dead"

    @property
    def is_hosted(self) -> bool:
        """Whether a process is there to act on what is asked of the run."""
        return self.host_state() in ("starting", "ready")

    @property
    def has_begun(self) -> bool:
        """Whether its engine has told of it. Until then it has no job, and may not be wholly staged."""
        return exists(self.events)

    @property
    def has_a_leader(self) -> bool:
        return self.record.server == str(self.staged)

    @property
    def is_hosted_by_a_job(self) -> bool:
        """If so, its local tasks ran inside that job, and ended with it."""
        host = hosts.read(Path(self.record.server)) if self.record.server else None
        return bool(host and host.job)

    def last_heartbeat(self) -> float:
        return hosts.last_sign_of_life(Path(self.record.server or self.folder), self.folder / "run.json")

    def ask(self, request: str, text: str = "") -> None:
        """Leave a request for whoever hosts the run, on any machine."""
        write_text(self.folder / request, text)

    def requests(self) -> set[str]:
        return {
            name for name in names_in(self.folder) if name in (ABORT, PAUSE, RELEASE) or name.startswith(CANCEL_PREFIX)
        }

    @property
    def heartbeat(self) -> Path:
        return self.folder / "heartbeat"

    @property
    def log(self) -> Path:
        """What launcher would have said on the terminal, once the run has left it."""
        return self.folder / "launcher.log"

    @functools.cached_property
    def unfinished_mark(self) -> Path:
        """There until the run has ended, so that the few such runs are found without reading every record."""
        return self.folder.parents[1] / f"{UNFINISHED_RUNS}/{self.record.inputs_digest}-{self.record.run}"

    @property
    def abort_request(self) -> Path:
        return self.folder / ABORT

    @property
    def pause_request(self) -> Path:
        return self.folder / PAUSE

    @property
    def workflow_folder(self) -> Path:
        """Where metadata.json goes. A workflow on a cloud, or one that never began, has one here all the same."""
        record, root = self.record, self.record.workflow_root or ""
        return Path(root) if root.startswith("/") else Path(record.out_dir, record.name, record.id or "")

    @functools.cached_property
    def submitted(self) -> Path:
        return self.folder / "submitted"

    @functools.cached_property
    def staged(self) -> Path:
        """What the engine is given."""
        return self.folder / "engine"

    @property
    def engine_log(self) -> Path:
        """Of the engine that runs it: its own, or that of a Cromwell that its server's runs share."""
        host = Path(self.record.server or self.staged) if self.record.engine == "cromwell" else self.staged
        folder = host if host == self.staged else hosts.engine_folder(host, self.record.backend)
        return folder / f"{self.record.engine}.log"

    @functools.cached_property
    def events(self) -> Path:
        return self.folder / "events.jsonl"

    @functools.cached_property
    def job_index(self) -> Path:
        return self.folder / "jobs"

    def job_folders(self) -> list[str]:
        return list(dict.fromkeys(map(os.fsdecode, (read_bytes(self.job_index) or b"").splitlines())))

    def as_written(self, text: str) -> str:
        """`text` with the output folder spelt as the user knew it when the run began."""
        plain, real = self.record.plain_out_dir, self.moved.old if self.moved else self.record.out_dir
        return text if plain == real else text.replace(plain, real)

    def locate(self, path: str) -> str:
        """Where a path in the engine's or a job's words now is."""
        return self.moved.of_path(self.as_written(path)) if self.moved else self.as_written(path)


def _relocated(record: RunRecord, moved: Relocation | None) -> RunRecord:
    if not moved:
        return record
    paths = {name: getattr(record, name) for name in ("out_dir", "workflow_root", "metadata", "server")}
    return replace(record, **{name: moved.of_path(path) for name, path in paths.items() if path})


def _is_same_folder(one: Path | str, other: str) -> bool:
    try:
        return retrying(lambda: os.path.samefile(one, other))
    except (*ABSENT, PermissionError) as error:
        log_ignored(error)
        return False
