"""Gathering the outputs of runs in one folder that can be handed on, and adding to it later."""

import os
from pathlib import Path, PurePath
from typing import NamedTuple

from caper_like.base.errors import Refused
from caper_like.base.reporter import Reporter
from caper_like.delivery import joint_runs, manifest, manifest_review, summary_files
from caper_like.delivery.checksums import Checksums
from caper_like.delivery.folder_changes import FolderChanges, in_samples_folders, is_in_any
from caper_like.delivery.manifest import CRATE, EDITED, OUTDATED, TABLE, ManifestEntry
from caper_like.delivery.placing import detach, place, remove
from caper_like.delivery.run_outputs import DeliveryOptions, RunOutputs
from caper_like.delivery.sources import OutputSource, workflow_of
from caper_like.manage.named_samples import NamedSamples
from caper_like.manage.sample_table import SampleRow
from caper_like.runs.projects import Projects
from caper_like.runs.record import Run
from caper_like.settings.catalogue import HIDDEN_FOLDER


class Delivery(NamedTuple):
    places: dict[Run, dict[str, Path]]
    """Where each output went."""
    missing: list[SampleRow]
    """The samples of which the folder has no current result."""
    is_up_to_date: bool
    """False if a run that was gathered has an edited output, or drew on others that have changed since."""


def deliver(
    named: NamedSamples, runs: list[Run], folder: Path, options: DeliveryOptions, reporter: Reporter
) -> Delivery:
    """`runs` are those of the samples that have something to give."""
    _check_folder(folder)
    entries, sums = manifest.read(folder)
    checksums = Checksums(Path(named.runs[0].record.out_dir, HIDDEN_FOLDER, "checksums"), reporter)
    has_a_crate = options.crate or CRATE in sums
    if has_a_crate:
        from caper_like.delivery import crate

        crate.check_library()
        crate.check_file_is_ours(folder, sums)
    of_samples = [entry for entry in entries if not entry.joint]
    has_a_table = named.is_a_cohort or TABLE in sums or any(in_samples_folders(of_samples))

    # All is decided, and may be refused, before anything is changed.
    projects = Projects()
    all_outputs = _outputs_of(runs, has_a_table, options, _still_there(entries, folder), projects, reporter)
    changes = FolderChanges(entries, all_outputs, folder)
    Refused.raise_any([*changes.obstacles(sums, checksums), *summary_files.in_the_way(folder, sums, has_a_table)])
    review = manifest_review.ManifestReview(named, entries, projects)

    leaked = _leaked_inputs(changes, sums)
    sums = {path: each for path, each in sums.items() if path not in leaked and not is_in_any(path, changes.outdated)}
    sums |= _sums_of(changes.targets, checksums, options)
    _apply(changes, leaked, folder, options, reporter)

    earlier = [each for each in entries if each not in changes.replaced]
    new = [entry for outputs in all_outputs for entry in outputs.entries(sums)]
    entries = joint_runs.mark_joint_runs(review.all_entries(earlier, new), named.runs, projects)
    entries, sums = _without_the_discarded(entries, sums, folder)
    summaries = summary_files.contents(folder, entries, runs, has_a_table)
    by_id = {run.record.run: run for run in runs}
    if has_a_crate:
        sums |= crate.write(folder, [each for each in entries if each.name], by_id, checksums)
    sums |= summary_files.write(folder, summaries)
    manifest.write(folder, entries, sums)

    for warning in (*manifest_review.warnings(entries), *joint_runs.warnings(entries, named.runs)):
        reporter.warn(warning)
    places = {outputs.run: outputs.places_in(folder) for outputs in all_outputs}
    is_outdated = any(each.status in (OUTDATED, EDITED) and each.run in by_id for each in entries)
    return Delivery(places, review.missing, is_up_to_date=not is_outdated)


def _check_folder(folder: Path) -> None:
    real = os.path.realpath(folder)
    if workflow_of(real) or f"/{HIDDEN_FOLDER}/runs/" in real:
        raise Refused(f"{folder} is inside a run, where `cleanup` would delete it.", "Give --to a folder outside it.")


def _leaked_inputs(changes: FolderChanges, sums: dict[str, str]) -> set[str]:
    """The first release followed links to a user's inputs, and so may have put those in the folder."""
    left_out = {name + below for name, source in changes.targets.items() for below in source.left_out}
    return {path for path in sums if is_in_any(path, left_out) and ".." not in PurePath(path).parts}


def _apply(
    changes: FolderChanges, leaked: set[str], folder: Path, options: DeliveryOptions, reporter: Reporter
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in changes.in_the_way:
        remove(folder / name, folder)
    for name, source in changes.targets.items():
        if name in changes.to_place:
            place(source, folder / name, options.copy, reporter)
        else:
            detach(source, folder / name, options.copy, reporter)
    for name in (changes.unwanted - changes.in_the_way) | leaked:
        remove(folder / name, folder)


def _outputs_of(
    runs: list[Run],
    by_sample: bool,
    options: DeliveryOptions,
    held: list[ManifestEntry],
    projects: Projects,
    reporter: Reporter,
) -> list[RunOutputs]:
    of_samples: dict[tuple[str, str], list[ManifestEntry]] = {}
    for entry in held:
        of_samples.setdefault((entry.workflow, entry.label), []).append(entry)
    all_outputs = [RunOutputs(run, by_sample, options, of_samples, projects, reporter) for run in runs]
    if all_outputs:
        options.selection.check_patterns(name for outputs in all_outputs for name in outputs.output_names)
    if any(outputs.has_unselected_outputs for outputs in all_outputs):
        reporter.note("The folder already has outputs that --select does not name. They stay, and are kept current.")
    return all_outputs


def _still_there(entries: list[ManifestEntry], folder: Path) -> list[ManifestEntry]:
    return [entry for entry in entries if entry.name and (not entry.path or os.path.exists(folder / entry.path))]


def _without_the_discarded(
    entries: list[ManifestEntry], sums: dict[str, str], folder: Path
) -> tuple[list[ManifestEntry], dict[str, str]]:
    """An outdated result leaves the lists once the user has deleted all its files."""
    with_files = [entry for entry in entries if entry.status == OUTDATED and entry.path]
    discarded = {entry.run for entry in with_files} - {entry.run for entry in _still_there(with_files, folder)}
    paths = {entry.path for entry in with_files if entry.run in discarded}
    sums = {path: checksum for path, checksum in sums.items() if not is_in_any(path, paths)}
    return [entry for entry in entries if entry.run not in discarded], sums


def _sums_of(targets: dict[str, OutputSource], checksums: Checksums, options: DeliveryOptions) -> dict[str, str]:
    files = {name + below: file.path for name, source in targets.items() for below, file in source.files.items()}
    computed = {} if options.no_checksums else checksums.of(files.values())
    sums = {name: computed.get(path) or checksums.remembered(path) for name, path in files.items()}
    return {name: checksum for name, checksum in sums.items() if checksum}
