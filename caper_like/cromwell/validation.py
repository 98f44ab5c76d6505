"""Validating a workflow for Cromwell: launcher checks it first, and where it objects, Womtool decides."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from caper_like import __version__
from caper_like.base.debug_log import ignoring
from caper_like.base.digests import digest
from caper_like.base.errors import Problem, Refused, Unavailable
from caper_like.base.records import read_json_if_whole, write_json
from caper_like.base.reporter import Reporter
from caper_like.base.writing import in_new_folder
from caper_like.cromwell import dialect, single_task, womtool
from caper_like.cromwell.installation import Installation
from caper_like.cromwell.releases import FIRST_WITH_1_1
from caper_like.settings.catalogue import DISPATCHED, home
from caper_like.wdl import parser
from caper_like.wdl.bundle import Bundle
from caper_like.wdl.interface import Interface
from caper_like.wdl.reading.program import WdlTask, Workflow


def read(bundle: Bundle, installation: Installation, reporter: Reporter) -> tuple[Interface | None, list[Problem]]:
    settings = installation.settings
    reading = parser.read(bundle)
    main, interface, problems = reading.main, reading.interface, reading.problems
    if settings.ignore_womtool:
        return interface if interface and interface.complete else None, []
    version_problems = list(dialect.version_problems(bundle, installation.version))
    if version_problems:
        return interface, version_problems + [each for each in problems if "cannot run WDL" not in each.message]
    unsupported = list(_unsupported_features(main, installation)) if main else []
    if unsupported:
        return interface, [*problems, *unsupported]
    if reading.later_functions:
        advice = "Cromwell lacks it there. Use --engine embedded, on this machine or a cluster."
        return interface, [*problems, *(replace(each, advice=advice) for each in reading.later_functions)]
    has_nothing_to_run = not main and (bundle.task or not bundle.documents[bundle.main].parsed.workflow)
    if has_nothing_to_run or not (problems or settings.strict):
        return interface, problems
    key = digest(bundle.digest, __version__, installation.version, length=32)
    cache_file = home() / "workflows" / f"{key}.agreed.json"
    cached = _cached_interface(cache_file)
    if cached:
        return interface if interface and interface.complete else cached, []
    if not settings.strict and settings.engine == "auto" and not installation.has_womtool:  # a typo must not cost 1 GB
        *others, last = problems
        hint = "If Cromwell accepts this WDL, use --engine cromwell."
        return interface, [*others, replace(last, advice=f"{last.advice} {hint}")]
    interface, problems = _ask_womtool(bundle, interface, problems, installation, reporter)
    if interface and not problems:
        with ignoring(OSError):  # it only saves time
            write_json(in_new_folder(cache_file), interface, mode=0o600)  # a default may be a password
    return interface, problems


def _unsupported_features(main: WdlTask | Workflow, installation: Installation) -> Iterator[Problem]:
    yield from dialect.nesting_problems(main)
    if installation.version < FIRST_WITH_1_1 or installation.settings.backend in DISPATCHED:
        yield from dialect.image_list_problems(main)


def _cached_interface(file: Path) -> Interface | None:
    with ignoring(OSError):  # it only saves time
        return read_json_if_whole(file, Interface)
    return None


def _ask_womtool(
    bundle: Bundle, interface: Interface | None, problems: list[Problem], installation: Installation, reporter: Reporter
) -> tuple[Interface | None, list[Problem]]:
    try:
        theirs = womtool.interface_of(single_task.wrapped(bundle), installation)
    except Refused as refusal:
        if not problems:
            return interface, refusal.problems
        # Ours are all found at once, and better placed. But Womtool may object to something else.
        *others, last = problems
        if refusal.problems[0].place != last.place:
            last = replace(last, advice=f"{last.advice} {' '.join(refusal.problems[0].message.split())[:500]}".strip())
        return interface, [*others, last]
    except Unavailable as error:
        if not problems:
            raise
        reporter.warn(Problem(f"Womtool, which has the last word, was not asked. {error}", error.problems[0].advice))
        return interface, problems
    if interface and interface.complete:
        return interface, []
    inputs = {key.partition(".")[2] if bundle.task else key: each for key, each in theirs.inputs.items()}
    return Interface(theirs.name, inputs, meta=interface.meta if interface else {}), []
