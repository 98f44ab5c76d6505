"""What the schedulers that are driven by commands have in common."""

import functools
import getpass
import math
import re
import shlex
import sys
import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar

from msgspec.structs import replace

from caper_like.base.commands import NOT_FOUND, TIMED_OUT, Reply, call
from caper_like.base.debug_log import log_ignored
from caper_like.base.errors import Problem, Unavailable
from caper_like.base.files import exists, tail
from caper_like.base.lazy import lazy_pattern
from caper_like.base.quantities import parse_duration
from caper_like.jobs.job_variables import submit_environment
from caper_like.jobs.record import Verdict
from caper_like.jobs.resources import Resources
from caper_like.jobs.schedulers import refusals
from caper_like.jobs.schedulers.base import (
    Accounting,
    JobLimitReached,
    QueueClosed,
    Scheduler,
    SchedulerRefusal,
    SchedulerTicket,
    SchedulerUnavailable,
    Submission,
)
from caper_like.settings.catalogue import Settings

Signs = Sequence[tuple[str, Verdict]]

CANCELLED_UNSTARTED = Accounting(Verdict.CANCELLED, "it was taken out of its array before it started", is_inferred=True)
"""Neither Slurm nor PBS Pro keeps a record of an array's element that is cancelled while it waits."""
_IDS_PER_COMMAND = 2000
_LISTING_SECONDS = 1.0
_ENDLESS_NUMBER = lazy_pattern(r"(?<!\d)\d{100,}")
_SUBSTITUTION = lazy_pattern(r"\$\(\([^()]*\)\)|\$\([^()]*\)")
_PLACEHOLDER_TYPES = {
    "cpu": "Int",
    "memory_mb": "Int?",
    "memory_gb": "Int?",
    "time": "Int?",
    "time_minutes": "Int?",
    "gpu": "String?",
    "sge_pe": "String?",
}


class CommandScheduler(Scheduler):
    unavailable: ClassVar[str]
    """A pattern for what the commands say when the scheduler is busy or down."""
    job_limit: ClassVar[str]
    closed_queue: ClassVar[str] = "(?!)"
    job_id_pattern: ClassVar[str]
    """Sought in the lines of the submit command's output, the last line first, because sites add banners."""
    cancel_command: ClassVar[Sequence[str]]
    hold_command: ClassVar[Sequence[str]]
    release_command: ClassVar[Sequence[str]]
    log_signs: ClassVar[Signs] = ()
    """What the scheduler writes into a job's log when it kills it, the most telling first."""
    memory_per_cpu: ClassVar[bool] = False
    leader_flags: ClassVar[Sequence[str]] = ()
    time_argument: ClassVar[str] = ""
    """A pattern for the time limit in a submit command. A bare number is in `time_unit`."""
    time_unit: ClassVar[str] = "s"
    _listings: ClassVar[dict[tuple[str, ...], tuple[float, str]]] = {}

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.user = getpass.getuser()
        self._last_change = time.monotonic()
        self._environment = submit_environment()
        self._custom_arguments = functools.cache(self._fill_in)

    @abstractmethod
    def fixed_arguments(self, submission: Submission) -> list[str]:
        """The submit command up to its resources."""

    @abstractmethod
    def resource_arguments(self, resources: Resources) -> list[str]: ...

    @abstractmethod
    def choices(self, words: str) -> tuple[str, list[str]] | None:
        """The setting that a rejection is about, and its valid values."""

    def script_arguments(self, script: Path) -> list[str]:
        return [str(script)]

    def command(self, submission: Submission) -> list[str]:
        custom = getattr(self.settings, f"{self.name}_resource_param")
        resources = submission.resources
        if submission.leader_arguments is not None:
            asked = [*self.leader_flags, *(submission.leader_arguments or self.resource_arguments(resources))]
        else:
            asked = self._custom_arguments(custom, resources) if custom else self.resource_arguments(resources)
        return [
            *self.fixed_arguments(submission),
            *asked,
            *getattr(self.settings, f"{self.name}_extra_param"),
            *resources.arguments,
            *self.script_arguments(submission.script),
        ]

    def submit(self, submission: Submission) -> str:
        try:
            return self._job_id(self.run_submit(self.command(submission), submission))
        finally:
            self._last_change = time.monotonic()  # an older listing would show the job as gone

    def seconds_left(self, ticket: SchedulerTicket) -> float | None:
        limits = re.findall(self.time_argument, " ".join(self.command(ticket.submission)))
        return parse_duration(limits[-1], self.time_unit) if limits else None

    def was_displaced(self, ticket: SchedulerTicket) -> bool:
        ending = self.logged_ending(ticket)
        return ending is not None and ending.verdict in (Verdict.TIMEOUT, Verdict.PREEMPTED)

    def listing(self, *command: str) -> str:
        """A query for all the user's jobs. The runs of one server share its answer for a moment."""
        asked, answer = self._listings.get(command, (-math.inf, ""))
        if asked < max(time.monotonic() - _LISTING_SECONDS, self._last_change):
            asked = time.monotonic()
            answer = self.query(*command)
            self._listings[command] = asked, answer
        return answer

    def run_submit(self, command: list[str], submission: Submission) -> Reply:
        reply = self.ask(*command, cwd=submission.script.parent)
        if reply.code == NOT_FOUND:
            advice = f"Run this on a host that can submit to {self.title}, load its module, or use -b local."
            raise Unavailable(f"{reply.words}.", advice, self.settings.place_of("backend"))
        if reply.ok:
            return reply
        if re.search(self.closed_queue, reply.words):
            raise QueueClosed(one_line(reply.words))
        if re.search(self.job_limit, reply.words):
            raise JobLimitReached(one_line(reply.words))
        raise SchedulerRefusal(one_line(reply.words))

    def site_limit(self, pattern: str, *command: str) -> int:
        """The least of the numbers that a command's answer gives. Nought there, or no answer, means no limit."""
        found = [int(number) for number in re.findall(pattern, self.ask(*command).out)]
        return min(filter(None, found), default=sys.maxsize)

    def rehearse_by_holding(self, submission: Submission, hold_flag: str) -> None:
        """For schedulers without a dry run."""
        program, *arguments = self.command(submission)
        job_id = self._job_id(self.run_submit([program, hold_flag, *arguments], submission))
        complaint = self.cancel([SchedulerTicket(job_id, submission)])
        if complaint:
            raise SchedulerUnavailable(f"the held test job {job_id} could not be removed: {complaint}")

    def _job_id(self, reply: Reply) -> str:
        for line in reversed(reply.out.splitlines()):
            found = re.fullmatch(self.job_id_pattern, line.strip())
            if found:
                return found[1]
        raise SchedulerUnavailable(f"no job id in its answer: {one_line(reply.words)}")

    def cancel(self, tickets: Sequence[SchedulerTicket]) -> str:
        try:
            return self.for_jobs(self.cancel_command, tickets)
        finally:
            self._last_change = time.monotonic()

    def hold(self, tickets: Sequence[SchedulerTicket]) -> str:
        return self.for_jobs(self.hold_command, tickets)

    def release(self, tickets: Sequence[SchedulerTicket]) -> str:
        return self.for_jobs(self.release_command, tickets)

    def for_jobs(self, command: Sequence[str], tickets: Sequence[SchedulerTicket]) -> str:
        replies = [self.ask(*words) for words in self.commands_for_jobs(command, tickets)]
        # scancel can refuse a job and still exit with 0, so what it prints on stderr counts too.
        return one_line("\n".join(reply.err if reply.ok else reply.words or "no reason given" for reply in replies))

    def commands_for_jobs(self, command: Sequence[str], tickets: Sequence[SchedulerTicket]) -> Iterator[list[str]]:
        return ([*command, *job_ids] for job_ids in batches([ticket.job_id for ticket in tickets]))

    def explain(self, words: str, resources: Resources) -> Problem:
        if re.search(refusals.OF_ITS_OWN_FAULT, words):
            return Problem(words, refusals.TELL_THE_ADMINISTRATORS)
        try:
            blamed = self.choices(words)
            if blamed:
                key, values = blamed
                listed = f"one of: {', '.join(values)}" if values else "a value that your site's documentation names"
                if resources.queue and key.endswith(("queue", "partition")):
                    return Problem(words, f"Set the task's partition or queue to {listed}.")
                return Problem(words, f"Set {key} to {listed}.", self.settings.place_of(key))
            limits = self.limits(resources)
        except SchedulerUnavailable as error:
            log_ignored(error)
            limits = ""
        keys = (f"{self.name}-resource-param", f"{self.name}-extra-param")
        custom = [key for key in keys if key in self.settings.given]
        advice = []
        if resources.arguments:
            advice.append(f"Check the task's extra-param, {shlex.join(resources.arguments)}.")
        if re.search(refusals.OF_THE_REQUEST, words):
            lower = "Lower the request with --override, cap it with max-cpu, max-memory or max-time"
            advice = [limits, *advice, f"{lower}, or choose a larger queue."]
        if custom:
            advice.append(f"{'Also check' if advice else 'Check'} {' and '.join(custom)}.")
        return Problem(words, " ".join(advice).strip(), self.settings.place_of(custom[0]) if custom else None)

    def ask(self, *command: str, cwd: Path | None = None) -> Reply:
        """Run one of the scheduler's commands. Raises SchedulerUnavailable if the scheduler is not there to reply."""
        began = time.monotonic()
        timeout = self.settings.scheduler_timeout
        try:
            reply = call(command, timeout=timeout, env=self._environment, cwd=cwd, stop=self.stop)
        except OSError as error:
            reply = Reply(TIMED_OUT, "", f"no answer, because {command[0]} could not be started: {error.strerror}")
        self.log.add(command, reply, time.monotonic() - began)
        if reply.code == TIMED_OUT or (not reply.ok and re.search(self.unavailable, reply.words, re.IGNORECASE)):
            raise SchedulerUnavailable(one_line(reply.words))
        # No number that we read is that long, and Python cannot convert every one that is.
        return replace(reply, out=_ENDLESS_NUMBER.sub("?", reply.out))

    def query(self, *command: str) -> str:
        """The output of a command that must succeed for its silence about a job to mean anything."""
        reply = self.ask(*command)
        if not reply.ok:
            raise SchedulerUnavailable(one_line(reply.words))
        return reply.out

    def words(self, *command: str) -> list[str]:
        reply = self.ask(*command)
        return sorted(set(reply.out.replace(",", " ").split())) if reply.ok else []

    def logged_ending(self, ticket: SchedulerTicket) -> Accounting | None:
        log = tail(ticket.submission.log)
        for pattern, verdict in self.log_signs:
            line = re.search(f"^.*(?:{pattern}).*$", log, re.MULTILINE)
            if line:
                return Accounting(verdict, line[0].strip())
        return None

    def memory(self, resources: Resources, suffix: str, per_cpu: bool | None = None) -> str | None:
        """The amount to ask for, in the site's unit, per core where it wants that."""
        if not resources.memory_mb or self.memory_names("") == ["none"]:
            return None
        if per_cpu is None:
            per_cpu = self.asks_per_cpu()
        megabytes = resources.memory_mb / (resources.cpu if per_cpu else 1)
        unit = self.settings.memory_unit
        if not unit:
            return f"{math.ceil(megabytes)}{suffix}"
        return str(math.ceil(megabytes * {"kb": 1024, "gb": 1 / 1024}.get(unit, 1)))

    def asks_per_cpu(self) -> bool:
        return self.memory_per_cpu if self.settings.memory_per_cpu is None else self.settings.memory_per_cpu

    def memory_names(self, default: str) -> list[str]:
        return self.settings.memory_resource or [default]

    def _fill_in(self, template: str, resources: Resources) -> list[str]:
        from caper_like.wdl.placeholders import fill

        gpus = f"{resources.gpu_type}:{resources.gpus}" if resources.gpu_type else str(resources.gpus)
        values = {
            "cpu": resources.cpu,
            "memory_mb": resources.memory_mb,
            "memory_gb": resources.memory_mb and math.ceil(resources.memory_mb / 1024),
            "time": resources.minutes and math.ceil(resources.minutes / 60),
            "time_minutes": resources.minutes,
            "gpu": gpus if resources.gpus else None,
            "sge_pe": self.settings.sge_pe and shlex.quote(self.settings.sge_pe),
        }
        try:
            # Caper's own default for SGE divides with $(expr ...). What a task contributes is only numbers and names.
            return shlex.split(_SUBSTITUTION.sub(self._substitute, fill(template, values, _PLACEHOLDER_TYPES)))
        except ValueError as error:
            known = ", ".join(_PLACEHOLDER_TYPES)
            message = f"{self.name}-resource-param cannot be read: {error}. Its placeholders are {known}"
            raise SchedulerRefusal(message) from None

    def _substitute(self, expression: re.Match[str]) -> str:
        reply = call(["/bin/bash", "-c", f"echo {expression[0]}"], timeout=10, env=self._environment)
        if not reply.ok or reply.err:
            raise ValueError(one_line(reply.err))
        return reply.out.strip()


def never_began(ticket: SchedulerTicket) -> bool:
    return not exists(ticket.submission.script.with_suffix(".started")) and not tail(ticket.submission.log)


def option(flag: str, value: object) -> list[str]:
    """A flag with its value, or nothing when there is none."""
    if not value:
        return []
    return [f"{flag}{value}"] if flag.endswith(("=", "-")) else [flag, str(value)]


def clock(minutes: int) -> str:
    return f"{minutes // 60:02}:{minutes % 60:02}:00"


def megabytes(text: str) -> float | None:
    """Sizes as accounting prints them: 1234K, 1.5G, 800kb, 16 Mbytes, or a bare count of bytes."""
    size = re.match(r"([0-9]{1,18}(?:\.[0-9]+)?)(?![0-9.]) ?([kmgt]?)", text.strip(), re.IGNORECASE)
    if not size:
        return None
    power = " kmgt".index(size[2].lower() or " ") - 2
    return round(float(size[1]) * 1024**power, 1) or None


def one_line(words: str) -> str:
    return "; ".join(line.strip() for line in words.splitlines() if line.strip())[:1000]


def batches(job_ids: list[str]) -> Iterator[list[str]]:
    return (job_ids[start : start + _IDS_PER_COMMAND] for start in range(0, len(job_ids), _IDS_PER_COMMAND))
