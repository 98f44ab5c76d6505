"""Whether a case's run did what its test says.

A failure is the expected one only if every job ran to its end, and the diagnosis finds no cause outside the pipeline.
"""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from caper_like.authoring.testing.definitions import Assertions, LogAssertion
from caper_like.authoring.testing.discovery import name_of
from caper_like.authoring.testing.suite import SuiteCase
from caper_like.base.errors import Place, Problem
from caper_like.base.files import tail
from caper_like.base.quantities import seconds_of
from caper_like.diagnose.causes import UNKNOWN
from caper_like.diagnose.evidence import Evidence
from caper_like.diagnose.findings import Finding
from caper_like.diagnose.report import Report, diagnose, has_failed
from caper_like.diagnose.secrets import Secrets
from caper_like.diagnose.subject import Subject
from caper_like.inputs.values import with_guessed_types
from caper_like.jobs.record import Verdict
from caper_like.runs.document import CallAttempt
from caper_like.runs.metadata import outputs_of
from caper_like.runs.record import Run
from caper_like.settings.catalogue import Settings

_LARGEST_LOG = 64 * 2**20
_MATCH_SECONDS = 30
_LINES_SHOWN, _LONGEST_LINE = 10, 240
_CANNOT_RUN = (126, 127)
_OF_THE_PIPELINE = (
    *("input-truncated", "input-not-gzip", "file-missing", "stderr-not-empty", "expression", "empty-file-name"),
    *("output-missing", "output-unreadable", "glob-empty"),
)
"""The causes by which a pipeline may turn down its inputs. A missing tool or a full disk is none."""
_NOT_STARTED = re.compile(
    r"(?m): (?:line )?\d+: (?:exec: )?(?P<tool>[^\s:]+): (?:command not found|Permission denied|cannot execute)"
    r"|(?:^|/)(?:sh|dash): (?:\d+: )?(?P<in_sh>[^\s:]+): not found$"
    r"|: line \d+: (?P<path>[^\s:/]*/[^\s:]*): No such file or directory$"
    r"|^(?:/usr/bin/)?(?:env|xargs|timeout): (?:failed to run command )?(?P<wrapped>[^\s:]+): No such file"
)
"""In a pipe or without `set -e`, the exit code is that of another program."""
_NO_SUCH_FILE = re.compile(r"does not exist|is not there|NoSuchFile|FileNotFound")

Status = Literal["passed", "failed", "error", "not run"]


class Difference(Struct):
    place: Place
    subject: str
    expected: str
    actual: str


class CaseOutcome(Struct, kw_only=True):
    """It holds no secret."""

    file: str
    target: str
    test: str
    name: str
    """With the case's number."""
    place: Place
    inputs: dict[str, Any]
    """Those that tell it from the test's other cases."""
    status: Status
    """An error says nothing of the pipeline: the case could not be tried."""
    seconds: float = 0.0
    differences: list[Difference] = []
    problems: list[Problem] = []
    diagnosis: Report | None = None
    run: str | None = None
    folder: str | None = None
    """Of a run that is kept."""
    again: str | None = None
    """The command that repeats its test."""


def without_a_run(case: SuiteCase, status: Status, problems: Iterable[Problem] = ()) -> CaseOutcome:
    secrets = Secrets.of_runs([], with_guessed_types(case.inputs.values))
    hidden = [
        replace(each, message=secrets.hide(each.message), advice=secrets.hide(each.advice), excerpt="")
        for each in problems
    ]
    return replace(_outcome(case, status, secrets), problems=hidden)


def judge(case: SuiteCase, run: Run, settings: Settings) -> CaseOutcome:
    check = _RunCheck(case.test.assertions, run, Subject.of_run(run, settings))
    differences: list[Difference] = []
    status: Status = "error"
    if check.is_conclusive:
        differences = list(check.of_a_task() if case.test.is_of_a_task else check.of_a_workflow())
        status = "failed" if differences else "passed"
    outcome = _outcome(case, status, check.secrets)
    ended = seconds_of(run.record.end) or 0
    started = seconds_of(run.record.start or run.record.end) or 0
    outcome.seconds = round(ended - started, 3)
    if status != "passed":
        outcome.differences = differences
        outcome.run = run.record.run
        outcome.folder = str(run.workflow_folder)
        outcome.diagnosis = None if run.record.status == "Succeeded" else replace(check.report, next=None)
        outcome.again = check.report.next or check.subject.continuation([])
    return outcome


def _outcome(case: SuiteCase, status: Status, secrets: Secrets) -> CaseOutcome:
    test = case.test
    return CaseOutcome(
        file=name_of(case.files.tests),
        target=test.target,
        test=secrets.hide_in_a_name(test.name),
        name=secrets.hide_in_a_name(case.name),
        place=test.place,
        inputs=secrets.hide_in({name: with_guessed_types(case.inputs.values[name]) for name in test.matrix.varying}),
        status=status,
    )


class _RunCheck:
    def __init__(self, assertions: Assertions, run: Run, subject: Subject) -> None:
        self._wanted, self._run = assertions, run
        self.subject, self.secrets = subject, subject.secrets
        self._has_succeeded = run.record.status == "Succeeded"

    @functools.cached_property
    def report(self) -> Report:
        return diagnose(self.subject)

    @property
    def is_conclusive(self) -> bool:
        """False if launcher, the scheduler or the user has ended the run or a task."""
        if self._has_succeeded:
            return True
        jobs = (self.subject.job_of(shard.last) for shard in self.subject.tasks if has_failed(self.subject, shard))
        have_exited = all(job.verdict is Verdict.EXITED for job in jobs if job)
        return self._run.record.status == "Failed" and not self._run.record.problems and have_exited

    def of_a_workflow(self) -> Iterator[Difference]:
        if self._wanted.should_fail and self._has_succeeded:
            yield self._ending("failure", "it succeeded")
        elif self._wanted.should_fail:
            yield from self._of_the_cause("failure")
        elif self._has_succeeded:
            yield from self._of_outputs()
        else:
            yield self._ending("success", "it failed")

    def of_a_task(self) -> Iterator[Difference]:
        wanted = self._wanted
        expected = "an exit code other than 0" if wanted.should_fail else f"exit code {wanted.exit_code or 0}"
        attempt = next((shard.last for shard in self.subject.tasks), CallAttempt())
        code = attempt.return_code
        if not isinstance(code, int):
            yield self._ending(expected, "it failed before its command ran")
            return
        is_to_fail = wanted.should_fail or bool(wanted.exit_code)
        is_that_code = code != 0 if wanted.should_fail else code == (wanted.exit_code or 0)
        if not is_that_code:
            yield self._ending(expected, f"exit code {code}")
        elif not self._has_succeeded and (wanted.outputs or not is_to_fail):
            yield self._ending("its outputs", f"it failed with exit code {code}, and so has none")
        elif is_to_fail and not self._names_the_cause:
            yield from self._of_the_cause(expected)
        for each in wanted.logs:
            yield from self._of_a_log(each, attempt)
        if self._has_succeeded:
            yield from self._of_outputs()

    @property
    def _names_the_cause(self) -> bool:
        """By a code with its message, or by one that the shell itself gives. Then it counts, whatever it is."""
        code = self._wanted.exit_code or 0
        has_a_message = any(each.log == "stderr" and each.pattern.pattern for each in self._wanted.logs)
        return code >= min(_CANNOT_RUN) or (code > 0 and has_a_message)

    def _of_the_cause(self, expected: str) -> Iterator[Difference]:
        others = [each.message for each in self.report.problems if not _is_of_the_pipeline(each)]
        if any(shard.last.return_code in _CANNOT_RUN for shard in self.subject.tasks):
            others.append("A program could not be started.")
        others += self._programs_not_started()
        if others:
            yield self._ending(expected, f"a failure that says nothing about these inputs. {others[0]}")

    def _programs_not_started(self) -> Iterator[str]:
        """Also by a task that went on, and so gave a later one nothing to work on."""
        for shard in self.subject.tasks:
            found = _NOT_STARTED.search(Evidence.of_shard(self.subject, shard).log_text)
            if found:
                yield f"{shard} could not start or open {''.join(found.groups(''))}."

    def _ending(self, expected: str, actual: str) -> Difference:
        return Difference(self._wanted.ending_at, "how it ends", expected, actual)

    def _of_a_log(self, wanted: LogAssertion, attempt: CallAttempt) -> Iterator[Difference]:
        text = tail((attempt.stdout if wanted.log == "stdout" else attempt.stderr) or "", _LARGEST_LOG)
        try:
            if wanted.pattern.search(text, timeout=_MATCH_SECONDS):
                return
            lines = self.secrets.hide_in_a_log(text[-64 * 1024 :]).splitlines()
            last = [line[:_LONGEST_LINE] for line in lines[-_LINES_SHOWN:]]
            actual = "\n".join(["no match. It ends with:", *last]) if last else "it is empty"
        except TimeoutError:
            actual = f"no answer after {_MATCH_SECONDS} s. Write the pattern without a repeat inside a repeat."
        expected = f"a match for {self.secrets.hide(wanted.pattern.pattern)}"
        yield Difference(wanted.place, wanted.log, expected, actual)

    def _of_outputs(self) -> Iterator[Difference]:
        outputs = {key.partition(".")[2]: value for key, value in outputs_of(self._run).items()}
        for each in self._wanted.outputs:
            found = each.difference(outputs.get(each.output), functools.partial(self.secrets.hide_at, [each.output]))
            if found:
                yield Difference(each.place, f"the output {each.output}", *found)


def _is_of_the_pipeline(finding: Finding) -> bool:
    """A command's own complaint is one that we do not know. Outside a command, such a one may be the engine's fault."""
    if finding.cause == UNKNOWN.name:
        return bool(finding.usage and finding.usage.exit_code)
    has_run = finding.usage and finding.usage.exit_code is not None
    told = [finding.message, *(line for excerpt in finding.evidence for line in excerpt.lines)]
    if not has_run and any(map(_NO_SUCH_FILE.search, told)):
        return False
    return finding.cause in _OF_THE_PIPELINE
