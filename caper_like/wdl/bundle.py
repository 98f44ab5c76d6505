"""A workflow and all that it imports, gathered into one flat set of files.

Import strings are rewritten to the flat names and every line keeps its number, so the same bundle serves any
engine mode and positions in it are positions in the user's files.
"""

import functools
import io
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Protocol
from urllib.parse import urlsplit, urlunsplit

from msgspec import Struct

from caper_like.base.digests import digest
from caper_like.base.errors import Place, Problem, Refused, excerpt_of
from caper_like.base.files import decode_text
from caper_like.base.lazy import lazy_pattern
from caper_like.base.streams import why_not_a_file
from caper_like.base.urls import is_remote, redact, without_credentials
from caper_like.base.writing import in_new_folder, write_text
from caper_like.wdl.dialects import DIALECTS
from caper_like.wdl.reading import tree
from caper_like.wdl.reading.document_parser import parse
from caper_like.wdl.reading.source import Edit, rewrite

if TYPE_CHECKING:
    import zipfile

Read = Callable[[str], bytes]
"""Returns the bytes at a path or URL, or raises a LauncherError."""

MOST_DOCUMENTS = 1000
DEEPEST_IMPORT = 64
LARGEST_DOCUMENT = 16 * 2**20
IN_ZIP = "!/"
_IN_REPOSITORY = "repository:/"
_WEB_PAGE = lazy_pattern(r"\s*<(!doctype|html|\?xml|head|body)", re.IGNORECASE)


class CommitFiles(Protocol):
    """The files of one commit, by their paths from its top."""

    def has_file(self, path: str) -> bool: ...

    def read(self, path: str, most: int) -> bytes: ...

    def name_of(self, path: str) -> str: ...


class OriginalFile(Struct, frozen=True):
    """A file as the user wrote it. Mistakes are shown in this text."""

    parsed: tree.Document
    flat_names: dict[str, str]
    """By the target of each import. Empty if they are flat already."""

    def flattened(self, edits: Iterable[Edit] = ()) -> str:
        """With these further edits."""
        parsed = self.parsed
        edits = list(edits)
        if parsed.version_line:  # Cromwell takes any decoration of it for draft-2
            edits.append(Edit(parsed.version_line, f"version {parsed.version}"))
        for each in parsed.imports:
            if each.target in self.flat_names:
                alias = "" if each.alias else f" as {each.namespace}"
                edits.append(Edit(each.literal, f'"{self.flat_names[each.target]}"{alias}'))
        return rewrite(parsed.text, edits)


class BundledFile(Struct, dict=True):
    origin: str
    """Where the user has it, fit to print."""
    text: str
    """Flattened."""
    version: str
    path: str | None = None
    """In its repository, if it is from one."""
    folder: str | None = None
    """Where it lies in the checkout of that repository, if there is to be one."""

    @functools.cached_property
    def original(self) -> OriginalFile:
        """It is never stored, since an import's URL may be signed. So for a kept copy, it is that copy."""
        return OriginalFile(parse(self.text), {})

    @property
    def parsed(self) -> tree.Document:
        return self.original.parsed

    @property
    def version_line(self) -> int:
        line = self.parsed.version_line
        return self.parsed.text.count("\n", 0, line.start) + 1 if line else 1


class Bundle(Struct):
    main: str
    documents: dict[str, BundledFile]
    """By flat name, each after those that it imports."""
    task: str | None = None
    """The one task of the main document that is to be run, in place of a workflow."""

    @property
    def version(self) -> str:
        return self.documents[self.main].version

    @property
    def needs_a_checkout(self) -> bool:
        """Whether it has a file from a repository whose relative paths start beside it."""
        dialects = (DIALECTS.get(each.version) for each in self.documents.values() if each.path)
        return any(dialect and dialect.has("1.2") for dialect in dialects)

    @property
    def workflow_name(self) -> str:
        """Known in spite of mistakes. A document with no workflow goes by its file's name."""
        workflow = self.documents[self.main].parsed.workflow
        return self.task or (workflow.name if workflow else self.main.partition(".")[0])

    @property
    def is_a_library(self) -> bool:
        """It has tasks or types for other files to import, and nothing to run."""
        parsed = self.documents[self.main].parsed
        return bool(parsed.tasks or parsed.types) and not (self.task or parsed.workflow)

    @property
    def digest(self) -> str:
        parts = (part for name, document in self.documents.items() for part in (name, document.text))
        return digest(*parts, self.task, length=32)

    def place(self, name: str, line: int | None = None, column: int | None = None) -> Place:
        return Place(self.documents[name].origin, line, column)

    def write(self, folder: Path, adapt: Callable[[BundledFile], str] = lambda each: each.text) -> Path:
        """Write every document, and return the main one's path."""
        in_new_folder(folder / self.main)
        for name, document in self.documents.items():
            write_text(folder / name, adapt(document))
        return folder / self.main


def gather(
    main: str, imports_zip: str | None, read: Read, task: str | None = None, repository: CommitFiles | None = None
) -> Bundle:
    """A file with one task and no workflow stands for that task. With a repository, `main` is a path in that."""
    location = main if is_remote(main) else os.path.abspath(main)
    if repository:
        location = _IN_REPOSITORY + main
    bundle = _Bundler(location, imports_zip, read, repository).bundle()
    parsed = bundle.documents[bundle.main].parsed
    is_one_task = len(parsed.tasks) == 1 and not parsed.workflow
    bundle.task = task or (parsed.tasks[0].name if is_one_task else None)
    return bundle


class _Bundler:
    def __init__(self, main: str, imports_zip: str | None, read: Read, repository: CommitFiles | None) -> None:
        self._main, self._read, self._repository = main, read, repository
        self._zip_prefix = f"{without_credentials(imports_zip or '')}{IN_ZIP}"
        self._zip = _open_zip(imports_zip, read) if imports_zip else None
        self._members = set(self._zip.namelist()) if self._zip else set()
        self._names: dict[str, str] = {}
        self._documents: dict[str, BundledFile] = {}
        self._problems: list[Problem] = []

    def bundle(self) -> Bundle:
        main = self._add(self._main, importers=())
        Refused.raise_any(self._problems)
        return Bundle(main, self._documents)

    def _add(self, location: str, importers: tuple[str, ...]) -> str:
        if location in self._names:
            return self._names[location]
        if len(self._names) >= MOST_DOCUMENTS or len(importers) >= DEEPEST_IMPORT:
            message = f"A workflow may import {MOST_DOCUMENTS} files, {DEEPEST_IMPORT} deep."
            raise Refused(message, "Merge some of them.")
        origin = self._origin_of(location)
        path = _path_in_repository(location)
        if os.path.isabs(location) and why_not_a_file(location):
            origin += " (a pipe)"  # which names no file, so nothing waits to read it again
        text = self._text_at(location, origin)
        original = OriginalFile(parse(text), {})
        for imported in original.parsed.imports:
            try:
                found = self._resolve(imported.target, location, importers)
                original.flat_names[imported.target] = self._add(found, (*importers, location))
            except Refused as error:
                place = Place(origin, text.count("\n", 0, imported.literal.start) + 1)
                self._problems += [_at(place, text, problem) for problem in error.problems]
        document = BundledFile(origin, original.flattened(), original.parsed.version, path)
        document.original = original
        name = self._flat_name_of(document, tree.stem_of(location))
        self._names[location] = name
        self._documents.setdefault(name, document)
        return name

    def _flat_name_of(self, document: BundledFile, stem: str) -> str:
        """The digest keeps a file in the working folder from shadowing ours.

        From WDL 1.2 on, two files with the same text stay apart, since each means the files beside it.
        """
        dialect = DIALECTS.get(document.version)
        name = f"{stem}.{digest(document.text, length=8)}.wdl"
        while name in self._documents and dialect and dialect.has("1.2"):
            name = f"{stem}.{digest(name, length=8)}.wdl"
        return name

    def _origin_of(self, location: str) -> str:
        path = _path_in_repository(location)
        return self._repository.name_of(path) if self._repository and path else redact(location)

    def _text_at(self, location: str, origin: str) -> str:
        import zlib

        path = _path_in_repository(location)
        if self._repository and path:
            data = self._repository.read(path, LARGEST_DOCUMENT)
        elif self._zip and location.startswith(self._zip_prefix):
            import zipfile

            try:
                with self._zip.open(location.removeprefix(self._zip_prefix)) as member:
                    data = member.read(LARGEST_DOCUMENT + 1)
            except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
                raise Refused(f"Cannot unpack this file: {error}.", "Make the zip again.", Place(origin)) from None
        else:
            data = self._read(location)
        if len(data) > LARGEST_DOCUMENT:
            raise Refused("A WDL file may hold 16 MiB at most.", "Check the path.", Place(origin))
        text = decode_text(data, origin)
        if _WEB_PAGE.match(text):
            advice = "Give the address of the file itself, to which a Raw button leads. Or write git+URL@VERSION#PATH."
            raise Refused("This is a web page, not a WDL file.", advice, Place(origin, 1))
        return text

    def _resolve(self, target: str, importer: str, importers: tuple[str, ...]) -> str:
        tried = list(dict.fromkeys(self._candidates(target.removeprefix("file://"), importer)))
        for location in tried:
            if self._is_there(location):
                if location in (*importers, importer):
                    raise Refused(f"{redact(target)} imports itself, directly or not.", "Remove one of the imports.")
                return location
        listed = ", ".join(map(self._origin_of, tried))
        advice = f"Looked for {listed}. Correct the path, or give a zip of the imports with -p."
        raise Refused(f"The import {target} was not found.", advice)

    def _is_there(self, location: str) -> bool:
        path = _path_in_repository(location)
        if self._repository and path:
            return self._repository.has_file(path)
        in_zip = location.startswith(self._zip_prefix) and location.removeprefix(self._zip_prefix) in self._members
        return in_zip or is_remote(location) or os.path.isfile(location)

    def _candidates(self, target: str, importer: str) -> Iterator[str]:
        """A repository's file never imports one of this machine, so that its commit says all that it is."""
        is_in_repository = importer.startswith(_IN_REPOSITORY)
        if is_remote(target) or (os.path.isabs(target) and not (is_remote(importer) or is_in_repository)):
            yield target
            return
        if self._zip:
            member = importer.removeprefix(self._zip_prefix) if importer.startswith(self._zip_prefix) else ""
            yield self._zip_prefix + _beside(member, target)
            yield self._zip_prefix + posixpath.normpath(target)
        if not importer.startswith(self._zip_prefix):
            yield _beside(importer, target)
        yield _beside(self._main, target)  # draft-2 resolves every import from the main file
        yield _beside(_IN_REPOSITORY, target) if is_in_repository else os.path.abspath(target)


def _path_in_repository(location: str) -> str | None:
    return location.removeprefix(_IN_REPOSITORY) if location.startswith(_IN_REPOSITORY) else None


def _beside(location: str, target: str) -> str:
    if location.startswith(_IN_REPOSITORY):
        return _IN_REPOSITORY + _beside(location.removeprefix(_IN_REPOSITORY), target)
    if not is_remote(location):
        return posixpath.normpath(posixpath.join(posixpath.dirname(location), target))
    url = urlsplit(location)
    return urlunsplit(url._replace(path=_beside(url.path, target), query=""))


def _at(place: Place, text: str, problem: Problem) -> Problem:
    """Pin a problem to the import that led to it, unless it has a line of its own."""
    if problem.place and problem.place.line:
        return problem
    return Problem(str(problem), problem.advice, place, redact(excerpt_of(text, place.line or 1)))


def _open_zip(location: str, read: Read) -> "zipfile.ZipFile":
    import zipfile

    try:
        return zipfile.ZipFile(io.BytesIO(read(location)))
    except zipfile.BadZipFile:
        raise Refused("This is not a zip file.", "-p takes a zip of WDL files.", Place(redact(location))) from None
