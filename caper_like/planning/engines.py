"""The door to both engines. Nothing else that plans or conducts a run imports either.

Each is imported only when it is needed, since a short run would otherwise spend much of its time on that.
"""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from caper_like.base.errors import Place, Problem, Refused
from caper_like.base.reporter import Reporter
from caper_like.engine import Engine, Occasion, Prospect, Stubbed, Work
from caper_like.jobs.record import Job
from caper_like.jobs.task import Task
from caper_like.runs.record import Run
from caper_like.settings.catalogue import Settings
from caper_like.wdl import parser
from caper_like.wdl.bundle import Bundle

if TYPE_CHECKING:
    from caper_like.localize.preview_cache import PreviewCache
    from caper_like.localize.stub_cache import StubCache

CROMWELL, EMBEDDED = "cromwell", "embedded"


def engine_named(name: str, settings: Settings, reporter: Reporter) -> Engine:
    if name == EMBEDDED:
        from caper_like.embedded.engine import Embedded

        return Embedded(settings, reporter)
    from caper_like.cromwell.engine import Cromwell

    return Cromwell(settings, reporter)


def engine_of(run: Run, settings: Settings, reporter: Reporter) -> Engine:
    """The one that a run began with."""
    return engine_named(name_of(run), settings, reporter)


def foresee(
    work: Work, occasion: Occasion, settings: Settings, downloads: "PreviewCache", reporter: Reporter
) -> Prospect:
    """Only the embedded engine can tell what it would do without doing it."""
    from caper_like.embedded import forecast

    return forecast.foresee(work, occasion, settings, downloads, reporter)


def stub(work: Work, settings: Settings, cwd: str, folder: Path, remote: "StubCache", reporter: Reporter) -> Stubbed:
    """Whichever engine would run it. The commands are written into `folder`."""
    from caper_like.embedded.stub import walk

    return walk.stub(work, settings, cwd, folder, remote, reporter)


def cromwell_release(engine: Engine) -> int:
    """Of the engine of a run whose jobs Cromwell submits to a cloud."""
    from caper_like.cromwell.engine import Cromwell

    assert isinstance(engine, Cromwell)
    return engine.installation.version


def too_large_for_cromwell(bundle: Bundle, inputs: dict[str, Any]) -> Iterator[Problem]:
    """The embedded engine keeps to its limits as it goes. Cromwell would wrap a number around, or run out of heap."""
    if not parser.read(bundle).problems:
        from caper_like.embedded import size_check

        yield from size_check.too_large_for_cromwell(bundle, inputs)


def lay_out_alone(bundle: Bundle, run: Run, call: str, inputs: dict[str, Any], like: Job, folder: str) -> Task:
    """Whichever engine the run had: the embedded one reads every WDL that either does."""
    from caper_like.embedded import replay

    return replay.lay_out(bundle, run, call, inputs, like, folder)


def name_of(run: Run) -> str:
    if run.record.engine not in (CROMWELL, EMBEDDED):
        message = f"This run's engine is {run.record.engine}, which this release of launcher does not have."
        raise Refused(message, "Upgrade launcher.", Place(str(run.folder)))
    return run.record.engine


def options_only_for_cromwell(options: Mapping[str, Any], backend: str) -> Iterable[str]:
    from caper_like.embedded.options import unsupported_keys

    return unsupported_keys(options, backend)


def deletes_intermediates(settings: Settings, options: Mapping[str, Any]) -> bool:
    return settings.delete_intermediates or str(options.get("delete_intermediate_output_files")).lower() == "true"


def cromwell_could_reuse(bundle: Bundle, settings: Settings) -> bool:
    from caper_like.cromwell.call_cache import CallCache

    cache = CallCache.for_settings(settings, "", {})
    return bool(cache and cache.has_calls_of(bundle.workflow_name))
