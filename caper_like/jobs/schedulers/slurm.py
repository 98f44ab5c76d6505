"""Slurm. A job id is `123`, or `123_4` in an array. On a site with several clusters, `;cluster` follows."""

import re
import signal
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence

from caper_like.base.debug_log import ignoring
from caper_like.base.lazy import lazy_pattern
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
from caper_like.jobs.schedulers.command_scheduler import (
    CANCELLED_UNSTARTED,
    CommandScheduler,
    batches,
    megabytes,
    never_began,
    option,
)
from caper_like.settings.catalogue import Settings

_VERDICTS = {
    "COMPLETED": Verdict.EXITED,
    "FAILED": Verdict.EXITED,
    "OUT_OF_MEMORY": Verdict.OUT_OF_MEMORY,
    "TIMEOUT": Verdict.TIMEOUT,
    "DEADLINE": Verdict.TIMEOUT,
    "CANCELLED": Verdict.CANCELLED,
    "PREEMPTED": Verdict.PREEMPTED,
    "NODE_FAIL": Verdict.NODE_FAILURE,
    "BOOT_FAIL": Verdict.NODE_FAILURE,
}
_QUEUED = ("PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD")
# By default Slurm accepts a job that is over a limit, and lets it wait for ever.
_NEVER_STARTS = lazy_pattern(
    r"PartitionTimeLimit|PartitionConfig|MaxMemPerLimit|BadConstraints|AccountNotAllowed|QOSNotAllowed|InvalidQOS"
    r"|(QOS|Assoc)(Max\w*Per(Job|Node)\w*|Min\w+)"
)
_CLUSTERS = lazy_pattern(r"(?:^| )(?:-M ?|--clusters?[= ])(\S+)")


class Slurm(CommandScheduler):
    name = "slurm"
    title = "Slurm"
    job_id_variable = "SLURM_JOB_ID"
    unavailable = (
        r"unable to contact slurm|timed out|temporarily unavailable|transport endpoint|zero bytes were transmitted"
        r"|in standby mode|connection (refused|reset)|communication (connection )?failure|try again"
        r"|authentication error|munge|rate limit exceeded"
    )
    closed_queue = r"partition not available|[Ss]ubmissions disabled"
    element_variables = ("$SLURM_ARRAY_TASK_ID", "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID")
    job_limit = r"MaxSubmit|GrpSubmit|MaxJobCount"
    job_id_pattern = r"(?:Submitted batch job )?(\d+(?:;\S+)?)"
    cancel_command = ("scancel",)
    hold_command = ("scontrol", "hold")
    release_command = ("scontrol", "release")
    leader_flags = ("--signal=B:USR1@20",)  # Slurm sends it up to a minute earlier than that
    warning_signals = (signal.SIGUSR1,)
    # Without cgroups a memory kill is only FAILED in the accounts, so the log speaks first.
    log_signs = (
        (r"exceeded memory limit|Exceeded job memory limit|oom[-_ ]kill", Verdict.OUT_OF_MEMORY),
        (r"DUE TO TIME LIMIT", Verdict.TIMEOUT),
        (r"DUE TO (PREEMPTION|JOB REQUEUE)", Verdict.PREEMPTED),
        (r"DUE TO NODE FAILURE|^Error running slurm prolog", Verdict.NODE_FAILURE),
    )

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._last_seen: dict[str, str] = {}

    def fixed_arguments(self, submission: Submission) -> list[str]:
        return [
            "sbatch",
            "--parsable",
            "--no-requeue",  # we rerun a job ourselves, in a clean folder
            f"--job-name={submission.name}",
            f"--output={str(submission.log).replace('%', '%%')}{'-%a' if submission.size else ''}",
            *option("--array=1-", submission.size),
            *option("--partition=", submission.resources.queue or self.settings.slurm_partition),
            *option("--account=", self.settings.slurm_account),
            *option("--qos=", self.settings.slurm_qos),
        ]

    def resource_arguments(self, resources: Resources) -> list[str]:
        gpus = ":".join(filter(None, (self.settings.gpu_resource or "gpu", resources.gpu_type, str(resources.gpus))))
        return [
            "--nodes=1",
            "--ntasks=1",
            f"--cpus-per-task={resources.cpu}",
            *option("--mem-per-cpu=" if self.asks_per_cpu() else "--mem=", self.memory(resources, "M")),
            *option("--time=", resources.minutes),
            *option("--gres=", resources.gpus and gpus),
        ]

    def rehearse(self, submission: Submission) -> None:
        program, *arguments = self.command(submission)
        try:
            self.run_submit([program, "--test-only", *arguments], submission)
        except SchedulerRefusal as rejection:
            if not re.search("node.* not available|nodes are busy", str(rejection)):
                raise
            self.rehearse_by_holding(submission, "--hold")  # the dry run leaves out nodes that are down for now

    def largest_array(self) -> int:
        configuration = self.ask("scontrol", "show", "config").out
        indexes_below = [int(number) - 1 for number in re.findall(r"MaxArraySize *= *(\d+)", configuration)]
        return min([*indexes_below, *map(int, re.findall(r"max_array_tasks=(\d+)", configuration)), sys.maxsize])

    def element(self, array_id: str, index: int) -> str:
        return re.sub(r"^\d+", rf"\g<0>_{index}", array_id)

    def find(self, submission: Submission) -> str | None:
        flags = option("--clusters=", self._clusters_for(submission))
        cluster = ""
        for line in self.query(*self._squeue(), *flags, f"--name={submission.name}", "--format=%F").splitlines():
            if line.startswith("CLUSTER: "):
                cluster = f";{line.removeprefix('CLUSTER: ').strip()}"
            elif line.strip():
                return line.strip() + cluster
        return None

    def states(self, tickets: Sequence[SchedulerTicket]) -> dict[str, QueueState]:
        states = {}
        for flags, job_ids in self._by_cluster(tickets):
            table = self.listing(*self._squeue(), *flags, "--array", "--format=%i|%T|%P|%r")
            for number, state, partitions, reason in _rows(table, 4):
                # In a federation, a revoked job is only the copy of one that another cluster took.
                job_id = job_ids.get(number)
                if job_id and state != "REVOKED":
                    self._last_seen[job_id] = state
                    states[job_id] = _state(state, reason, "," in partitions)
        return states

    def endings(self, tickets: Sequence[SchedulerTicket]) -> dict[str, Accounting]:
        accounted: dict[str, Accounting] = {}
        with ignoring(SchedulerUnavailable):  # accounting may be off, or down on its own
            accounted = self._accounts(tickets)
        endings = {}
        for ticket in tickets:
            seen = self._last_seen.get(ticket.job_id, "")
            ending = accounted.get(ticket.job_id)
            if not ending and seen in _VERDICTS:
                ending = Accounting(_VERDICTS[seen], seen)
            logged = self.logged_ending(ticket)
            if logged:
                ending = (ending or logged)._replace(verdict=logged.verdict, detail=logged.detail)
            is_element = "_" in ticket.job_id.partition(";")[0]
            if not ending and is_element and seen in ("", *_QUEUED) and never_began(ticket):
                ending = CANCELLED_UNSTARTED
            if ending:
                endings[ticket.job_id] = ending
        return endings

    def commands_for_jobs(self, command: Sequence[str], tickets: Sequence[SchedulerTicket]) -> Iterator[list[str]]:
        for flags, job_ids in self._by_cluster(tickets):
            yield from ([command[0], *flags, *command[1:], *numbers] for numbers in batches(list(job_ids)))

    def seconds_left(self, ticket: SchedulerTicket) -> float | None:
        left = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", self._field(ticket, "TimeLeft"))
        if not left:
            return None
        days, hours, minutes, seconds = (int(part or 0) for part in left.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds

    def was_displaced(self, ticket: SchedulerTicket) -> bool:
        # On a partition with a grace time, the signal comes long before the line in the log.
        return super().was_displaced(ticket) or self._field(ticket, "PreemptTime")[:1].isdigit()

    def _field(self, ticket: SchedulerTicket, name: str) -> str:
        ((flags, job_ids),) = self._by_cluster([ticket])
        with ignoring(SchedulerUnavailable):
            table = self.query(*self._squeue(), *flags, f"--jobs={''.join(job_ids)}", f"--Format={name}")
            return table.strip().rpartition("\n")[2]
        return ""

    def choices(self, words: str) -> tuple[str, list[str]] | None:
        associations = ("sacctmgr", "--noheader", "--parsable2", "show", "associations", f"user={self.user}")
        if re.search("invalid partition|no partition specified", words, re.IGNORECASE):
            return "slurm-partition", self.words("sinfo", "--noheader", "--format=%R")
        if "account" in words.lower() and "accounting/QOS policy" not in words:
            return "slurm-account", self.words(*associations, "format=account")
        if "invalid qos" in words.lower():
            return "slurm-qos", self.words(*associations, "format=qos")
        return None

    def limits(self, resources: Resources) -> str:
        wanted = (resources.queue or self.settings.slurm_partition or "").split(",")
        for line in self.ask("scontrol", "--oneliner", "show", "partition").out.splitlines():
            facts = dict(re.findall(r"\b(\w+)=(\S+)", line))
            name = facts.get("PartitionName", "")
            if name in wanted or (wanted == [""] and facts.get("Default") == "YES"):
                sizes = self.ask("sinfo", "--noheader", "--exact", f"--partition={name}", "--format=%c|%m").out
                nodes = list(_rows(sizes, 2))
                cpu = max((int(cpu) for cpu, _ in nodes if cpu.isdecimal()), default=0)
                memory = max((int(memory) for _, memory in nodes if memory.isdecimal()), default=0)
                if facts.get("MaxMemPerNode", "").isdecimal():
                    memory = min(memory, int(facts["MaxMemPerNode"]))
                return f"Partition {name} allows {cpu} CPUs and {memory} MB on a node, for {facts.get('MaxTime')}."
        return ""

    def _clusters_for(self, submission: Submission) -> str:
        """Those that the user's own arguments send it to."""
        arguments = [*self.settings.slurm_extra_param, *(submission.leader_arguments or submission.resources.arguments)]
        named = _CLUSTERS.findall(" ".join([self.settings.slurm_resource_param or "", *arguments]))
        return named[-1] if named else ""

    def _by_cluster(self, tickets: Sequence[SchedulerTicket]) -> Iterator[tuple[list[str], dict[str, str]]]:
        """For each cluster, the flags that select it and our ids without its name. A job that tells its id omits that."""
        clusters: dict[str, dict[str, str]] = defaultdict(dict)
        for ticket in tickets:
            number, _, cluster = ticket.job_id.partition(";")
            clusters[cluster or self._clusters_for(ticket.submission)][number] = ticket.job_id
        return ((option("--clusters=", cluster), job_ids) for cluster, job_ids in clusters.items())

    def _squeue(self) -> list[str]:
        return ["squeue", "--noheader", "--all", "--states=all", f"--user={self.user}"]

    def _accounts(self, tickets: Sequence[SchedulerTicket]) -> dict[str, Accounting]:
        endings: dict[str, Accounting] = {}
        columns = "--format=JobID,State,ExitCode,NodeList,ReqMem,MaxRSS"
        for flags, job_ids in self._by_cluster(tickets):
            for numbers in batches(list(job_ids)):
                table = self.query("sacct", *flags, "--noheader", "--parsable2", f"--jobs={','.join(numbers)}", columns)
                for step, state, code, host, limit, peak in _unfolded(_rows(table, 6), numbers):
                    job_id = job_ids.get(step.partition(".")[0], "")
                    verdict = _VERDICTS.get(state.partition(" ")[0])
                    if "." not in step and verdict:
                        granted = round(megabytes(limit) or 0) or None
                        node = None if " " in host else host
                        endings[job_id] = Accounting(verdict, f"{state} {code}", node, memory_limit_mb=granted)
                    elif job_id in endings:  # memory is on the steps' rows
                        ending = endings[job_id]
                        if verdict is Verdict.OUT_OF_MEMORY:
                            ending = ending._replace(verdict=verdict)
                        endings[job_id] = ending._replace(peak_memory_mb=megabytes(peak) or ending.peak_memory_mb)
        return endings


def _state(state: str, reason: str, has_several_partitions: bool) -> QueueState:
    if state in _VERDICTS:
        return QueueState("ended")
    if state not in _QUEUED:
        return QueueState("ending" if state == "COMPLETING" else "running")
    if re.match(r"launch.failed|.*requeued.held", reason):
        return QueueState("bounced", reason)
    # The reason is that of whichever partition was tried last, and another may yet take the job.
    is_stuck = _NEVER_STARTS.match(reason) and not has_several_partitions
    return QueueState("stuck" if is_stuck else "queued", "" if reason == "None" else reason)


def _unfolded(rows: Iterator[list[str]], wanted: list[str]) -> Iterator[list[str]]:
    """sacct gives the elements that never started one row, such as 123_[2,5-9]."""
    for job, *facts in rows:
        array, is_folded, folded = job.partition("_[")
        if not is_folded:
            yield [job, *facts]
            continue
        bounds = re.findall(r"(\d+)(?:-(\d+))?", folded.partition("%")[0])
        ranges = [(int(low), int(high or low)) for low, high in bounds]
        for job_id in wanted:
            number, _, index = job_id.partition("_")
            if number == array and index and any(low <= int(index) <= high for low, high in ranges):
                yield [job_id, *facts]


def _rows(table: str, width: int) -> Iterator[list[str]]:
    rows = (line.strip().split("|", width - 1) for line in table.splitlines())
    return (row for row in rows if len(row) == width)
