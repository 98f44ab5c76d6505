"""What one run puts in a gathered folder."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from caper_like.base.errors import Problem
from caper_like.base.quantities import count
from caper_like.base.reporter import Reporter
from caper_like.base.secret_names import HIDDEN
from caper_like.delivery.gathered_run import project_of
from caper_like.delivery.joint_runs import is_joint
from caper_like.delivery.layout import places_for
from caper_like.delivery.manifest import COMPLETE, EDITED, OWN_NAMES, PARTIAL, ManifestEntry
from caper_like.delivery.sources import OutputSource, SourceFinder
from caper_like.diagnose.secrets import Secrets
from caper_like.diagnose.subject import Subject
from caper_like.manage.outputs import Leaf, finished_so_far, leaves, local_files
from caper_like.manage.selection import OutputSelection
from caper_like.planning.joint.files import CHANGED, damage_among
from caper_like.runs import submitted
from caper_like.runs.metadata import outputs_of
from caper_like.runs.projects import Projects
from caper_like.runs.record import ENDED, Run

_OWN_NAME = "|".join(map(re.escape, OWN_NAMES))
_NO_FOLDERS_NAME = re.compile(rf"[/\\\0]|^\.|^(?=({_OWN_NAME})$)")


class DeliveryOptions(NamedTuple):
    selection: OutputSelection = OutputSelection()
    flat: bool = False
    copy: bool = False
    crate: bool = False
    no_checksums: bool = False


def folder_of(sample: str) -> str:
    return _NO_FOLDERS_NAME.sub("_", sample)


class RunOutputs:
    def __init__(
        self,
        run: Run,
        by_sample: bool,
        options: DeliveryOptions,
        held: Mapping[tuple[str, str], Sequence[ManifestEntry]],
        projects: Projects,
        reporter: Reporter,
    ) -> None:
        """`held` is what the folder has, by workflow and label. That is taken again, so that no sample mixes two runs."""
        self.run = run
        self.sample = run.record.str_label or run.record.run
        self.is_partial = run.status != "Succeeded"
        top = folder_of(self.sample) if by_sample or is_joint(run) else ""
        self.home = PurePath(top, PARTIAL if self.is_partial else "")
        every = self._all_leaves(reporter)
        self.output_names = {leaf.output for leaf in every}

        of_the_sample = held.get((run.record.name, self.sample), ())
        earlier = [entry for entry in of_the_sample if (entry.status == PARTIAL) == self.is_partial]
        selected = set(filter(options.selection.includes, self.output_names))
        unselected = ({entry.full_output for entry in earlier} & self.output_names) - selected
        self.has_unselected_outputs = bool(unselected)
        self._leaves = [leaf for leaf in every if leaf.output in selected or leaf.output in unselected]

        self._paths = local_files(self._leaves, run, reporter)
        self._gone: list[Leaf] = []
        self._edited: set[Leaf] = set()
        self._sources = dict(self._find_sources(SourceFinder(run, projects), reporter))
        lost = unselected & {leaf.output for leaf in self._gone}
        self.kept = {entry for entry in earlier if entry.run == run.record.run and entry.full_output in lost}
        """Entries that stay as they are, because the folder has the only copy that is left."""
        self._leave_out({entry.full_output for entry in self.kept})

        self._secrets = Secrets.of_runs([run])
        shown = {leaf: self._secrets.hide_in_a_name(self._paths[leaf]) for leaf in self._sources}
        places = places_for(self._sources, shown, options.flat)
        self.names = {leaf: self.home / name for leaf, name in places.items()}

    @property
    def gone(self) -> list[Problem]:
        advice = "Run the workflow again to make it."
        return [Problem(f"{leaf} is gone: {self._paths[leaf]}", advice) for leaf in self._gone]

    def places_in(self, folder: Path) -> dict[str, Path]:
        return {str(leaf): folder / name for leaf, name in self.names.items()}

    def _all_leaves(self, reporter: Reporter) -> list[Leaf]:
        if not self.is_partial:
            return list(leaves(outputs_of(self.run)))
        finished = finished_so_far(Subject.of_run(self.run, submitted.settings_of(self.run)))
        if not finished:
            reporter.warn(Problem(f"No task of {self.sample} finished, so it has nothing to give."))
        return finished

    def _leave_out(self, outputs: set[str]) -> None:
        self._leaves = [leaf for leaf in self._leaves if leaf.output not in outputs]
        self._gone = [leaf for leaf in self._gone if leaf.output not in outputs]
        self._sources = {leaf: source for leaf, source in self._sources.items() if leaf.output not in outputs}

    def _find_sources(self, sources: SourceFinder, reporter: Reporter) -> Iterator[tuple[Leaf, OutputSource]]:
        for leaf, path in self._paths.items():
            source = sources.of(path, is_downloaded=leaf.is_in_bucket)
            if source:
                self._note_if_edited(leaf, reporter)
                yield leaf, source
            elif os.path.exists(path):
                message = f"{leaf} of {self.sample} is left out: {path} is a pipe or a device, and holds no data."
                reporter.warn(Problem(message, "Have the task write an ordinary file, and run it again."))
            else:
                self._gone.append(leaf)
            if source and source.left_out:
                links = count(len(source.left_out), "link")
                first = source.left_out[0][1:]
                message = f"{leaf} is gathered without {links} to files that no task made, such as {first}."
                reporter.warn(Problem(message, "To hand those files on, have the task copy them into the folder."))

    def _note_if_edited(self, leaf: Leaf, reporter: Reporter) -> None:
        """The user may have meant that, so the file is gathered, but not as complete."""
        has_ended = self.run.status in ENDED
        if has_ended and damage_among([leaf.value], self.run):
            message = f"{leaf} of {self.sample} {CHANGED}, so it may not be what the run gave."
            reporter.warn(Problem(message, f"To make it again: launcher rerun {self.run.handle}"))
            if not self.run.moved:  # copying a project may give all its files new times
                self._edited.add(leaf)

    def files(self) -> Iterator[tuple[Leaf, str, OutputSource]]:
        """Each place once."""
        by_place = {target: leaf for leaf, target in self.names.items()}
        for target, leaf in by_place.items():
            yield leaf, str(target), self._sources[leaf]

    def entries(self, sums: dict[str, str]) -> Iterator[ManifestEntry]:
        record = self.run.record
        hide = self._secrets.hide_known
        of_the_run = ManifestEntry(
            self.sample,
            "",
            run=record.run,
            status=PARTIAL if self.is_partial else COMPLETE,
            workflow=record.name,
            project=project_of(self.run),
            submitted=record.submission,
            name_in_sheet=self.sample,
        )
        if not self._leaves and not self.is_partial:
            yield of_the_run
        for leaf in self._leaves:
            entry = of_the_run._replace(name=hide(leaf.short_name))
            if isinstance(leaf.value, str) and leaf in self._paths:
                yield self._with_its_file(entry, leaf, sums)
            else:
                yield entry._replace(value=HIDDEN if leaf.is_secret else hide(_text_of(leaf)))

    def _with_its_file(self, entry: ManifestEntry, leaf: Leaf, sums: dict[str, str]) -> ManifestEntry:
        if leaf not in self._sources:
            return entry
        if leaf in self._edited and not self.is_partial:
            entry = entry._replace(status=EDITED)
        path = str(self.names[leaf])
        return entry._replace(path=path, size=str(self._sources[leaf].size), sha256=sums.get(path, ""))


def _text_of(leaf: Leaf) -> str:
    if leaf.value is None:
        return ""
    return leaf.value if isinstance(leaf.value, str) else leaf.text
