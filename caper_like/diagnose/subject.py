"""What is being diagnosed: one of our runs in any state, or anybody's metadata.json."""

import functools
import mmap
import os
import re
import shlex
from pathlib import Path
from typing import Any

import msgspec

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import Place, Refused
from caper_like.base.files import exists
from caper_like.base.records import Damaged
from caper_like.base.reporter import Reporter
from caper_like.base.urls import is_remote, redact
from caper_like.diagnose.sample_names import SampleNames
from caper_like.diagnose.secrets import Secrets
from caper_like.jobs.node_records import note_own_records
from caper_like.jobs.overrides import Overrides
from caper_like.jobs.record import Job
from caper_like.runs import document, metadata, submitted
from caper_like.runs.document import CallAttempt, Shard, WorkflowMetadata, decoded
from caper_like.runs.finder import Finder
from caper_like.runs.jobs import job_in, located
from caper_like.runs.metadata_assembler import AssemblyCache
from caper_like.runs.record import ENDED, Run
from caper_like.runs.submitted import SubmittedWorkflow
from caper_like.settings.catalogue import SERVICES, Settings
from caper_like.wdl.bundle import Bundle, BundledFile
from caper_like.wdl.interface import CallSummary, Interface

_WORKFLOW_FOLDER = re.compile(r"^(gs|s3)://.*/[0-9a-f-]{36}/?$")


class Subject:
    def __init__(self, workflow: WorkflowMetadata, run: Run | None, source: str, settings: Settings) -> None:
        self.workflow, self.run, self.source, self.settings = workflow, run, source, settings
        root = workflow.workflow_root if isinstance(workflow.workflow_root, str) else ""
        here = os.path.dirname(os.path.abspath(source))
        # A workflow's folder that was copied or moved takes its metadata.json along.
        is_gone = root.startswith("/") and not os.path.isdir(root)
        self._moved = (root, here) if is_gone and not run and os.path.isfile(source) else None

    @classmethod
    def of_run(cls, run: Run, settings: Settings, memory: AssemblyCache | None = None) -> "Subject":
        file = run.record.metadata if run.status in ENDED else None
        is_usable = file and not run.moved and exists(file)
        data = _mapped(Path(file)) if file and is_usable else metadata.encoded(run, memory)
        if run.record.backend in SERVICES:
            settings = submitted.settings_of(run)  # its key opens its bucket
        return cls(document.parse(data, file or run.record.run), run, run.record.run, settings)

    def locate(self, path: str) -> str:
        return path.replace(*self._moved, 1) if self._moved else path

    def job_of(self, attempt: CallAttempt) -> Job | None:
        with ignoring(msgspec.ValidationError, Damaged):
            job = attempt.job()
            if not job and self.run and attempt.call_root:
                job = job_in(self.run, attempt.call_root)
            if job and self.run:
                job = located(self.run, job)
                if self._is_unwatched:
                    note_own_records(job)
            return job
        return None

    @functools.cached_property
    def _is_unwatched(self) -> bool:
        return self.run is not None and self.workflow.status not in ENDED and not self.run.is_hosted

    @functools.cached_property
    def source_code(self) -> SubmittedWorkflow | None:
        """From the run, or else from the WDL that Cromwell copies into the metadata, if that imports nothing."""
        if self.run:
            return submitted.workflow_of(self.run)
        text = self._submitted.get("workflow")
        if not isinstance(text, str) or not text:
            return None
        from caper_like.wdl import parser
        from caper_like.wdl.reading.document_parser import version_of

        name = self._submitted.get("workflowUrl") or "the submitted WDL"
        main = BundledFile(name, text, version_of(text))
        interface = None if main.parsed.imports else parser.read(Bundle("main", {"main": main})).interface
        return SubmittedWorkflow("main", {"main": name}, interface)

    @property
    def interface(self) -> Interface | None:
        return self.source_code.interface if self.source_code else None

    @functools.cached_property
    def inputs(self) -> dict[str, Any]:
        if self.run:
            return submitted.inputs_of(self.run)
        with ignoring(msgspec.DecodeError, TypeError):
            return msgspec.json.decode(self._submitted.get("inputs") or "{}", type=dict[str, Any])
        return {}

    @functools.cached_property
    def secrets(self) -> Secrets:
        if self.run:
            return Secrets.of_runs([self.run])
        return Secrets.of_metadata(self.workflow, self.inputs, self._submitted.get("workflow"))

    @functools.cached_property
    def overrides(self) -> Overrides:
        if not self.run:
            return Overrides(Settings(), None)
        return submitted.overrides_of(self.run, submitted.settings_for_ending(self.run, Reporter()))

    @functools.cached_property
    def shards(self) -> list[Shard]:
        return list(document.shards(self.workflow))

    @functools.cached_property
    def tasks(self) -> list[Shard]:
        return list(filter(document.is_task, self.shards))

    @functools.cached_property
    def sample_names(self) -> SampleNames:
        return SampleNames(self.shards)

    def full_name_of(self, shard: Shard) -> str:
        """As an override names its call."""
        return ".".join([name for name, _ in shard.path if name])

    def call_of(self, shard: Shard) -> CallSummary | None:
        return self.interface.call(shard.name) if self.interface else None

    def place_of(self, shard: Shard) -> Place | None:
        call = self.call_of(shard)
        return self.source_code.place(call.task_at) if call and self.source_code else None

    def continuation(self, extra: list[str]) -> str | None:
        """The command that goes on with the work."""
        if not self.run or not self.run.record.command:
            return None
        record = self.run.record
        # The command itself would work in the old output folder, or show a secret.
        # For a cohort, it would also give a changed input to the samples that have finished, and so run them again.
        # `test` takes no input at all.
        changes_an_input = not all(argument.startswith("--") for argument in extra)
        would_spoil_others = changes_an_input and (record.is_sample or record.is_a_test)
        has_a_secret = any(self.secrets.hide_known(word) != redact(word) for word in record.command)
        if self.run.moved or would_spoil_others or has_a_secret:
            return f"launcher rerun {self.run.handle} {shlex.join(extra)}".strip()
        replaced = {_key_of(argument) for argument in extra}
        words = [word for word in record.command if _key_of(word) not in replaced or "=" not in word]
        if "--engine" in replaced and "--engine" in words:
            position = words.index("--engine")
            del words[position : position + 2]
        command = shlex.join([*words, *extra])
        return command if record.cwd == os.getcwd() else f"cd {shlex.quote(record.cwd)} && {command}"

    @functools.cached_property
    def _submitted(self) -> dict[str, Any]:
        return decoded(self.workflow.submitted_files)


def _key_of(argument: str) -> str:
    return argument.replace("--override=", "--override ").partition("=")[0]


def subjects(name: str, settings: Settings, finder: Finder, every_run: bool = False) -> list[Subject]:
    """The latest run of each sample that a RUN argument names, or the workflow of a metadata.json."""
    path = Path(name, "metadata.json") if os.path.isdir(name) else Path(name)
    try:
        runs = finder.every(name) if every_run else finder.latest([name])
    except Refused:
        if is_remote(name):
            url = f"{name.rstrip('/')}/metadata.json" if _WORKFLOW_FOLDER.search(name) else name
            return [Subject(document.parse(download(url, settings), redact(url)), None, redact(url), settings)]
        if not os.path.exists(path):
            if "/" in name or name.endswith(".json"):
                raise Refused(f"There is no {path}.", "Check the path, or see your runs with: launcher list") from None
            raise
        return [Subject(document.parse(_mapped(path), str(path)), None, str(path), settings)]
    return [Subject.of_run(run, settings) for run in runs]


def subject(name: str, settings: Settings, finder: Finder) -> Subject:
    if os.path.exists(name) or is_remote(name):
        return subjects(name, settings, finder)[0]
    return Subject.of_run(finder.one(name), settings)


def download(url: str, settings: Settings, last: int | None = None) -> bytes:
    """A remote file, or its `last` bytes, without a trace in the cache."""
    from caper_like.localize.small_files import read_remote

    return read_remote(url, settings, document.LARGEST, last)


def _mapped(path: Path) -> bytes | memoryview:
    with path.open("rb") as stream:
        if not path.is_file() or not path.stat().st_size:
            return stream.read()
        return memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
