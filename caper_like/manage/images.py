"""The images that a run's tasks really ran in, also those of the tasks that it reused."""

import os
from collections.abc import Iterable, Iterator

from caper_like.base.debug_log import ignoring
from caper_like.base.records import Damaged
from caper_like.diagnose.subject import Subject
from caper_like.jobs.record import Environment, Job, read_job
from caper_like.runs.document import Shard, decoded
from caper_like.runs.metadata import texts_in


def images_of(subject: Subject, shards: Iterable[Shard] | None = None) -> dict[tuple[Environment, str], None]:
    """Each with the stamp that it had then."""
    jobs = (job for shard in shards or subject.tasks for job in _jobs_behind(subject, shard))
    return {(job.environment, job.image_stamp): None for job in jobs if job.tries and job.environment.kind != "host"}


def _jobs_behind(subject: Subject, shard: Shard) -> Iterator[Job]:
    job = subject.job_of(shard.last)
    if job:
        yield job
        return
    for folder in _folders_that_it_ran_in(shard):
        with ignoring(OSError, Damaged):
            job = read_job(folder)
            if job:
                yield job
                return


def _folders_that_it_ran_in(shard: Shard) -> Iterator[str]:
    """A reused task's logs are in that folder, or its files are links into it."""
    for text in (shard.last.stdout or "", *texts_in(decoded(shard.last.outputs))):
        if text.startswith("/") and "\0" not in text:
            folder = os.path.realpath(text).rpartition("/execution/")[0]
            if folder:
                yield folder
