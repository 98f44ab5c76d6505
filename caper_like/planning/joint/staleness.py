"""Whether a run that drew on others is out of date: whether the same command would now give it other inputs."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from caper_like.base.errors import LauncherError, Problem, as_launcher_error
from caper_like.base.files import exists
from caper_like.base.quantities import some_of
from caper_like.planning.joint import files
from caper_like.planning.samples import matching
from caper_like.runs.metadata import outputs_of
from caper_like.runs.origin_members import OriginMember, OriginMembers
from caper_like.runs.projects import Projects
from caper_like.runs.record import Run
from caper_like.runs.sources import Drawing, Origin, SourceRun, drawing_of
from caper_like.runs.studies import Study

_ITSELF_OUT_OF_DATE = "It drew on results that are out of date"


class Staleness(NamedTuple):
    names: list[str]
    """Those that came after --from."""
    sources: list[SourceRun]
    left_out: list[str]
    reasons: list[str]
    """Why it is out of date, as sentences. Empty if it is not."""
    first: list[str]
    """The runs that it drew on and that are out of date themselves, as a command names them."""

    def as_json(self) -> dict[str, object]:
        return {
            "names": self.names,
            "runs": [{"sample": each.sample, "label": each.label, "run": each.run} for each in self.sources],
            "left_out": self.left_out,
            "out_of_date": self.reasons,
        }


class StalenessCheck:
    """Good for one command, or one page."""

    def __init__(self, projects: Projects | None = None) -> None:
        self.members = OriginMembers(projects or Projects())
        self._found: dict[Run, Staleness | None] = {}

    def of(self, run: Run) -> Staleness | None:
        """None for a run without --from. One of which it cannot be told counts as out of date."""
        if run.record.drawn_from and run not in self._found:
            self._found[run] = None  # two runs may have come to draw on each other
            try:
                self._found[run] = self._staleness_of(drawing_of(run))
            except (LauncherError, OSError) as error:
                reason = f"What it drew on cannot be checked. {as_launcher_error(error).problems[0]}"
                self._found[run] = Staleness(run.record.drawn_from, [], [], [reason], [])
        return self._found.get(run)

    def reasons(self, run: Run | None) -> list[str]:
        staleness = self.of(run) if run else None
        return staleness.reasons if staleness else []

    def warning(self, runs: Sequence[Run]) -> Problem | None:
        """One for all of these that are out of date."""
        checked = {run: self.of(run) for run in runs}
        stale = {run: staleness for run, staleness in checked.items() if staleness and staleness.reasons}
        if not stale:
            return None
        run, staleness = next(iter(stale.items()))
        if len(runs) > 1:
            message = f"Out of date: {some_of([each.record.str_label or each.record.run for each in stale])}."
            advice = f"See why with `launcher status {run.handle}`. To update it: launcher rerun {run.handle}"
        else:
            label = f" ({run.record.str_label})" if run.record.str_label else ""
            message = f"Run {run.record.run}{label} is out of date. {' '.join(staleness.reasons)}"
            advice = f"To bring it up to date, repeat the command that ran it, or: launcher rerun {run.handle}"
        first = list(dict.fromkeys(label for each in stale.values() for label in each.first))
        return Problem(message, f"First bring {some_of(first)} up to date, and then this." if first else advice)

    def drawing_on(self, study: Study) -> list[Run]:
        """Of each workflow and label in its project, the newest run that drew on the study. The newest come first."""
        own = {run.record.run for run in study.every_run}
        newest: dict[tuple[str, str | None], Run] = {}
        for run in self.members.projects.runs_under(study.out_dir):
            key = run.record.name, run.record.str_label
            staleness = self.of(run) if key not in newest and run.record.run not in own else None
            if staleness and any(source.run in own for source in staleness.sources):
                newest[key] = run
        return list(newest.values())

    def _staleness_of(self, drawing: Drawing | None) -> Staleness:
        if not drawing:
            raise LauncherError("Its record of that is gone.")
        changes: dict[str, list[str]] = {}
        first: list[str] = []
        for number, origin in enumerate(drawing.origins):
            taken = {source.label: source for source in drawing.sources if source.origin == number}
            members = self._members_now(origin, drawing)
            for words, name in self._changes(origin, members, taken, drawing):
                changes.setdefault(words, []).append(name)
            for member in members:
                if member.run and member.label in taken and self.reasons(member.run):
                    changes.setdefault(_ITSELF_OUT_OF_DATE, []).append(member.name)
                    first.append(member.label)
        reasons = [f"{words}: {some_of(names)}." for words, names in changes.items()]
        return Staleness(drawing.names, drawing.sources, drawing.left_out, reasons, first)

    def _members_now(self, origin: Origin, drawing: Drawing) -> list[OriginMember]:
        if origin.is_one_run:
            return self.members.of(origin)
        if drawing.row:
            return self.members.called(drawing.row, origin)
        members = self.members.of(origin)
        names = matching(drawing.only, {member.name: member.label for member in members}, [])
        return [member for member in members if member.name in names]

    def _changes(
        self, origin: Origin, members: list[OriginMember], taken: dict[str, SourceRun], drawing: Drawing
    ) -> Iterator[tuple[str, str]]:
        """Each with the name of its sample. Deleting a sample's runs changes no result."""
        study = self.members.study_of(origin) if origin.kind == "study" else None
        for member in members:
            if member.label in taken and not member.run:
                is_replaced = study and taken[member.label].run in study.replaced_runs
                words = "Changed in the sheet, and not run since" if is_replaced else ""
            elif member.label in taken:
                words = _change_in(member, taken[member.label])
            elif member.status == "Succeeded":
                words = "Succeeded since" if member.name in drawing.left_out else f"New in {origin.name}"
            else:
                words = "" if drawing.partial else f"New in {origin.name}, and not finished"
            if words:
                yield words, member.name
        labels = [member.label for member in members if member.label in taken]
        if study:
            yield from ((f"No longer in {origin.name}", taken[label].sample) for label in sorted(taken.keys() - labels))
            still_there = set(labels)
            if labels != [label for label in taken if label in still_there]:
                yield "The samples are in another order", origin.name


def _change_in(member: OriginMember, source: SourceRun) -> str:
    if not member.run:
        return ""
    if member.run.record.run == source.run:
        changed = (file for output in source.outputs.values() for file in files.changed_files(output))
        return "Files were changed" if any(map(exists, changed)) else ""
    if member.status != "Succeeded":
        return f"With a newer run, which is {member.status}"
    values = short_names(outputs_of(member.run))
    is_the_same = all(name in values and files.is_the_same(values[name], then) for name, then in source.outputs.items())
    return "" if is_the_same else "With newer results"


def short_names(outputs: dict[str, Any]) -> dict[str, Any]:
    """Without the workflow's name before them."""
    return {key.partition(".")[2]: value for key, value in outputs.items()}
