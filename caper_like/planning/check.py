"""Finding every mistake in a request in one pass, before anything is downloaded or queued."""

import math
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from caper_like.base.errors import Place, Problem, Refused, collecting
from caper_like.base.reporter import Reporter
from caper_like.base.streams import folder_beside
from caper_like.base.urls import is_remote, redact
from caper_like.inputs.validation import Inputs, from_arguments, full_key
from caper_like.inputs.values import LARGEST, InputDocument, with_guessed_types
from caper_like.jobs.overrides import Overrides
from caper_like.localize.cache import Cache
from caper_like.localize.localizer import Localizer
from caper_like.localize.repositories.names import looks_like_a_name
from caper_like.localize.small_files import read_bytes
from caper_like.planning import workflow
from caper_like.planning.checked import Checked
from caper_like.planning.engines import CROMWELL
from caper_like.planning.force import forced_calls
from caper_like.planning.options_and_labels import (
    label_problems,
    labels_in,
    option_problems,
    options_in,
    str_label_problems,
)
from caper_like.planning.path_checks import path_problems
from caper_like.planning.request import Request
from caper_like.planning.wdl_checks import GivenInputs, WdlChecks, second_opinion
from caper_like.planning.workflow import LoadedWorkflow
from caper_like.runs.relocation import Relocation
from caper_like.settings.backends import bucket_folders, has_remote_tasks, is_a_bucket_folder
from caper_like.settings.catalogue import Settings
from caper_like.wdl.interface import UNKNOWN, Interface

if TYPE_CHECKING:
    from caper_like.planning.joint.resolver import ResolvedOutputs
    from caper_like.planning.samples import SampleInputs, Samples


def check(
    request: Request, settings: Settings, cache: Cache, reporter: Reporter, inputs_needed: bool = True
) -> Checked:
    """Raises Refused with all that is wrong. Without `inputs_needed`, required inputs may be missing."""
    (checked,) = check_all(request, settings, cache, reporter, inputs_needed)
    return checked


def check_all(
    request: Request,
    settings: Settings,
    cache: Cache,
    reporter: Reporter,
    inputs_needed: bool = True,
    may_be_a_library: bool = False,
) -> list[Checked]:
    """Like `check`, with a result for each sample if the request has a sheet. A library has nothing to run."""
    for folder in (request.folder, settings.local_out_dir):
        os.fspath(folder).encode()  # a name that is not UTF-8 is refused before anything is made there
    every_run = _RequestCheck(request, settings, cache, reporter, inputs_needed).every_run(may_be_a_library)
    Refused.raise_any(dict.fromkeys(path_problems(every_run, settings)))
    if every_run[0].engine.name == CROMWELL and not settings.ignore_womtool:
        from caper_like.planning.cromwell_limits import limit_problems

        Refused.raise_any(limit_problems(every_run))
    return every_run


class _RequestCheck:
    """Each step adds to `_problems`, and goes as far as the earlier ones allow."""

    def __init__(
        self, request: Request, settings: Settings, cache: Cache, reporter: Reporter, inputs_needed: bool
    ) -> None:
        self._request, self._settings, self._cache, self._reporter = request, settings, cache, reporter
        self._inputs_needed = inputs_needed
        self._problems: list[Problem] = []
        self._pipeline = request.pipeline
        self._forced: dict[str, str] = {}
        self._values: dict[str, Any] = {}
        self._places: dict[str, Place] = {}
        self._sheet: Samples | None = None
        self._samples: list[SampleInputs] = []
        self._drawn: dict[str | None, ResolvedOutputs | None] = {}

    def every_run(self, may_be_a_library: bool) -> list[Checked]:
        request, settings = self._request, self._settings
        options = self._read_document(request.options)
        labels = self._read_document(request.labels)
        chosen_options = options_in(options)
        loaded = self._load(chosen_options, may_be_a_library)
        given = self._given(loaded)
        assigned = self._assigned(loaded)
        localizer = self._localizer_for(loaded)
        self._problems += _flags_without_samples(request)
        if loaded and loaded.interface:
            inputs = Inputs(loaded.interface, loaded.choice.engine.input_rules)
            self._read_inputs(inputs, loaded.interface, given, assigned)
            self._resolve_outputs(inputs, loaded.interface)
            self._check_inputs(inputs, loaded.interface, localizer)
        else:
            self._take_unchecked(loaded, given, assigned)
        self._problems += [
            *option_problems(options, request),
            *label_problems(labels),
            *str_label_problems(request.str_label),
            *(problem for each in self._samples for problem in str_label_problems(each.label, each.place)),
        ]
        warnings = self._check_the_wdl(loaded) if loaded else []
        Refused.raise_any(_in_reading_order(self._problems))
        assert loaded
        objections, not_asked = second_opinion(loaded.bundle, settings, loaded.choice.engine.name)
        shared = Checked(
            request,
            loaded.bundle,
            loaded.choice,
            loaded.interface,
            self._values,
            chosen_options,
            labels_in(labels),
            localizer,
            Overrides(settings, loaded.interface),
            self._forced,
            drawn=self._drawn.get(None),
            pipeline=self._pipeline,
            warnings=[*warnings, *not_asked],
            objections=objections,
        )
        every_run = [shared]
        if self._sheet and self._samples:
            every_run = self._sheet.runs_of(self._samples, shared, self._drawn, settings)
        if self._pipeline and loaded.interface:
            from caper_like.planning.pipelines.repository_files import with_copies_for_defaults

            return with_copies_for_defaults(every_run, self._pipeline, request, settings, self._reporter)
        return every_run

    def _localizer_for(self, loaded: LoadedWorkflow | None) -> Localizer:
        settings = self._settings
        folders = bucket_folders(settings)
        cloud_folder = folders.uploads if folders and is_a_bucket_folder(folders.uploads) else None
        engine = loaded.choice.engine.name if loaded else settings.engine
        engine_uploads = has_remote_tasks(settings.backend, engine)
        return Localizer(self._cache, settings, self._reporter, cloud_folder, engine_uploads)

    def _read_document(self, location: str | None, moved: Relocation | None = None) -> InputDocument | None:
        if location:
            from caper_like.inputs import documents

            with collecting(self._problems):
                data = read_bytes(location, self._cache, LARGEST)
                return documents.parse(moved.of_json(data) if moved else data, redact(location))
        return None

    def _load(self, options: dict[str, Any], may_be_a_library: bool) -> LoadedWorkflow | None:
        request, settings = self._request, self._settings
        loaded = None
        with collecting(self._problems):
            loaded = workflow.load(request, options, settings, self._cache, self._reporter, may_be_a_library)
            self._problems += loaded.problems
        if loaded and not loaded.problems:  # else the WDL's tasks are not all known
            with collecting(self._problems):
                self._forced = forced_calls(request, loaded.interface, settings, loaded.choice.engine.name)
        if loaded and loaded.found:
            self._pipeline = loaded.found.pipeline
        return loaded

    def _given(self, loaded: LoadedWorkflow | None) -> InputDocument | None:
        if self._pipeline or looks_like_a_name(self._request.inputs or ""):
            return self._given_with_a_repository(loaded)
        return self._given_as_a_file()

    def _given_as_a_file(self) -> InputDocument | None:
        request = self._request
        moved = request.moved if request.has_kept_inputs else None
        return request.test_inputs or self._read_document(request.inputs, moved)

    def _given_with_a_repository(self, loaded: LoadedWorkflow | None) -> InputDocument | None:
        """The inputs file may lie in one, and may name files of the pipeline's."""
        from caper_like.planning.pipelines.repository_files import checkout_for, inputs_file
        from caper_like.planning.pipelines.resolver import name_in

        request, settings, reporter = self._request, self._settings, self._reporter
        checkout = None
        needs_a_checkout = loaded and loaded.bundle.needs_a_checkout and not loaded.problems
        if self._pipeline and needs_a_checkout and (self._inputs_needed or request.inputs):
            with collecting(self._problems):
                checkout = checkout_for(self._pipeline, request, settings, reporter)
        with collecting(self._problems):
            name = None if request.test_inputs else name_in(request.inputs or "", reporter)
            if not name:
                return self._given_as_a_file()
            if loaded:
                return inputs_file(name, request, self._pipeline, checkout, loaded.interface, settings, reporter)
        return None

    def _assigned(self, loaded: LoadedWorkflow | None) -> InputDocument | None:
        with collecting(self._problems):
            return from_arguments(self._request.assignments, loaded.interface if loaded else None)
        return None

    def _read_inputs(
        self, inputs: Inputs, interface: Interface, given: InputDocument | None, assigned: InputDocument | None
    ) -> None:
        request = self._request
        if request.samples:
            from caper_like.planning.samples import Samples

            with collecting(self._problems):
                self._sheet = Samples(request, interface, self._settings.local_out_dir, self._cache, self._reporter)
                inputs.left_to_the_sheet = self._sheet.keys
        if request.draws:
            from caper_like.planning.joint.references import mark

            mark(given, assigned, request, interface)
        if given and assigned and request.has_kept_inputs:
            for written in assigned.values:  # a kept file that is replaced may well be gone
                given.values.pop(full_key(written, interface) or written, None)
        if self._pipeline and request.pipeline:
            from caper_like.planning.pipelines.repository_files import for_a_rerun

            self._pipeline = for_a_rerun(self._pipeline, request, given)
        if given:
            inputs.add(given, _folders_for_inputs(request))
        if assigned:
            inputs.add(assigned, [os.getcwd()])
        is_all_read = assigned and (given or not request.inputs) and (self._sheet or not request.samples)
        if self._inputs_needed and is_all_read:  # else every input would seem to be missing
            inputs.finish(given.place() if given else None)
        self._values, self._places = inputs.values, inputs.places
        if self._sheet and is_all_read:
            self._samples = self._sheet.beside(inputs, self._problems)

    def _resolve_outputs(self, inputs: Inputs, interface: Interface) -> None:
        """Put in the outputs of the runs that --from names."""
        request, settings, sheet = self._request, self._settings, self._sheet
        if not request.draws or self._problems or (inputs.problems and not settings.ignore_womtool):
            return
        from caper_like.planning.joint.resolver import OutputResolver

        with collecting(self._problems):
            rows = sheet.edition(settings.local_out_dir, self._values) if sheet else None
            resolver = OutputResolver(request, interface, rows, settings, self._reporter)
            self._drawn = resolver.for_rows(inputs, self._samples) if sheet else {None: resolver.for_one_run(inputs)}
            self._samples = [each for each in self._samples if each.label in self._drawn]

    def _check_inputs(self, inputs: Inputs, interface: Interface, localizer: Localizer) -> None:
        if self._settings.ignore_womtool:
            self._values = inputs.unknown | self._values
            return
        self._problems += inputs.problems
        with collecting(self._problems):
            urls: dict[str, Place | None] = {}
            for each in (inputs, *(sample.own for sample in self._samples)):
                self._problems += localizer.not_uploadable(each.values, interface)
                if not self._settings.no_deepcopy:
                    urls |= {**localizer.urls_in_local_sheets(each.values, interface), **each.urls}
            if urls:
                self._problems += self._cache.check(urls)

    def _take_unchecked(
        self, loaded: LoadedWorkflow | None, given: InputDocument | None, assigned: InputDocument | None
    ) -> None:
        """For a WDL whose inputs are unknown."""
        if loaded and not self._problems:
            if self._request.samples:
                raise Refused("The columns of a sheet cannot be checked without Womtool.", "Turn ignore-womtool off.")
            if self._request.draws:
                raise Refused("What --from gives cannot be checked without Womtool.", "Turn ignore-womtool off.")
        self._values = {
            key: with_guessed_types(value) for each in (given, assigned) if each for key, value in each.values.items()
        }
        if given:
            self._problems += given.problems

    def _check_the_wdl(self, loaded: LoadedWorkflow) -> list[Problem]:
        """Returns the warnings."""
        if not loaded.interface or loaded.problems:
            return []
        mistakes = WdlChecks(loaded.bundle, self._settings)
        of_the_sheet = self._sheet.keys if self._sheet else {}
        unsettled = dict.fromkeys(loaded.interface.inputs if self._request.draws else of_the_sheet, UNKNOWN)
        refusals, warnings = mistakes.of_the_wdl(self._values | unsettled, not self._request.until)
        own = (GivenInputs(sample.own.values, sample.own.places) for sample in self._samples)
        warnings += mistakes.of_values([GivenInputs(self._values, self._places), *own])
        self._problems += refusals
        if refusals:  # so that all of the WDL can be mended at once
            for warning in warnings:
                self._reporter.warn(warning)
        return warnings


def _flags_without_samples(request: Request) -> Iterator[Problem]:
    if request.only and not (request.samples or request.sources):
        advice = "Give their sheet with --samples, or their study with --from."
        yield Problem("--only chooses among samples.", advice, Place("--only"))
    if request.partial and not request.draws:
        advice = "Name their study with --from, or leave the flag out."
        yield Problem("--partial leaves out samples that have not succeeded.", advice, Place("--partial"))


def _folders_for_inputs(request: Request) -> list[str]:
    if request.test_inputs:
        return list(request.fixtures)
    if request.has_kept_inputs:
        return [request.folder]
    is_local = request.inputs and not is_remote(request.inputs) and os.path.lexists(os.path.expanduser(request.inputs))
    return [os.getcwd(), folder_beside(request.inputs or "")] if is_local else [os.getcwd()]


def _in_reading_order(problems: list[Problem]) -> list[Problem]:
    sources = list(dict.fromkeys(problem.place and problem.place.source for problem in problems))

    def position(problem: Problem) -> tuple[int, float]:
        place = problem.place
        line = place.line if place else None
        return sources.index(place and place.source), line or math.inf

    return sorted(dict.fromkeys(problems), key=position)
