"""One cause of failure, with its evidence and what to do about it."""

from msgspec import Struct, field

from caper_like.diagnose import remedy
from caper_like.diagnose.causes import CauseMatch
from caper_like.diagnose.evidence import Evidence, Excerpt, read_lines
from caper_like.diagnose.likeness import Likeness, likeness_of
from caper_like.diagnose.shard_ranges import call_ranges
from caper_like.diagnose.usage import Usage, usage_of
from caper_like.runs.document import Shard

EVIDENCE_LINES = 10
_IS_UNKNOWN = "The cause is unknown."


class Finding(Struct, kw_only=True):
    cause: str
    message: str
    count: int
    calls: list[str]
    advice: str
    example: str | None = None
    """The shard that the details are about."""
    source: str | None = None
    attempts: int = 0
    usage: Usage | None = None
    folder: str | None = None
    evidence: list[Excerpt] = []
    arguments: list[str] = []
    samples: list[str] = []
    """Those of its shards, where the workflow scatters over samples."""
    likeness: Likeness = field(default_factory=Likeness)

    @property
    def last_line(self) -> str:
        """For a list in brief, where the messages of several causes may be the same."""
        return next((excerpt.lines[-1] for excerpt in self.evidence if excerpt.lines), "")


def likeness_of_match(failure: Evidence, match: CauseMatch) -> Likeness:
    cause, shard = match.cause, failure.shard
    # What such a task printed last is by chance: it was stopped in the middle of its work.
    is_from_outside = cause.resource or (cause.verdict and cause.advice)
    lines = [] if is_from_outside else failure.error_lines(match.signature)
    task = ""
    if shard and cause.resource:  # the remedy names the call
        task = failure.subject.full_name_of(shard)
    elif shard and not is_from_outside:
        task = str(failure.subject.place_of(shard) or shard.name)
    exit_code = None if is_from_outside else failure.exit_code
    doubt = "?" if match.is_a_guess else ""
    kind = f"{cause.name}{doubt} {task} {exit_code}"
    if failure.remote_job and failure.remote_job.problem:  # a missing input and a broken connection have one verdict
        lines = [*lines, failure.remote_job.problem.advice]
    return likeness_of(failure, kind, [match.explanation, *lines])


def _remedy(failure: Evidence, match: CauseMatch, shards: list[Shard]) -> remedy.Remedy | None:
    attribute = match.cause.resource
    if not attribute:
        return remedy.other_engine(match, failure.subject)
    cases = (Evidence.of_shard(failure.subject, shard) for shard in shards)
    return remedy.more_of(attribute, max(cases, key=lambda each: remedy.needed(attribute, each), default=failure))


def finding_of(failure: Evidence, match: CauseMatch, shards: list[Shard], show_stdout: bool = False) -> Finding:
    subject, shard = failure.subject, failure.shard
    fix = _remedy(failure, match, shards)
    evidence = _excerpts(failure, match, show_stdout)
    place = subject.place_of(shard) if shard else None
    message = match.explanation or plain_summary(failure)
    advice = fix.advice if fix else _advice(failure, match)
    if not advice:
        message = f"{message} {_IS_UNKNOWN}"
        advice = _advice_for_an_unknown_cause(failure, evidence)
    elif match.is_a_guess:
        message = f"The cause is not certain, but a line of its log suggests this: {message}"
        advice = f"If so: {advice}"
    return Finding(
        cause=match.cause.name,
        message=subject.secrets.hide_known(message),
        count=len(shards) or 1,
        calls=call_ranges(shards),
        advice=advice,
        example=str(shard) if shard else None,
        source=str(place) if place else None,
        attempts=len(shard.attempts) if shard else 0,
        usage=usage_of(failure) if shard else None,
        folder=failure.attempt.call_root and subject.locate(failure.attempt.call_root),
        evidence=evidence,
        arguments=fix.arguments if fix else [],
        samples=list(dict.fromkeys(filter(None, map(subject.sample_names.of_shard, shards)))),
        likeness=likeness_of_match(failure, match),
    )


def _advice(failure: Evidence, match: CauseMatch) -> str:
    job = failure.job
    if job and job.problem and job.problem.advice:
        return job.problem.advice
    if job and job.task.scratch and not job.task.remote and match.cause.name == "disk-full":
        return f"It may have been its scratch folder, {job.task.scratch}. Choose a larger one. {match.advice}"
    return match.advice


def _excerpts(failure: Evidence, match: CauseMatch, show_stdout: bool) -> list[Excerpt]:
    job = failure.job
    excerpts = failure.excerpts(match.signature, EVIDENCE_LINES)
    wants_stdout = show_stdout or not excerpts
    if wants_stdout and failure.stdout and failure.stdout not in failure.logs:
        lines = read_lines(failure.subject, failure.stdout)
        if lines:
            excerpts.append(Excerpt(failure.stdout, lines[-EVIDENCE_LINES:]))
    if job and job.problem and not job.last.detail:
        excerpts.append(Excerpt("launcher", [job.problem.message]))
    return excerpts


def plain_summary(failure: Evidence) -> str:
    if failure.exit_code:
        return f"Its command exited with code {failure.exit_code}."
    return "It failed." if failure.shard else "The workflow failed outside any task."


def _advice_for_an_unknown_cause(failure: Evidence, evidence: list[Excerpt]) -> str:
    if failure.subject.run and failure.shard and failure.job and not failure.job.problem:
        run = failure.subject.run.handle
        task = str(failure.shard).partition(".")[2]
        quoted = f"'{task}'" if "[" in task else task
        if not failure.logs and not evidence:
            return f"It printed nothing. Try its command by hand with `launcher replay {run} {quoted} --shell`."
        return f"Read its whole log with `launcher logs {run} {quoted}`, or try it by hand with `launcher replay {run} {quoted} --shell`."
    if failure.shard and not evidence:
        return f"Its logs are empty or gone. They were in {failure.attempt.call_root or 'its call folder'}."
    return "The lines above are all the evidence that launcher has."
