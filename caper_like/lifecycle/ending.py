"""The one way in which a run ends: metadata.json, the record, notifications, and always last, its secrets."""

import stat
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import LauncherError, Problem, as_launcher_error
from caper_like.base.quantities import timestamp
from caper_like.base.reporter import Reporter
from caper_like.base.urls import is_remote
from caper_like.base.writing import in_new_folder, replacing
from caper_like.engine import Ending
from caper_like.jobs.record import Job
from caper_like.lifecycle.notifier import Notifier
from caper_like.lifecycle.notify import notify
from caper_like.lifecycle.secret_watch import SecretWatch
from caper_like.localize.cache import Cache
from caper_like.planning.engines import engine_of
from caper_like.runs import metadata, secret_record, submitted
from caper_like.runs.jobs import HoursCounter, save_jobs
from caper_like.runs.record import ABORTED_EXIT_CODE, ENDED, PARTIAL, Run

_EXIT_CODES = {"Succeeded": 0, PARTIAL: 0, "Failed": 1, "Aborted": ABORTED_EXIT_CODE}


def end(
    run: Run,
    ending: Ending,
    reporter: Reporter,
    stopped_jobs: Sequence[Job] = (),
    on_recorded: Callable[[], None] = lambda: None,
    notifier: Notifier | None = None,
) -> None:
    """End a run that this process owns, and whose jobs are stopped. Of one that has ended, do what is left to do."""
    if run.record.status not in ENDED:
        run.claim.check()
        if not run.record.server:
            sweep(run, reporter)  # first, because on a full disk this makes room for the rest
        save_jobs(run, stopped_jobs)
        _record(run, ending, reporter)
        if ending.status == "Succeeded":
            _settle_files(run, reporter)
    try:
        on_recorded()
    finally:
        try:
            notify(run, reporter, notifier)
        finally:
            _tidy(run, reporter)


def sweep(run: Run, reporter: Reporter) -> None:
    """Remove the working files of an engine that the run had to itself."""
    with ignoring(OSError):
        engine_of(run, submitted.settings_for_ending(run, reporter), reporter).sweep(run.staged)


def _record(run: Run, ending: Ending, reporter: Reporter) -> None:
    error = as_launcher_error(ending.error) if ending.error else None
    run.record = replace(
        run.record,
        id=run.record.id or str(uuid.uuid4()),  # so that even a run that its engine never saw has its folder
        end=timestamp(),
        problems=error.problems if error else [],
        exit_code=error.exit_code if error else _EXIT_CODES["Failed" if ending.halted else ending.status],
        halted=ending.halted,
    )
    record = run.record
    path = in_new_folder(run.workflow_folder / "metadata.json")
    hours = HoursCounter(run)
    with replacing(path, sync=True, via=run.claim.scratch_for(path)) as output:
        metadata.write(run, ending.status, output, hours.add)
    SecretWatch(run, reporter).finish(path)
    root = record.workflow_root or ""
    root_in_a_bucket = root.rstrip("/") if is_remote(root) else None
    destinations = [f"{root_in_a_bucket}/metadata.json" if root_in_a_bucket else None, record.metadata_copy]
    copies = [] if run.is_copy else [each for each in destinations if each]
    run.update(
        status=ending.status,
        metadata=str(path),
        workflow_root=root_in_a_bucket or str(path.parent),
        hours=hours.total(),
        warnings=[*record.warnings, *filter(None, (_copy(run, path, destination) for destination in copies))],
    )


def _settle_files(run: Run, reporter: Reporter) -> None:
    """Neither step changes the run's result."""
    try:
        if submitted.settings_of(run).file_db:
            from caper_like.runs.own_outputs import make_its_own

            make_its_own(run)
        if run.record.batch:
            from caper_like.runs.intermediate_files import free_what_samples_shared

            free_what_samples_shared(run)
    except (LauncherError, OSError) as error:
        cause = as_launcher_error(error).problems[0]
        advice = (
            f"Its outputs are whole, but may still be links. Gather them: launcher outputs {run.handle} --to FOLDER"
        )
        reporter.warn(Problem(f"The files of run {run.record.run} could not be put in order. {cause.message}", advice))


def _copy(run: Run, metadata_file: Path, destination: str) -> Problem | None:
    """A copy that cannot be made does not change the run's result."""
    import shutil

    try:
        if is_remote(destination):
            from caper_like.localize.uploader import Uploader

            settings = submitted.settings_of(run)
            uploader = Uploader(destination, Cache(settings, Reporter()), settings, Reporter())
            uploader.upload(str(metadata_file), destination)
        else:
            mode = stat.S_IMODE(metadata_file.stat().st_mode)  # it may hold a secret
            with metadata_file.open("rb") as original, replacing(in_new_folder(Path(destination)), mode) as copy:
                shutil.copyfileobj(original, copy)
    except (LauncherError, OSError) as error:
        return Problem(str(as_launcher_error(error)), f"Copy it there from {metadata_file}.")
    return None


def _tidy(run: Run, reporter: Reporter) -> None:
    try:
        submitted.delete_secrets(run.folder)
        if secret_record.read(run).values:
            from caper_like.runs import privacy

            privacy.close_all_in(run.folder)
    except OSError as error:
        reporter.warn(Problem(str(as_launcher_error(error)), "It holds this run's passwords. Delete it by hand."))
    with ignoring(OSError):
        requests = [run.folder / name for name in run.requests()]
        for working_file in (run.unfinished_mark, run.events, run.heartbeat, *requests):
            working_file.unlink(missing_ok=True)
        settings = submitted.settings_for_ending(run, reporter)
        if settings.local_loc_dir and not run.is_copy:
            (settings.users_of_downloads / run.record.run).unlink(missing_ok=True)
