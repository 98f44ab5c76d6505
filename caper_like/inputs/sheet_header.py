"""What the columns of a sample sheet are: its inputs, the one that names the samples, and the others."""

import re
from collections.abc import Sequence

from caper_like.base.errors import Place, Problem, Refused, nearest
from caper_like.base.lazy import lazy_pattern
from caper_like.inputs.columns import LABEL, SheetColumn, column_named, column_names
from caper_like.inputs.misspellings import closest_spelling, folded, is_a_labs_word
from caper_like.wdl.interface import Interface

MOST_OTHERS = 1000
_LABEL_COLUMNS = ("entity", "sampleid", "sample", "samplename", "name")
"""The best first."""
_TERRA_ID_COLUMN = lazy_pattern(r"entity:\w+_id", re.IGNORECASE)


class SheetHeader:
    def __init__(self, cells: Sequence[str], interface: Interface, place: Place) -> None:
        self.cells, self._interface, self._place = cells, interface, place
        self._named = {at: name for at, name in enumerate(cells) if name and not name.startswith("#")}
        self.problems: list[Problem] = []
        self.warnings: list[Problem] = []
        self.columns: dict[int, SheetColumn] = {}
        self.others: dict[int, str] = {}
        """Those that are no inputs, and do not name the samples."""
        for at, name in self._named.items():
            self._classify(at, name)
        labels = [at for at, name in self._named.items() if name.lower() == LABEL]
        if len(labels) > 1:
            self.problems.append(Problem("There are two label columns.", "Keep one.", place))
        self.first = next(iter(self._named), 0)
        naming = labels[:1] or self._named_like_a_label()
        self.label = naming[0] if naming else self.first
        self.has_a_naming_column = bool(naming)
        self.has_a_label_column = bool(labels)
        given = {column.bare_name for column in self.columns.values()}
        self._unused = [name for name in column_names(interface) if name not in given]
        self._inputs = [*self._unused, *sorted(given)]
        if self.label in self.others and not labels:
            self._warn_if_like_an_input(self.others[self.label])
        self.others = {at: name for at, name in self.others.items() if at != self.label and at not in labels}

    def as_a_near_miss(self, name: str) -> Problem | None:
        """Of one of the `others`. To carry such a column along would leave its input at the default."""
        workflow = self._interface.name
        bare = re.sub(rf"(?i)^{re.escape(workflow)}\.", "", name)
        meant = closest_spelling(bare, self._inputs) or self._with_another_prefix(bare)
        holder = column_named(bare.rpartition(".")[0], self._interface)
        is_a_member = holder is not None and holder.type.holds(("Struct", "Pair"))
        if not (meant or is_a_member or bare != name):
            return None
        meant = meant or nearest(bare, self._unused)
        if meant in self._unused:
            advice = f"Did you mean {meant}?"
        else:
            advice = f"It is much like {meant}." if meant else "List the inputs with: launcher inputs WDL."
        advice += " If it is only a note, give it another name, or put # before its name to ignore it."
        return Problem(f"The column {name} is not an input of {workflow}.", advice, self._place)

    def _with_another_prefix(self, name: str) -> str | None:
        """Such as `threads` for `align.threads`, or a column that was written for another workflow."""
        last = name.rpartition(".")[2]
        if is_a_labs_word(last):
            return None
        return next((each for each in self._unused if each.rpartition(".")[2].lower() == last.lower()), None)

    def _classify(self, at: int, name: str) -> None:
        column = column_named(name, self._interface)
        if not column:
            self.others[at] = name
            if len(self.others) > MOST_OTHERS:
                message = f"This sheet has more than {MOST_OTHERS:,} columns that are no inputs."
                raise Refused(message, "It needs a row for each sample, and a column for each input.", self._place)
            return
        other = next(filter(column.overlaps, self.columns.values()), None)
        if other:
            message = f"The columns {other.name} and {name} give the same input."
            self.problems.append(Problem(message, "Keep one.", self._place))
        else:
            self.columns[at] = column

    def _named_like_a_label(self) -> list[int]:
        """The best first, which is the first column if that is one of them."""
        ranks = {}
        for at, name in self._named.items():
            column = self.columns.get(at)
            word = "entity" if _TERRA_ID_COLUMN.fullmatch(name) else folded(column.bare_name if column else name)
            is_one_name = not column or (column.type.kind in ("String", "Int") and not column.is_of_items)
            if word in _LABEL_COLUMNS and is_one_name and folded(name) != "entity":
                ranks[at] = -1 if at == self.first else _LABEL_COLUMNS.index(word)
        return sorted(ranks, key=ranks.__getitem__)

    def _warn_if_like_an_input(self, name: str) -> None:
        meant = nearest(name.removeprefix(f"{self._interface.name}."), sorted(self._unused))
        if meant:
            message = f"The column {name} is not an input of {self._interface.name}. It only names the runs."
            self.warnings.append(Problem(message, f"Did you mean {meant}?", self._place))
