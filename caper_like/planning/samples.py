"""From a sample sheet to each sample's own inputs, with all their mistakes."""

import json
import os
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from caper_like.base.digests import digest
from caper_like.base.errors import Place, Problem, Refused, nearest
from caper_like.base.quantities import some_of
from caper_like.base.reporter import Reporter
from caper_like.base.secret_names import without_assigned_secrets
from caper_like.base.secret_values import is_under_a_secrets_name
from caper_like.base.streams import why_not_a_file
from caper_like.base.urls import is_remote, redact
from caper_like.diagnose.secrets import Secrets
from caper_like.inputs.references import drop_referenced, marked, references_in
from caper_like.inputs.sample_sheet import SampleSheet
from caper_like.inputs.validation import Inputs
from caper_like.inputs.values import LARGEST, MOST_PROBLEMS
from caper_like.jobs.overrides import Overrides
from caper_like.localize.cache import Cache
from caper_like.localize.small_files import read_bytes
from caper_like.planning.checked import Checked
from caper_like.planning.other_columns import OtherColumns
from caper_like.planning.renamed_samples import renamed_samples
from caper_like.planning.request import Request
from caper_like.planning.sheet_files import as_kept, file_of, folder_of_its_files
from caper_like.planning.study_names import study_of
from caper_like.runs.labels import altered_label, as_a_label
from caper_like.runs.sheet_history import Edition, SheetRow
from caper_like.settings import loading
from caper_like.settings.catalogue import Settings
from caper_like.settings.overrides import Override
from caper_like.wdl.interface import Interface

if TYPE_CHECKING:
    from caper_like.planning.joint.resolver import ResolvedOutputs


class SampleInputs(NamedTuple):
    label: str
    place: Place
    own: Inputs
    overrides: tuple[Override, ...]
    name: str


class Samples:
    def __init__(self, request: Request, interface: Interface, out_dir: Path, cache: Cache, reporter: Reporter) -> None:
        location, self._prefix, self._reporter = request.samples or "", request.str_label, reporter
        if request.metadata_output:
            advice = "Leave it out. The result of each run names its metadata.json."
            raise Refused("-m names one file, and each sample has its own metadata.", advice)
        self._name = redact(location)
        self._folder = os.getcwd() if is_remote(location) else folder_of_its_files(location, out_dir)
        self._sheet = SampleSheet(read_bytes(location, cache, LARGEST), self._name, interface, self._folder)
        self.keys = {f"{interface.name}.{each.input}": bool(each.members) for each in self._sheet.columns.values()}
        """Those that the sheet has columns for, each with whether these are for its members."""
        self._only, self._workflow = request.only, interface.name
        self._has_sources = bool(request.sources)
        self._drawn = list[str]()
        self._is_a_pipe = not is_remote(location) and why_not_a_file(os.path.abspath(location)) is not None
        self._request = request
        self._cells = {each.label: _as_typed(each.document.values) for each in self._sheet.samples}
        self._others = OtherColumns(self._sheet, interface, self._folder)
        for warning in self._sheet.warnings:
            reporter.warn(warning)
        if self._others.mention:
            reporter.note_once(self._others.mention)

    def beside(self, shared: Inputs, problems: list[Problem]) -> list[SampleInputs]:
        """Of the samples that are taken. The files of the others need not be there yet."""
        problems += [*self._sheet.problems, *self._others.problems[:MOST_PROBLEMS]]
        lines: dict[str, int] = {}
        found: list[SampleInputs] = []
        altered = None
        self._drawn = [key for key, value in shared.values.items() if any(references_in(value))]
        taken = matching(self._only, {each.label: self._label_of(each.label) for each in self._sheet.samples}, problems)
        for each in self._sheet.samples:
            place = Place(self._name, each.line)
            label = self._label_of(each.label)
            altered = altered or altered_label(self._typed_label_of(each.label), place)
            if lines.setdefault(label, each.line) != each.line:
                message = f"This row's run would have the label {label}, as would that of row {lines[label]}."
                problems.append(Problem(message, "Rename one. In a label, each of : ? * becomes _", place))
            elif each.label in taken:
                if self._has_sources:
                    self._make_way_for_outputs(each.document.values, shared)
                own = shared.of_sample(each.document, self._folder, place)
                overrides = tuple(self._others.overrides_of(each, problems))
                found.append(SampleInputs(label, place, own, overrides, each.label))
                problems += own.problems
            if len(problems) >= MOST_PROBLEMS:
                break
        if altered:
            self._reporter.warn(altered)
        return found

    def _make_way_for_outputs(self, cells: dict[str, Any], shared: Inputs) -> None:
        """The sheet of the pipeline before may have a column for an input that is now to be one of its outputs."""
        cells.update(marked(cells))
        drawn = {key.partition(".")[2]: shared.values[key] for key in self._drawn}
        for column, reference in drop_referenced(cells, drawn):
            self._reporter.note_once(f"The column {column} is not used, because that input is given as {reference}.")

    def edition(self, out_dir: Path, shared: Mapping[str, Any]) -> Edition:
        """The whole sheet, as its study keeps it. Raises Refused if its samples have run under other names."""
        Refused.raise_any(renamed_samples(self._sheet, self._workflow, self._label_of, out_dir))
        own = (each.document.values for each in self._sheet.samples) if self._others.mention else ()
        secrets = Secrets.of_runs((), shared, *own)
        sheet = "" if self._is_a_pipe else as_kept(self._name, out_dir)
        rows = [
            SheetRow(
                each.label,
                self._label_of(each.label),
                list(dict.fromkeys([*(f"{self._workflow}.{key}" for key in each.document.values), *self._drawn])),
                self._others.notes_of(each, secrets),
                digest(self._cells[each.label], os.path.dirname(sheet)),  # its relative paths start there
            )
            for each in self._sheet.samples
        ]
        study = study_of(self._request, out_dir) or self._workflow
        file = file_of(self._name) if sheet and not is_remote(sheet) else None
        return Edition(study=study, workflow=self._workflow, sheet=sheet, rows=rows, file=file)

    def runs_of(
        self,
        samples: Sequence[SampleInputs],
        shared: Checked,
        drawn: Mapping[str | None, "ResolvedOutputs | None"],
        settings: Settings,
    ) -> list[Checked]:
        """What all the samples share, with each one's own inputs and overrides. `drawn` is by label."""
        edition = replace(self.edition(settings.local_out_dir, shared.inputs), pipeline=shared.pipeline)
        request = replace(self._request, is_sample=True, study=edition.study)
        every_run = []
        for sample in samples:
            checked = replace(
                shared,
                request=replace(request, str_label=sample.label, own_inputs=tuple(sample.own.values)),
                inputs=shared.inputs | sample.own.values,
                edition=edition,
                drawn=drawn.get(sample.label),
            )
            if sample.overrides:
                overrides = Overrides(loading.with_overrides(settings, sample.overrides), shared.interface)
                checked = replace(checked, overrides=overrides, own_overrides=sample.overrides)
            every_run.append(checked)
        return every_run

    def _typed_label_of(self, name: str) -> str:
        return "-".join(filter(None, (self._prefix, name)))

    def _label_of(self, name: str) -> str:
        return as_a_label(self._typed_label_of(name))


def _as_typed(cells: Mapping[str, Any]) -> str:
    """A renewed token or signature changes no result, and its digest would help to guess it."""
    plain = {key: value for key, value in cells.items() if not is_under_a_secrets_name([key])}
    return without_assigned_secrets(redact(json.dumps(plain, sort_keys=True)))


def matching(patterns: Sequence[str], labels: Mapping[str, str], problems: list[Problem]) -> set[str]:
    """The names of the samples that --only takes, given each one's label by its name. Without patterns, all."""
    taken = set() if patterns else set(labels)
    for pattern in patterns:
        parts = [pattern] if pattern in labels else [part.strip() for part in pattern.split(",")]
        for part in parts:
            wanted = part.replace("[", "[[]")
            names = {name for name, label in labels.items() if fnmatchcase(name, wanted) or fnmatchcase(label, wanted)}
            taken |= names
            if labels and not names:
                meant = nearest(part, labels)
                advice = f"Did you mean {meant}?" if meant else f"The samples are {some_of(list(labels))}."
                problems.append(Problem(f"No sample matches {part}.", advice, Place("--only")))
    return taken
