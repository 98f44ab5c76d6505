"""What a checked request would reuse and run, if it were run now."""

from caper_like.base.reporter import Reporter
from caper_like.engine import Occasion, Prospect, Work
from caper_like.jobs.environments.chooser import Environments
from caper_like.localize.preview_cache import PreviewCache
from caper_like.planning import engines
from caper_like.planning.checked import Checked
from caper_like.planning.until import last_calls


def prospect_of(checked: Checked, environments: Environments, downloads: PreviewCache, reporter: Reporter) -> Prospect:
    """It needs the embedded engine, and downloads no data. Raises Refused for an expression that would fail the run."""
    settings = checked.engine.settings
    inputs = checked.localizer.preview(downloads, checked.inputs, checked.interface)
    work = Work(
        bundle=checked.bundle,
        inputs=inputs,
        options=checked.options,
        labels=checked.labels,
        environments=environments,
        overrides=checked.overrides,
        is_dispatched=True,
        uploader=None,
        until=last_calls(checked.request.until, checked.interface),
    )
    return engines.foresee(work, Occasion(checked.request.folder, checked.forced), settings, downloads, reporter)
