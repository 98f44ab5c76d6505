"""The files that come with a pipeline: those that its WDL names, and its example inputs.

From WDL 1.2 on, a relative path starts beside the WDL, so the WDL gets a checkout and nothing is worked out beforehand.
In earlier versions it starts where the run does. There, only an input can point either engine at the pipeline's file.
"""

import filecmp
import functools
import os
import posixpath
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from caper_like.base.errors import Place, Problem, Refused, nearest
from caper_like.base.reporter import Reporter
from caper_like.inputs import documents
from caper_like.inputs.validation import full_key
from caper_like.inputs.values import LARGEST, InputDocument
from caper_like.localize.repositories.checkout_writer import checkout_of
from caper_like.localize.repositories.checkouts import why_missing
from caper_like.localize.repositories.names import RepositoryName
from caper_like.localize.repositories.tree import Tree
from caper_like.planning.checked import Checked
from caper_like.planning.pipelines.resolver import repositories_for
from caper_like.planning.request import Request
from caper_like.runs.pipeline import Pipeline
from caper_like.settings.catalogue import Settings
from caper_like.wdl import parser
from caper_like.wdl.bundle import Bundle
from caper_like.wdl.interface import UNKNOWN, Interface, is_known
from caper_like.wdl.reading.paths import NamedPath, named_paths
from caper_like.wdl.typed_strings import map_text
from caper_like.wdl.types import PATH_KINDS


def checkout_for(pipeline: Pipeline, request: Request, settings: Settings, reporter: Reporter) -> Path:
    """A kept request may be on a node without network, so it makes do with the submodules that the first had."""
    repository = repositories_for(request, settings, reporter).at(pipeline.repository)
    return checkout_of(repository, pipeline.revision.commit, tries_submodules_again=not _is_kept(request))


def inputs_file(
    name: RepositoryName,
    request: Request,
    pipeline: Pipeline | None,
    checkout: Path | None,
    interface: Interface | None,
    settings: Settings,
    reporter: Reporter,
) -> InputDocument:
    """One in a repository. In the pipeline's own, it is of the pipeline's commit unless it names another version."""
    repositories = repositories_for(request, settings, reporter)
    repository = repositories.at(name.repository, name.login)
    own = pipeline if pipeline and repositories.at(pipeline.repository).identity == repository.identity else None
    if own and name.revision in ("", own.revision.name) and not name.is_of_a_page:
        revision, path = own.revision, name.path
    else:
        revision, path = repository.resolve(name)
    is_own = own is not None and own.revision.ref == revision.ref
    tree = Tree(repository, own.revision.commit if own and is_own else revision.commit)
    if not is_own:
        repository.remember(revision)
    if not tree.has_file(path):
        meant = nearest(path, (each for each in tree.snapshot.entries if each.endswith((".json", ".yml", ".yaml"))))
        advice = f"Did you mean {meant}?" if meant else "Check the path."
        raise Refused("The repository has no such file.", advice, Place(tree.name_of(path)))
    document = documents.parse(tree.read(path, LARGEST), tree.name_of(path))
    folders = [posixpath.dirname(path), "", *([posixpath.dirname(own.path)] if own else [])]

    def copy_of(text: str) -> str:
        found = _in_repository(text, tree, folders)
        if not found:
            return text
        if not (checkout and is_own):
            return str(tree.on_disk(found))
        in_full = str(checkout / found)
        lacking = why_missing(in_full, also_inside=True)
        if lacking:
            message, _, advice = lacking.rpartition(". ")
            raise Refused(f"{message}.", f"{advice}.", Place(tree.name_of(path)))
        return in_full

    for written, value in document.values.items():
        key = full_key(written, interface) if interface else None
        if interface and key:
            document.values[written] = map_text(value, interface.inputs[key].type, PATH_KINDS, copy_of)
    return document


def keeps_its_copies(request: Request) -> bool:
    """Whether it repeats a run with the same WDL and the same inputs, from which the same defaults follow."""
    return _is_kept(request) and request.has_kept_inputs and not (request.assignments or request.draws)


def _is_kept(request: Request) -> bool:
    return bool(request.pipeline) and not request.latest


def for_a_rerun(pipeline: Pipeline, request: Request, given: InputDocument | None) -> Pipeline:
    """Kept inputs have the copies that stood in for defaults. If anything is changed, those are taken out."""
    kept = given.values if given and request.has_kept_inputs else {}
    if request.pipeline and not keeps_its_copies(request):
        for key in request.pipeline.own_inputs:
            kept.pop(key, None)
    return replace(pipeline, own_inputs=[key for key in pipeline.own_inputs if key in kept])


def with_copies_for_defaults(
    every_run: list[Checked], pipeline: Pipeline, request: Request, settings: Settings, reporter: Reporter
) -> list[Checked]:
    """Each run with inputs in the place of the defaults that name the pipeline's files."""
    first = every_run[0]
    if keeps_its_copies(request) or not first.interface:
        return every_run
    defaults = _Defaults(pipeline, first.bundle, first.interface, request, settings, reporter)

    def with_copies(checked: Checked) -> Checked:
        copies = defaults.replacements(checked.inputs)
        return replace(checked, inputs=checked.inputs | copies, pipeline=replace(pipeline, own_inputs=list(copies)))

    return list(map(with_copies, every_run))


class _Defaults:
    """Of the files before WDL 1.2, in a bundle without mistakes."""

    def __init__(
        self,
        pipeline: Pipeline,
        bundle: Bundle,
        interface: Interface,
        request: Request,
        settings: Settings,
        reporter: Reporter,
    ) -> None:
        self._interface, self._folder, self._reporter = interface, request.folder, reporter
        self._repository = repositories_for(request, settings, reporter).at(pipeline.repository)
        self._commit = pipeline.revision.commit
        reading = parser.read(bundle)
        named = named_paths(reading.main).read if reading.main and not reading.problems else []
        self._paths = {name: each.path for name, each in bundle.documents.items() if each.path}
        self._named = [each for each in named if each.source.name in self._paths and not each.source.dialect.has("1.2")]
        # From 1.3 on, the calls in an `if` and its `else` may share a name, and one input would go to both.
        self._is_a_key_one_input = not any(each.parsed.dialect.has("1.3") for each in bundle.documents.values())

    @functools.cached_property
    def _tree(self) -> Tree:
        return Tree(self._repository, self._commit)

    def replacements(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """For the defaults that one run would use. Raises Refused if the user has another file of the same path."""
        values = {}
        for named in self._named:
            key = named.default_of if self._is_a_key_one_input or _is_of_the_main(named.default_of) else None
            if key and key in self._interface.inputs and key not in inputs and key not in values:
                value = self._default(named, key, inputs)
                copies = self._with_copies(value, named, key)
                if copies != value and is_known(value):
                    values[key] = copies
        self._warn_of_the_rest({**inputs, **values})
        return values

    def _default(self, named: NamedPath, key: str, inputs: Mapping[str, Any]) -> Any:
        declared = self._interface.inputs[key]
        value = declared.default.evaluate(inputs) if declared.default else UNKNOWN
        is_in_one_piece = named.type == declared.type and sum(each.default_of == key for each in self._named) == 1
        return named.formula.evaluate(inputs) if value is UNKNOWN and is_in_one_piece else value

    def _with_copies(self, value: Any, named: NamedPath, key: str) -> Any:
        def copy_of(text: str) -> str:
            found = self._find(text, named)
            if not found:
                return text
            copy = str(self._tree.on_disk(found))
            local = os.path.join(self._folder, text)
            if os.path.exists(local) and not (os.path.isfile(local) and filecmp.cmp(local, copy, shallow=False)):
                message = f"{text}, the default of {key}, is both in the pipeline's repository and in {self._folder}."
                advice = f"Say which is meant: give the input as {local} for yours, or as {copy} for the pipeline's."
                raise Refused(message, advice, named.source.place(named.at))
            return copy

        return map_text(value, self._interface.inputs[key].type, PATH_KINDS, copy_of)

    def _warn_of_the_rest(self, inputs: Mapping[str, Any]) -> None:
        for named in self._named:
            for path in named.paths(inputs):
                if self._find(path, named):
                    message = f"{path} is in the pipeline's repository, but a run looks for it in {self._folder}."
                    advice = "Clone the repository, and run the WDL there."
                    self._reporter.warn(Problem(message, advice, named.source.place(named.at)))

    def _find(self, text: str, named: NamedPath) -> str | None:
        folders = [posixpath.dirname(self._paths[named.source.name]), ""]
        return _in_repository(text, self._tree, folders) if _is_relative(text) else None


def _is_of_the_main(key: str | None) -> bool:
    return bool(key and key.count(".") == 1)


def _is_relative(text: str) -> bool:
    return bool(text.strip("./")) and not text.startswith("/") and "://" not in text


def _in_repository(text: str, tree: Tree, folders: Sequence[str]) -> str | None:
    if not _is_relative(text):
        return None
    paths = (posixpath.join(folder, text.rstrip("/")) for folder in folders)
    return next((path for path in paths if tree.has_file(path) or tree.has_folder(path)), None)
