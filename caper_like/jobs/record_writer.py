"""Writing the records of a run's jobs, and the index that lists their folders."""

import os
import time
from pathlib import Path

from caper_like.base.writing import append
from caper_like.jobs.record import Job, Phase

_SAVE_DELAYS = {Phase.WAITING: 0.5, Phase.PULLING: 0.5}
"""How long a record may lag, where that loses nothing. A short task's on this machine is then written only once."""
_DELAY_OF_A_PLAIN_TRY = 0.25


class RecordWriter:
    def __init__(self, index: Path, is_synced: bool) -> None:
        """`is_synced` is for jobs that would outlast a power cut here."""
        self._is_synced = is_synced
        self.unsaved: dict[str, Job] = {}
        """By their folders, the jobs whose records lag."""
        self._index = index
        self._unindexed = bytearray()
        self._save_at: dict[str, float] = {}

    def add_to_the_index(self, folder: str) -> None:
        self._unindexed += os.fsencode(f"{folder}\n")

    def write_index(self) -> None:
        """Before any job is saved or submitted, so that no record is lost track of."""
        if self._unindexed:
            append(self._index, bytes(self._unindexed), sync=self._is_synced)
            self._unindexed.clear()

    def save(self, job: Job) -> None:
        self.write_index()
        job.save()
        self.unsaved.pop(job.task.folder, None)
        self._save_at.pop(job.task.folder, None)

    def save_soon(self, job: Job) -> None:
        is_plain = job.phase is Phase.RUNNING and job.last.is_plain
        delay = _DELAY_OF_A_PLAIN_TRY if is_plain else _SAVE_DELAYS.get(job.phase, 0)
        folder = job.task.folder
        due = time.monotonic() + delay
        self.unsaved[folder] = job
        self._save_at[folder] = min(due, self._save_at.get(folder, due))

    def take_those_due(self, now: float) -> list[Job]:
        """The caller must save them."""
        folders = [folder for folder, due in self._save_at.items() if due <= now]
        for folder in folders:
            del self._save_at[folder]
        return [self.unsaved[folder] for folder in folders]
