"""Grid Engine and its descendants. A job id is `123`, or `123.4` in an array."""

import functools
import re
import signal
import time
from collections.abc import Iterator, Sequence
from itertools import pairwise

from caper_like.base.errors import Problem
from caper_like.jobs.record import Verdict
from caper_like.jobs.resources import Resources
from caper_like.jobs.schedulers.base import (
    Accounting,
    QueueState,
    SchedulerRefusal,
    SchedulerTicket,
    SchedulerUnavailable,
    Submission,
)
from caper_like.jobs.schedulers.command_scheduler import CommandScheduler, clock, megabytes, one_line, option

_REASON_SECONDS = 60
_LIMIT_ENFORCED, _KILLED = "37", "100"
_VERDICTS = {
    "0": Verdict.EXITED,
    "24": Verdict.PREEMPTED,
    "25": Verdict.PREEMPTED,
    # Univa and Altair tell the limits apart.
    "44": Verdict.TIMEOUT,
    "46": Verdict.OUT_OF_MEMORY,
    "52": Verdict.OUT_OF_MEMORY,
}


class Sge(CommandScheduler):
    name = "sge"
    title = "SGE"
    job_id_variable = "JOB_ID"
    unavailable = r"commlib error|unable to (send message to|contact) qmaster|failed receiving gdi"
    job_limit = r"jobs are allowed per (user|cluster)"
    job_id_pattern = r"(?:Your job(?:-array)? )?(\d+)(?:\.\d+-\d+:\d+)?(?: \(.*\) has been submitted)?"
    element_variables = ("$SGE_TASK_ID", "$JOB_ID.$SGE_TASK_ID")
    cancel_command = ("qdel",)
    hold_command = ("qhold",)
    release_command = ("qrls",)
    memory_per_cpu = True
    leader_flags = ("-notify",)  # qdel then sends SIGUSR2 before it kills
    warning_signals = (signal.SIGUSR1,)
    time_argument = r"\b[hs]_rt=([\d:]+)"

    _reason = ""
    _reason_expires = 0.0

    def fixed_arguments(self, submission: Submission) -> list[str]:
        # Without -w e, a request that no queue can serve is accepted and waits for ever.
        fixed = ["qsub", "-terse", "-w", "e", "-V", "-r", "n", "-b", "n", "-S", "/bin/bash", "-cwd", "-j", "y"]
        queue = submission.resources.queue or self.settings.sge_queue
        log = ["-o", submission.log.name]
        if submission.size:
            log = ["-o", f"{submission.log.name}-$TASK_ID", "-t", f"1-{submission.size}"]
        return [*fixed, "-N", submission.name, *log, *option("-q", queue)]

    def largest_array(self) -> int:
        return self.site_limit(r"max_aj_tasks +(\d+)", "qconf", "-sconf")

    def element(self, array_id: str, index: int) -> str:
        return f"{array_id}.{index}"

    def resource_arguments(self, resources: Resources) -> list[str]:
        memory = self.memory(resources, "M")
        wanted = [f"{name}={memory}" for name in self.memory_names("h_vmem") if memory]
        wanted += option(f"{self.settings.time_resource or 'h_rt'}=", resources.minutes and clock(resources.minutes))
        wanted += option(f"{self.settings.gpu_resource or 'gpu'}=", resources.gpus)
        slots = ["-pe", self._parallel_environment, str(resources.cpu)] if resources.cpu > 1 else []
        return [*slots, *option("-l", ",".join(wanted))]

    @functools.cached_property
    def _parallel_environment(self) -> str:
        if self.settings.sge_pe:
            return self.settings.sge_pe
        if "smp" in self.words("qconf", "-spl"):
            return "smp"
        raise SchedulerRefusal("a task with several cores needs a parallel environment")

    def rehearse(self, submission: Submission) -> None:
        *command, script = self.command(submission)
        if self.settings.sge_pe and "-pe" not in command and self.settings.sge_pe not in self.words("qconf", "-spl"):
            raise SchedulerRefusal(f'the parallel environment "{self.settings.sge_pe}" does not exist')
        if ("-w", "n") not in pairwise(command):  # the user's way to turn verification off
            self.run_submit([*command, "-w", "v", script], submission)

    def find(self, submission: Submission) -> str | None:
        return next((job_id.partition(".")[0] for job_id, name, _ in self._listing() if name == submission.name), None)

    def states(self, tickets: Sequence[SchedulerTicket]) -> dict[str, QueueState]:
        wanted = {ticket.job_id for ticket in tickets}
        states = {}
        for job_id, _, letters in self._listing():
            if job_id not in wanted:
                continue
            if "d" in letters:
                states[job_id] = QueueState("ending")
            elif "E" in letters:
                states[job_id] = QueueState("stuck", f"{letters}: {self._detail(job_id, 'error reason')}")
            elif "q" in letters:
                states[job_id] = QueueState("queued", "on hold" if "h" in letters else self._queue_reason(job_id))
            else:
                states[job_id] = QueueState("running")
        return states

    def endings(self, tickets: Sequence[SchedulerTicket]) -> dict[str, Accounting]:
        endings = {}
        for ticket in tickets:
            number, _, index = ticket.job_id.partition(".")
            account = self.ask("qacct", "-j", number, *option("-t", index)).out
            facts = dict(re.findall(r"^(\w+) +(.*?) *$", account, re.MULTILINE))
            if facts.get("jobname") == ticket.submission.name:  # ids wrap around
                peak = megabytes(facts.get("maxvmem", ""))
                detail = " ".join(f"failed {facts.get('failed')}, exit_status {facts.get('exit_status')}".split())
                verdict = _verdict(facts, peak, ticket.submission.resources)
                endings[ticket.job_id] = Accounting(verdict, detail, facts.get("hostname"), peak)
        return endings

    def choices(self, words: str) -> tuple[str, list[str]] | None:
        if "unknown queue" in words:
            return "sge-queue", self.words("qconf", "-sql")
        if "parallel environment" in words:
            return "sge-pe", self.words("qconf", "-spl")
        if "project" in words:
            return "sge-extra-param", [f"-P {project}" for project in self.words("qconf", "-sprjl")]
        return None

    def explain(self, words: str, resources: Resources) -> Problem:
        problem = super().explain(words, resources)
        if "suitable queue" not in words:
            return problem
        way_out = "SGE's check ignores what hosts only report, such as mem_free. To skip it: sge-extra-param=-w n"
        return Problem(problem.message, f"{problem.advice} {way_out}", problem.place)

    def limits(self, resources: Resources) -> str:
        named = resources.queue or self.settings.sge_queue
        sentences = []
        queues = [named] if named else self.words("qconf", "-sql")[:4]
        for queue in queues:
            facts = re.findall(r"^(slots|h_vmem|h_rt) +(\S+)", self.ask("qconf", "-sq", queue).out, re.MULTILINE)
            sentences.append(f"Queue {queue} allows {', '.join(map('='.join, facts))}.")
        return " ".join(sentences)

    def _listing(self) -> Iterator[tuple[str, str, str]]:
        from xml.etree import ElementTree

        try:
            jobs = ElementTree.fromstring(self.listing("qstat", "-xml", "-g", "d", "-u", self.user)).iter("job_list")
        except ElementTree.ParseError as error:
            raise SchedulerUnavailable(f"qstat's answer is not XML: {error}") from None
        for job in jobs:
            job_id = ".".join(filter(None, (job.findtext("JB_job_number"), job.findtext("tasks"))))
            yield job_id, job.findtext("JB_name", ""), job.findtext("state", "")

    def _queue_reason(self, job_id: str) -> str:
        """SGE gives reasons one job at a time, so the first queued job speaks for all, once a minute."""
        if time.monotonic() > self._reason_expires:
            self._reason_expires = time.monotonic() + _REASON_SECONDS
            self._reason = self._detail(job_id, "scheduling info")
        return self._reason or "qw"

    def _detail(self, job_id: str, label: str) -> str:
        details = self.ask("qstat", "-j", job_id.partition(".")[0]).out
        found = re.search(rf"^{label}[ \d]*:\s*(.*)", details, re.MULTILINE)
        return one_line(found[1]) if found else ""


def _verdict(facts: dict[str, str], peak_mb: float | None, request: Resources) -> Verdict:
    """SGE reports the time limit and the memory limit in the same words, so what the job used must decide."""
    failed = facts.get("failed", "0").partition(" ")[0]
    wallclock = re.match(r"\d+", facts.get("ru_wallclock", ""))
    seconds = int(wallclock[0]) if wallclock else 0
    if failed not in _VERDICTS and request.minutes and seconds >= request.minutes * 60 - 2:
        return Verdict.TIMEOUT
    if failed == _LIMIT_ENFORCED:
        used_its_memory = request.memory_mb and (peak_mb or 0) >= 0.9 * request.memory_mb
        return Verdict.OUT_OF_MEMORY if used_its_memory else Verdict.TIMEOUT
    if failed == _KILLED:  # by any signal. Only some releases tell of a qdel
        return Verdict.KILLED if facts.get("deleted_by", "NONE") == "NONE" else Verdict.CANCELLED
    return _VERDICTS.get(failed, Verdict.NODE_FAILURE)
