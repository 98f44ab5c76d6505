"""Finding the runs that a command names: ours, and those of a Cromwell or Caper server that is not ours."""

import functools
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

from caper_like.base.errors import Problem, Refused, Unavailable
from caper_like.base.reporter import Reporter
from caper_like.manage.listing import RunEntry, entries_of
from caper_like.runs import index
from caper_like.runs.finder import Finder, Purpose, left_out
from caper_like.runs.labels import is_pattern
from caper_like.runs.record import Run
from caper_like.server import discovery
from caper_like.settings.catalogue import Settings

if TYPE_CHECKING:
    from caper_like.diagnose.subject import Subject
    from caper_like.server.cromwell_client import Client


class RunLookup:
    """Resolves RUN arguments. A foreign server is asked only about what our own records lack."""

    def __init__(self, settings: Settings, reporter: Reporter, purpose: Purpose = Purpose.SHOW) -> None:
        self._settings, self._reporter = settings, reporter
        self.finder = Finder(lambda: settings, purpose, reporter)

    @functools.cached_property
    def server(self) -> "Client | None":
        try:
            return discovery.foreign(self._settings)
        except Unavailable as error:
            places = map(self._settings.place_of, ("hostname", "port"))
            if any(place and place.line is None for place in places):
                raise
            if "hostname" in self._settings.given:  # a port alone is usually only where a server would listen
                self._reporter.warn(Problem(f"{error} Its workflows are left out."))
            return None

    def entries(self, names: Sequence[str], with_subworkflows: bool) -> list[RunEntry]:
        if names:
            runs, foreign = self._named(names, self.finder.in_any_project, every_run=True)
        else:
            runs = index.all_runs(self._leave_out)
            foreign = self._foreign_entries(with_subworkflows)
        entries = entries_of(runs)
        if with_subworkflows:
            from caper_like.manage.subworkflows import subworkflows_of

            entries += [entry for run in runs for entry in subworkflows_of(run, self._settings)]
        known = {entry.id for entry in entries} if foreign else set()
        entries += [entry for entry in foreign if entry.id not in known]
        return sorted(entries, key=lambda entry: entry.submission or "~", reverse=True)

    def select(self, names: Sequence[str], every_run: bool = False) -> tuple[list[Run], list[RunEntry]]:
        return self._named(names, lambda name: self.finder.select([name], every_run), every_run)

    def _named(
        self, names: Sequence[str], find: Callable[[str], list[Run]], every_run: bool
    ) -> tuple[list[Run], list[RunEntry]]:
        runs: dict[Path, Run] = {}
        foreign: dict[str | None, RunEntry] = {}
        for name in names:
            try:
                runs |= {run.folder: run for run in find(name)}
            except Refused:
                found = self.foreign_entries_named(name, every_run)
                if not found:
                    raise
                foreign |= {entry.id: entry for entry in found}
        return index.newest_first(runs.values()), list(foreign.values())

    def foreign_entries_named(self, name: str, every_run: bool) -> list[RunEntry]:
        is_a_workflow_id = len(name) == 36 and name.count("-") == 4 and not set(name) & set("*?")
        if self.server and is_a_workflow_id:
            # For its first seconds a workflow is in no listing, but can be aborted.
            listed = [entry for entry in self._foreign_entries(True) if entry.id == name]
            return listed or [RunEntry(None, name, "Submitted", None, None, None, None, None, None, None, {})]
        entries = self._foreign_entries(False)
        if name == "last":
            return entries[:1]
        labelled = [entry for entry in entries if fnmatchcase(entry.str_label or "", name)]
        if not labelled:
            return [
                entry for entry in entries if self.finder.accepts_prefix(name) and (entry.id or "").startswith(name)
            ]
        if every_run or is_pattern(name):
            return labelled
        return [max(labelled, key=lambda entry: entry.submission or "~")]

    def subjects(self, name: str, every_run: bool = False) -> list["Subject"]:
        import msgspec

        from caper_like.diagnose.subject import Subject, subjects
        from caper_like.runs import document

        try:
            return subjects(name, self._settings, self.finder, every_run)
        except Refused as refusal:
            found = [] if refusal.problems[0].place else self.foreign_entries_named(name, every_run)
            if not found or not self.server:
                raise
        documents = {entry.id or "": msgspec.json.encode(self.server.metadata(entry.id or "")) for entry in found}
        return [
            Subject(document.parse(data, source), None, source, self._settings) for source, data in documents.items()
        ]

    def _leave_out(self, problem: Problem) -> None:
        self._reporter.warn(left_out(problem))

    def _foreign_entries(self, with_subworkflows: bool) -> list[RunEntry]:
        return [_foreign_entry(row) for row in self.server.workflows(with_subworkflows)] if self.server else []


def _foreign_entry(row: dict[str, Any]) -> RunEntry:
    labels = row.get("labels", {})
    return RunEntry(
        run=None,
        id=row["id"],
        status=row.get("status", "Submitted"),
        name=row.get("name"),
        str_label=labels.get("caper-str-label"),
        user=labels.get("caper-user"),
        backend=labels.get("caper-backend"),
        submission=row.get("submission"),
        start=row.get("start"),
        end=row.get("end"),
        labels=labels,
        parent=row.get("parentWorkflowId"),
    )
