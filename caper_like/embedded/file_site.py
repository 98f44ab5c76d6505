"""The parts of the engine that depend on where tasks' files are: on a shared disk, or in a bucket."""

from typing import TYPE_CHECKING

from msgspec import Struct

from caper_like.base.reporter import Reporter
from caper_like.embedded.disk_workspace import DiskWorkspace
from caper_like.embedded.files import Locator
from caper_like.embedded.reuse import Reuse
from caper_like.embedded.steps import WorkflowInstance
from caper_like.embedded.workspace import Workspace
from caper_like.reuse.store import Store
from caper_like.runs.record import Run
from caper_like.settings.backends import has_remote_tasks
from caper_like.settings.catalogue import Settings

if TYPE_CHECKING:
    from caper_like.embedded.intermediates import Intermediates


class FileSite(Struct, frozen=True):
    locator: Locator
    workspace: type[Workspace]
    reuse: type[Reuse]

    def intermediates(self, run: Run, root: WorkflowInstance, store: Store) -> "Intermediates":
        if self.workspace is DiskWorkspace:
            from caper_like.embedded.intermediates import DiskIntermediates

            return DiskIntermediates(run, root, self.locator, store)
        from caper_like.embedded.bucket.intermediates import BucketIntermediates

        return BucketIntermediates(run, root, self.locator, store)


def file_site_for(on_disk: Locator, settings: Settings, run: str, reporter: Reporter) -> FileSite:
    """`run` is empty for one that is only foreseen."""
    if not has_remote_tasks(settings.backend, "embedded"):
        return FileSite(on_disk, DiskWorkspace, Reuse)

    from caper_like.embedded.bucket.locator import BucketLocator
    from caper_like.embedded.bucket.reuse import BucketReuse
    from caper_like.embedded.bucket.workspace import BucketWorkspace

    return FileSite(BucketLocator(on_disk, settings, run, reporter), BucketWorkspace, BucketReuse)
