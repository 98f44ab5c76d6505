"""Paths with which a run would succeed, but with a wrong result."""

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from caper_like.base.errors import Place, Problem, Refused
from caper_like.base.streams import SAVE_IT_FIRST, why_not_a_file
from caper_like.base.urls import is_remote
from caper_like.planning import result_folders
from caper_like.planning.temporary_outputs import temporary_outputs
from caper_like.settings.catalogue import DISPATCHED, Settings
from caper_like.wdl import parser
from caper_like.wdl.interface import is_known
from caper_like.wdl.reading.paths import NamedPath, NamedPaths, named_paths
from caper_like.wdl.source_folder import folder_of
from caper_like.wdl.typed_strings import map_text, texts_in
from caper_like.wdl.types import PATH_KINDS

if TYPE_CHECKING:
    from caper_like.planning.checked import Checked


def path_problems(every_run: Sequence["Checked"], settings: Settings) -> Iterator[Problem]:
    first = every_run[0]
    if first.request.destination == "foreign server":
        return
    yield from _own_folders_in_inputs(every_run, settings)
    if settings.ignore_womtool:
        return
    for named in _of_the_wdl(first):
        for path in named.paths(first.inputs, ("File",)):
            reason = why_not_a_file(_in_full(path, named, first.request.folder))
            if reason:
                yield named.source.problem(named.at, f"{named.name} is {reason}: {path}", SAVE_IT_FIRST)
    if settings.backend in DISPATCHED:
        yield from temporary_outputs(_named_in(first), first.inputs)


def defaults_for_a_host_in(folder: str, checked: "Checked") -> dict[str, Any]:
    """For an engine that starts relative paths in `folder`: inputs that replace such defaults with full paths.

    Raises Refused for a relative path that no input can replace.
    """
    own = checked.request.folder
    if os.path.realpath(folder) == os.path.realpath(own) or not checked.interface:
        return {}

    def would_differ(path: str) -> bool:
        return _is_relative(path) and any(os.path.exists(os.path.join(each, path)) for each in (own, folder))

    def in_full(path: str) -> str:
        return os.path.join(own, path) if would_differ(path) else path

    defaults = {}
    for key, declared in checked.interface.inputs.items():
        if key not in checked.inputs and declared.default and declared.type.holds_paths:
            value = declared.default.evaluate(checked.inputs)
            full = map_text(value, declared.type, PATH_KINDS, in_full)
            if full != value and is_known(value):
                defaults[key] = full
    inputs = checked.inputs | defaults
    advice = f"Write the full path, make it an input, start the server in {own}, or use --engine embedded."
    left: dict[str, NamedPath] = {}
    for named in _of_the_wdl(checked):
        for path in filter(would_differ, named.paths(inputs)):
            left.setdefault(path, named)
    Refused.raise_any(
        named.source.problem(named.at, f"The server's Cromwell would look for {path} in {folder}.", advice)
        for path, named in left.items()
    )
    return defaults


def _in_full(path: str, named: NamedPath, cwd: str) -> str:
    """From WDL 1.2 on, what lies beside the WDL comes first."""
    if not _is_relative(path):
        return path
    beside = folder_of(named.source) if named.source.dialect.has("1.2") else None
    return os.path.join(beside if beside and os.path.exists(os.path.join(beside, path)) else cwd, path)


def _is_relative(path: str) -> bool:
    return bool(path) and not os.path.isabs(path) and "://" not in path


def _named_in(checked: "Checked") -> NamedPaths:
    reading = parser.read(checked.bundle)
    return named_paths(reading.main) if reading.main and not reading.problems else NamedPaths([], [])


def _of_the_wdl(checked: "Checked") -> Iterator[NamedPath]:
    """Without those that only pass on an input's files, which are checked as such."""
    declared = checked.interface.inputs if checked.interface else {}
    for named in _named_in(checked).read:
        passed_on = declared.get(named.formula.value) if named.formula.step == "input" else None
        if not (passed_on and passed_on.type.holds_paths):
            yield named


def _own_folders_in_inputs(every_run: Sequence["Checked"], settings: Settings) -> Iterator[Problem]:
    first, kinds = every_run[0], ("Directory",)
    inputs = first.interface.inputs if first.interface else {}
    declared = {key: each.type for key, each in inputs.items() if each.type.holds(kinds)}
    of_the_wdl = [named for named in _of_the_wdl(first) if named.type.holds(kinds)]
    if not declared and not of_the_wdl:
        return
    from caper_like.planning.written_folders import WrittenFolders

    copies = result_folders.local_folders(first.options, first.request)
    own = WrittenFolders(settings, first.bundle.workflow_name, copies)
    for checked in every_run:
        of_sample = f" of sample {checked.request.str_label}" if checked.request.samples else ""
        found: list[tuple[str, str, Place | None]] = []
        for key, wdl_type in declared.items():
            found += ((key, path, None) for path in texts_in(checked.inputs.get(key), wdl_type, kinds))
        for named in of_the_wdl:
            paths = (_in_full(path, named, checked.request.folder) for path in named.paths(checked.inputs, kinds))
            found += ((named.name, path, named.source.place(named.at)) for path in paths)
        for name, path, place in found:
            if path and not is_remote(path):
                folder = os.path.join(checked.request.folder, path).removesuffix("/.")
                yield from own.problems_with(name + of_sample, folder, place)
