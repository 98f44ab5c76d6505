"""Slurm. A job id is `123`, or `123;cluster` on a site with several."""

import re
import signal
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from caper_like.jobs.record import Verdict
from caper_like.jobs.resources import Resources
from caper_like.jobs.schedulers.base import Ending, NoAnswer, State, Submission, Ticket
from caper_like.jobs.schedulers.cluster import Cluster, batches, megabytes, option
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
_NEVER_STARTS = re.compile(
    r"PartitionTimeLimit|PartitionConfig|MaxMemPerLimit|BadConstraints|AccountNotAllowed|QOSNotAllowed|InvalidQOS"
    r"|(QOS|Assoc)(Max\w*Per(Job|Node)\w*|Min\w+)|launch.failed"
)


class Slurm(Cluster):
    name = "slurm"
    title = "Slurm"
    job_id_variable = "SLURM_JOB_ID"
    silence = (
        r"unable to contact slurm|timed out|temporarily unavailable|transport endpoint|zero bytes were transmitted"
        r"|in standby mode|connection (refused|reset)|communication (connection )?failure|try again"
    )
    job_limit = r"MaxSubmit|GrpSubmit"
    job_id_pattern = r"(?:Submitted batch job )?(\d+(?:;\S+)?)"
    cancel_command = ("scancel",)
    hold_command = (
        "scontrol",
        "hold",
    )
    release_command = (
        "scontrol",
        "release",
    )
    leader_flags = ("--signal=B:USR1@20",)  # Slurm sends it up to a minute earlier than that
    warning_signals = (signal.SIGUSR1,)
    # Without cgroups a memory kill is only FAILED in the accounts, so the log speaks first.
    log_signs = (
        (r"exceeded memory limit|Exceeded job memory limit|oom[-_ ]kill", Verdict.OUT_OF_MEMORY),
        (r"DUE TO TIME LIMIT", Verdict.TIMEOUT),
        (r"DUE TO (PREEMPTION|JOB REQUEUE)", Verdict.PREEMPTED),
        (r"DUE TO NODE FAILURE", Verdict.NODE_FAILURE),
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
            f"--output={str(submission.log).replace('%', '%%')}",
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
        self.run_submit([program, "--test-only", *arguments], submission)

    def find(self, name: str) -> str | None:
        return next(iter(self.query(*self._squeue(), f"--name={name}", "--format=%i").split()), None)

    def states(self, tickets: Sequence[Ticket]) -> dict[str, State]:
        states = {}
        for flags, job_ids in _by_cluster(tickets):
            for number, state, reason in _rows(self.listing(*self._squeue(), *flags, "--format=%i|%T|%r"), 3):
                if job_id := job_ids.get(number):
                    self._last_seen[job_id] = state
                    states[job_id] = _state(state, reason)
        return states

    def endings(self, tickets: Sequence[Ticket]) -> dict[str, Ending]:
        accounted: dict[str, Ending] = {}
        with suppress(NoAnswer):  # accounting may be off, or down on its own
            accounted = self._accounts(tickets)
        endings = {}
        for ticket in tickets:
            seen = self._last_seen.get(ticket.job_id, "")
            ending = accounted.get(ticket.job_id) or (Ending(_VERDICTS[seen], seen) if seen in _VERDICTS else None)
            if logged := self.logged_ending(ticket):
                ending = (ending or logged)._replace(verdict=logged.verdict, detail=logged.detail)
            if ending:
                endings[ticket.job_id] = ending
        return endings

    def commands_for_jobs(self, command: Sequence[str], tickets: Sequence[Ticket]) -> Iterator[list[str]]:
        for flags, job_ids in _by_cluster(tickets):
            yield from ([command[0], *flags, *command[1:], *numbers] for numbers in batches(list(job_ids)))

    def seconds_left(self, ticket: Ticket) -> float | None:
        left = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", self._field(ticket, "TimeLeft"))
        return (
            sum(int(n or 0) * unit for n, unit in zip(left.groups(), (86400, 3600, 60, 1), strict=True))
            if left
            else None
        )

    def was_displaced(self, ticket: Ticket) -> bool:
        # On a partition with a grace time, the signal comes long before the line in the log.
        return super().was_displaced(ticket) or self._field(ticket, "PreemptTime")[:1].isdigit()

    def _field(self, ticket: Ticket, name: str) -> str:
        ((flags, job_ids),) = _by_cluster([ticket])
        with suppress(NoAnswer):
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
            facts = dict(re.findall(r"(\w+)=(\S+)", line))
            name = facts.get("PartitionName", "")
            if name in wanted or (wanted == [""] and facts.get("Default") == "YES"):
                nodes = list(
                    _rows(self.ask("sinfo", "--noheader", "--exact", f"--partition={name}", "--format=%c|%m").out, 2)
                )
                cpu, memory = (max((int(node[i]) for node in nodes if node[i].isdecimal()), default=0) for i in (0, 1))
                if facts.get("MaxMemPerNode", "").isdecimal():
                    memory = min(memory, int(facts["MaxMemPerNode"]))
                return f"Partition {name} allows {cpu} CPUs and {memory} MB on a node, for {facts.get('MaxTime')}."
        return ""

    def _squeue(self) -> list[str]:
        return ["squeue", "--noheader", "--all", "--states=all", f"--user={self.user}"]

    def _accounts(self, tickets: Sequence[Ticket]) -> dict[str, Ending]:
        endings: dict[str, Ending] = {}
        columns = "--format=JobID,State,ExitCode,NodeList,ReqMem,MaxRSS"
        for flags, job_ids in _by_cluster(tickets):
            for numbers in batches(list(job_ids)):
                table = self.query("sacct", *flags, "--noheader", "--parsable2", f"--jobs={','.join(numbers)}", columns)
                for step, state, code, host, limit, peak in _rows(table, 6):
                    job_id, verdict = job_ids.get(step.partition(".")[0], ""), _VERDICTS.get(state.partition(" ")[0])
                    if "." not in step and verdict:
                        granted = round(megabytes(limit) or 0) or None
                        endings[job_id] = Ending(
                            verdict, f"{state} {code}", None if " " in host else host, None, granted
                        )
                    elif job_id in endings:  # memory is on the steps' rows
                        ending = endings[job_id]._replace(
                            peak_memory_mb=megabytes(peak) or endings[job_id].peak_memory_mb
                        )
                        endings[job_id] = (
                            ending._replace(verdict=verdict) if verdict is Verdict.OUT_OF_MEMORY else ending
                        )
        return endings


def _state(state: str, reason: str) -> State:
    if state in _QUEUED:
        return State("stuck" if _NEVER_STARTS.match(reason) else "queued", "" if reason == "None" else reason)
    return State("ended" if state in _VERDICTS else "ending" if state == "COMPLETING" else "running")


def _by_cluster(tickets: Sequence[Ticket]) -> Iterator[tuple[list[str], dict[str, str]]]:
    """For each cluster, the flags that select it and our ids by bare number."""
    clusters: dict[str, dict[str, str]] = defaultdict(dict)
    for ticket in tickets:
        number, _, cluster = ticket.job_id.partition(";")
        clusters[cluster][number] = ticket.job_id
    return ((option("--clusters=", cluster), job_ids) for cluster, job_ids in clusters.items())


def _rows(table: str, width: int) -> Iterator[list[str]]:
    return (row for line in table.splitlines() if len(row := line.strip().split("|", width - 1)) == width)
