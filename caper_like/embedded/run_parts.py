"""What one run in the embedded engine is made of, built from the files that were staged for it."""

import uuid
from typing import Any

from caper_like.base.errors import Unavailable
from caper_like.base.records import read_json
from caper_like.base.reporter import Reporter
from caper_like.embedded.attempt import RunContext
from caper_like.embedded.background import Background
from caper_like.embedded.deleted import DeletedFiles
from caper_like.embedded.events import EventWriter
from caper_like.embedded.file_site import file_site_for
from caper_like.embedded.files import Locator, WorkflowFiles
from caper_like.embedded.log import EngineLog
from caper_like.embedded.options import Options
from caper_like.embedded.program import given_by, sample_of, workflow_of
from caper_like.embedded.pruning import Pruning
from caper_like.embedded.reuse import Requester
from caper_like.embedded.staged import Staged
from caper_like.embedded.steps import WorkflowInstance
from caper_like.jobs.environments.chooser import Environments
from caper_like.localize.cache import Cache
from caper_like.runs import submitted
from caper_like.runs.events import WorkflowState
from caper_like.runs.record import Run
from caper_like.settings.catalogue import Settings


class RunParts:
    """They last through every pass through the workflow, but for `root`, which each pass has anew."""

    def __init__(
        self, run: Run, settings: Settings, state: WorkflowState, environments: Environments, reporter: Reporter
    ) -> None:
        self.run, self.settings, self.state = run, settings, state
        record = run.record
        staged, inputs = _staged_for(run)
        self.until = staged.until
        self.options = Options(staged.options, record.cwd)
        self.pruning = Pruning(workflow_of(staged.bundle), staged.until)
        workflow = self.pruning.workflow
        id = record.id or state.id or str(uuid.uuid4())
        self.root = WorkflowInstance(workflow, id, f"{record.plain_out_dir}/{workflow.name}/{id}", workflow.name)
        self.log = EngineLog(run.engine_log)
        self.events = EventWriter(self.root, record.backend, reporter, self.log)
        self.as_submitted = staged.as_submitted(inputs, id)

        self.background = Background(settings.file_error_wait, reporter)
        self.downloads = Cache(settings, reporter)
        self.downloads.user = run.unfinished_mark
        self.deleted = DeletedFiles(settings, keeps_texts=self.options.writes_cache)
        on_disk = Locator(record.cwd, self.downloads, self.background, self.deleted)
        self.site = file_site_for(on_disk, settings, record.run, reporter)
        written = f"{record.plain_out_dir}/{run.staged.relative_to(record.out_dir)}/written"
        self.files = WorkflowFiles(self.site.locator, written)

        self.context = RunContext(
            output_folder=record.plain_out_dir,
            workflow_folder=self.root.folder,
            locator=self.site.locator,
            given=given_by(inputs, staged.bundle),
            default_attributes={"maxRetries": settings.max_retries, **self.options.default_attributes},
            links_softly=settings.soft_glob_output,
            overridden=submitted.overrides_of(run, settings).attributes,
            workspace=self.site.workspace,
        )
        requester = Requester(record.run, str(run.folder), sample_of(inputs), record.forced)
        self.reuse = self.site.reuse(
            settings, self.context, self.options, requester, environments, self.background, reporter
        )
        self.reuse.writer.deletes_intermediates = settings.delete_intermediates or self.options.deletes_intermediates

    def start_over(self) -> None:
        self.reuse.start_over()
        self.root = WorkflowInstance(self.root.workflow, self.root.id, self.root.folder, self.root.key)


def _staged_for(run: Run) -> tuple[Staged, dict[str, Any]]:
    staged = read_json(f"{run.staged}/{submitted.EMBEDDED_WORK}", Staged)
    inputs = read_json(f"{run.staged}/inputs.json", dict[str, Any])
    if not staged or inputs is None:
        raise Unavailable(f"The files that were kept with run {run.record.run} are gone.", "Run it again.")
    return staged, inputs
