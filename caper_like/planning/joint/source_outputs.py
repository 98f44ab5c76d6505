"""Taking the wanted outputs from runs that have succeeded."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from caper_like.base.errors import Problem, Refused
from caper_like.base.quantities import some_of
from caper_like.base.secret_values import FoundSecrets
from caper_like.base.urls import is_remote
from caper_like.inputs.references import LABEL
from caper_like.planning.joint import files
from caper_like.planning.joint.selection import FROM, WantedOutput, distinct
from caper_like.planning.joint.source_cache import SourceCache
from caper_like.planning.joint.substitution import ReferenceValues
from caper_like.runs import secret_record
from caper_like.runs.metadata import texts_in
from caper_like.runs.origin_members import OriginMember
from caper_like.runs.record import Run
from caper_like.runs.sources import Output, SourceRun
from caper_like.wdl.types import Type

_MOST_FILES_NAMED = 10


class TakenOutputs(NamedTuple):
    """From one run."""

    values: dict[str, Any]
    outputs: dict[str, Output]


def take(
    members: Sequence[OriginMember],
    wanted: Mapping[str, WantedOutput],
    before: Mapping[tuple[str, str], SourceRun],
    cache: SourceCache,
    links: Path,
) -> dict[OriginMember, TakenOutputs]:
    """`before` is what the last run of the same command took. Raises Refused."""
    chosen = {member: _values_from(member, wanted, cache) for member in members}
    Refused.raise_any([*_lacking(chosen, wanted), *_damaged(chosen, cache)])
    taken = {}
    for member, values in chosen.items():
        values, outputs = _as_before(values, before.get((member.origin.workflow, member.label)))
        paired = files.beside_their_indexes(files.files_in(values), links)
        taken[member] = TakenOutputs(files.with_files(values, paired), outputs)
    return taken


def run_of(member: OriginMember) -> Run:
    assert member.run, "Only a sample that has succeeded is drawn on."
    return member.run


def _values_from(member: OriginMember, wanted: Mapping[str, WantedOutput], cache: SourceCache) -> dict[str, Any]:
    values = cache.values_of(run_of(member))
    names = (each.output for each in wanted.values() if member.origin in each.origins)
    return {name: values[name] for name in names if name in values}


def _lacking(chosen: Mapping[OriginMember, dict[str, Any]], wanted: Mapping[str, WantedOutput]) -> Iterator[Problem]:
    for output, origins in wanted.values():
        labels = [each.label for each, values in chosen.items() if each.origin in origins and output not in values]
        if labels:
            advice = "Run them again with a WDL that has it, or leave them out with --only."
            yield Problem(f"These have no output {output}: {some_of(labels)}.", advice, FROM)


def _damaged(chosen: Mapping[OriginMember, dict[str, Any]], cache: SourceCache) -> Iterator[Problem]:
    of_files = {member: _those_with_files(values, cache.types_of(run_of(member))) for member, values in chosen.items()}
    in_buckets = _damage_in_buckets(of_files)
    found: list[tuple[OriginMember, str]] = []
    for member, values in of_files.items():
        run = run_of(member)
        damage = files.damage_in(values, run) or files.outdated_in(values, run) or in_buckets.get(member)
        if damage:
            found.append((member, f"An output of {member.label} {damage[1]}: {damage[0]}"))
    for member, message in found[:_MOST_FILES_NAMED]:
        yield Problem(message, f"Make it again with: launcher rerun {run_of(member).handle}", FROM)
    rest = [member.label for member, _ in found[_MOST_FILES_NAMED:]]
    if rest:
        yield Problem(f"So it is with {some_of(rest)}.", "To make them all again, run their sheet again.", FROM)


def _those_with_files(values: Mapping[str, Any], types: Mapping[str, Type]) -> list[Any]:
    """A String may name an intermediate file that is long deleted."""
    return [value for name, value in values.items() if name not in types or types[name].holds_paths]


def _damage_in_buckets(of_files: Mapping[OriginMember, list[Any]]) -> dict[OriginMember, tuple[str, str] | None]:
    urls = {member: list(filter(is_remote, files.files_in(values))) for member, values in of_files.items()}
    if not any(urls.values()):
        return {}
    from caper_like.planning.joint import objects

    return objects.damage_in_each({member: (run_of(member), each) for member, each in urls.items() if each})


def _as_before(values: dict[str, Any], before: SourceRun | None) -> tuple[dict[str, Any], dict[str, Output]]:
    """If a sample's new run has the very same outputs, the earlier files are given, so that nothing is done twice.

    It is all or none of them, or an index would be parted from its data.
    """
    earlier = {name: before.outputs[name] for name in values if before and name in before.outputs}
    is_same = len(earlier) == len(values) and all(files.is_the_same(values[name], earlier[name]) for name in values)
    if not is_same or any(map(files.changed_files, earlier.values())):
        return values, files.described(values)
    old = {name: dict(zip(files.files_in(values[name]), earlier[name].files, strict=True)) for name in values}
    return {name: files.with_files(value, old[name]) for name, value in values.items()}, earlier


def offers_of(
    taken: Mapping[OriginMember, TakenOutputs],
    wanted: Mapping[str, WantedOutput],
    with_names: bool,
    is_a_row: bool,
    cache: SourceCache,
) -> dict[str, ReferenceValues]:
    """Of each reference. Where two workflows have run the same samples, both come in the order of the first."""
    order = {name: place for place, name in enumerate(dict.fromkeys(member.name for member in taken))}
    offers = {}
    for reference, (output, origins) in wanted.items():
        members = distinct([each for each in taken if each.origin in origins], reference)
        members.sort(key=lambda each: order[each.name])
        if not members:
            raise Refused(f"No sample is left to take {reference} from.", "Choose more samples.", FROM)
        declared = (cache.types_of(run_of(each)).get(output) for each in members)
        types = {str(kind): kind for kind in declared if kind}
        values = {each.name: taken[each].values[output] for each in members}
        is_one_run = is_a_row or (len(members) == 1 and members[0].origin.is_one_run)
        offers[reference] = ReferenceValues(list(types.values()), values, is_one_run)
    of_samples = {reference: offer for reference, offer in offers.items() if not offer.is_one_run}
    _insist_on_the_same_samples(of_samples, with_names)
    if with_names:
        names = list(next(iter(of_samples.values())).values if of_samples else order)
        is_one_run = len(names) == 1 and not of_samples and all(each.origin.is_one_run for each in taken)
        offers[LABEL] = ReferenceValues([Type("String")], {name: name for name in names}, is_one_run)
    return offers


def _insist_on_the_same_samples(offers: Mapping[str, ReferenceValues], with_names: bool) -> None:
    """Or wholly other ones, as with tumours and normals. Then @label could mean either."""
    samples = {frozenset(offer.values): reference for reference, offer in offers.items()}
    for one, reference in samples.items():
        for other, its_reference in samples.items():
            if one != other and (with_names or one & other):
                message = (
                    f"{reference} and {its_reference} come from different samples: {some_of(sorted(one ^ other))}."
                )
                raise Refused(message, "Choose the samples that have both with --only.", FROM)


def secrets_in(taken: Mapping[OriginMember, TakenOutputs]) -> tuple[dict[str, str], dict[str, str]]:
    """Those in the values, and the others of these runs, which may stand in their files. Each has its name."""
    found = FoundSecrets()
    others = dict[str, str]()
    for member, each in taken.items():
        found.in_values(each.values)
        known = secret_record.read(run_of(member)).values
        texts = [*texts_in(each.values), str(each.values)] if known else []
        found.values |= {secret: name for secret, name in known.items() if any(secret in text for text in texts)}
        others |= known
    return found.values, others
