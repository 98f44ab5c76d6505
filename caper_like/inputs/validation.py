"""Checking a workflow's inputs in one pass."""

import os
import re
import stat
from collections.abc import Sequence
from typing import Any

from caper_like.base.errors import Place, Problem, Refused, nearest
from caper_like.base.lazy import lazy_pattern
from caper_like.base.streams import SAVE_IT_FIRST, why_not_a_file
from caper_like.base.urls import is_remote, redact
from caper_like.inputs.coerce import InputRules, coerce
from caper_like.inputs.values import MOST_PROBLEMS, InputDocument, KeyPath, Untyped, with_guessed_types
from caper_like.wdl.interface import Interface
from caper_like.wdl.types import Type

_MOST_SUGGESTIONS = 100  # each costs a comparison with every input
_SCHEME = lazy_pattern(r"[a-z][a-z0-9+]+://", re.IGNORECASE)


class Inputs:
    """Clean values under full keys, and every mistake found on the way."""

    def __init__(self, interface: Interface, rules: InputRules) -> None:
        self.rules = rules
        self.values: dict[str, Any] = {}
        self.unknown: dict[str, Any] = {}
        self.problems: list[Problem] = []
        self.urls: dict[str, Place] = {}
        """Remote files, each with the place that names it."""
        self.places: dict[str, Place] = {}
        """Where each value was given."""
        self._interface = interface
        self._already_reported: set[str] = set()
        self.left_to_the_sheet: dict[str, bool] = {}
        """The keys for which a sample sheet has a column, each with whether that is only for a member."""

    def add(self, document: InputDocument, folders: Sequence[str]) -> None:
        """Take a document's values over any earlier ones. A relative path is sought in each of `folders` in turn."""
        self._take(document, list(dict.fromkeys(folders)))

    def replace(self, key: str, value: Any, place: Place, folder: str) -> list[Problem]:
        """Check and take a value that was worked out from what stands at `place`. Returns its mistakes."""
        document = InputDocument(place.source, {key: value}, {(key,): place.line or 0}, {}, [])
        known, self.problems = self.problems, []
        self._take(document, [folder])
        found, self.problems = self.problems, known
        return found

    def of_sample(self, sample: InputDocument, folder: str, place: Place) -> "Inputs":
        """A row's own values. A struct that it gives a part of takes the other members from these."""
        own = Inputs(self._interface, self.rules)
        prefix = f"{self._interface.name}."
        for key, is_partial in self.left_to_the_sheet.items():
            name = key.removeprefix(prefix)
            declared = self._interface.inputs[key]
            shared = self.values.get(key)
            if is_partial and isinstance(shared, dict):
                sample.values[name] = _overlaid(shared, sample.values.get(name, {}))
                sample.lines.setdefault((name,), place.line or 0)
            elif name not in sample.values and key not in self.values and declared.required:
                advice = "Fill it in, or give a value for all samples with -i."
                own.problems.append(Problem(f"The column {name} is empty, and the input is required.", advice, place))
        own._take(sample, [folder])
        return own

    def _take(self, document: InputDocument, folders: list[str]) -> None:
        self.problems += document.problems
        written_as: dict[str, str] = {}
        for written, value in document.values.items():
            place = document.place((written,))
            override = self._override(written, place)
            if override:
                self.values[override] = with_guessed_types(value)
                self.places[override] = place
                continue
            key = self._key(written, place)
            if not key:
                self.unknown[written] = with_guessed_types(value)
                continue
            if key in written_as:
                message = f"{key} is given twice, as {written_as[key]} and as {written}."
                self.problems.append(Problem(message, "Keep one of the two.", place))
            written_as[key] = written
            self.places[key] = place
            declared = self._interface.inputs[key]
            if (value is None and not declared.type.optional) or (value == {} and declared.default_text == "{}"):
                self.values.pop(key, None)  # both mean the default, and Cromwell would refuse them
            else:
                inspector = _InputInspector(self, document, folders, key)
                self.values[key] = coerce(value, declared.type, (written,), inspector)

    def finish(self, source: Place | None) -> None:
        """Look for what was not given at all."""
        for key, declared in self._interface.inputs.items():
            if key in self.values:
                continue
            default = declared.default.value if declared.default and declared.default.step == "constant" else None
            if declared.type.kind == "File" and isinstance(default, str) and is_remote(default):
                self.values[key] = default  # so that it is downloaded like any other
                self.urls.setdefault(default, Place(f"the default of {key}"))
            elif declared.required and key not in self._already_reported and key not in self.left_to_the_sheet:
                advice = f"Add it to the inputs file, or give {key}=VALUE."
                self.problems.append(Problem(f"The required input {key} ({declared.type}) is missing.", advice, source))

    def _override(self, written: str, place: Place) -> str | None:
        """The full key, if this one sets a runtime attribute."""
        keys = () if full_key(written, self._interface) else (written, f"{self._interface.name}.{written}")
        key = next(filter(self._interface.is_override, keys), None)
        if key and not self.rules.takes_overrides:
            message = f"{written} sets a runtime attribute, which Cromwell cannot take from the inputs."
            self.problems.append(Problem(message, "Use --engine embedded, or change the WDL.", place))
        return key

    def _key(self, written: str, place: Place) -> str | None:
        name, known = self._interface.name, self._interface.inputs
        key = full_key(written, self._interface)
        if key:
            return key
        if not self._interface.complete and "." in written.removeprefix(f"{name}."):
            return None
        meant = None
        if len(self.problems) < _MOST_SUGGESTIONS:
            bare = written.removeprefix(f"{name}.")
            meant = full_key(written.partition(".")[2], self._interface)  # another workflow's prefix
            if not meant:
                closest = nearest(bare, (key.removeprefix(f"{name}.") for key in known))
                meant = full_key(closest or "", self._interface)
        self._already_reported.add(meant or "")
        advice = f"Did you mean {meant}?" if meant else "Remove it. List the inputs with: launcher inputs WDL"
        self.problems.append(Problem(f"{written} is not an input of {name}.", advice, place))
        return None


def _overlaid(shared: Any, own: Any) -> Any:
    if not (isinstance(shared, dict) and isinstance(own, dict)):
        return own
    return shared | {name: _overlaid(shared.get(name), value) for name, value in own.items()}


def full_key(written: str, interface: Interface) -> str | None:
    return next((key for key in (written, f"{interface.name}.{written}") if key in interface.inputs), None)


def from_arguments(assignments: Sequence[str], interface: Interface | None) -> InputDocument:
    """`key=value` arguments. Repeating a key builds an array."""
    document = InputDocument.named("the command line")
    for assignment in assignments:
        written, equals, text = assignment.partition("=")
        if not equals or not written:
            advice = "Write inputs as key=value, or name an inputs file with -i."
            raise Refused(f"Unexpected argument {redact(assignment)!r}.", advice)
        key = full_key(written, interface) if interface else None
        wdl_type = interface.inputs[key].type if interface and key else Type("Object")
        value: Any = Untyped(text)
        if text[:1] in ("[", "{") and wdl_type.kind not in ("String", "File"):
            from caper_like.inputs.json_reader import parse_json

            value = parse_json(text, InputDocument(f"{written}=", {}, {}, {}, document.problems))
        elif text == "null" and wdl_type.optional:
            value = None
        elif wdl_type.kind == "Array":
            value = [*document.values.pop(written, []), value]
        if written in document.values:
            document.problems.append(Problem(f"{written} is given twice.", "Keep one of the two.", document.place()))
        document.values[written] = value
    return document


class _InputInspector:
    def __init__(self, inputs: Inputs, document: InputDocument, folders: list[str], key: str) -> None:
        self._inputs, self._document, self._folders = inputs, document, folders
        self.rules = inputs.rules
        self.may_lack_members = inputs.left_to_the_sheet.get(key, False)

    def mistake(self, path: KeyPath, message: str, advice: str) -> None:
        if len(self._inputs.problems) >= MOST_PROBLEMS:
            return
        inside = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path[1:])
        sentence = redact(f"{path[0]}{inside} {message}.")
        self._inputs.problems.append(Problem(sentence, advice, self._document.place(path)))

    def file(self, path: KeyPath, text: str, wdl_type: Type) -> str:
        text = text.strip().removeprefix("file://")
        if not text:
            advice = "Give a path, or leave the key out." if wdl_type.optional else "Give a path."
            self.mistake(path, "is empty", advice)
        elif re.search(r"[\n\0]", text):
            self.mistake(path, "has a line break or control character in it", "Put the path on one line.")
        elif is_remote(text):
            is_a_prefix = wdl_type.kind == "Directory" and not text.lower().startswith("http")
            self._inputs.urls.setdefault(f"{text.rstrip('/')}/" if is_a_prefix else text, self._document.place(path))
        elif is_remote(text.lstrip("/")):
            self.mistake(path, "has a slash before its URL", "Remove the slash.")
        elif not _SCHEME.match(text):  # other schemes, such as drs://, are Cromwell's business
            return self._local(path, os.path.expanduser(text), wants_folder=wdl_type.kind == "Directory")
        return text

    def _local(self, path: KeyPath, text: str, wants_folder: bool) -> str:
        for folder in self._folders:
            location = os.path.join(folder, text)
            try:
                is_folder = stat.S_ISDIR(os.stat(location).st_mode)
            except (FileNotFoundError, NotADirectoryError):  # noqa: S112
                continue
            except OSError as error:
                self.mistake(path, f"cannot be reached: {location} ({error.strerror})", "Check the folders' rights.")
                return location
            reason = why_not_a_file(location)
            if reason:
                self.mistake(path, f"is {reason}: {location}", "Name a folder." if wants_folder else SAVE_IT_FIRST)
            elif is_folder != wants_folder:
                found, wanted = ("a folder", "a file") if is_folder else ("a file", "a folder")
                self.mistake(path, f"is {found}: {location}", f"Name {wanted}.")
            elif not os.access(location, os.R_OK):
                self.mistake(path, f"cannot be read: {location}", "Ask its owner for read permission.")
            if ".." not in text.split("/"):
                return os.path.normpath(location)
            # After a symbolic link, .. does not lead where the text suggests.
            parent, name = os.path.split(location)
            return os.path.join(os.path.realpath(parent), name)
        self.mistake(path, f"names a file that does not exist: {text}", self._advice_for_missing(text))
        return text

    def _advice_for_missing(self, text: str) -> str:
        if os.path.islink(text):
            return f"It is a link to {os.readlink(text)}, which is gone."
        if text.startswith("@"):
            return "To take this output from other runs, name them with --from."
        if "$" in text or "*" in text:
            return "Variables and wildcards are not expanded here: write each path out."
        return "Check the path." if os.path.isabs(text) else f"Looked in {' and in '.join(self._folders)}."
