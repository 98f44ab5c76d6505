"""Asking a scheduler beforehand whether it would take a job."""

import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import Problem, Refused, Unavailable
from caper_like.base.reporter import Reporter
from caper_like.base.writing import write_text
from caper_like.jobs.plain_path import plain_path
from caper_like.jobs.resources import Resources
from caper_like.jobs.schedulers import scheduler_for
from caper_like.jobs.schedulers.base import (
    JobLimitReached,
    QueueClosed,
    Scheduler,
    SchedulerRefusal,
    SchedulerUnavailable,
    Submission,
)
from caper_like.planning.expected_tasks import ExpectedTask
from caper_like.settings.catalogue import HIDDEN_FOLDER, Settings

_MOST_REHEARSALS = 40


class SchedulerBusy(Exception):
    """The scheduler is there, but cannot judge a request just now."""


def refusals_of(
    requests: Mapping[Resources, ExpectedTask],
    settings: Settings,
    reporter: Reporter,
    answers: dict[Resources, Problem | None],
) -> Iterator[tuple[ExpectedTask, Problem]]:
    """`answers` keeps what has been asked already. Raises Refused if the site's own settings are to blame."""
    scheduler = scheduler_for(settings)

    def refusal_of(request: Resources) -> Problem | None:
        if request not in answers and len(answers) <= _MOST_REHEARSALS:
            answers[request] = None  # a scheduler that is busy is not asked again
            answers[request] = trial_submission(scheduler, request, reporter)
        return answers.get(request)

    with ignoring(SchedulerBusy):
        # The site's settings alone come first, or each task would be blamed for a wrong account.
        needs_default_queue = not requests or any(not request.queue for request in requests)
        problem = refusal_of(Resources()) if needs_default_queue else None
        if problem:
            raise Refused(f"{scheduler.title} refuses these settings: {problem.message}", problem.advice, problem.place)
        for request, task in requests.items():
            problem = refusal_of(request) if request != Resources() else None
            if problem:
                message = f"{scheduler.title} refuses {task.call.name}, which asks for {request}: {problem.message}"
                yield task, Problem(message, problem.advice, problem.place or task.place)


def trial_submission(
    scheduler: Scheduler, request: Resources, reporter: Reporter, leader_arguments: Sequence[str] | None = None
) -> Problem | None:
    """Why the scheduler would refuse a job, if it would."""
    own_dir = plain_path(scheduler.settings.local_out_dir) / HIDDEN_FOLDER
    with tempfile.TemporaryDirectory(prefix="rehearsal-", dir=own_dir) as folder:
        script = Path(folder, "job.sh")
        write_text(script, "#!/bin/bash\n", mode=0o777)
        try:
            scheduler.rehearse(Submission("rehearsal", script, Path(folder, "job.log"), request, leader_arguments))
        except SchedulerRefusal as rejection:
            return scheduler.explain(str(rejection), request)
        except QueueClosed as closure:
            message = f"{scheduler.title} takes no jobs there for now: {closure}"
            reporter.warn(Problem(message, "Jobs will wait for it."))
            raise SchedulerBusy from None
        except (JobLimitReached, SchedulerUnavailable) as error:
            is_overloaded = re.search(r"timed out|no answer|temporarily|retry later", str(error))
            if isinstance(error, SchedulerUnavailable) and not is_overloaded:
                advice = "Check that this host belongs to the cluster and that the scheduler is up, then try again."
                raise Unavailable(f"{scheduler.title} cannot be reached: {error}", advice) from None
            reporter.warn(Problem(f"{scheduler.title} is too busy to check the requests beforehand: {error}"))
            raise SchedulerBusy from None
    return None
