"""Choosing an engine. Nothing else that plans or conducts a run knows which there are.

Each is imported only when it is needed, since a short run would otherwise spend much of its time on that.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from caper_like.base.errors import Place, Problem, Refused
from caper_like.base.files import names_in
from caper_like.base.reporter import Reporter
from caper_like.engine import Engine, Foreseen, Work
from caper_like.jobs.record import Job, Task
from caper_like.localize.preview import Preview
from caper_like.planning.request import Destination
from caper_like.runs.record import Run
from caper_like.settings.catalogue import CLUSTERS, DISPATCHED, Settings
from caper_like.wdl import parser
from caper_like.wdl.bundle import Bundle
from caper_like.wdl.dialects import DIALECTS

CROMWELL, EMBEDDED = "cromwell", "embedded"
_NAMING_A_CROMWELL = ("cromwell", "cromwell-version", "womtool", "java", "cromwell-stdout")


class Choice(NamedTuple):
    engine: Engine
    reason: str

    def __str__(self) -> str:
        return f"Engine: {'Cromwell' if self.engine.name == CROMWELL else self.engine.name}, because {self.reason}."


def engine_named(name: str, settings: Settings, reporter: Reporter) -> Engine:
    if name == EMBEDDED:
        from caper_like.embedded.engine import Embedded

        return Embedded(settings, reporter)
    from caper_like.cromwell.engine import Cromwell

    return Cromwell(settings, reporter)


def engine_of(run: Run, settings: Settings, reporter: Reporter) -> Engine:
    """The one that a run began with."""
    return engine_named(name_of(run), settings, reporter)


def foresee(work: Work, settings: Settings, downloads: Preview, reporter: Reporter) -> list[Foreseen]:
    """Only the embedded engine can tell what it would do without doing it."""
    from caper_like.embedded import forecast

    return forecast.foresee(work, settings, downloads, reporter)


def cromwell_release(engine: Engine) -> int:
    """Of the engine of a run on a cloud, which is always Cromwell."""
    from caper_like.cromwell.engine import Cromwell

    assert isinstance(engine, Cromwell)
    return engine.installation.version


def too_large_for(engine: Engine, bundle: Bundle, inputs: dict[str, Any]) -> Iterator[Problem]:
    """The embedded engine keeps to its limits as it goes. Cromwell would wrap a number around, or run out of heap."""
    if engine.name == CROMWELL and not parser.read(bundle).problems:
        from caper_like.embedded import trial

        yield from trial.too_large_for_cromwell(bundle, inputs)


def lay_out_alone(bundle: Bundle, run: Run, call: str, inputs: dict[str, Any], like: Job, folder: str) -> Task:
    """Whichever engine the run had: the embedded one reads every WDL that either does."""
    from caper_like.embedded import alone

    return alone.lay_out(bundle, run, call, inputs, like, folder)


def name_of(run: Run) -> str:
    if run.record.engine not in (CROMWELL, EMBEDDED):
        message = f"This run's engine is {run.record.engine}, which this release of launcher does not have."
        raise Refused(message, "Upgrade launcher.", Place(str(run.folder)))
    return run.record.engine


def engine_for_a_server(settings: Settings, reporter: Reporter) -> Engine:
    """The one that it starts with. The other starts when a run needs it."""
    if settings.engine == EMBEDDED:
        _insist_on_embedded(_needs_of_cromwell(settings, {}, "server"), settings)
    return engine_named(EMBEDDED if settings.engine == EMBEDDED else CROMWELL, settings, reporter)


def choose(
    bundle: Bundle,
    options: Mapping[str, Any],
    settings: Settings,
    reporter: Reporter,
    destination: Destination = "here",
    had: str | None = None,
) -> Choice:
    """`had` is the engine of the run that this one repeats. Raises Refused for a choice that cannot work."""
    needs = _needs_of_cromwell(settings, options, destination)
    if settings.engine != "auto":
        name, reason = settings.engine, f"it is set by {settings.place_of('engine')}"
    elif had:
        name, reason = had, "the original run used it"
    else:
        name, reason = _by_the_rules(bundle, settings, reporter, destination, next(needs, None))
    if name == EMBEDDED:
        _insist_on_embedded(needs, settings)
    return Choice(engine_named(name, settings, reporter), reason)


def _by_the_rules(
    bundle: Bundle, settings: Settings, reporter: Reporter, destination: Destination, need: str | None
) -> tuple[str, str]:
    if need:
        return CROMWELL, need
    if named := next((key for key in _NAMING_A_CROMWELL if key in settings.given), None):
        return CROMWELL, f"{named} is set"
    for version in (each.version for each in bundle.documents.values()):
        if version not in DIALECTS or DIALECTS[version].follows_spec:
            return EMBEDDED, f"the workflow is WDL {version}"
    if any(name.endswith(".jsonl") for name in names_in(settings.calls_dir)) and _cromwell_could_reuse(
        bundle, settings
    ):
        return CROMWELL, "it has finished tasks of this workflow that can be reused"
    if settings.backend in CLUSTERS or destination != "here":
        where = {"here": "on a cluster", "leader": "for `hpc submit`"}.get(destination, f"on a {destination}")
        return CROMWELL, f"it is the default {where}"
    if settings.strict:
        return CROMWELL, "strict is set"
    if engine_named(EMBEDDED, settings, reporter).load(bundle)[1]:
        return CROMWELL, "the embedded engine cannot read this WDL"
    return EMBEDDED, "nothing here needs Cromwell"


def _needs_of_cromwell(settings: Settings, options: Mapping[str, Any], destination: Destination) -> Iterator[str]:
    if destination == "foreign server":
        yield "the server is not launcher's"
    if settings.backend not in DISPATCHED:
        yield f"only Cromwell runs on {settings.backend}"
    if settings.backend_file:
        yield "only Cromwell reads a backend file"
    if settings.db not in ("file", "in-memory"):
        yield f"only Cromwell uses {settings.db}"
    if options:
        from caper_like.embedded.options import beyond_us

        yield from (
            f"only Cromwell honours this workflow option: {key}" for key in beyond_us(options, settings.backend)
        )


def _insist_on_embedded(needs: Iterator[str], settings: Settings) -> None:
    advice = "Do without that, or use --engine cromwell."
    place = settings.place_of("engine")
    Refused.raise_any(Problem(f"The embedded engine cannot be used, because {need}.", advice, place) for need in needs)


def _cromwell_could_reuse(bundle: Bundle, settings: Settings) -> bool:
    from caper_like.cromwell.call_cache import CallCache

    cache = CallCache.for_settings(settings, "", {})
    return bool(cache and cache.has_calls_of(bundle.workflow_name))
