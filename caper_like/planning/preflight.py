"""Asking the scheduler and the container runtime beforehand, so that a run does not wait only to be refused."""

import os
from collections.abc import Sequence

from caper_like.base.errors import Problem, Refused, collecting
from caper_like.base.quantities import count
from caper_like.base.reporter import Reporter
from caper_like.jobs.clouds import cloud_for
from caper_like.jobs.environments.chooser import IMAGE_ATTRIBUTES, Environments
from caper_like.jobs.job_variables import tool_environment
from caper_like.jobs.overrides import Overrides
from caper_like.jobs.record import Environment
from caper_like.jobs.resources import BadAttribute, Resources, from_attributes
from caper_like.planning.checked import Checked
from caper_like.planning.expected_tasks import ExpectedTask, expected_tasks
from caper_like.settings.backends import has_remote_tasks
from caper_like.settings.catalogue import CLUSTERS, DISPATCHED, Settings

_SAMPLES_NAMED = 5

Answers = dict[Resources, Problem | None]
"""Why the scheduler would refuse each request that it was asked about, if it would."""


def tell_of_overrides(
    every_run: Sequence[Checked], settings: Settings, reporter: Reporter, is_dispatched: bool
) -> None:
    shared = Overrides(settings, every_run[0].interface)
    if not every_run[0].request.rerun_of:  # its WDL may have lost the task since
        Refused.raise_any(list(shared.mistyped_images()))
    samples = [checked for checked in every_run if checked.own_overrides]
    warnings = [each for checked in samples for each in checked.overrides.warnings(is_dispatched)]
    warnings += shared.warnings(is_dispatched)
    for warning in {each.message: each for each in warnings}.values():
        reporter.warn(warning)
    for each in shared.in_effect():
        reporter.note_once(f"Override: {each}.")
    for checked in samples[:_SAMPLES_NAMED]:
        sources = {str(override.place) for override in checked.own_overrides}
        for each in checked.overrides.in_effect():
            if each.source in sources:
                reporter.note_once(f"Override for {checked.request.str_label}: {each}.")
    if len(samples) > _SAMPLES_NAMED:
        reporter.note_once(f"The sheet has overrides for {count(len(samples) - _SAMPLES_NAMED, 'more sample')}.")


def choose_environments(checked: Checked, environments: Environments, reporter: Reporter) -> list[Environment]:
    """The images that the run will need, as far as is known. Refuses those that nothing here can run."""
    chosen: dict[Environment, None] = {}
    tasks = list(expected_tasks(checked))
    for task in tasks:
        if task.images_known:
            chosen[environments.choose(task.attributes)] = None
        else:  # which image is open, but some runtime must exist for it
            environments.choose({name: "docker://(computed)" for name in IMAGE_ATTRIBUTES if name in task.call.runtime})
    if not tasks:
        chosen[environments.choose({})] = None
    images = [environment for environment in chosen if environment.kind != "host"]
    kinds = sorted({environments.runtimes[environment.kind].program for environment in images})
    if kinds:
        how = ", chosen automatically" if environments.mode == "auto" else ""
        reporter.note_once(f"Tasks run with {' and '.join(kinds)}{how}.")
    elif environments.mode not in ("auto", "host") and all(task.images_known for task in tasks):
        message = f"{environments.mode} was asked for, but the workflow names no image, so tasks run on the host."
        reporter.warn(Problem(message, "Give one, as in --docker IMAGE, --singularity IMAGE or --conda NAME."))
    return images


def check_site(
    checked: Checked, settings: Settings, environments: Environments, reporter: Reporter, answers: Answers
) -> list[Environment]:
    """Returns the images that the run is known to need."""
    if settings.backend_file and not os.access(settings.backend_file, os.R_OK):
        raise Refused(f"Cannot read {settings.backend_file}.", "Check the path.", settings.place_of("backend-file"))
    problems: list[Problem] = []
    if has_remote_tasks(settings.backend, checked.engine.name):
        from caper_like.planning import remote_checks

        problems += remote_checks.site_problems(settings)
        problems += remote_checks.task_problems(checked, settings, environments, reporter)
        with collecting(problems):
            _check_requests(checked, settings, reporter, answers)
        Refused.raise_any(problems)
        return []
    cloud = cloud_for(settings)
    if cloud:
        from caper_like.planning.cloud_checks import check_cloud
        from caper_like.planning.cloud_tasks import check_cloud_tasks

        with collecting(problems):
            check_cloud(cloud, checked, environments.default_docker, reporter)
        problems += check_cloud_tasks(cloud, checked, environments, reporter)
        Refused.raise_any(problems)
    if settings.backend not in DISPATCHED:
        return []
    tool_environment(settings)
    with collecting(problems):
        _check_requests(checked, settings, reporter, answers)
    with collecting(problems):
        images = choose_environments(checked, environments, reporter)
        for image in images:
            with collecting(problems):
                environments.present(image)
    Refused.raise_any(problems)
    return images


def _check_requests(checked: Checked, settings: Settings, reporter: Reporter, answers: Answers) -> None:
    requests: dict[Resources, ExpectedTask] = {}
    problems: list[tuple[ExpectedTask, Problem]] = []
    for task in sorted(expected_tasks(checked), key=lambda task: task.call.conditional):
        try:
            checked.engine.check_attributes(task.attributes)
            if has_remote_tasks(settings.backend, checked.engine.name):
                from caper_like.jobs.remote.disks import disks_of

                disks_of(task.attributes)
            requests.setdefault(from_attributes(task.attributes, settings.backend).capped(settings), task)
        except BadAttribute as error:
            line = task.call.runtime_at.get(error.name)
            place = checked.bundle.place(line.document, line.number) if line else task.place
            problems.append((task, Problem(f"In {task.call.name}, {error}.", "Correct it.", place)))
    if settings.backend in CLUSTERS:
        from caper_like.planning.scheduler_checks import refusals_of

        problems += refusals_of(requests, settings, reporter, answers)
    for task, problem in problems:
        if task.call.conditional:
            message = f"{problem.message} (It runs only under a condition.)"
            reporter.warn(Problem(message, problem.advice, problem.place))
    Refused.raise_any(problem for task, problem in problems if not task.call.conditional)
