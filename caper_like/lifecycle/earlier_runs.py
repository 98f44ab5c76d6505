"""What a project's earlier runs say about a failure: whether the task can be passed, and whether the sample is known to fail."""

import functools
from typing import Any

from caper_like.diagnose.subject import Subject
from caper_like.runs import submitted
from caper_like.runs.projects import Projects
from caper_like.runs.record import ENDED, NOT_STARTED, Run
from caper_like.runs.studies import studies_in
from caper_like.settings.catalogue import Settings


class EarlierRuns:
    """The project is read when it is first asked, and each question is answered once."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._projects = Projects()
        self._passed: dict[str, bool] = {}
        self._failed_before: dict[str, bool] = {}

    def have_passed(self, call: str, run: Run) -> bool:
        """Whether a sample of this run's study has, with the same WDL and shared inputs."""
        if call not in self._passed:
            self._passed[call] = any(self._has_passed(other, call) for other in self._made_like(run))
        return self._passed[call]

    def has_failed_before(self, run: Run) -> bool:
        """With the same inputs, WDL and overrides. That it fails again says nothing about other samples."""
        name = run.record.run
        if name not in self._failed_before:
            failures = self._failures.get(run.record.inputs_digest, [])
            earlier = (other for other in failures if other.record.submission < run.record.submission)
            self._failed_before[name] = any(_wdl_and_overrides(other) == _wdl_and_overrides(run) for other in earlier)
        return self._failed_before[name]

    @functools.cached_property
    def _failures(self) -> dict[str | None, list[Run]]:
        found: dict[str | None, list[Run]] = {}
        for run in self._projects.runs_under(self._settings.local_out_dir):
            if run.record.status == "Failed":
                found.setdefault(run.record.inputs_digest, []).append(run)
        return found

    def _made_like(self, run: Run) -> list[Run]:
        record = run.record
        studies = studies_in(record.out_dir, self._projects, f"{record.study}:{record.name}") if record.study else []
        samples = [sample for study in studies for sample in study.samples]
        own = {key for sample in samples for key in sample.row.own_inputs}

        def wdl_and_shared_inputs(each: Run) -> tuple[list[str], dict[str, Any]]:
            inputs = submitted.chosen_inputs_of(each)
            return _wdl_of(each), {key: value for key, value in inputs.items() if key not in own}

        wanted = wdl_and_shared_inputs(run)
        ended = (other for sample in samples for other in sample.runs if other.record.status in ENDED)
        return [
            other for other in ended if other.record.status != NOT_STARTED and wdl_and_shared_inputs(other) == wanted
        ]

    def _has_passed(self, run: Run, call: str) -> bool:
        if run.record.status == "Succeeded":
            return True
        tasks = Subject.of_run(run, self._settings).tasks
        return {shard.last.execution_status for shard in tasks if shard.name == call} == {"Done"}


def _wdl_of(run: Run) -> list[str]:
    return sorted(submitted.wdl_texts_of(run))


def _wdl_and_overrides(run: Run) -> tuple[list[str], list[tuple[str, str, str]]]:
    return _wdl_of(run), [(each.pattern, each.key, each.text) for each in submitted.settings_of(run).override]
