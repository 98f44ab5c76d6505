"""From a sample sheet to each sample's own inputs, with all their mistakes."""

import os
import re
from typing import NamedTuple

from caper_like.base.errors import Place, Problem, Refused
from caper_like.base.reporter import Reporter
from caper_like.base.urls import is_remote, redact
from caper_like.localize.cache import Cache
from caper_like.localize.reading import read_bytes
from caper_like.planning.request import Request
from caper_like.wdl.inputs import Inputs
from caper_like.wdl.interface import Interface
from caper_like.wdl.sample_sheet import SampleSheet
from caper_like.wdl.streams import folder_beside
from caper_like.wdl.values import LARGEST, MOST_PROBLEMS


class SampleInputs(NamedTuple):
    label: str
    place: Place
    own: Inputs


class Samples:
    def __init__(self, request: Request, interface: Interface, cache: Cache, reporter: Reporter) -> None:
        location, self._prefix, self._reporter = request.samples or "", request.str_label, reporter
        if request.metadata_output:
            advice = "Leave it out. The result of each run names its metadata.json."
            raise Refused("-m names one file, and each sample has its own metadata.", advice)
        self._name, self._folder = redact(location), os.getcwd() if is_remote(location) else folder_beside(location)
        self._sheet = SampleSheet(read_bytes(location, cache, LARGEST), self._name, interface, self._folder)
        self.keys = {f"{interface.name}.{each.input}": bool(each.members) for each in self._sheet.columns.values()}
        """Those that the sheet has columns for, each with whether these are for its members."""
        for warning in self._sheet.warnings:
            reporter.warn(warning)

    def beside(self, shared: Inputs, problems: list[Problem]) -> list[SampleInputs]:
        problems += self._sheet.problems
        found: dict[str, SampleInputs] = {}
        altered = None
        for label, line, document in self._sheet.samples:
            place = Place(self._name, line)
            label = as_a_label(typed := "-".join(filter(None, (self._prefix, label))))
            altered = altered or altered_label(typed, place)
            sample = SampleInputs(label, place, shared.of_sample(document, self._folder, place))
            if (other := found.setdefault(label, sample)) is not sample:
                message = f"This row's run would have the label {label}, as would that of row {other.place.line}."
                problems.append(Problem(message, "Rename one. In a label, each of : ? * becomes _", place))
            problems += sample.own.problems
            if len(problems) >= MOST_PROBLEMS:
                break
        if altered:
            self._reporter.warn(altered)
        return list(found.values())


def as_a_label(text: str) -> str:
    """Caper's clients take these three characters for syntax."""
    return re.sub(r"[:?*]", "_", text)


def altered_label(typed: str, place: Place) -> Problem | None:
    if (label := as_a_label(typed)) == typed:
        return None
    advice = "In a label, each of : ? * becomes _, because commands read them as patterns."
    return Problem(f"The label {typed} is stored as {label}.", advice, place)
