"""IBM Spectrum LSF 10. A job id is `123`, or `123[4]` in an array."""

import functools
import re
import signal
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from caper_like.jobs.record import Verdict
from caper_like.jobs.resources import Resources
from caper_like.jobs.schedulers.base import Accounting, QueueState, SchedulerTicket, SchedulerUnavailable, Submission
from caper_like.jobs.schedulers.command_scheduler import CommandScheduler, megabytes, one_line, option
from caper_like.settings.catalogue import Settings


class _BjobsRow(NamedTuple):
    """The names are bjobs's own."""

    jobid: str
    stat: str
    job_name: str
    exec_host: str
    max_mem: str
    exit_reason: str
    pend_reason: str

    @property
    def id(self) -> str:
        """The name of an array's element ends with its index."""
        return self.jobid + "".join(self.job_name.partition("[")[1:])


class Lsf(CommandScheduler):
    name = "lsf"
    title = "LSF"
    job_id_variable = "LSB_JOBID"
    unavailable = r"LSF is down|not responding|cannot connect to LSF|failed in an LSF library call|timeout on"
    job_limit = r"[Pp]ending job threshold|job limit"
    job_id_pattern = r".*Job <(\d+)> is submitted.*"
    closed_queue = r"[Qq]ueue (has been|is) closed"
    element_variables = ("$LSB_JOBINDEX", "${LSB_JOBID}[$LSB_JOBINDEX]")
    cancel_command = ("bkill",)
    hold_command = ("bstop",)
    release_command = ("bresume",)
    warning_signals = (signal.SIGUSR2,)
    time_argument = r"-W ?([\d:]+)"
    time_unit = "m"
    log_signs = (
        (r"TERM_(MEMLIMIT|SWAP)|LSF memory usage limit", Verdict.OUT_OF_MEMORY),
        (r"TERM_(RUNLIMIT|CPULIMIT|DEADLINE)|LSF run time limit", Verdict.TIMEOUT),
        (r"TERM_(PREEMPT|REQUEUE_\w+|WINDOW|LOAD)", Verdict.PREEMPTED),
        (r"TERM_(ZOMBIE|REMOVE_HUNG_JOB|HOST|RC_RECLAIM)", Verdict.NODE_FAILURE),
        (r"TERM_(FORCE_)?(OWNER|ADMIN)|job killed by (owner|root)", Verdict.CANCELLED),
    )

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._last_seen: dict[str, _BjobsRow] = {}
        self._environment["LSB_NTRIES"] = "1"  # or its commands try for ever, at a job limit too

    def fixed_arguments(self, submission: Submission) -> list[str]:
        queue = submission.resources.queue or self.settings.lsf_queue
        name = submission.name
        log = str(submission.log)
        if submission.size:
            name += f"[1-{submission.size}]"
            log += "-%I"
        return ["bsub", "-rn", "-J", name, "-o", log, "-cwd", str(submission.script.parent), *option("-q", queue)]

    def largest_array(self) -> int:
        return self.site_limit(r"MAX_JOB_ARRAY_SIZE = (\d+)", "bparams", "-a")

    def element(self, array_id: str, index: int) -> str:
        return f"{array_id}[{index}]"

    @functools.cached_property
    def _reserves_per_cpu(self) -> bool:
        for setting in (self.settings.lsf_reserve_per_cpu, self.settings.memory_per_cpu):
            if setting is not None:
                return setting
        return bool(re.search(r"RESOURCE_RESERVE_PER_(TASK|SLOT) = [Yy]", self.ask("bparams", "-a").out))

    def resource_arguments(self, resources: Resources) -> list[str]:
        # -M limits and rusage reserves. A bare number's unit differs by site, so a suffix is the default.
        memory = self.memory(resources, "MB", self.settings.lsf_limit_per_cpu)
        amount = memory and self.memory(resources, "MB", resources.cpu > 1 and self._reserves_per_cpu)
        reserved = ":".join(f"{name}={amount}" for name in self.memory_names("mem"))
        return [
            *("-n", str(resources.cpu), "-R", "span[hosts=1]"),
            *(("-M", memory, "-R", f"rusage[{reserved}]") if memory else ()),
            *option("-W", resources.minutes),
            *option("-gpu", resources.gpus and f"num={resources.gpus}"),
        ]

    def script_arguments(self, script: Path) -> list[str]:
        """bsub hands its command to a shell, so the script goes by its plain name; the job starts in its folder."""
        return ["/bin/bash", script.name]

    def rehearse(self, submission: Submission) -> None:
        self.rehearse_by_holding(submission, "-H")

    def find(self, submission: Submission) -> str | None:
        return next((row.jobid for row in self._listing() if row.job_name.partition("[")[0] == submission.name), None)

    def states(self, tickets: Sequence[SchedulerTicket]) -> dict[str, QueueState]:
        wanted = {ticket.job_id for ticket in tickets}
        rows = {row.id: row for row in self._listing() if row.id in wanted}
        self._last_seen |= rows
        return {job_id: _state(row) for job_id, row in rows.items()}

    def endings(self, tickets: Sequence[SchedulerTicket]) -> dict[str, Accounting]:
        endings = {}
        for ticket in tickets:
            row = self._last_seen.get(ticket.job_id)
            ending = self.logged_ending(ticket)
            if row and _state(row).stage == "ended":
                named = (verdict for pattern, verdict in self.log_signs if re.search(pattern, row.exit_reason))
                ending = ending or Accounting(next(named, Verdict.EXITED), f"{row.stat} {row.exit_reason}".strip())
                host = row.exec_host.partition(":")[0].rpartition("*")[2]
                ending = ending._replace(host=host or None, peak_memory_mb=megabytes(row.max_mem))
            if ending:
                endings[ticket.job_id] = ending
        return endings

    def choices(self, words: str) -> tuple[str, list[str]] | None:
        if re.search(r"No such queue|cannot use the queue", words):
            rows = self.ask("bqueues", "-w").out.splitlines()[1:]
            return "lsf-queue", [row.split()[0] for row in rows if row.strip()]
        if "MEMLIM" in words and "integer" in words:
            return "memory-unit", ["kb", "mb", "gb (LSF_UNIT_FOR_LIMITS in lsf.conf says which)"]
        return None

    def _listing(self) -> Iterator[_BjobsRow]:
        columns = _BjobsRow._fields
        reply = self.ask("bjobs", "-a", "-noheader", "-u", self.user, "-o", f"{' '.join(columns)} delimiter='|'")
        if not reply.ok and not re.search(r"No (unfinished )?job found", reply.words):
            raise SchedulerUnavailable(one_line(reply.words))
        rows = (line.strip().split("|", len(columns) - 1) for line in reply.out.splitlines())
        whole_rows = (row for row in rows if len(row) == len(columns))
        return (_BjobsRow(*("" if cell == "-" else cell for cell in row)) for row in whole_rows)


def _state(row: _BjobsRow) -> QueueState:
    if row.stat in ("PEND", "PSUSP", "WAIT", "PROV"):
        return QueueState("queued", row.pend_reason.rstrip(";"))
    # UNKWN is a host that LSF has lost touch with; its job may well be running.
    return QueueState("ended" if row.stat in ("DONE", "EXIT", "ZOMBI") else "running")
