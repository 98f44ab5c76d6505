"""The list of runs. The record of a run that has ended is read once, so that ten thousand stay quick to show."""

import functools
import threading
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import LauncherError, Problem
from caper_like.manage.usage import price
from caper_like.runs import batches, hosts, index
from caper_like.runs.finder import left_out
from caper_like.runs.labels import as_a_label
from caper_like.runs.projects import Projects
from caper_like.runs.record import ENDED, Run
from caper_like.settings.catalogue import Settings
from caper_like.web.paging import Page
from caper_like.web.rendering import render
from caper_like.web.searching import distance, folded, is_in, starts_an_id
from caper_like.web.study_list import StudyList, StudySummary

_RUNS_PER_PAGE, _COHORTS_SHOWN, _STUDIES_SHOWN = 50, 5, 6


class ListedRun(NamedTuple):
    run: Run
    status: str
    names: str
    """Its labels, its study and its workflow, folded."""

    def matches(self, word: str) -> bool:
        record = self.run.record
        if is_in(word, self.names) or as_a_label(word) in self.names or starts_an_id(word, record.run, record.id):
            return True
        details = (self.status, record.user, record.version or "", *(each.partition("@")[0] for each in record.images))
        return not word.isdecimal() and is_in(word, folded(" ".join(details)))


class RunList:
    def __init__(self) -> None:
        self._ended: dict[str, ListedRun] = {}
        self._in_order: list[ListedRun] = []
        self._unreadable: list[Problem] = []
        self._lock = threading.Lock()
        self.studies = StudyList()

    def now(self) -> list[ListedRun]:
        """The newest first."""
        with self._lock:
            names = set(index.ids())
            host_state = functools.cache(lambda server: hosts.state_of(Path(server)))
            others = []
            unreadable = list[Problem]()
            opened = (index.open_listed(name, unreadable.append) for name in sorted(names - self._ended.keys()))
            for run in filter(None, opened):
                is_served = run.record.server and run.record.status not in ENDED and not run.moved
                status = run.status_given(host_state(run.record.server)) if is_served else run.status
                others.append(_listed(run, status))
            self._unreadable = unreadable
            newly_ended = {each.run.record.run: each for each in others if each.status in ENDED}
            if newly_ended or not names.issuperset(self._ended):
                self._ended = {name: each for name, each in (self._ended | newly_ended).items() if name in names}
                self._in_order = _newest_first(list(self._ended.values()))
            active = [each for each in others if each.status not in ENDED]
            return _newest_first(active + self._in_order) if active else self._in_order

    def runs(self) -> list[Run]:
        return [each.run for each in self.now()]

    def page(self, query: Mapping[str, str], settings: Settings) -> str:
        words = folded(query.get("q", "")).split()
        found = self.now()
        left = [left_out(problem) for problem in self._unreadable]
        every_study = self.studies.everywhere(Projects([each.run for each in found]), left)
        studies = [each for each in every_study if all(_names_a_study(word, each) for word in words)]
        if words:
            studies.sort(key=lambda each: distance(words, each.name))
            matching = (each for each in found if all(map(each.matches, words)))
            found = sorted(matching, key=lambda each: distance(words, each.run.record.str_label or ""))
        tabs = {
            "active": [each for each in found if each.status not in ENDED],
            "completed": [each for each in found if each.status in ENDED],
            "all": found,
        }
        asked = query.get("tab", "")
        tab = asked if tabs.get(asked) or (asked in tabs and not words) else "all"
        shown = Page(tabs[tab], query, _RUNS_PER_PAGE)
        if self._forget_the_deleted(list(shown.items)):
            return self.page(query, settings)
        return render(
            "runs.html",
            shown=shown,
            left_out=left,
            prices=[price(each.run.record.hours, settings) for each in shown.items],
            tab=tab,
            sizes={name: len(each) for name, each in tabs.items()},
            search=query.get("q", ""),
            studies=studies if "studies" in query else studies[:_STUDIES_SHOWN],
            all_studies=len(studies),
            repeated={name for name, number in Counter(each.name for each in every_study).items() if number > 1},
            cohorts=[] if words else _newest_cohorts(found, every_study),
        )

    def _forget_the_deleted(self, shown: list[ListedRun]) -> bool:
        """A folder that was deleted or moved by hand leaves its link in the index."""
        if not any(each.status in ENDED and not each.run.folder.exists() for each in shown):
            return False
        with self._lock:
            self._ended, self._in_order = {}, []
        return True


def _listed(run: Run, status: str) -> ListedRun:
    record = run.record
    study = f"{record.study} {record.study}:{record.name}" if record.study else ""
    names = " ".join([record.str_label or "", study, record.name, *record.labels.values()])
    return ListedRun(run, status, folded(names))


def _names_a_study(word: str, study: StudySummary) -> bool:
    names = folded(f"{study.name} {study.workflow} {study.full_name}")
    return is_in(word, names) or as_a_label(word) in names


def _newest_first(listed: list[ListedRun]) -> list[ListedRun]:
    return sorted(listed, key=lambda each: each.run.record.submission, reverse=True)


def _newest_cohorts(listed: list[ListedRun], studies: list[StudySummary]) -> list[tuple[str, int, Run]]:
    """Of each batch that belongs to no study: its name, its size and one of its runs."""
    found = []
    of_studies = {name for study in studies for name in study.batches}
    for name in [name for name in batches.names() if name not in of_studies][:_COHORTS_SHOWN]:
        with ignoring(LauncherError, OSError):
            members = batches.runs_of(name)
            first = next(filter(None, map(index.open_listed, members)), None) or _a_rerun_in(name, listed)
            if first:
                found.append((name, len(members), first))
    return found


def _a_rerun_in(batch: str, listed: list[ListedRun]) -> Run | None:
    """For a batch whose first runs have all been deleted."""
    folder = batches.listed_folder(batch)
    if not folder:
        return None
    samples, _ = Projects([each.run for each in listed]).of_batch(folder)
    return samples[0][0] if samples else None
