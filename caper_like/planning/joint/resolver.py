"""Replacing each @OUTPUT in a request's inputs, for one run or for each row of a sheet."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from caper_like.base.errors import Place, Problem, Refused, collecting, nearest
from caper_like.base.quantities import count, some_of
from caper_like.base.reporter import Reporter
from caper_like.diagnose.secrets import Secrets
from caper_like.inputs.references import LABEL, as_typed, references_in
from caper_like.inputs.validation import Inputs
from caper_like.planning.joint import selection, source_outputs
from caper_like.planning.joint.selection import FROM, WantedOutput
from caper_like.planning.joint.source_cache import source_cache_at
from caper_like.planning.joint.substitution import ReferenceValues, Substitution
from caper_like.planning.request import Request
from caper_like.planning.samples import SampleInputs
from caper_like.runs.doubts import doubts_among
from caper_like.runs.finder import Finder, Purpose, left_out
from caper_like.runs.labels import as_a_label
from caper_like.runs.origin_members import OriginMember, origins_named
from caper_like.runs.sheet_history import Edition
from caper_like.runs.sources import Drawing, Origin, SourceRun
from caper_like.settings.catalogue import Settings
from caper_like.wdl.interface import Interface
from caper_like.wdl.types import ANY, Type

PAIRS = "pairs"
"""In the cache, the folder with links that put files beside their indexes."""


class ResolvedOutputs(NamedTuple):
    record: Drawing
    secrets: dict[str, str]
    """Those that are now among the inputs, each with its name."""
    candidates: dict[str, str]
    """Those that the files may hold."""


class _References(NamedTuple):
    """By one run."""

    inputs: dict[str, Any]
    places: dict[str, Place]
    wanted: dict[str, WantedOutput]
    origins: list[Origin]


class OutputResolver:
    def __init__(
        self, request: Request, interface: Interface, edition: Edition | None, settings: Settings, reporter: Reporter
    ) -> None:
        """Raises Refused if a name means no runs."""
        self._request, self._interface, self._settings, self._reporter = request, interface, settings, reporter
        self._cache = source_cache_at(request.asked_at)
        self._kept = request.drawing
        self._only = self._kept.only if self._kept else list(request.only)
        self._partial = self._kept.partial if self._kept else request.partial
        self._rows = {row.name for row in edition.rows} if edition else set()
        self._origins = self._kept.origins if self._kept else self._origins_named(edition)
        for project in {origin.project for origin in self._origins}:
            # Such a run may be the newest of a sample.
            unreadable = self._cache.members.projects.unreadable_under(project)
            if not self._partial:
                Refused.raise_any(unreadable)
            for problem in unreadable:
                reporter.warn(left_out(problem))

    def for_one_run(self, inputs: Inputs) -> ResolvedOutputs | None:
        """Changes `inputs`. None if a rerun has been given plain values for all that was drawn. Raises Refused."""
        asked = self._asked(inputs)
        row = self._kept.row if self._kept else None
        if not asked.inputs and self._kept:
            return None
        self._refuse_unused_origins([asked])
        if row:
            members = self._of_row(row, asked)
            left = list[str]()
        else:
            members, left = selection.by_patterns(self._only, asked.origins, self._cache)
        unfinished = [each for each in members if each.status != "Succeeded"]
        may_go = self._partial and not row and not any(each.origin.is_one_run for each in unfinished)
        if unfinished and not may_go:
            Refused.raise_any([selection.not_ready(unfinished, is_a_rerun=bool(self._kept))])
        names = {each.name for each in unfinished}
        # Another workflow's run of such a sample goes too, and another study's sample of that name stays.
        rest = [each for each in members if each.status == "Succeeded" and not _goes_with(each, unfinished, names)]
        if not rest:
            message = f"No sample of {selection.names_of(asked.origins)} has succeeded, so there is nothing to take."
            advice = f"See their states with: launcher status {selection.handle_of(asked.origins[0])}"
            raise Refused(message, advice, FROM)
        if not row:
            rest = selection.told_apart(rest)
        drawn = self._draw(
            asked, rest, inputs, self._request.str_label, row, [*left, *(each.name for each in unfinished)]
        )
        self._tell(rest, left, unfinished, is_a_row=bool(row))
        return drawn

    def for_rows(self, shared: Inputs, samples: Sequence[SampleInputs]) -> dict[str | None, ResolvedOutputs | None]:
        """By their labels, without those that --partial leaves out. Changes the inputs of each. Raises Refused."""
        asked = [self._asked(shared, sample.own) for sample in samples]
        self._refuse_unused_origins(asked)
        found: dict[str | None, ResolvedOutputs | None] = {}
        problems = list[Problem]()
        absent = list[str]()
        unfinished = list[OriginMember]()
        taken = list[OriginMember]()
        for sample, each in zip(samples, asked, strict=True):
            try:
                members = self._of_row(sample.name, each, sample.place)
            except Refused as refusal:
                if not self._partial:
                    problems += refusal.problems
                absent.append(sample.name)
                continue
            waiting = [member for member in members if member.status != "Succeeded"]
            unfinished += waiting
            if not waiting:
                taken += members
                with collecting(problems):
                    drawn = self._draw(each, members, sample.own, sample.label, sample.name, []) if members else None
                    found[sample.label] = drawn
        if unfinished and not (self._partial and found):
            problems.append(selection.not_ready(unfinished, is_a_rerun=False))
        Refused.raise_any(problems)
        if not found:
            message = f"No row has a sample in {selection.names_of(self._origins)}."
            raise Refused(message, "Check the rows' names.", FROM)
        if absent:
            self._reporter.note(f"Left out, as {selection.names_of(self._origins)} lacks them: {some_of(absent)}.")
        self._tell(taken, [], unfinished, is_a_row=False)
        for key in _with_references(shared.values):
            del shared.values[key]
        return found

    def _origins_named(self, edition: Edition | None) -> list[Origin]:
        projects, settings = self._cache.members.projects, self._request.client_settings or self._settings
        finder = Finder(lambda: settings, Purpose.USE, Reporter(), projects)
        origins = list[Origin]()
        for name in self._request.sources:
            named = origins_named(name, finder, self._interface.name)
            found = [each for each in named if not self._is_own(each, edition)]
            if not any(map(self._cache.members.of, found)):
                advice = "Give this run another name with -s. To build on one earlier run, give its id."
                raise Refused(f"{name} means only this workflow's own runs, which it would replace.", advice, FROM)
            origins += filter(self._cache.members.of, found)
        return list(dict.fromkeys(origins))

    def _is_own(self, origin: Origin, edition: Edition | None) -> bool:
        """Whether the new runs would take the place of those that it means."""
        is_here = os.path.realpath(origin.project) == os.path.realpath(self._settings.local_out_dir)
        if origin.workflow != self._interface.name or origin.kind == "run" or not is_here:
            return False
        if origin.kind == "study":
            return edition is not None and edition.study == origin.name
        labels = {row.label for row in edition.rows} if edition else {as_a_label(self._request.str_label or "")}
        return any(member.label in labels for member in self._cache.members.of(origin))

    def _asked(self, *layers: Inputs) -> _References:
        for key in _with_references(layers[0].unknown):
            raise Refused(f"{key} is not an input of {self._interface.name}.", "Check its name.", FROM)
        inputs = _with_references({key: value for each in layers for key, value in each.values.items()})
        places = {key: place for each in layers for key, place in each.places.items() if key in inputs}
        references = {str(each): places[key] for key, value in inputs.items() for each in references_in(value)}
        if self._kept and references:
            Refused.raise_any(self._lost_origins(self._kept, references))
        wanted = selection.outputs_meant(references, self._origins, self._cache)
        return _References(inputs, places, wanted, selection.origins_in_use(wanted, self._origins) if inputs else [])

    def _lost_origins(self, kept: Drawing, references: Collection[str]) -> Iterator[Problem]:
        """A rerun must not go on with the other origins alone."""
        for number, origin in enumerate(kept.origins):
            taken = {name for source in kept.sources if source.origin == number for name in source.outputs}
            wanted = (name for name in taken if f"@{name}" in references or f"@{origin.workflow}.{name}" in references)
            lost = sorted(set(wanted) - self._cache.outputs_in(origin))
            if lost:
                message = f"This run took {some_of(lost)} from {origin.name}, of which no run with that output is left."
                yield Problem(message, "Run those samples again, or give `launcher run` another --from.", FROM)

    def _refuse_unused_origins(self, asked: Sequence[_References]) -> None:
        used = {origin.name for each in asked for origin in each.origins}
        unused = [origin for origin in self._origins if origin.name not in used]
        if unused and not self._kept:
            outputs = sorted({f"@{name}" for origin in unused for name in self._cache.outputs_in(origin)})
            advice = f"Give an input as KEY=@OUTPUT. Choose from {some_of([*outputs, LABEL], 20)}."
            raise Refused(f"No input takes an output of {selection.names_of(unused)}.", advice, FROM)

    def _of_row(self, name: str, asked: _References, place: Place = FROM) -> list[OriginMember]:
        """Raises Refused if any of the outputs has no run for it."""
        found = {origin: self._for_row(name, origin) for origin in asked.origins}
        groups = [each.origins for each in asked.wanted.values()]
        if not groups and asked.origins:  # only @label is used
            groups = [asked.origins]
        for origins in groups:
            if not any(found[origin] for origin in origins):
                meant = nearest(name, (each.name for origin in origins for each in self._cache.members.of(origin)))
                advice = (
                    f"Did you mean {meant}?" if meant else "Run that sample first, or add --partial to leave it out."
                )
                raise Refused(f"{selection.names_of(origins)} has no sample {name}.", advice, place)
        return [member for members in found.values() for member in members]

    def _for_row(self, name: str, origin: Origin) -> list[OriginMember]:
        """A run that is no sample, such as a joint run or an index of a genome, serves every row."""
        members = self._cache.members.of(origin)
        if origin.is_one_run and members and not self._is_a_sample(members[0]):
            return members
        return self._cache.members.called(name, origin)

    def _is_a_sample(self, member: OriginMember) -> bool:
        is_one_of_several = sum(origin.workflow == member.origin.workflow for origin in self._origins) > 1
        return is_one_of_several or member.name in self._rows or bool(member.run and member.run.record.is_sample)

    def _draw(
        self,
        asked: _References,
        members: list[OriginMember],
        inputs: Inputs,
        label: str | None,
        row: str | None,
        left: list[str],
    ) -> ResolvedOutputs:
        cache = self._cache
        out_dir = str(self._settings.local_out_dir)
        before = cache.taken_before(out_dir, self._interface.name, as_a_label(label) if label else None)
        taken = source_outputs.take(members, asked.wanted, before, cache, self._settings.download_dir / PAIRS)
        with_names = LABEL in set(references_in(asked.inputs)) and not row
        offers = source_outputs.offers_of(taken, asked.wanted, with_names, bool(row), cache)
        if row:
            offers[LABEL] = ReferenceValues([Type("String")], {row: row}, is_one_run=True)
        secrets, candidates = source_outputs.secrets_in(taken)
        self._fill(asked, offers, inputs, secrets)
        origins = [origin for origin in asked.origins if not row or any(each.origin == origin for each in members)]
        sources = [
            SourceRun(
                origins.index(member.origin),
                member.name,
                member.label,
                source_outputs.run_of(member).record.run,
                outputs,
            )
            for member, (_, outputs) in taken.items()
        ]
        record = Drawing(
            origins=origins,
            sources=sources,
            inputs=as_typed(asked.inputs),
            only=[] if row else self._only,
            partial=self._partial and not row,
            left_out=list(dict.fromkeys(left)),
            row=row,
        )
        return ResolvedOutputs(record, secrets, candidates)

    def _fill(
        self, asked: _References, offers: Mapping[str, ReferenceValues], inputs: Inputs, secrets: dict[str, str]
    ) -> None:
        substitution = Substitution(offers)
        problems = list[Problem]()
        for key, value in asked.inputs.items():
            declared = self._interface.inputs.get(key)
            with collecting(problems):
                filled = substitution.filled(key, value, declared.type if declared else ANY, asked.places[key])
                problems += inputs.replace(key, filled, asked.places[key], self._request.folder)
        problems += substitution.misalignments()
        hide = Secrets(secrets).hide_known if problems else str
        Refused.raise_any(replace(problem, message=hide(problem.message)) for problem in problems)
        if substitution.joined:
            self._reporter.note(f"The samples' arrays are joined into one for {', '.join(substitution.joined)}.")

    def _tell(self, taken: list[OriginMember], left: list[str], unfinished: list[OriginMember], is_a_row: bool) -> None:
        reporter = self._reporter
        for origin in dict.fromkeys(member.origin for member in taken):
            members = [member for member in taken if member.origin == origin]
            what = origin.name if is_a_row else f"{count(len(members), 'sample')} of {origin.name}"
            if origin.is_one_run:
                what = f"run {source_outputs.run_of(members[0]).record.run}"
            now = ", as they are now" if self._kept else ""
            reporter.note_once(f"Taking the outputs of {what} ({origin.workflow}){now}.")
        label = self._request.str_label
        is_named_like_a_study = any(each.origin.kind == "study" and each.origin.name == label for each in taken)
        if is_named_like_a_study and not self._request.samples:
            reporter.note(f"In commands, {label} still means the study. This run is {label}:{self._interface.name}.")
        if left:
            reporter.note(f"Left out by --only: {some_of(left)}.")
        if unfinished:
            states = [f"{each.name} ({each.status})" for each in unfinished]
            reporter.note(f"Left out by --partial: {some_of(states, 20)}.")
        self._warn_of(list(dict.fromkeys(taken)))

    def _warn_of(self, taken: list[OriginMember]) -> None:
        """Those that were made unlike the rest, are in doubt, or are out of date."""
        reporter, cache = self._reporter, self._cache
        kinds: dict[str | None, list[str]] = {}
        for member in taken:
            kinds.setdefault(cache.how_unlike_the_rest(member), []).append(member.name)
        for words, names in kinds.items():
            if words:
                message = f"Not made like the rest of their study: {some_of(names)}, with {words}."
                advice = "To make them alike, run their whole sheet with the inputs that you want."
                reporter.warn(Problem(message, advice))
        for doubt in doubts_among(map(source_outputs.run_of, taken)):
            reporter.warn(doubt)
        stale = [member for member in taken if cache.staleness.reasons(member.run)]
        if stale:
            message = f"These are out of date themselves: {some_of([each.label for each in stale])}."
            handle = source_outputs.run_of(stale[0]).handle
            advice = f"See why with `launcher status {handle}`, and bring them up to date first."
            reporter.warn(Problem(message, advice))


def _with_references(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if any(references_in(value))}


def _goes_with(member: OriginMember, unfinished: Sequence[OriginMember], names: set[str]) -> bool:
    return member.name in names and any(
        each.name == member.name and each.origin.workflow != member.origin.workflow for each in unfinished
    )
