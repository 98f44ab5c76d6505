"""Making the runs of a sample sheet: only for the rows that are new, have changed, or did not succeed."""

import uuid
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import LauncherError, Problem
from caper_like.base.quantities import count, some_of
from caper_like.base.reporter import Reporter
from caper_like.base.signals import stop_when_file_appears
from caper_like.engine import ABORTED, Ending
from caper_like.lifecycle import batch_notification
from caper_like.lifecycle.abort import end_if_idle
from caper_like.lifecycle.ending import end
from caper_like.lifecycle.finished_samples import FinishedSamples
from caper_like.lifecycle.inbox import draft_for, hand_in, put_in_the_inbox
from caper_like.lifecycle.notifier import Notifier
from caper_like.lifecycle.study_update import StudyUpdate, settle_the_name
from caper_like.lifecycle.unattended import end_unattended
from caper_like.planning import engines
from caper_like.planning.prepare import Plan
from caper_like.runs import batches, index
from caper_like.runs.finder import Finder, Purpose
from caper_like.runs.partial import standing, whole_result
from caper_like.runs.projects import Projects
from caper_like.runs.record import ABORT, ENDED, LOST, Run
from caper_like.runs.studies import studies_in

_PUBLISHING_THREADS = 4


class Batch:
    def __init__(self, plans: list[Plan], reporter: Reporter, server: Path | None = None) -> None:
        """Looks at earlier runs, and changes none. `server` is the one that is to get the new runs, if any."""
        settle_the_name(plans)
        self._plans, self._reporter = plans, reporter
        settings = plans[0].settings
        projects = Projects()
        edition = plans[0].checked.edition
        self._study_update = StudyUpdate(edition, settings.local_out_dir, projects) if edition else None
        past = self._past_runs(projects)
        self._earlier = {plan: run for plan in plans for run in _followed_by(plan, past.get(plan.label, []))}
        tried = (past[plan.label] for plan in plans if plan.checked.request.until and plan.label in past)
        self._has_results_beside = any(map(whole_result, tried))

        samples = FinishedSamples(plans[0])
        self.finished = {plan: run for plan, run in self._earlier.items() if samples.still_stands(run, plan)}
        unended = {plan: run for plan, run in self._earlier.items() if _is_unfinished_run_of(run, plan)}
        self.elsewhere = {
            plan: run for plan, run in unended.items() if not _has_no_host(run) or run.record.server == str(server)
        }
        left = {plan: run for plan, run in unended.items() if plan not in self.elsewhere and not server}
        left = {plan: run for plan, run in left.items() if engines.engine_of(run, settings, reporter).can_resume(run)}
        lost = next((run.record.server for run in left.values() if batches.is_folder(run.record.server)), None)
        self.taken_up = {plan: run for plan, run in left.items() if lost and run.record.server == lost}

        self.folder = Path(lost) if lost else settings.own_dir / batches.FOLDER / f"batch-{index.new_id()}"
        self._standing = self.finished | self.elsewhere | self.taken_up
        self.to_run = [plan for plan in plans if plan not in self._standing]
        self._ids = {plan: run.record.run for plan, run in self._standing.items()}
        self._ids |= {plan: index.new_id() for plan in self.to_run}
        self._new: dict[Plan, Run] = {}

    def _past_runs(self, projects: Projects) -> dict[str | None, list[Run]]:
        """By each sample's label, the newest first. Another study's runs are left to it, whatever their names."""
        first = self._plans[0]
        out_dir = first.settings.local_out_dir
        if not self._study_update and first.checked.request.study:  # a rerun of some of a study's samples
            runs, _ = projects.with_traces(str(out_dir))
            repeated = {plan.label: plan.checked.request.rerun_of or "" for plan in self._plans}
            return {label: [runs[old]] for label, old in repeated.items() if old in runs}
        past: dict[str | None, list[Run]] = {}
        studies = (None, first.checked.request.study)
        # On Cromwell, the samples of a renamed sheet would otherwise run again wherever files were cleaned up.
        others = studies_in(out_dir, projects) if first.engine.name == engines.CROMWELL else []
        renamed = {study.name for study in others if not study.has_a_sheet_left}
        for run in projects.runs_under(out_dir):
            is_free = run.record.study in studies or (run.record.study in renamed and run.record.status == "Succeeded")
            if run.record.name == first.checked.bundle.workflow_name and is_free:
                past.setdefault(run.record.str_label, []).append(run)
        if self._study_update:
            past.update(self._study_update.runs.items())
        return past

    def __str__(self) -> str:
        kinds = {
            "to run": self.to_run,
            "finished before": self.finished,
            "taken up from the command that was cut off": self.taken_up,
            "under way in another process": self.elsewhere,
        }
        numbers = ", ".join(f"{len(each):,} {words}" for words, each in kinds.items() if each)
        return f"{self.folder.name} has {count(len(self._plans), 'sample')}: {numbers}."

    @property
    def name(self) -> str:
        """What names its samples in a command, once they are made."""
        first = self._plans[0]
        studies = {plan.checked.request.study for plan in self._plans}
        name = studies.pop() if len(studies) == 1 else None
        if not name or self._has_results_beside:  # the study's name would mean those results
            return self.folder.name
        workflow = first.checked.bundle.workflow_name
        meant = Finder(lambda: first.settings, Purpose.SHOW, Reporter()).study(name)
        return meant.title if meant and meant.workflow == workflow else f"{name}:{workflow}"

    @property
    def runs(self) -> list[Run]:
        """In the order of the sheet, once they are made."""
        return [self._standing.get(plan) or self._new[plan] for plan in self._plans]

    @property
    def handed_in(self) -> list[Run]:
        return [self._new[plan] for plan in self.to_run if self._new[plan].record.server]

    def make_runs(self, is_hosted_here: bool = False) -> None:
        """If this process is to host them, those with nothing to download are handed in at once."""
        # A rerun may join runs that name different recipients. Those unlike the first tell their own.
        of_each = (batch_notification.recipients_in(plan.settings) for plan in self.to_run)
        recipients = next(filter(any, of_each), None)
        self._save()
        self._warn_of_the_others()
        self._warn_of_lost_runs_with_the_same_inputs()
        for run in self.taken_up.values():
            run.pause_request.unlink(missing_ok=True)
        try:
            self._make_the_new(is_hosted_here, recipients)
        except BaseException as error:
            self._end_the_unstaged(error)
            raise

    def _save(self) -> None:
        """Before any run is made. After a crash in between, the old results must not pass for those of new rows."""
        repeated = {plan: plan.checked.request.rerun_of for plan in self.to_run}
        reruns = {old: self._ids[plan] for plan, old in repeated.items() if old}
        batches.save(self.folder, [self._ids[plan] for plan in self._plans], reruns)
        if self._study_update:
            ids = {plan.label: self._ids[plan] for plan in self._plans}
            self._study_update.save(ids, self.folder.name, self._reporter)

    def _warn_of_the_others(self) -> None:
        """Whoever takes up a batch is the host of all its runs."""
        own = {run.record.run for run in self._earlier.values()}
        unended = (run for run in index.runs_in(self.folder / "runs") if run.record.status not in ENDED)
        others = [run.record for run in unended if run.record.run not in own]
        if others:
            labels = some_of(sorted(record.str_label or "" for record in others))
            message = f"The command that was cut off had other samples too, and they go on as well: {labels}."
            self._reporter.warn(Problem(message, f"To stop one, type: launcher abort {others[0].run}"))

    def _warn_of_lost_runs_with_the_same_inputs(self) -> None:
        """They are another study's, as after renaming the sheet, and so are not taken up."""
        own = {run.record.run for run in self._earlier.values()}
        inputs = {plan.checked.inputs_digest for plan in self.to_run}
        unfinished = index.unfinished_with(None, self._plans[0].settings.own_dir) if inputs else []
        alike = (run for run in unfinished if run.record.inputs_digest in inputs and run.record.run not in own)
        lost = (run for run in alike if run.status == LOST and run.has_begun and not run.moved)
        for name in sorted(set(map(_batch_or_id_of, lost))):
            message = f"{name} had some of these inputs and was lost, so its jobs may still be running."
            self._reporter.warn(Problem(message, f"These are new runs. End that one with: launcher abort {name}"))

    def _make_the_new(self, is_hosted_here: bool, recipients: tuple[object, ...] | None) -> None:
        """Their records are written side by side, since each waits for the disk."""
        writes: deque[Future[None]] = deque()
        with ThreadPoolExecutor(_PUBLISHING_THREADS) as threads:
            for plan in self.to_run:
                run = self._draft(plan, is_hosted_here)
                if batch_notification.recipients_in(plan.settings) == recipients:
                    batch_notification.enrol(run, self.folder)
                writes.append(threads.submit(self._publish, plan, run))
                if len(writes) > _PUBLISHING_THREADS:  # a crash leaves a folder for each draft
                    writes.popleft().result()
        for write in writes:
            write.result()

    def _draft(self, plan: Plan, is_hosted_here: bool) -> Run:
        earlier = self._earlier.get(plan)
        if earlier and earlier.record.status not in ENDED:
            self._end_replaced_run(earlier)
        is_handed_in = is_hosted_here and plan.is_quick_to_stage
        run = draft_for(self.folder, plan, self._ids[plan]) if is_handed_in else plan.draft_run(self._ids[plan])
        if engines.deletes_intermediates(plan.settings, plan.checked.options):
            run.record.batch = self.folder.name
        return run

    def _publish(self, plan: Plan, run: Run) -> None:
        plan.publish(run)
        self._new[plan] = run
        put_in_the_inbox(run)

    def hand_to(self, host: Path, hold: bool = False) -> None:
        """Download each sample's inputs. One whose inputs cannot be had fails, and the others go on."""
        try:
            for plan in self.to_run:
                run = self._new[plan]
                if run.record.server:
                    continue
                try:
                    with stop_when_file_appears(run.abort_request):
                        plan.stage(run)
                    hand_in(run, host, str(uuid.uuid4()), hold)
                except (LauncherError, KeyboardInterrupt) as error:
                    if isinstance(error, KeyboardInterrupt) and ABORT not in run.requests():
                        raise
                    end(run, Ending.of(error), self._reporter)
        except BaseException as error:
            self._end_the_unstaged(error)
            raise

    def _end_the_unstaged(self, error: BaseException) -> None:
        with Notifier(self._reporter) as notifier:
            for run in (run for run in self._new.values() if run.record.status == "Preparing"):
                with ignoring(OSError, LauncherError):
                    end(run, Ending.of(error), self._reporter, notifier=notifier)

    def _end_replaced_run(self, earlier: Run) -> None:
        """An unfinished run of the same sample, which the new one replaces."""
        if _has_no_host(earlier) and end_if_idle(earlier, self._reporter):
            return
        if earlier.record.server == str(self.folder):
            earlier.ask(ABORT)
        elif _has_no_host(earlier) and not earlier.has_begun:
            end_unattended(earlier, ABORTED, self._reporter)
        else:
            record = earlier.record
            message = f"Sample {record.str_label} gets a new run, but its run {record.run} has not ended."
            self._reporter.warn(Problem(message, f"End that one, and its jobs, with: launcher abort {earlier.handle}"))


def _followed_by(plan: Plan, runs: list[Run]) -> list[Run]:
    """The run of its sample, if any, that a plan takes up or replaces. One with --until leaves whole runs alone."""
    if plan.checked.request.until:
        return [run for run in runs[:1] if run.record.until]
    return [standing(runs)] if runs else []


def _is_unfinished_run_of(run: Run, plan: Plan) -> bool:
    return run.record.request_digest == plan.request_digest and run.record.status not in ENDED


def _batch_or_id_of(run: Run) -> str:
    """A study's name could mean the new runs too."""
    return Path(run.record.server or "").name if batches.is_folder(run.record.server) else run.record.run


def _has_no_host(run: Run) -> bool:
    return run.host_state() in ("dead", "stopped")
