"""A run is a folder of plain files, each with one writer. docs/run-format.md describes them."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from caper_like.base.errors import Problem
from caper_like.base.files import FORMAT, read_json, write_json, write_text
from caper_like.base.processes import Process
from caper_like.runs import hosts

ENDED = ("Succeeded", "Failed", "Aborted")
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
    """The workflow's id, once Cromwell has given it one."""
    status: str
    name: str
    str_label: str | None = None
    labels: dict[str, str] = {}
    user: str
    backend: str
    wdl: str
    submission: str
    start: str | None = None
    end: str | None = None
    owner: Process | None = None
    """The process that writes this record."""
    server: str | None = None
    """The folder of the server or leader that keeps this run, and then writes this record."""
    hold: bool = False
    rerun_of: str | None = None
    secret_keys: list[str] = []
    """The settings that were set, and whose values are not kept."""
    command: list[str] = []
    cwd: str
    out_dir: str
    plain_out_dir: str
    """The same folder, as Cromwell and the jobs spell it."""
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


class Run:
    def __init__(self, folder: Path | str, record: RunRecord) -> None:
        self._folder, self.record = folder, record

    @classmethod
    def open(cls, folder: Path | str) -> "Run | None":
        """Listing does this ten thousand times, so it makes no Path."""
        record = read_json(f"{folder}/run.json", RunRecord)
        return cls(folder, record) if record else None

    @functools.cached_property
    def folder(self) -> Path:
        return Path(os.readlink(self._folder) if os.path.islink(self._folder) else self._folder)

    def save(self) -> None:
        write_json(self.folder / "run.json", self.record)

    def refresh(self) -> None:
        self.record = read_json(self.folder / "run.json", RunRecord) or self.record

    @property
    def status(self) -> str:
        """The record's word, unless the process that should be keeping it true is gone."""
        if self.record.status in ENDED:
            return self.record.status
        return self.status_given(self.host_state())

    def status_given(self, host_state: str) -> str:
        if host_state in ("starting", "ready"):
            return self.record.status
        self.refresh()  # it may have ended since the record was read
        if self.record.status in ENDED or (self.record.status == "On Hold" and host_state != "dead"):
            return self.record.status
        return {"queued": "Queued", "stopped": "Paused"}.get(host_state, LOST)

    def host_state(self) -> str:
        """Of the process that keeps the run: queued, starting, ready, stopped or dead."""
        if self.record.server:
            return hosts.state_of(Path(self.record.server))
        return "ready" if hosts.lives(self.record.owner, self.last_heartbeat()) else "dead"

    def last_heartbeat(self) -> float:
        return hosts.last_sign_of_life(Path(self.record.server or self.folder), self.folder / "run.json")

    def ask(self, request: str, text: str = "") -> None:
        """Leave a request for whoever keeps the run, on any host."""
        write_text(self.folder / request, text)

    def requests(self) -> set[str]:
        return {
            name
            for name in os.listdir(self.folder)
            if name in (ABORT, PAUSE, RELEASE) or name.startswith(CANCEL_PREFIX)
        }

    @property
    def heartbeat(self) -> Path:
        return self.folder / "heartbeat"

    @property
    def abort_request(self) -> Path:
        return self.folder / ABORT

    @property
    def submitted(self) -> Path:
        return self.folder / "submitted"

    @property
    def staged(self) -> Path:
        return self.folder / "engine"

    @property
    def engine_folder(self) -> Path:
        """Of the Cromwell that runs it: its own, or one of its server's."""
        server = Path(self.record.server or self.staged)
        return server if server == self.staged else hosts.engine_folder(server, self.record.backend)

    @property
    def events(self) -> Path:
        return self.folder / "events.jsonl"

    @property
    def job_index(self) -> Path:
        return self.folder / "jobs"

    def job_folders(self) -> Iterator[str]:
        if self.job_index.exists():
            yield from dict.fromkeys(self.job_index.read_text().splitlines())

    def real_paths(self, text: str) -> str:
        """`text` with the output folder spelt as the user knows it."""
        plain, real = self.record.plain_out_dir, self.record.out_dir
        return text if plain == real else text.replace(plain, real)
