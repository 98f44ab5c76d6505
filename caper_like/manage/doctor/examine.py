"""The checks that a backend needs, in their order."""

from collections.abc import Callable, Iterator

from caper_like.base.errors import LauncherError, Refused, as_launcher_error
from caper_like.base.reporter import Reporter
from caper_like.cromwell.engine import Cromwell
from caper_like.jobs.clouds import cloud_for
from caper_like.jobs.clouds.base import Cloud
from caper_like.jobs.resources import Resources
from caper_like.jobs.schedulers import scheduler_for
from caper_like.manage.doctor.check import Check
from caper_like.manage.doctor.machine import check_containers, check_folders, check_limits
from caper_like.manage.doctor.probe import probe
from caper_like.manage.doctor.remote import check_remote
from caper_like.planning import scheduler_checks
from caper_like.planning.cloud_checks import site_problems
from caper_like.planning.engine_choice import choose
from caper_like.settings import loading
from caper_like.settings.backends import has_remote_tasks
from caper_like.settings.catalogue import CLUSTERS, Settings
from caper_like.wdl.bundle import Bundle, BundledFile


def examine(settings: Settings, reporter: Reporter, wait: float) -> Iterator[Check]:
    """`wait` is how long the test job may stay in the queue."""
    profiles = loading.profiles_in_words(settings)
    if profiles:
        yield Check("profile", "ok", profiles)
    steps: dict[str, Callable[[], Iterator[Check]]] = {
        "engine": lambda: _engine(settings, reporter),
        "folders": lambda: check_folders(settings),
        "limits": check_limits,
    }
    cloud = cloud_for(settings)
    if has_remote_tasks(settings.backend, settings.engine):
        steps["service"] = lambda: check_remote(settings, reporter, wait)
    elif cloud:
        steps["cloud"] = lambda: _cloud(cloud)
    else:
        steps["containers"] = lambda: check_containers(settings, reporter)
        steps["scheduler"] = lambda: _scheduler(settings, reporter, wait)
    for subject, step in steps.items():
        try:
            yield from step()
        except (LauncherError, OSError) as error:
            problems = as_launcher_error(error).problems
            yield from (Check.failed(subject, problem) for problem in problems)
        except scheduler_checks.SchedulerBusy:
            yield Check(subject, "warning", "The scheduler is too busy to be tested.", "Try again later.")


def _engine(settings: Settings, reporter: Reporter) -> Iterator[Check]:
    any_workflow = Bundle("w", {"w": BundledFile("w", "version 1.0\nworkflow w {}", "1.0")})
    engine = choose(any_workflow, {}, settings, reporter).engine
    if not isinstance(engine, Cromwell):
        yield Check("engine", "ok", "The embedded engine needs no Java. Cromwell is installed when a run needs it.")
        return
    parts = engine.installation
    parts.check_pins()
    message = f"Cromwell {parts.version} on Java {parts.java.version}, prepared in {parts.prepared.parent}."
    yield Check("engine", "ok", message)
    engine.check_database()


def _scheduler(settings: Settings, reporter: Reporter, wait: float) -> Iterator[Check]:
    scheduler = scheduler_for(settings) if settings.backend in CLUSTERS else None
    if scheduler:
        problem = scheduler_checks.trial_submission(scheduler, Resources(), reporter)
        if problem:
            yield Check("scheduler", "error", f"{scheduler.title} refuses these settings: {problem}", problem.advice)
            return
        yield Check("scheduler", "ok", f"{scheduler.title} accepts these settings.")
    result = probe(settings, scheduler, reporter, wait)
    failure = result.failure
    if failure:
        yield Check("test job", "warning" if result.still_queued else "error", failure.message, failure.advice)
        return
    yield Check("test job", "ok", f"Job {result.job_id} ran on {result.host}, and could write to the output folder.")
    if result.nested_refusal:
        fix = "Start launcher on a login node, or use `hpc submit -b local` to run everything inside one large job."
        yield Check("test job", "warning", f"Compute nodes cannot submit jobs: {result.nested_refusal}", fix)
    elif scheduler:
        yield Check("test job", "ok", "Compute nodes can submit jobs, so launcher itself can run as one.")


def _cloud(cloud: Cloud) -> Iterator[Check]:
    Refused.raise_any(site_problems(cloud))
    yield Check("cloud", "ok", f"There are credentials, and {cloud.out_dir} can be written. No job was submitted.")
