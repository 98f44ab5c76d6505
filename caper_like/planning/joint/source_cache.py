"""What is known of the runs that --from names. Each thing is read once, however many rows ask for it."""

import functools
from typing import Any

from msgspec import Struct

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import LauncherError
from caper_like.base.records import read_json_if_whole
from caper_like.diagnose.outliers import find_outliers
from caper_like.inputs.references import type_of
from caper_like.planning.joint.staleness import StalenessCheck, short_names
from caper_like.runs.metadata import outputs_of
from caper_like.runs.origin_members import OriginMember
from caper_like.runs.record import Run
from caper_like.runs.sources import Origin, SourceRun, drawing_of
from caper_like.wdl.types import Type


class _OutputTypes(Struct):
    outputs: dict[str, Type] = {}


class _KeptWorkflow(Struct):
    """Only its outputs, since it is read for every sample."""

    interface: _OutputTypes | None = None


class SourceCache:
    def __init__(self) -> None:
        self.staleness = StalenessCheck()
        self.members = self.staleness.members
        self.values_of = functools.cache(self._values_of)
        self.types_of = functools.cache(self._types_of)
        self.outputs_in = functools.cache(self._outputs_in)
        self._unlike = functools.cache(find_outliers)
        self._newest_joint_runs = functools.cache(self._joint_runs_in)

    def _values_of(self, run: Run) -> dict[str, Any]:
        return short_names(outputs_of(run))

    def _types_of(self, run: Run) -> dict[str, Type]:
        """Also of a run that has not succeeded, as far as its WDL declares them."""
        kept = read_json_if_whole(run.submitted / "workflow.json", _KeptWorkflow)
        declared = short_names(kept.interface.outputs) if kept and kept.interface else {}
        return declared or {name: type_of(value) for name, value in self.values_of(run).items()}

    def _outputs_in(self, origin: Origin) -> set[str]:
        return {name for member in self.members.of(origin) if member.run for name in self.types_of(member.run)}

    def how_unlike_the_rest(self, member: OriginMember) -> str | None:
        name = member.run.record.study if member.run else None
        study = self.members.study_of(member.origin, name) if name else None
        return self._unlike(study).get(member.label) if study else None

    def taken_before(self, out_dir: str, workflow: str, label: str | None) -> dict[tuple[str, str], SourceRun]:
        """What the last run of this workflow and label drew on, by each source's workflow and label."""
        run = self._newest_joint_runs(out_dir).get((workflow, label))
        with ignoring(LauncherError):  # a damaged record must not keep its run from being replaced
            drawing = drawing_of(run) if run else None
            if drawing:
                return {(drawing.origins[each.origin].workflow, each.label): each for each in drawing.sources}
        return {}

    def _joint_runs_in(self, out_dir: str) -> dict[tuple[str, str | None], Run]:
        runs = reversed(self.members.projects.runs_under(out_dir))
        return {(run.record.name, run.record.str_label): run for run in runs if run.record.drawn_from}


@functools.lru_cache(maxsize=1)
def source_cache_at(moment: str) -> SourceCache:
    """The requests of one command are asked at one moment, and all see the same runs."""
    return SourceCache()
