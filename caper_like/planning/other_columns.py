"""The columns of a sample sheet that are no inputs: overrides for a sample, and notes that are carried along."""

import os
from collections.abc import Iterator

from msgspec.structs import replace

from caper_like.base.errors import Place, Problem
from caper_like.base.quantities import some_of
from caper_like.base.secret_names import HIDDEN, names_a_secret
from caper_like.base.urls import redact
from caper_like.diagnose.secrets import Secrets
from caper_like.inputs.misspellings import closest_spelling
from caper_like.inputs.sample_sheet import SampleSheet, SheetSample, means_nothing
from caper_like.jobs.overrides import calls_matching
from caper_like.settings import overrides
from caper_like.settings.overrides import IMAGE_FILES, Override
from caper_like.wdl.interface import Interface

_NOTES_NAMED = 12


class OtherColumns:
    def __init__(self, sheet: SampleSheet, interface: Interface, folder: str) -> None:
        """Relative paths start in `folder`."""
        self._header, self._place, self._workflow, self._folder = sheet.header, sheet.place, interface.name, folder
        self._calls = [call for call in interface.calls if not call.is_workflow]
        self._overrides: dict[int, tuple[str, str]] = {}
        self._notes: dict[int, str] = {}
        self.problems: list[Problem] = []
        for at, name in self._header.others.items():
            self._classify(at, name)
        if self._notes and not (sheet.columns or self._overrides or self._header.has_a_naming_column):
            message = f"None of these columns is an input of {interface.name}: {some_of(list(self._notes.values()))}."
            advice = "The sheet needs a header with the inputs' names. List them with: launcher inputs WDL"
            self.problems.append(Problem(message, advice, self._place))

    @property
    def mention(self) -> str:
        if not self._notes:
            return ""
        names = some_of(list(self._notes.values()), _NOTES_NAMED)
        return f"Columns that are no inputs of {self._workflow}, and only go into the manifest: {names}."

    def notes_of(self, sample: SheetSample, secrets: Secrets) -> dict[str, str]:
        """They are stored where colleagues can read them. Lanes that differ give a list."""
        notes = {}
        for at, title in self._notes.items():
            text = "; ".join(dict.fromkeys(cell.text for cell in sample.others[at]))
            notes[title] = HIDDEN if text and names_a_secret(self._header.others[at]) else secrets.hide(text)
        return notes

    def overrides_of(self, sample: SheetSample, problems: list[Problem]) -> Iterator[Override]:
        for at, (pattern, key) in self._overrides.items():
            name = self._header.others[at]
            cells = [cell for cell in sample.others[at] if not means_nothing(cell.text)]
            if not cells:
                continue
            text = cells[0].text
            place = Place(self._place.source, cells[0].line)
            other = next((cell for cell in cells if cell.text != text), None)
            if other:
                message = f"The column {name} differs from row {place.line} of the same sample."
                problems.append(Problem(message, "Make the rows agree.", Place(place.source, other.line)))
            if key == "image" and "://" not in text and (text.startswith(".") or text.endswith(IMAGE_FILES)):
                text = os.path.join(self._folder, os.path.expanduser(text))
            try:
                yield replace(overrides.checked(pattern, key, text), place=place)
            except ValueError as expected:
                problems.append(Problem(f"{name} cannot be {redact(text)!r}.", f"Expected {expected}.", place))

    def _classify(self, at: int, name: str) -> None:
        pattern, _, word = name.rpartition(".")
        pattern = self._as_the_wdl_spells(pattern)
        key = overrides.key_named(word)
        names_tasks = bool(overrides.PATTERN.fullmatch(pattern) and calls_matching(pattern, self._calls))
        if key and names_tasks:
            if (pattern, key) in self._overrides.values():
                self.problems.append(Problem(f"Two columns set the {key} of {pattern}.", "Keep one.", self._place))
            self._overrides[at] = pattern, key
            return
        problem = self._header.as_a_near_miss(name) or self._as_a_misspelt_override(name, names_tasks)
        if problem:
            self.problems.append(problem)
        else:
            self._notes[at] = f"{name} (column {at + 1})" if name in self._notes.values() else name

    def _as_the_wdl_spells(self, pattern: str) -> str:
        """In a column's name, letter case does not matter."""
        names = {part for call in self._calls for part in f"{call.key}.{call.name}.{call.task}".split(".")}
        by_case = {name.lower(): name for name in sorted(names)}
        return ".".join(part if part in names else by_case.get(part.lower(), part) for part in pattern.split("."))

    def _as_a_misspelt_override(self, name: str, names_tasks: bool) -> Problem | None:
        """`collection.time` is a note, unless a task has nearly that name."""
        pattern, _, word = name.rpartition(".")
        key = overrides.key_named(word)
        keep = "If it is only a note, give it a name without a dot."
        if names_tasks:
            message = f"The column {name} is neither an input nor an override of the task {pattern}."
            return Problem(message, f"{overrides.key_advice(word)} {keep}", self._place)
        tasks = [each for call in self._calls for each in (call.name.rpartition(".")[2], call.task)]
        meant = closest_spelling(pattern.rpartition(".")[2], tasks) if key and pattern else None
        if meant or (key and pattern and (key not in ("time", "image") or "*" in pattern)):
            advice = f"Did you mean {meant}.{word}?" if meant else f"The tasks are {some_of(sorted(set(tasks)), 30)}."
            return Problem(f"The column {name} matches no task.", f"{advice} {keep}", self._place)
        return None
