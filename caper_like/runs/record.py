"""A run is a folder of plain files, each with one writer. docs/run-format.md describes them."""

import time
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from caper_like.base.errors import Problem
from caper_like.base.files import FORMAT, read_json, write_json
from caper_like.base.processes import Process

ENDED = ("Succeeded", "Failed", "Aborted")
LOST = "Lost"
ABORTED_EXIT_CODE = 130
LOST_AFTER_SECONDS = 90
"""Silence after which a run on another host counts as lost. NFS may show a file's time a minute late."""


class RunRecord(Struct, kw_only=True):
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
    command: list[str] = []
    cwd: str
    out_dir: str
    plain_out_dir: str
    """The same folder, as Cromwell and the jobs spell it."""
    workflow_root: str | None = None
    metadata: str | None = None
    metadata_copy: str | None = None
    exit_code: int | None = None
    problems: list[Problem] = []
    """What ended the run, where that was not a task."""


class Run:
    def __init__(self, folder: Path, record: RunRecord) -> None:
        self.folder, self.record = folder, record

    @classmethod
    def open(cls, folder: Path) -> "Run | None":
        record = read_json(folder / "run.json", RunRecord)
        return cls(folder, record) if record else None

    def save(self) -> None:
        write_json(self.folder / "run.json", self.record)

    def refresh(self) -> None:
        self.record = read_json(self.folder / "run.json", RunRecord) or self.record

    @property
    def status(self) -> str:
        """The record's word, unless the process that should be keeping it true is gone."""
        if self.record.status in ENDED or self._owner_lives():
            return self.record.status
        self.refresh()  # it may have ended since the record was read
        return self.record.status if self.record.status in ENDED else LOST

    def _owner_lives(self) -> bool:
        alive = self.record.owner.is_alive() if self.record.owner else None
        return time.time() - self.last_heartbeat() < LOST_AFTER_SECONDS if alive is None else alive

    def last_heartbeat(self) -> float:
        return max(
            (path.stat().st_mtime for path in (self.heartbeat, self.folder / "run.json") if path.exists()), default=0
        )

    @property
    def heartbeat(self) -> Path:
        return self.folder / "heartbeat"

    @property
    def abort_request(self) -> Path:
        return self.folder / "abort"

    @property
    def submitted(self) -> Path:
        return self.folder / "submitted"

    @property
    def engine(self) -> Path:
        return self.folder / "engine"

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
