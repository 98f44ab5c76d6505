"""Choosing the engine of a run, and saying why."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct

from caper_like.base.errors import Problem, Refused
from caper_like.base.files import names_in
from caper_like.base.reporter import Reporter
from caper_like.engine import Engine
from caper_like.planning.engines import (
    CROMWELL,
    EMBEDDED,
    cromwell_could_reuse,
    engine_named,
    options_only_for_cromwell,
)
from caper_like.planning.request import Destination
from caper_like.planning.until import UNTIL
from caper_like.settings.catalogue import BACKENDS, CLOUDS, KUBERNETES, Settings
from caper_like.settings.loading import changed
from caper_like.wdl import parser
from caper_like.wdl.bundle import Bundle
from caper_like.wdl.dialects import DIALECTS

_NAMING_A_CROMWELL = ("cromwell", "cromwell-version", "womtool", "java", "cromwell-stdout")
_CAN_REUSE = "it has finished tasks of this workflow that can be reused"


class EngineChoice(Struct, frozen=True):
    engine: Engine
    reason: str

    def __str__(self) -> str:
        title = "Cromwell" if self.engine.name == CROMWELL else self.engine.name
        return f"Engine: {title}, because {self.reason}."


def engine_for_a_server(settings: Settings, reporter: Reporter) -> Engine:
    """The one that it starts with. The other starts when a run needs it."""
    if settings.engine == EMBEDDED or _only_embedded_runs_there(settings, "server"):
        _refuse_unmet(_needs_of_cromwell(settings, {}, "server"), settings)
        return engine_named(EMBEDDED, settings, reporter)
    return engine_named(CROMWELL, settings, reporter)


def choose(
    bundle: Bundle,
    options: Mapping[str, Any],
    settings: Settings,
    reporter: Reporter,
    destination: Destination = "here",
    had: str | None = None,
    has_until: bool = False,
) -> EngineChoice:
    """`had` is the engine of the run that this one repeats. Raises Refused for a choice that cannot work."""
    if destination == "stub":
        return EngineChoice(engine_named(EMBEDDED, settings, reporter), "no task is run")
    needs = _needs_of_cromwell(settings, options, destination)
    if _only_embedded_runs_there(settings, destination):
        name, reason = EMBEDDED, f"only it runs on {KUBERNETES}"
    elif settings.engine != "auto":
        name = settings.engine
        reason = f"it is set by {settings.place_of('engine')}"
    elif had:
        name, reason = had, "the original run used it"
    else:
        name, reason = _by_the_rules(bundle, settings, reporter, destination, next(needs, None), has_until)
    if name == EMBEDDED:
        _refuse_unmet(needs, settings)
    elif has_until:
        message = f"--until needs the embedded engine, and this run has Cromwell, because {reason}."
        advice = "Leave it out. To try a few samples first, use --only."
        if not any(_needs_of_cromwell(settings, options, destination)):
            advice += " Or add --engine embedded, here and to the full run. It does not reuse Cromwell's tasks."
        raise Refused(message, advice, UNTIL)
    elif settings.delete_intermediates:
        message = f"delete-intermediates needs the embedded engine, and this run has Cromwell, because {reason}."
        advice = "Leave it out, and free the space afterwards with `launcher cleanup`. Or use --engine embedded."
        raise Refused(message, advice, settings.place_of("delete-intermediates"))
    elif destination == "leader" and "strict" not in settings.given:  # else a mistake shows only after the queue
        settings = changed(settings, strict="true")
    return EngineChoice(engine_named(name, settings, reporter), reason)


def _only_embedded_runs_there(settings: Settings, destination: Destination) -> bool:
    """Raises Refused if Cromwell is asked for all the same. Somebody else's may have a provider of that name."""
    if settings.backend != KUBERNETES or settings.backend_file or destination == "foreign server":
        return False
    if settings.engine == CROMWELL:
        advice = "Use --engine embedded, or choose another backend."
        raise Refused("Cromwell cannot run tasks on Kubernetes.", advice, settings.place_of("engine"))
    return True


def _by_the_rules(
    bundle: Bundle, settings: Settings, reporter: Reporter, destination: Destination, need: str | None, has_until: bool
) -> tuple[str, str]:
    if need:
        return CROMWELL, need
    named = next((key for key in _NAMING_A_CROMWELL if key in settings.given), None)
    if named:
        return CROMWELL, f"{named} is set"
    if settings.delete_intermediates:
        return EMBEDDED, "delete-intermediates is set"
    for version in (each.version for each in bundle.documents.values()):
        if version not in DIALECTS or DIALECTS[version].follows_spec:
            return EMBEDDED, f"the workflow is WDL {version}"
    if any(name.endswith(".jsonl") for name in names_in(settings.calls_dir)) and cromwell_could_reuse(bundle, settings):
        return CROMWELL, _CAN_REUSE
    from caper_like.planning.earlier_work import cromwell_has_an_unfinished_run, embedded_could_reuse

    if cromwell_has_an_unfinished_run(bundle, settings):  # the same command must find it, and its jobs
        return CROMWELL, "it has an unfinished run of this workflow"
    if has_until:  # only now, since the full run must come to the same engine to reuse the work
        return EMBEDDED, "--until is given"
    if not settings.strict and parser.read(bundle).later_functions:
        return EMBEDDED, f"the workflow uses a function that Cromwell lacks in WDL {bundle.version}"
    for_cromwell = _why_cromwell_is_the_default(settings, destination)
    if for_cromwell and not embedded_could_reuse(bundle, settings):
        return CROMWELL, for_cromwell
    _, problems = engine_named(EMBEDDED, settings, reporter).load(bundle)
    if problems:
        return CROMWELL, "the embedded engine cannot read this WDL"
    return EMBEDDED, _CAN_REUSE if for_cromwell else "nothing here needs Cromwell"


def _why_cromwell_is_the_default(settings: Settings, destination: Destination) -> str | None:
    if destination == "server":
        return "it is the default on a server"
    if settings.backend in CLOUDS:
        return f"it is the default on {settings.backend}"
    return "strict is set" if settings.strict else None


def _needs_of_cromwell(settings: Settings, options: Mapping[str, Any], destination: Destination) -> Iterator[str]:
    if destination == "foreign server":
        yield "the server is not launcher's"
    if settings.backend not in BACKENDS:
        yield f"only Cromwell runs on {settings.backend}"
    if settings.backend_file:
        yield "only Cromwell reads a backend file"
    if settings.db not in ("file", "in-memory"):
        yield f"only Cromwell uses {settings.db}"
    if options:
        for key in options_only_for_cromwell(options, settings.backend):
            yield f"only Cromwell honours this workflow option: {key}"


def _refuse_unmet(needs: Iterator[str], settings: Settings) -> None:
    advice = "Do without that." if settings.backend == KUBERNETES else "Do without that, or use --engine cromwell."
    place = settings.place_of("engine")
    Refused.raise_any(Problem(f"The embedded engine cannot be used, because {need}.", advice, place) for need in needs)
