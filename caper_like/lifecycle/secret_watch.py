"""Learning a run's secrets as they arise, and keeping the files that hold them from other users.

What a task merely could print, such as a token in the environment, is kept until the run ends, and then only if it did.
"""

import copy
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import astuple

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import LauncherError
from caper_like.base.files import ABSENT, read_bytes
from caper_like.base.lazy import lazy_module
from caper_like.base.reporter import Reporter
from caper_like.base.secret_search import SecretSearch
from caper_like.base.secret_values import contents_of
from caper_like.jobs.task import Task
from caper_like.lifecycle.secret_events import found_in, may_have_one
from caper_like.planning.secrets import add_candidates, explain_privacy
from caper_like.reuse.dependencies import VARIABLE
from caper_like.reuse.store import name_of, project_of
from caper_like.runs import secret_record, submitted
from caper_like.runs.events import Event
from caper_like.runs.record import Run
from caper_like.runs.secret_record import SecretRecord

if TYPE_CHECKING:
    from caper_like.runs import document, privacy, private_runs
else:
    document = lazy_module("caper_like.runs.document")
    privacy = lazy_module("caper_like.runs.privacy")
    private_runs = lazy_module("caper_like.runs.private_runs")


class SecretWatch:
    """It changes nothing on disk until `save`, which is safe to repeat."""

    def __init__(self, run: Run, reporter: Reporter) -> None:
        self._run, self._reporter = run, reporter
        self._on_disk = secret_record.as_written(run)
        self._record = _copy_of(self._on_disk) if self._on_disk else secret_record.from_its_files(run)
        self._spellings: SecretSearch | None = None
        self._root = run.record.workflow_root or ""
        self.is_saved = False
        self._used: set[str] = set()
        self._published: set[str] | None = None

    def add_the_environment(self) -> None:
        """A new owner's may have other secrets than the last one's."""
        add_candidates(self._record, self._run)

    def hear(self, event: Event) -> None:
        if event.key == "workflowRoot" and not event.call and not self._root:
            self._root = self._run.locate(event.value)
            self.is_saved = False
        text = event.transition.details if event.transition else event.value
        if "Cache Hit: " in text and not private_runs.workflows_in(text) <= self._used:
            self._used |= private_runs.workflows_in(text)
            if self._record.is_closed:
                self.is_saved = False
        if may_have_one(event, self._record.carriers):
            found = found_in(event, self._record.carriers)
            self._add(found.values, contents_of(found.files))

    def hear_of(self, task: Task) -> None:
        """Before it starts. A script that it runs may read a variable that the WDL does not name."""
        reads = (f"{VARIABLE} {name}" in (task.dependencies or ()) for name in self._record.variables)
        if not self._record.is_at_risk and any(reads):
            self._record.is_at_risk = True
            self.is_saved = False

    def look_in(self, call_folder: str) -> None:
        """At a task that has ended, before its result is offered to other users."""
        if self._record.candidates.keys() - self._record.values.keys():
            self._search(privacy.files_of_a_task(call_folder))
            self.save()

    def save(self) -> None:
        """Before the events that it has heard are written, and the tasks that they tell of are started."""
        if self.is_saved:
            return
        if self._record.is_closed:
            self._close_the_folders()
        if self._record != self._on_disk:
            secret_record.write(self._run, self._record)
            self._on_disk = _copy_of(self._record)
        self.is_saved = True

    def finish(self, metadata_file: Path) -> None:
        """Once the run's tasks have ended, and its metadata is written."""
        run, record = self._run, self._record
        self._root = str(metadata_file.parent)
        attempts = self._attempts_in(metadata_file)
        self._add({}, self._of_reused_tasks(attempts))
        if record.candidates:
            unseen = (each for each in attempts if each.execution_status != "Done" or document.is_a_hit(each))
            self._search(self._files_of(unseen))
            self._note((read_bytes(metadata_file) or b"").decode(errors="replace"))
        if record.values:
            self._search(self._files_of(attempts))
            for path in (metadata_file, *_copies_of_logs(run)):
                privacy.close_all_in(path)
        elif record.is_closed:
            privacy.reopen(run.folder)
            privacy.reopen(metadata_file.parent)
        self._record = SecretRecord(record.format, record.values)
        self.is_saved = False
        self.save()

    def _add(self, values: dict[str, str], candidates: dict[str, str]) -> None:
        record = self._record
        if values.keys() - record.values.keys() or candidates.keys() - record.candidates.keys():
            record.values = record.values | values
            record.candidates = record.candidates | candidates
            self._spellings = None
            self.is_saved = False

    def _search(self, files: Iterable[str]) -> None:
        for file in files:
            if self._note(privacy.searched_text_of(file)) and privacy.is_the_tasks_own(file):
                privacy.close(file)

    def _note(self, text: str) -> bool:
        """Returns whether a secret stands in it."""
        names = self._record.candidates | self._record.values
        self._spellings = self._spellings or SecretSearch(names)
        seen = {sighting.secret: names[sighting.secret] for sighting in self._spellings.find(text)}
        self._add(seen, {})
        return bool(seen)

    def _attempts_in(self, metadata_file: Path) -> "list[document.CallAttempt]":
        """None where there is nothing to look for."""
        record = self._record
        if not (record.values or record.candidates or secret_record.private_workflows(self._run.record.out_dir)):
            return []
        workflow = document.parse(read_bytes(metadata_file) or b"", str(metadata_file))
        return [attempt for shard in document.shards(workflow) for attempt in shard.attempts]

    def _files_of(self, attempts: "Iterable[document.CallAttempt]") -> Iterator[str]:
        for attempt in attempts:
            folders = {attempt.call_root or "", (attempt.stdout or "").rpartition("/execution/")[0]}
            for folder in (each for each in folders if each.startswith("/")):
                yield from privacy.files_of_a_task(self._run.locate(folder))

    def _of_reused_tasks(self, attempts: "list[document.CallAttempt]") -> dict[str, str]:
        """Cromwell links a reused task's logs into the new run, so their paths do not tell which run wrote them."""
        out_dir = self._run.record.out_dir
        values = dict[str, str]()
        logs = [each.stdout or "" for each in attempts if document.is_a_hit(each)]
        for project, workflow_id in {(project_of(log) or out_dir, self._writer_of(log)) for log in logs}:
            if workflow_id:
                values |= secret_record.of_workflow(project, workflow_id)
            else:
                values |= secret_record.in_project(project)
        return values

    def _writer_of(self, log: str) -> str | None:
        name = name_of(log) if self._run.record.engine == "embedded" else None
        workflow_id = name.split("/")[1] if name else None
        return None if workflow_id == self._run.record.id else workflow_id

    def _close_the_folders(self) -> None:
        run = self._run
        privacy.close(run.folder)
        if run.record.server and run.record.engine == "cromwell":  # its log and journal hold every run's values
            privacy.close(run.record.server)
            with ignoring(*ABSENT, PermissionError):  # it has been moved, or was another user's
                secret_record.add_to_host(run.record.server, self._record.values)
        if self._published is None:
            told = (read_bytes(file) or b"" for file in (run.submitted / "inputs.json", run.events))
            self._used |= private_runs.workflows_in(b"".join(told).decode(errors="replace"))
        if self._published != self._used:
            private_runs.publish(run, self._used - (self._published or set()))
            self._published = set(self._used)
        if self._root.startswith(f"{run.record.out_dir}/"):
            for folder in (Path(self._root).parent, Path(self._root)):  # the engine may not have got that far
                folder.mkdir(exist_ok=True)
            privacy.close(self._root)
            if self._record.is_private:
                privacy.mark(run, Path(self._root).name)
        explain_privacy(self._record, self._reporter)


def _copy_of(record: SecretRecord) -> SecretRecord:
    return SecretRecord(*map(copy.copy, astuple(record)))


def _copies_of_logs(run: Run) -> Iterator[Path]:
    """Those that the workflow's options ask for."""
    with ignoring(LauncherError):
        options = submitted.options_of(run)
        record = run.record
        folder = options.get("final_call_logs_dir")
        if folder:
            yield Path(record.cwd, folder, record.name, record.id or "")
        folder = options.get("final_workflow_log_dir")
        if folder:
            yield Path(record.cwd, folder, f"workflow.{record.id}.log")
