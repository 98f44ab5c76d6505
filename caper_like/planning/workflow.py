"""Loading a workflow with its imports, for the engine that is to run it."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from caper_like.base.errors import Problem
from caper_like.base.reporter import Reporter
from caper_like.localize.cache import Cache
from caper_like.localize.repositories import checkouts
from caper_like.localize.repositories.names import looks_like_a_name
from caper_like.localize.small_files import read_bytes
from caper_like.planning.engine_choice import EngineChoice, choose
from caper_like.planning.request import Request
from caper_like.planning.until import unmatched
from caper_like.settings.catalogue import Settings
from caper_like.wdl import library_files, parser
from caper_like.wdl.bundle import Bundle, gather
from caper_like.wdl.interface import Interface
from caper_like.wdl.reading.placement_checks import misplaced_functions

if TYPE_CHECKING:
    from caper_like.planning.pipelines.resolver import FoundPipeline

_LARGEST_ZIP = 256 * 2**20


class LoadedWorkflow(Struct, frozen=True):
    bundle: Bundle
    found: "FoundPipeline | None"
    """Where it was named in a repository."""
    choice: EngineChoice
    interface: Interface | None
    """As much as could be made out, even of a WDL with problems."""
    problems: list[Problem]


def load(
    request: Request,
    options: Mapping[str, Any],
    settings: Settings,
    cache: Cache,
    reporter: Reporter,
    may_be_a_library: bool,
) -> LoadedWorkflow:
    """Raises Refused only if the files themselves cannot be read, or the engine cannot be used."""
    found = None
    if request.pipeline or looks_like_a_name(request.wdl):
        from caper_like.planning.pipelines.resolver import find

        found = find(request, settings, reporter)
    bundle = bundle_of(request, cache, found)
    pipeline = found.pipeline if found else request.pipeline
    if pipeline and bundle.needs_a_checkout:
        from caper_like.localize.repositories.repository import folder_in_the_cache

        top = checkouts.top_for(folder_in_the_cache(settings), pipeline.revision.commit)
        for each in bundle.documents.values():
            each.folder = str((top / each.path).parent) if each.path else None
    is_a_library = may_be_a_library and bundle.is_a_library
    if is_a_library:
        bundle = library_files.with_an_empty_workflow(bundle)
    choice = choose(bundle, options, settings, reporter, request.destination, request.had_engine, bool(request.until))
    interface, problems = choice.engine.load(bundle)
    main = None if settings.ignore_womtool else parser.read(bundle).main
    if main:
        misplaced = library_files.misplaced_in_tasks(bundle) if is_a_library else misplaced_functions(main)
        problems = [*problems, *misplaced]
    if interface and not problems:  # else its tasks are not all known
        problems = list(unmatched(request.until, interface))
    return LoadedWorkflow(bundle, found, choice, interface, problems)


def bundle_of(request: Request, cache: Cache, found: "FoundPipeline | None") -> Bundle:
    main, tree = (found.pipeline.path, found.tree) if found else (request.wdl, None)
    bundle = gather(main, request.imports, lambda at: read_bytes(at, cache, _LARGEST_ZIP), request.task, tree)
    for each in bundle.documents.values():
        each.path = request.paths.get(os.path.basename(each.origin), each.path)
        each.origin = request.origins.get(os.path.basename(each.origin), each.origin)
    return bundle
