"""Reading a workflow: miniwdl reads, Cromwell decides."""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from caper_like import __version__
from caper_like.base.errors import Problem, Refused, Unavailable
from caper_like.base.files import digest, in_new_folder, read_json_if_whole, write_json
from caper_like.base.reporter import Reporter
from caper_like.cromwell import dialect, womtool
from caper_like.cromwell.installation import Installation
from caper_like.settings.catalogue import home
from caper_like.wdl.bundle import Bundle
from caper_like.wdl.interface import Interface


def read(bundle: Bundle, engine: Installation, reporter: Reporter) -> tuple[Interface | None, list[Problem]]:
    settings = engine.settings
    version_problems = [] if settings.ignore_womtool else list(dialect.version_problems(bundle, engine.version))
    # One file holds what was read and one that Womtool agreed, so that --strict can skip the JVM next time too.
    key = digest(bundle.digest, __version__, engine.version, length=32)
    known, agreed = (home() / "workflows" / f"{key}.{kind}.json" for kind in ("read", "agreed"))
    if interface := _recall(agreed) or (None if settings.strict else _recall(known)):
        return interface, version_problems

    from caper_like.wdl import parser

    interface, problems = parser.read(bundle)
    if settings.ignore_womtool:
        return interface if interface and interface.complete else None, []
    if not problems and not interface:
        problems = [Problem("This file has no workflow.", "Name the WDL file that has one.", bundle.place(bundle.main))]
    elif version_problems:
        problems = version_problems + [problem for problem in problems if "unknown WDL version" not in problem.message]
    elif problems or settings.strict:
        interface, problems = _ask_womtool(bundle, interface, problems, engine, reporter)
        known = agreed
    if interface and not problems:
        with suppress(OSError):  # it only saves time
            write_json(in_new_folder(known), interface)
    return interface, problems


def _recall(file: Path) -> Interface | None:
    with suppress(OSError):  # it only saves time
        return read_json_if_whole(file, Interface)
    return None


def _ask_womtool(
    bundle: Bundle, interface: Interface | None, problems: list[Problem], engine: Installation, reporter: Reporter
) -> tuple[Interface | None, list[Problem]]:
    try:
        theirs = womtool.interface_of(bundle, engine)
    except Refused as refusal:
        if not problems:
            return interface, refusal.problems
        # miniwdl's are all found at once, and better placed. But Womtool may object to something else.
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
    return Interface(theirs.name, theirs.inputs, meta=interface.meta if interface else {}), []
