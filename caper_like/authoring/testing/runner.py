"""Running cases side by side, on one host. Each run is made when its turn comes, and deleted once it has passed."""

import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

from msgspec.structs import replace

from caper_like.authoring.testing.fixtures import with_copies
from caper_like.authoring.testing.outcomes import CaseOutcome, judge, without_a_run
from caper_like.authoring.testing.suite import SuiteCase, request_for
from caper_like.authoring.testing.workspace import NO_RETRIES, SuiteProject
from caper_like.base.debug_log import ignoring
from caper_like.base.errors import LauncherError, Problem, Refused, as_launcher_error
from caper_like.base.reporter import Reporter, Row
from caper_like.base.signals import interrupt, on_stop_signal
from caper_like.engine import Ending
from caper_like.lifecycle.ending import end
from caper_like.lifecycle.host import Host, Stop
from caper_like.lifecycle.inbox import BatchInbox, hand_in
from caper_like.planning import preflight
from caper_like.planning.engines import engine_named
from caper_like.planning.prepare import Plan
from caper_like.runs.record import ENDED, Run
from caper_like.server import batch_host
from caper_like.server.lifetime import Lifetime
from caper_like.settings import loading
from caper_like.wdl.typed_strings import texts_in

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_LONG_WAIT_SECONDS = 60


class CaseRunner:
    def __init__(
        self,
        cases: Sequence[SuiteCase],
        workspace: SuiteProject,
        reporter: Reporter,
        on_outcome: Callable[[CaseOutcome], None],
        command_for: Callable[[SuiteCase], tuple[str, ...]],
        fixtures: str | None = None,
    ) -> None:
        self._cases = cases
        self._workspace = workspace
        self._reporter = _QuietReporter(reporter)
        self._on_outcome, self._command_for, self._fixtures = on_outcome, command_for, fixtures
        self._waiting = deque(range(len(cases)))
        self._running: dict[int, Run] = {}
        self._outcomes: dict[int, CaseOutcome] = {}
        self._answers: preflight.Answers = {}
        self._installed: set[str] = set()
        self._exit_stack = ExitStack()
        self._host: Host | None = None
        self._is_stopping = False

    @property
    def outcomes(self) -> list[CaseOutcome]:
        """One for each case, however `run` has ended."""
        return [self._outcomes.get(at) or without_a_run(case, "not run") for at, case in enumerate(self._cases)]

    def run(self) -> None:
        """Raises KeyboardInterrupt, or what has ended the host, once every task is stopped."""
        with self._exit_stack:
            try:
                while self._waiting and not self._host:  # the first case that can be planned opens it
                    self._begin(self._waiting.popleft())
            except BaseException as error:
                if self._host:
                    self._host.close(self._after_error(error).ending)
                raise
            else:
                if self._host:
                    self._host.run(self._after_step, self._after_error)
            finally:
                self._discard_the_aborted()

    def _after_step(self) -> Stop | None:
        assert self._host
        self._judge_those_that_ended(self._host)
        if not self._waiting and not self._running:
            return Stop()
        if self._is_stopping:
            raise KeyboardInterrupt
        if self._can_start_another:
            self._begin(self._waiting.popleft())
            self._host.wake()
        return None

    def _after_error(self, error: BaseException) -> Stop:
        self._exit_stack.enter_context(
            on_stop_signal(lambda: self._reporter.note("Still stopping. This takes a few seconds."))
        )
        return Stop(Ending.of(error), error)

    @property
    def _can_start_another(self) -> bool:
        most = self._host.settings.max_concurrent_workflows if self._host else 1
        return bool(self._waiting) and len(self._running) < most

    def _begin(self, at: int) -> None:
        try:
            with on_stop_signal(interrupt):
                plan = self._plan(self._cases[at])
                self._copy_fixtures(plan, at)
        except Refused as refusal:
            self._record(at, without_a_run(self._cases[at], "error", refusal.problems))
            return
        self._host = self._host or self._open_the_host(plan)
        run = plan.create_run()
        self._running[at] = run
        try:
            with on_stop_signal(interrupt):  # a download may take long
                plan.stage(run)
            hand_in(run, self._workspace.host, str(uuid.uuid4()), hold=False)
        except BaseException as error:
            end(run, Ending.of(error), self._reporter)
            if not isinstance(error, LauncherError):
                raise
        else:
            self._host.line_up([run])

    def _plan(self, case: SuiteCase) -> Plan:
        request = replace(
            request_for(case.files, case.test),
            test_inputs=case.inputs,
            fixtures=(self._fixtures,) if self._fixtures else tuple(case.files.fixtures()),
            options=str(self._workspace.options),
            command=self._command_for(case),
        )
        plan = Plan(request, self._workspace.settings, self._reporter, self._answers)
        Refused.raise_any(_pointers_among_the_inputs(plan, case))
        if plan.engine.name not in self._installed:
            plan.engine.prepare()
            self._installed.add(plan.engine.name)
        return plan

    def _copy_fixtures(self, plan: Plan, at: int) -> None:
        """After the checks, so that their messages name the user's own files."""
        workspace = self._workspace
        try:
            plan.checked = with_copies(plan.checked, workspace.fixtures_of(at), workspace.fixtures / "large")
        except OSError as error:
            message = f"The fixtures could not be copied. {as_launcher_error(error)}"
            raise Refused(message, "Their copies go to local-out-dir, which needs room for them.") from error

    def _open_the_host(self, first: Plan) -> Host:
        folder, reporter = self._workspace.host, self._reporter
        lifetime = Lifetime(folder, batch_host.record_for(first), reporter)
        self._exit_stack.enter_context(lifetime.holding())
        self._exit_stack.enter_context(on_stop_signal(self._on_signal))
        engine = engine_named(first.engine.name, loading.restore(lifetime.record.settings), reporter)
        self._exit_stack.callback(engine.sweep, folder)
        most = engine.settings.max_concurrent_workflows
        inbox = _TestInbox(folder, reporter, lifetime.check, most, lambda run: reporter)
        host = Host(engine, folder, "server", inbox, lambda run, rows: None, lifetime.check)
        lifetime.enter("ready")
        return host

    def _on_signal(self) -> None:
        self._is_stopping = True

    def _judge_those_that_ended(self, host: Host) -> None:
        held = {*host.conductors, *host.waiting}
        for at, run in list(self._running.items()):
            if run.record.run not in held and (run.record.status in ENDED or host.is_idle):
                run.refresh()
                outcome = judge(self._cases[at], run, self._workspace.settings)
                del self._running[at]
                if outcome.status == "passed":
                    self._workspace.discard(run, at)
                self._record(at, outcome)

    def _record(self, at: int, outcome: CaseOutcome) -> None:
        self._outcomes[at] = outcome
        self._on_outcome(outcome)

    def _discard_the_aborted(self) -> None:
        for at, run in self._running.items():
            left = [warning for warning in run.record.warnings if "launcher abort" in warning.advice]
            for warning in left:  # the run is kept, since only it knows those jobs
                self._reporter.warn(warning)
            if run.record.status == "Aborted" and not left:
                self._workspace.discard(run, at)


def _pointers_among_the_inputs(plan: Plan, case: SuiteCase) -> Iterator[Problem]:
    """A tool fails on such a file, and that could pass for the failure that a test expects."""
    declared = plan.checked.interface.inputs if plan.checked.interface else {}
    for key in filter(declared.__contains__, plan.checked.inputs):
        for path in texts_in(plan.checked.inputs[key], declared[key].type, ("File",)):
            with ignoring(OSError), open(path, "rb") as file:  # a URL cannot be opened
                if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                    advice = "Download the real file with: git lfs pull"
                    place = case.inputs.place((key.partition(".")[2],))
                    yield Problem(f"{path} is only a Git LFS pointer.", advice, place)


class _TestInbox(BatchInbox):
    can_be_resumed = False


class _QuietReporter(Reporter):
    """Hundreds of runs have the same things to say."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self.transfer = reporter.transfer  # type: ignore[method-assign]

    def note(self, message: str) -> None:
        if str(NO_RETRIES.place) not in message:
            self._reporter.note_once(message)

    def warn(self, problem: Problem) -> None:
        if problem.place != NO_RETRIES.place:
            self._reporter.warn(problem)

    def progress(self, rows: list[Row]) -> None:
        for row in rows:
            if row.reason and row.since and time.time() - row.since > _LONG_WAIT_SECONDS:
                self.note(f"{row.name} is waiting ({row.reason}).")
