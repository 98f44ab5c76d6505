"""Getting a run's waiting jobs to the service: several at a time, and each only once."""

import re
import time
from collections.abc import Sequence
from concurrent.futures import Future

from caper_like.base.digests import digest
from caper_like.base.errors import Problem
from caper_like.jobs.executor import Change
from caper_like.jobs.queues import UNDER_THE_CAP, Queue
from caper_like.jobs.record import Job, Phase, Verdict
from caper_like.jobs.registries.tags import pinned
from caper_like.jobs.remote.archive import archive_of
from caper_like.jobs.remote.disks import disks_of
from caper_like.jobs.remote.folder import TryFolder
from caper_like.jobs.remote.link import TROUBLES, ServiceLink, Trouble, ticket_of
from caper_like.jobs.remote.service import Busy, JobRequest, NoAnswer, Rejected
from caper_like.jobs.remote.steps import steps_for
from caper_like.jobs.remote.threads import AT_A_TIME, Pause, in_thread, wait_for
from caper_like.jobs.remote.watcher import RemoteWatcher
from caper_like.jobs.resources import BadAttribute
from caper_like.storage.base import StorageError


def service_name(task: str, url: str, number: int) -> str:
    """Other users' jobs may share the service, so the digest is long."""
    words = re.sub(r"[^a-z0-9]+", "-", task.rpartition(".")[2].lower()).lstrip("-0123456789")
    return f"{words[:38].rstrip('-') or 'task'}-{digest(url, number, length=16)}"


class RemoteSubmitter:
    def __init__(self, link: ServiceLink, watcher: RemoteWatcher) -> None:
        self._link, self._watcher = link, watcher
        self._sending: dict[Future[str], Job] = {}
        self._pause = Pause()
        self._obstacle = ""
        self._has_succeeded = False

    def submit(self, queues: Sequence[Queue]) -> None:
        for queue in queues:
            while queue.jobs and not self._link.executor.stop.is_set():
                obstacle = self._take_first(queue)
                if obstacle:
                    queue.wait(obstacle)
                    break

    def finish(self) -> bool:
        """Wait for the submissions that are under way. False if it was stopped first."""
        is_done = wait_for(self._sending, self._link.executor.stop)
        self.note_answers()
        return is_done

    def note_answers(self) -> None:
        for future in [each for each in self._sending if each.done()]:
            job = self._sending.pop(future)
            try:
                job.last.job_id = future.result()
            except TROUBLES as trouble:
                self._on_trouble(job, trouble)
            else:
                self._follow(job)

    def _take_first(self, queue: Queue) -> str | None:
        """Returns what it must wait for."""
        job = queue.first
        if self._pause.is_on or (self._pause.follows_a_failure and self._sending):
            return self._obstacle
        if len(self._sending) >= AT_A_TIME:
            return f"for its turn to be sent to {self._link.service.title}"
        with queue.reserving(1) as room:
            if min(room, queue.room) < 1 and not job.is_in_doubt:
                return UNDER_THE_CAP
            try:
                self._begin(job, queue)
            except BadAttribute as error:
                advice = "Correct it in the WDL, or in the input that feeds it."
                queue.refuse(job, Verdict.REFUSED, Problem(str(error), advice))
            except (NoAnswer, Rejected) as trouble:
                if isinstance(trouble, Rejected) and not job.is_submitted:
                    queue.refuse(job, trouble.verdict, trouble.problem)
                else:
                    self._back_off(trouble)
        return None

    def _begin(self, job: Job, queue: Queue) -> None:
        remote, is_repeated = job.task.remote, job.is_submitted
        assert remote
        if not job.environment.image:
            advice = "Name one with docker in its runtime section, or for all tasks with --docker IMAGE."
            problem = Problem(f"On {self._link.service.title}, a task needs an image.", advice)
            raise Rejected(problem, Verdict.NO_ENVIRONMENT)
        disks_of(job.task.attributes)  # so that a bad one is refused before a try begins
        site = self._link.site
        if is_repeated and self._link.is_elsewhere(job):
            raise Rejected(self._watcher.elsewhere(job))
        archive = archive_of(remote, job.task.script)
        number = len(job.tries) + 1
        first_stamp = job.image_stamp
        last = queue.begin_try(job, lambda task, _: service_name(task, remote.folder, number))
        if is_repeated:  # the service may have it already, with the image that its tag meant then
            job.image_stamp = first_stamp
        last.location = remote.folder if len(job.tries) == 1 else f"{remote.folder}/try-{len(job.tries)}"
        last.site = site or None
        last.submitted = last.submitted or time.time()
        job.save(sync=True)
        queue.check_owner()
        sending = in_thread(lambda: self._send(job, archive, is_repeated), self._link.executor.wake)
        self._sending[sending] = job
        queue.hand_over(job, Phase.WAITING)

    def _send(self, job: Job, archive: bytes, is_repeated: bool) -> str:
        """In a thread of its own. It changes nothing in the job."""
        link, last = self._link, job.last
        assert last.location
        try:
            found = link.find(job) if is_repeated else None
        except Rejected as rejection:  # the job may be running, so it must not be failed
            raise NoAnswer(f"{rejection} {rejection.problem.advice}") from None
        if found:
            return found
        TryFolder(last.location, link.settings).put_job(archive)
        request = JobRequest(
            name=last.name,
            run=ticket_of(job).run,
            image=pinned(job.environment.image, job.image_stamp),
            copier_image=link.settings.copier_image,
            steps=steps_for(last.location, link.settings, link.service.uploads_from_a_sidecar),
            resources=job.request,
            disks=disks_of(job.task.attributes),
            job=job,
        )
        return link.request("submit", last.name, lambda: link.service.submit(request))

    def _follow(self, job: Job) -> None:
        self._has_succeeded = True
        self._pause.reset()
        self._link.service_outage.note(None)
        self._link.bucket_outage.note(None)
        job.phase = Phase.QUEUED
        job.since = time.time()
        job.reason = ""
        self._watcher.add(job)
        self._link.changes.append(Change(job, "noted"))

    def _on_trouble(self, job: Job, trouble: Trouble) -> None:
        # A login that has worked in this run has only expired, and can be renewed.
        if isinstance(trouble, StorageError) and not trouble.transient and not self._has_succeeded:
            problem = Problem(f"This machine cannot write to {job.last.location}: {trouble}.", trouble.advice)
            trouble = Rejected(problem, Verdict.REFUSED if trouble.is_absent else Verdict.NOT_PERMITTED)
        if isinstance(trouble, Rejected):
            job.last.verdict = trouble.verdict
            job.last.detail = str(trouble)
            job.last.ended = time.time()
            self._link.changes.append(Change(job, "ended", trouble.problem))
        else:
            self._back_off(trouble)
            self._link.changes.append(Change(job, "returned"))

    def _back_off(self, trouble: Trouble) -> None:
        self._pause.begin(None if isinstance(trouble, Rejected) else trouble.retry_after)
        if isinstance(trouble, Busy):
            title = self._link.service.title
            message = f"{title} takes no more jobs for now: {trouble}"
            self._link.executor.reporter.warn_once(message, "Tasks wait for room.", topic="busy")
            self._obstacle = f"for {title} to take more jobs: {trouble}"
        else:
            self._obstacle = self._link.report(trouble)
