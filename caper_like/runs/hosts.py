"""The record of a server or leader: the process, or the job still queued, that hosts some runs."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from caper_like.base.claims import Claim
from caper_like.base.debug_log import ignoring
from caper_like.base.digests import digest
from caper_like.base.heartbeat import LOST_AFTER_SECONDS, last_beat, lives
from caper_like.base.processes import Process
from caper_like.base.records import FORMAT, read_json, write_json
from caper_like.settings.catalogue import CLOUDS

if TYPE_CHECKING:
    from caper_like.jobs.schedulers.base import Scheduler, SchedulerTicket

LEADER_MEMORY_MB = 4096
_ASK_AGAIN_SECONDS = 5


class LeaderJob(Struct, kw_only=True):
    scheduler: str
    name: str
    arguments: list[str]
    """The user's own resource arguments, if any. Otherwise the job asks for `minutes`."""
    minutes: int | None = None
    job_id: str = ""
    handovers: int = 0
    earlier_ids: list[str] = []


class HostRecord(Struct, kw_only=True):
    format: int = FORMAT
    state: Literal["queued", "starting", "ready", "stopped"]
    owner: Process | None = None
    settings: dict[str, str]
    cwd: str
    run: str | None = None
    """The folder of its one run, for a leader."""
    job: LeaderJob | None = None
    host: str | None = None
    port: int | None = None
    """Where its gateway listens."""

    def save(self, folder: Path, claim: Claim | None = None) -> None:
        """The host itself has a claim. Whoever queues its job has none."""
        from caper_like.base.secret_values import FoundSecrets

        found = FoundSecrets()
        found.in_value(["settings"], list(self.settings.values()))  # as in `job-setup=export TOKEN=...`
        mode = 0o600 if found.values else 0o666
        if claim:
            claim.write_json(folder / "server.json", self, mode)
        else:
            write_json(folder / "server.json", self, mode, sync=True)


def read(folder: Path) -> HostRecord | None:
    return read_json(folder / "server.json", HostRecord)


def last_sign_of_life(folder: Path, *others: Path) -> float:
    return last_beat(folder / "heartbeat", folder / "server.json", *others)


def state_of(folder: Path, lost_after: float = LOST_AFTER_SECONDS) -> str:
    """The record's word, or `dead` if its process or its job is gone."""
    host = read(folder)
    if not host:
        return "dead"
    if host.state == "stopped":
        return "stopped"
    if host.state != "queued" and lives(host.owner, last_sign_of_life(folder), lost_after):
        return host.state
    if host.state == "queued" and _job_exists(folder, host):
        return "queued"
    return state_of(folder, lost_after) if read(folder) != host else "dead"


def engine_folder(server: Path, backend: str) -> Path:
    """A server has one engine for this machine and the clusters, and one for each cloud."""
    return server / backend if backend in CLOUDS else server


def log_of(folder: Path, job: LeaderJob) -> Path:
    return folder / f"leader-{len(job.earlier_ids) + 1}.log"


def job_of(folder: Path, host: HostRecord, logged: bool = False) -> tuple["Scheduler", "SchedulerTicket"]:
    """Commands that only look at the job are not `logged`."""
    from caper_like.jobs.command_log import CommandLog
    from caper_like.jobs.plain_path import plain_path
    from caper_like.jobs.resources import Resources
    from caper_like.jobs.schedulers import scheduler_for
    from caper_like.jobs.schedulers.base import SchedulerTicket, Submission
    from caper_like.settings.loading import restore

    job = host.job
    assert job
    plain = plain_path(folder)
    scheduler = scheduler_for(restore(host.settings), job.scheduler)
    if logged:
        scheduler.log = CommandLog(Path(host.run or folder))
    name = scheduler.job_name(job.name, digest(folder, job.earlier_ids, length=6))
    request = Resources(memory_mb=LEADER_MEMORY_MB, minutes=job.minutes)
    return scheduler, SchedulerTicket(
        job.job_id, Submission(name, plain / "leader.sh", log_of(plain, job), request, job.arguments)
    )


_answers: dict[tuple[Path, str], tuple[float, bool]] = {}


def _job_exists(folder: Path, host: HostRecord) -> bool:
    """A scheduler that does not answer says nothing against it."""
    from caper_like.jobs.schedulers.base import SchedulerUnavailable

    scheduler, ticket = job_of(folder, host)
    asked, exists = _answers.get((folder, ticket.job_id), (-_ASK_AGAIN_SECONDS, True))
    if ticket.job_id and time.monotonic() - asked >= _ASK_AGAIN_SECONDS:
        with ignoring(SchedulerUnavailable):
            state = scheduler.states([ticket]).get(ticket.job_id)
            exists = state is not None and state.stage != "ended"
        _answers[folder, ticket.job_id] = time.monotonic(), exists
    return exists
