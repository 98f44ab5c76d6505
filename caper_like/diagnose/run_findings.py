"""What has gone wrong outside a run's workflow: with its host, its folder, its disk or its engine."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from caper_like.base.disk import lacks_room
from caper_like.base.errors import Problem
from caper_like.base.files import exists, tail
from caper_like.base.quantities import timestamp
from caper_like.base.reporter import Reporter
from caper_like.diagnose.causes import UNKNOWN
from caper_like.diagnose.evidence import Evidence, Excerpt
from caper_like.diagnose.findings import EVIDENCE_LINES, Finding, finding_of, likeness_of_match
from caper_like.diagnose.identify import identify
from caper_like.diagnose.subject import Subject
from caper_like.runs import batches, hosts, submitted
from caper_like.runs.metadata import broken_outputs
from caper_like.runs.record import ENDED, LOST, Run
from caper_like.settings.backends import can_be_taken_up


def run_findings(subject: Subject) -> Iterator[Finding]:
    """What ended a run of ours from outside the workflow."""
    run = subject.run
    if not run:
        return
    finding = _of_its_state(run, subject.workflow.status)
    if finding:
        yield finding
    for problem in run.record.problems:
        yield _of_problem(subject, problem)


def _of_its_state(run: Run, status: str) -> Finding | None:
    out_dir = run.record.out_dir
    if status == LOST and run.moved:
        verb = "copied" if run.is_copy else "moved"
        advice = f"It cannot go on here. Use `launcher abort {run.handle}`, then `launcher rerun {run.handle}`."
        message = f"The run had not ended when its output folder was {verb} from {run.moved.old}."
        return _finding("lost", message, advice)
    if status == LOST and not exists(run.folder):
        advice = "Run the same command again. If the folder was moved, give its new place with --local-out-dir."
        message = f"The output folder {out_dir}, or the run's record in it, was moved or deleted."
        return _finding("lost", message, advice)
    if status == LOST and not run.record.problems:  # a host that gave up has said why
        return _lost(run)
    if status not in ENDED and run.host_state() == "stopped":
        advice = f"Start it again on the output folder {out_dir}, and it reattaches."
        return _finding("server-stopped", "The run's server was stopped.", advice)
    if status not in ENDED and lacks_room(run.folder):
        advice = "Free some space. The run is waiting, and then goes on by itself."
        return _finding("disk-full", f"The disk of {out_dir} is full.", advice)
    broken = broken_outputs(run)
    return _finding("outputs-gone", broken.message.replace("\n", " "), broken.advice) if broken else None


def _finding(cause: str, message: str, advice: str, log: Path | None = None, lines: Sequence[str] = ()) -> Finding:
    evidence = [Excerpt(str(log), list(lines[-EVIDENCE_LINES:]))] if lines else []
    return Finding(cause=cause, message=message, count=1, calls=[], advice=advice, evidence=evidence)


def _of_problem(subject: Subject, problem: Problem) -> Finding:
    failure = Evidence(subject, None, [str(problem), problem.excerpt])
    match = identify(failure)
    if match.cause.on_embedded:
        return finding_of(Evidence(subject, None, [problem.message]), match, [])
    return Finding(
        cause="launcher" if match.cause is UNKNOWN else match.cause.name,
        message=problem.message,
        count=1,
        calls=[],
        advice=match.advice if match.cause.name == "runtime-attribute-invalid" else problem.advice,
        source=str(problem.place) if problem.place else None,
        evidence=[Excerpt("The engine's log", problem.excerpt.splitlines())] if problem.excerpt else [],
        likeness=likeness_of_match(failure, match),
    )


def unexplained_failure(run: Run) -> Finding:
    lines = tail(run.engine_log).splitlines()
    errors = [line[:240] for line in lines if " INFO " not in line and not line[:1].isspace()]
    advice = f"Read its whole log with `launcher logs {run.handle}`."
    return _finding(UNKNOWN.name, "The engine recorded no reason.", advice, run.engine_log, errors)


def _lost(run: Run) -> Finding:
    name = run.handle
    folder = Path(run.record.server or run.folder)
    server = hosts.read(folder)
    owner = server.owner if server else run.record.owner
    who = f"process {owner.pid} on {owner.host}" if owner else "process"
    advice = f"Go on with `launcher resume {name}`, or end it and its jobs with `launcher abort {name}`."
    log = run.log
    if not server and not can_be_taken_up(submitted.settings_for_ending(run, Reporter()), run.record.engine):
        advice = f"End what is left with `launcher abort {name}`."
    if server and server.job:
        who = f"leader, job {server.job.job_id},"
        log = hosts.log_of(folder, server.job)
        advice = f"Reattach to its jobs with `launcher resume {name}`, or cancel them with `launcher abort {name}`."
    elif server and batches.is_folder(folder):
        lead = "Go on with" if run.record.rerun_of else "Run the same command again, or"  # `rerun` takes nothing up
        advice = f"{lead} `launcher resume {folder.name}`. Or: launcher abort {folder.name}"
    elif server:
        who = f"server, {who},"
        advice = f"Start it again on the same output folder, and it reattaches. Or: launcher abort {name}"
    message = f"The run's {who} died without ending it. Its last sign of life was at {timestamp(run.last_heartbeat())}."
    if server and server.job and server.state == "queued":
        message = f"The run's {who} left the queue before it began: it was cancelled, or could not start."
        advice = f"Queue another with `launcher resume {name}`, or end the run with `launcher abort {name}`."
    return _finding("lost", message, advice, log, tail(log).splitlines())
