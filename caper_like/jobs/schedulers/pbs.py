"""PBS, in its two dialects: Torque, and PBS Pro with OpenPBS. A job id is `123.server`, or `123[4].server`."""

import functools
import re
from collections.abc import Iterator, Sequence

from caper_like.base.lazy import lazy_pattern
from caper_like.jobs.record import Verdict
from caper_like.jobs.resources import Resources
from caper_like.jobs.schedulers.base import Accounting, QueueState, SchedulerTicket, SchedulerUnavailable, Submission
from caper_like.jobs.schedulers.command_scheduler import (
    CANCELLED_UNSTARTED,
    CommandScheduler,
    batches,
    clock,
    megabytes,
    never_began,
    one_line,
    option,
)
from caper_like.settings.catalogue import Settings

_LONGEST_NAME = 15
_FORGOTTEN = lazy_pattern(r"Unknown (Job|Array) Id|Job has finished", re.IGNORECASE)
# The server's own exit statuses. Other negative ones mean that the node could not run the job.
_TORQUE_STATUSES = {-10: Verdict.OUT_OF_MEMORY, -11: Verdict.TIMEOUT, -12: Verdict.TIMEOUT}
_PRO_STATUSES = {
    -24: Verdict.KILLED,
    -25: Verdict.KILLED,
    -26: Verdict.OUT_OF_MEMORY,
    -27: Verdict.OUT_OF_MEMORY,
    -28: Verdict.TIMEOUT,
    -29: Verdict.TIMEOUT,
}
_ELEMENT = lazy_pattern(r"\[(\d+)\]")
_MOVED_AND_FINISHED = ("M", "92")
_DELETED = (256 + 15, 256 + 9)
_TORQUE_IDLE_SLOTS = 300
_WITHOUT_A_RECORD = "Subjob finished"
"""The comment of an element that PBS Pro has no record of. Its substate and exit status are then the array's."""


class Pbs(CommandScheduler):
    name = "pbs"
    title = "PBS"
    job_id_variable = "PBS_JOBID"
    unavailable = r"cannot connect to server|communication failure|connection refused|timed out|end of file|trqauthd"
    job_limit = r"Maximum number of jobs|would exceed .*limit"
    job_id_pattern = r"(\d+(?:\[\])?(?:\.[\w.@-]+)?)"
    closed_queue = r"Queue is not enabled"
    element_variables = ("${PBS_ARRAY_INDEX:-$PBS_ARRAYID}", "$PBS_JOBID")
    cancel_command = ("qdel",)
    hold_command = ("qhold",)
    release_command = ("qrls",)
    time_argument = r"\bwalltime=(\d+:\d\d:\d\d|\d+\b(?!:))"
    log_signs = (
        (r"job killed: p?v?mem |Cgroup mem(sw)? limit exceeded", Verdict.OUT_OF_MEMORY),
        (r"job killed: (walltime|cput) ", Verdict.TIMEOUT),
    )

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._last_seen: dict[str, dict[str, str]] = {}
        self._keeps_history = self._groups_queries = True

    @functools.cached_property
    def is_pro(self) -> bool:
        if self.settings.pbs_dialect != "auto":
            return self.settings.pbs_dialect == "pro"
        return "pbs_version" in self.ask("qstat", "--version").words

    def job_name(self, task: str, unique: str) -> str:
        return super().job_name(task[: _LONGEST_NAME - len(unique) - 1], unique)

    def fixed_arguments(self, submission: Submission) -> list[str]:
        log = str(submission.log)
        rerun = "n"
        array = []
        if submission.size and self.is_pro:  # it takes no array that may not be rerun, but a second run does nothing
            log += "-^array_index^"
            rerun = "y"
            array = ["-J", f"1-{submission.size}"]
        elif submission.size:
            array = ["-t", f"1-{submission.size}"]
        fixed = ["qsub", "-V", "-r", rerun, "-S", "/bin/bash", "-j", "oe", "-N", submission.name, "-o", log, *array]
        return [*fixed, *option("-q", submission.resources.queue or self.settings.pbs_queue)]

    def largest_array(self) -> int:
        allowed = min(self.site_limit(r"max_(?:job_)?array_size = (\d+)", "qstat", of) for of in ("-Bf", "-Qf"))
        if self.is_pro:
            return allowed
        # Torque makes jobs of only this many waiting elements, and qstat does not show the others. -1 means all.
        setting = re.search(r"idle_slot_limit = (-?\d+)", self.ask("qstat", "-Bf").out)
        idle_slots = int(setting[1]) if setting else _TORQUE_IDLE_SLOTS
        return allowed if idle_slots < 0 else min(allowed, idle_slots)

    def element(self, array_id: str, index: int) -> str:
        return array_id.replace("[]", f"[{index}]")

    def holds_whole_arrays(self) -> bool:
        return self.is_pro

    def commands_for_jobs(self, command: Sequence[str], tickets: Sequence[SchedulerTicket]) -> Iterator[list[str]]:
        """Torque names elements with -t. PBS Pro can hold only a whole array, which leaves its running elements be."""
        job_ids: dict[str, None] = {}
        indexes: dict[str, list[str]] = {}
        for job_id in (ticket.job_id for ticket in tickets):
            element = _ELEMENT.search(job_id)
            if not element or (self.is_pro and command is self.cancel_command):
                job_ids[job_id] = None
            elif self.is_pro:
                job_ids[_array_of(job_id)] = None
            else:
                indexes.setdefault(_array_of(job_id), []).append(element[1])
        yield from ([*command, *batch] for batch in batches(list(job_ids)))
        yield from ([*command, "-t", ",".join(listed), array] for array, listed in indexes.items())

    def resource_arguments(self, resources: Resources) -> list[str]:
        amount = self.memory(resources, "mb")
        memory = [f"{name}={amount}" for name in self.memory_names("pmem" if self.asks_per_cpu() else "mem") if amount]
        gpus = option(f"{self.settings.gpu_resource or ('ngpus' if self.is_pro else 'gpus')}=", resources.gpus)
        time = option(f"{self.settings.time_resource or 'walltime'}=", resources.minutes and clock(resources.minutes))
        if self.is_pro:
            select = ":".join([f"select=1:ncpus={resources.cpu}", *memory, *gpus])
            return ["-l", select, *option("-l", "".join(time))]
        nodes = ":".join([f"nodes=1:ppn={resources.cpu}", *gpus])
        return ["-l", ",".join([nodes, *memory, *time])]

    def rehearse(self, submission: Submission) -> None:
        self.rehearse_by_holding(submission, "-h")

    def find(self, submission: Submission) -> str | None:
        named = self.query("qselect", "-N", submission.name, "-u", self.user).split()
        if named or self.is_pro:
            return _array_of(named[0]) if named else None
        # Torque selects only an array's elements, which it names NAME-1, NAME-2. Any of them may be forgotten by now.
        arrays = [job_id for job_id in self.query("qselect", "-u", self.user).split() if _ELEMENT.search(job_id)]
        for job_id, facts in self._facts_of(arrays):
            if facts.get("job_name", "").rpartition("-")[0] == submission.name:
                return _array_of(job_id)
        return None

    def states(self, tickets: Sequence[SchedulerTicket]) -> dict[str, QueueState]:
        # Servers print an id with or without their domain, so the number is what is compared.
        by_number = {ticket.job_id.partition(".")[0]: ticket.job_id for ticket in tickets}
        states = {}
        for listed_id, facts in self._facts_of(list(by_number.values())):
            job_id = by_number.get(listed_id.partition(".")[0])
            if job_id:
                self._last_seen[job_id] = facts
                states[job_id] = _state(facts)
        return states

    def _facts_of(self, job_ids: list[str]) -> Iterator[tuple[str, dict[str, str]]]:
        """Each job's id and attributes. An element brings all those of its array."""
        for batch in batches(list(dict.fromkeys(map(_array_of, job_ids)))):
            for block in re.split(r"^Job Id: *", self._describe(batch), flags=re.MULTILINE)[1:]:
                pairs = re.findall(r"^ +([\w.]+) = (.*)", block.replace("\n\t", ""), re.MULTILINE)
                yield re.split(r"\s", block, maxsplit=1)[0], {key.lower(): value.strip() for key, value in pairs}

    def _describe(self, job_ids: list[str]) -> str:
        history = ["-x"] if self.is_pro and self._keeps_history else []  # to Torque, -x means XML
        at_once = ["-E"] if self.is_pro and self._groups_queries else []  # or it connects anew for each id
        elements = ["-t"] if any("[]" in job_id for job_id in job_ids) else []
        reply = self.ask("qstat", *history, *at_once, *elements, "-f", *job_ids)
        if at_once and re.search("usage:|(invalid|illegal) option", reply.err):
            self._groups_queries = False
            return self._describe(job_ids)
        if history and "not configured to maintain job history" in reply.err:
            self._keeps_history = False
            return self._describe(job_ids)
        if not reply.ok and not _FORGOTTEN.search(reply.err):
            raise SchedulerUnavailable(one_line(reply.words))
        return reply.out

    def endings(self, tickets: Sequence[SchedulerTicket]) -> dict[str, Accounting]:
        endings = {}
        for ticket in tickets:
            facts = self._last_seen.get(ticket.job_id, {})
            ending = self.logged_ending(ticket) or self._ending(ticket, facts)
            if ending:
                host = facts.get("exec_host", "").partition("/")[0]
                peak = facts.get("resources_used.mem", "")
                endings[ticket.job_id] = ending._replace(host=host or None, peak_memory_mb=megabytes(peak))
        return endings

    def _ending(self, ticket: SchedulerTicket, facts: dict[str, str]) -> Accounting | None:
        if facts.get("comment") == _WITHOUT_A_RECORD:
            return CANCELLED_UNSTARTED if never_began(ticket) else Accounting(Verdict.EXITED, _WITHOUT_A_RECORD)
        was_waiting = not facts or _state(facts).stage == "queued"
        if was_waiting and _ELEMENT.search(ticket.job_id) and never_began(ticket):  # a site may keep no history
            return CANCELLED_UNSTARTED
        if not facts or _state(facts).stage != "ended":
            return None
        if not re.fullmatch(r"-?\d+", facts.get("exit_status", "")):
            if facts["job_state"] in ("M", "X") and facts.get("substate") != "91":  # its status is kept elsewhere
                return None
            return Accounting(Verdict.CANCELLED, facts.get("comment", "deleted before it started"))
        status = int(facts["exit_status"])
        verdict = Verdict.CANCELLED if status in _DELETED else Verdict.EXITED
        if status < 0:
            verdict = (_PRO_STATUSES if self.is_pro else _TORQUE_STATUSES).get(status, Verdict.NODE_FAILURE)
        return Accounting(verdict, f"Exit_status {status} {facts.get('comment', '')}".strip())

    def choices(self, words: str) -> tuple[str, list[str]] | None:
        if re.search(r"Unknown queue|No default queue", words, re.IGNORECASE):
            rows = self.ask("qstat", "-Q").out.splitlines()[2:]
            return "pbs-queue", [row.split()[0] for row in rows if row.strip()]
        if re.search(r"node\(s\) specification error|Unknown resource|Illegal attribute", words):
            return "pbs-dialect", ["torque", "pro"]
        return None

    def limits(self, resources: Resources) -> str:
        queue = resources.queue or self.settings.pbs_queue
        if not queue:
            return ""
        facts = re.findall(r"resources_max\.(\w+) = (\S+)", self.ask("qstat", "-Q", "-f", queue).out)
        return f"Queue {queue} allows {', '.join(map('='.join, facts))}." if facts else ""


def _array_of(job_id: str) -> str:
    """Any other job's id stays as it is."""
    return _ELEMENT.sub("[]", job_id)


def _state(facts: dict[str, str]) -> QueueState:
    letter = facts.get("job_state", "")
    comment = facts.get("comment", "")
    if letter in ("C", "F", "X") or (letter, facts.get("substate")) == _MOVED_AND_FINISHED:
        return QueueState("ended")
    if letter in ("Q", "H", "W", "T"):
        never = re.search(r"Can Never Run|too many failed attempts", comment)
        return QueueState("stuck" if never else "queued", comment or ("on hold" if letter == "H" else ""))
    return QueueState("ending" if letter == "E" else "running")
