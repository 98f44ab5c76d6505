"""Takes a run's tasks from the engine and sees each through the scheduler to one verdict.

It works in a thread of its own, because a scheduler's command can take a minute. Its whole state is in the jobs'
records, so another process can pick up where it stopped.
"""

import os
import queue
import threading
import time
from collections.abc import Callable
from pathlib import Path

from caper_like.base.errors import LauncherError, Problem, as_launcher_error
from caper_like.base.files import append, digest
from caper_like.base.reporter import Reporter
from caper_like.jobs import retries
from caper_like.jobs.cancel import cancel_jobs
from caper_like.jobs.environments.chooser import Environments
from caper_like.jobs.record import Job, Phase, Task, Try, Verdict, read_job
from caper_like.jobs.resources import BadAttribute, Resources, from_attributes
from caper_like.jobs.schedulers.base import Full, NoAnswer, Rejected, Scheduler
from caper_like.jobs.script import write_job_script
from caper_like.jobs.watcher import Watcher, note_start, submission_of, ticket_of
from caper_like.jobs.words import ending_words

_TICK = 0.01
_IDLE_TICK = 0.1
_SUBMITTING_SECONDS = 2.0
"""After this long of submitting, look at the running jobs again."""
_LONGEST_PAUSE = 30.0


class Dispatcher:
    def __init__(
        self,
        scheduler: Scheduler,
        environments: Environments,
        index: Path,
        on_end: Callable[[Job], None],
        reporter: Reporter,
    ) -> None:
        """`index` lists the folder of every job, a line each."""
        self.jobs: dict[str, Job] = {}
        self.failure: BaseException | None = None
        """What stopped the thread, if it has stopped."""
        self.paused = False
        self._scheduler, self._environments, self._settings = scheduler, environments, scheduler.settings
        self._index, self._on_end, self._reporter = index, on_end, reporter
        self._watcher = Watcher(scheduler, self._on_silence)
        self._requests: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._unsubmitted: dict[str, Job] = {}
        self._said: set[str] = set()
        self._silent = False
        self._submit_after, self._pause, self._last_change = 0.0, 0.0, 0.0
        self._thread = threading.Thread(target=self._work, daemon=True)

    def run(self, task: Task) -> None:
        self._request(lambda: self._accept(task))

    def withdraw(self, folder: str, verdict: Verdict = Verdict.ABORTED) -> None:
        self._request(lambda: self._withdraw(folder, verdict))

    def pause(self, paused: bool) -> None:
        """Start no more jobs and hold the queued ones, or go on."""
        self.paused = paused
        self._request(self._hold_or_release)

    def _request(self, action: Callable[[], None]) -> None:
        self._requests.put(action)
        if self._thread.ident is None:  # a server may hold hundreds of runs that have not begun
            self._thread.start()

    def _hold_or_release(self) -> None:
        paused = self.paused
        jobs = [job for job in self.jobs.values() if job.phase is Phase.QUEUED and (paused or job.held)]
        try:
            # A job is marked before it is held and after it is released, so that a crash leaves none held for ever.
            if not paused:
                self._scheduler.release(list(map(ticket_of, jobs)))
            for job in jobs:
                job.held = paused
                job.save()
            if paused:
                self._scheduler.hold(list(map(ticket_of, jobs)))
        except NoAnswer as silence:
            self._on_silence(str(silence))
            again = threading.Timer(_LONGEST_PAUSE, self._requests.put, [self._hold_or_release])
            again.daemon = True
            again.start()

    def stop(self) -> None:
        """Stop working, and leave the jobs as they are."""
        self._scheduler.stop.set()
        self._environments.stop()
        if self._thread.is_alive():
            self._thread.join()
        self._scheduler.stop.clear()

    def _work(self) -> None:
        try:
            while not self._scheduler.stop.is_set():
                recently_busy = time.monotonic() - self._last_change < 2
                self._take_requests(wait=_TICK if recently_busy else _IDLE_TICK)
                for job in self._watcher.finished():
                    self._after_try(job)
                self._submit_what_can_go()
        except BaseException as error:
            self.failure = error

    def _take_requests(self, wait: float) -> None:
        try:
            while not self._scheduler.stop.is_set():
                self._requests.get(timeout=wait)()
                wait, self._last_change = 0, time.monotonic()
        except queue.Empty:
            return

    def _accept(self, task: Task) -> None:
        if task.folder in self.jobs:
            return
        if job := read_job(task.folder):
            self._adopt(job)
            return
        job = Job(
            task, self._scheduler.name, Resources(), Phase.WAITING, time.time(), engine_files=os.listdir(task.work_dir)
        )
        append(self._index, f"{task.folder}\n".encode())
        self.jobs[task.folder] = job
        try:
            job.request = self._request_of(task)
            job.environment = self._environments.choose(task.attributes)
        except BadAttribute as error:
            self._end(
                job, Verdict.REFUSED, Problem(str(error), "Correct it in the WDL, or in the input that feeds it.")
            )
        except LauncherError as error:
            self._end(job, Verdict.NO_ENVIRONMENT, error.problems[0])
        else:
            self._unsubmitted[task.folder] = job

    def _adopt(self, job: Job) -> None:
        """Go on with a job that an earlier process began."""
        self.jobs[job.task.folder] = job
        if job.phase is Phase.ENDED:
            self._on_end(job)
        elif job.last.job_id and not job.last.verdict:
            self._watcher.add(job)
            if job.held and not self.paused:
                self._requests.put(self._hold_or_release)  # the run was resumed while nobody was looking
        else:
            self._unsubmitted[job.task.folder] = job

    def _request_of(self, task: Task) -> Resources:
        if task.retry_of and (failed := self.jobs.get(task.retry_of) or read_job(task.retry_of)):
            request = retries.next_request(failed, self._settings)
            if request != failed.request:
                self._say_once(f"Retrying {task.name} with {request}.")
            return request
        wanted = from_attributes(task.attributes, self._scheduler.name)
        if (request := wanted.capped(self._settings)) != wanted:
            self._say_once(f"{task.name} asks for {wanted}; the caps lower that to {request}.")
        if warning := self._scheduler.warning(request):
            self._say_once(f"{task.name} {warning}.", warn=True)
        return request

    def _submit_what_can_go(self) -> None:
        until = time.monotonic() + _SUBMITTING_SECONDS
        obstacles: dict[Resources, str] = {}  # a thousand waiting shards ask the same
        for job in list(self._unsubmitted.values()):
            if self._scheduler.stop.is_set() or time.monotonic() > until:
                return
            if not self._image_is_ready(job):
                continue
            with self._scheduler.admitting:
                if not (obstacle := obstacles.get(job.request) or self._obstacle(job.request)):
                    self._submit(job)
                    continue
            obstacles[job.request] = obstacle
            self._enter(job, Phase.WAITING, obstacle)

    def _obstacle(self, request: Resources) -> str | None:
        if self.paused:
            return "for the run to be resumed"
        if time.monotonic() < self._submit_after:
            return f"for {self._scheduler.title} to answer" if self._silent else "for room under the job limit"
        return self._scheduler.obstacle(request)

    def _image_is_ready(self, job: Job) -> bool:
        preparing = self._environments.prepare(job.environment)
        if not preparing.done():
            self._enter(job, Phase.PULLING, job.environment.image)
            return False
        try:
            job.image_stamp = preparing.result()
        except (LauncherError, OSError) as error:
            self._end(job, Verdict.NO_ENVIRONMENT, as_launcher_error(error).problems[0])
        return job.phase is not Phase.ENDED

    def _submit(self, job: Job) -> None:
        try:
            job.last.job_id = self._job_id_for(job)
        except Rejected as rejection:
            self._refuse(job, str(rejection))
        except (Full, NoAnswer) as error:
            if isinstance(error, Full):
                job.last.submitted = None
                self._say_once(f"{self._scheduler.title}'s job limit is reached ({error}). Tasks will wait for room.")
            self._on_silence(str(error) if isinstance(error, NoAnswer) else None)
            self._pause = min(max(2 * self._pause, 1), _LONGEST_PAUSE)
            self._submit_after = time.monotonic() + self._pause
        else:
            self._on_silence(None)
            self._pause, self._last_change = 0, time.monotonic()
            del self._unsubmitted[job.task.folder]
            if job.phase is not Phase.RUNNING:
                self._enter(job, Phase.QUEUED if self._scheduler.is_cluster else Phase.RUNNING)
            self._watcher.add(job)

    def _job_id_for(self, job: Job) -> str:
        """Submit the job, unless an earlier submission whose answer was lost went through."""
        if not job.tries or job.last.verdict:
            unique = digest(job.task.folder, len(job.tries), length=8)
            job.tries.append(Try(self._scheduler.job_name(job.task.name, unique)))
            launch = self._environments.launch(job)
            job.last.stop_command = list(launch.stop)
            write_job_script(job, launch, self._settings.job_setup, self._scheduler.job_id_variable)
        elif job.last.submitted and (
            found := job.last.job_id if note_start(job) else self._scheduler.find(job.last.name)
        ):
            return found
        submission = submission_of(job)
        job.last.command, job.last.submitted = self._scheduler.command(submission), time.time()
        job.save()  # before the submission, so that no job can exist without a record
        return self._scheduler.submit(submission)

    def _refuse(self, job: Job, words: str) -> None:
        job.last.verdict, job.last.detail = Verdict.REFUSED, words
        self._end(job, Verdict.REFUSED, self._scheduler.explain(words, job.request))

    def _after_try(self, job: Job) -> None:
        verdict = job.last.verdict or Verdict.KILLED
        self._last_change = time.monotonic()
        self._submit_after = self._submit_after if self._silent else 0  # there is room for one more
        if verdict in retries.NOT_THE_TASKS_FAULT and len(job.tries) <= self._settings.max_reruns:
            self._reporter.note(f"{_named(job)} {ending_words(job, verdict)}. Running it again.")
            retries.set_aside_leftovers(job)
            self._enter(job, Phase.WAITING)
            self._unsubmitted[job.task.folder] = job
        elif verdict is Verdict.REFUSED:
            self._refuse(job, f"the job can never start: {job.last.detail}")
        else:
            self._end(job, verdict)

    def _withdraw(self, folder: str, verdict: Verdict) -> None:
        if (job := self.jobs.get(folder)) and job.phase is not Phase.ENDED:
            if problem := cancel_jobs([job], self._scheduler):
                self._reporter.warn(problem)
                return
            self._watcher.drop(job)
            job.last.verdict = verdict
            self._end(job, verdict)

    def _end(self, job: Job, verdict: Verdict, problem: Problem | None = None) -> None:
        self._unsubmitted.pop(job.task.folder, None)
        job.phase, job.since, job.reason, job.verdict, job.problem = Phase.ENDED, time.time(), "", verdict, problem
        job.save()
        if verdict not in (Verdict.EXITED, Verdict.ABORTED):
            self._say_once(
                f"{_named(job)} {ending_words(job, verdict)}.", warn=True, topic=f"{job.task.name} {verdict}"
            )
        self._on_end(job)

    def _enter(self, job: Job, phase: Phase, reason: str = "") -> None:
        if (job.phase, job.reason) != (phase, reason):
            job.since = job.since if job.phase is phase else time.time()
            job.phase, job.reason = phase, reason
            job.save()

    def _on_silence(self, words: str | None) -> None:
        if words and not self._silent and not self._scheduler.stop.is_set():
            message = f"{self._scheduler.title} does not answer: {words}"
            self._reporter.warn(Problem(message, "Nothing is lost. The run waits for it, and goes on by itself."))
        elif self._silent and not words:
            self._reporter.note(f"{self._scheduler.title} answers again.")
        self._silent = bool(words)

    def _say_once(self, message: str, warn: bool = False, topic: str = "") -> None:
        """Five hundred shards make one message."""
        if (topic or message) not in self._said:
            self._said.add(topic or message)
            if warn:
                self._reporter.warn(Problem(message))
            else:
                self._reporter.note(message)


def _named(job: Job) -> str:
    return f"{job.task.name} (job {job.last.job_id})" if job.last.job_id else job.task.name
