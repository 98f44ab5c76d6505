"""Localizing a workflow's inputs: its files, and the files that its sheets name, to this machine or to a cloud."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from caper_like.base.digests import digest, stamp, stamp_of_tree
from caper_like.base.errors import Place, Problem, Refused
from caper_like.base.records import read_json_if_whole, write_json
from caper_like.base.reporter import Reporter
from caper_like.base.urls import is_remote, redact, without_credentials
from caper_like.base.writing import in_new_folder, replacing
from caper_like.localize import sheets
from caper_like.localize.cache import Cache
from caper_like.localize.editions import is_later_edition
from caper_like.settings.catalogue import Settings
from caper_like.wdl.interface import Interface
from caper_like.wdl.typed_strings import map_text, texts_in
from caper_like.wdl.types import ANY, PATH_KINDS, Type

if TYPE_CHECKING:
    from caper_like.localize.uploader import Uploader

DEEPEST_SHEET = 10
MOST_LOCATIONS = 100_000
_WORTH_CACHING = 16 * 2**20
_TURN_OFF = "Use --no-deepcopy to leave URLs as they are."


class Localized(Struct, frozen=True):
    values: dict[str, Any]
    copies: dict[str, str]
    """Where each file went, by its source without credentials."""
    mentioned: list[str]
    """Local paths in sheets and strings. Cromwell does not know of them, but a container must see them."""


class _Scan(Struct):
    stamp: str
    locations: list[str]


class Localizer:
    def __init__(
        self,
        cache: Cache,
        settings: Settings,
        reporter: Reporter,
        cloud_folder: str | None = None,
        engine_uploads: bool = False,
    ) -> None:
        """Where the `engine_uploads`, a URL is moved only if it has credentials, or does not end in its file's name."""
        self._engine_uploads = engine_uploads
        self.uploader: Uploader | None = None
        if cloud_folder:
            from caper_like.localize import uploader

            self.uploader = uploader.Uploader(cloud_folder, cache, settings, reporter)
        self._cache, self._settings, self._reporter = cache, settings, reporter
        self._cloud_folder = cloud_folder
        self._local: dict[str, str] = {}  # downloads, by URL
        self._moved: dict[str, str] = {}  # where tasks will find what they cannot read in place
        self._to_upload: set[str] = set()
        self._contents: dict[str, list[str]] = {}  # the locations in each sheet
        self._rewritten: dict[str, str] = {}

    def anew(self) -> "Localizer":
        """For another run, which must not be told of this one's files."""
        return Localizer(self._cache, self._settings, self._reporter, self._cloud_folder, self._engine_uploads)

    def preview(self, downloads: Cache, values: Mapping[str, Any], interface: Interface | None) -> dict[str, Any]:
        """The values that a run would have. Nothing is uploaded."""
        uploader = self.uploader
        if not uploader or not self._engine_uploads:
            return Localizer(downloads, self._settings, self._reporter).localize(values, interface).values

        def as_uploaded(location: str) -> str:
            is_uploaded = self._must_move(location, uploader) and uploader.has_a_copy_of(location)
            return uploader.destination_of(location) if is_uploaded else location

        return {key: map_text(each, _type_of(key, interface), self._kinds, as_uploaded) for key, each in values.items()}

    def urls_in_local_sheets(self, values: Mapping[str, Any], interface: Interface | None) -> dict[str, Place | None]:
        """What can be checked before anything is downloaded."""
        found = self._locations(values, interface, download=False)
        return {location: place for location, place in found.items() if place and is_remote(location)}

    def may_transfer(self, values: Mapping[str, Any], interface: Interface | None) -> bool:
        return bool(self.uploader) or any(map(is_remote, self._locations(values, interface, download=False)))

    def paths_in_sheets(self) -> dict[str, list[str]]:
        """For each sheet that has been read so far."""
        return {sheet: [each for each in found if not is_remote(each)] for sheet, found in self._contents.items()}

    def versions(self, values: Mapping[str, Any], interface: Interface | None) -> list[str]:
        """For each input file and folder, something that changes when it does. URLs must have been checked."""
        locations = self._texts(values, interface, PATH_KINDS)
        return [self._cache.version_of(each) if is_remote(each) else stamp_of_tree(each) for each in locations]

    def not_uploadable(self, values: Mapping[str, Any], interface: Interface) -> list[Problem]:
        """Inputs that a cloud's tasks would never get."""
        if not self.uploader or self._engine_uploads:
            return []
        kinds = ("Directory", "File") if self._settings.no_deepcopy else ("Directory",)
        advice = "Give a URL in the cloud's own store. Only files are uploaded, and not with no-deepcopy."
        local = (text for text in self._texts(values, interface, kinds) if not is_remote(text))
        problems = [Problem(f"{path} is on this machine, and would not be uploaded.", advice) for path in local]
        found = self._locations(values, interface, download=False)
        return problems + self._name_problems(self.uploader, self._files_among(found, values, interface))

    def _files_among(
        self, found: Mapping[str, Place | None], values: Mapping[str, Any], interface: Interface | None
    ) -> dict[str, Place | None]:
        """A String that only looks like a path is left alone, as on this machine."""
        declared = set(self._texts(values, interface, ("File",)))
        return {
            location: place
            for location, place in found.items()
            if is_remote(location) or ((place or location in declared) and os.path.isfile(location))
        }

    def _name_problems(self, uploader: "Uploader", files: Mapping[str, Place | None]) -> list[Problem]:
        copied = (each for each in files if uploader.is_there(each) or not self._settings.no_deepcopy)
        problems = (uploader.name_problem(each, files[each]) for each in copied)
        return [problem for problem in problems if problem]

    def localize(self, values: Mapping[str, Any], interface: Interface | None) -> Localized:
        moves = not self._settings.no_deepcopy
        found = self._locations(values, interface, download=moves)
        self._moved = self._local
        uploader = self.uploader
        if uploader and moves:
            files = self._files_among(found, values, interface)
            if not self._engine_uploads:
                Refused.raise_any(self._name_problems(uploader, files))  # sheets that had to be downloaded name more
            self._moved = {each: uploader.destination_of(each) for each in files if self._must_move(each, uploader)}
        localized = {
            key: map_text(value, _type_of(key, interface), self._kinds, self._resolve) for key, value in values.items()
        }
        if self.uploader:
            self.uploader.upload_all({source: found.get(source) for source in self._to_upload})
            return Localized(localized, {without_credentials(source): to for source, to in self._moved.items()}, [])
        listed = [location for locations in self._contents.values() for location in locations]
        mentioned = [*listed, *self._texts(localized, interface, ("String",)), *self._rewritten.values()]
        mentioned = [self._local.get(text, text) for text in mentioned]
        downloads = {without_credentials(url): path for url, path in self._local.items()}
        return Localized(localized, downloads, [text for text in dict.fromkeys(mentioned) if text.startswith("/")])

    def as_kept(self, values: Mapping[str, Any], interface: Interface | None) -> dict[str, Any]:
        """Without the logins and signatures of the URLs that are downloaded, which no file of the run gets."""
        kinds = () if self._settings.no_deepcopy else self._kinds
        return {key: map_text(value, _type_of(key, interface), kinds, redact) for key, value in values.items()}

    @property
    def _kinds(self) -> tuple[str, ...]:
        return ("File", "String") if self._settings.localize_strings else ("File",)

    def _texts(self, values: Mapping[str, Any], interface: Interface | None, kinds: tuple[str, ...]) -> list[str]:
        return [text for key, value in values.items() for text in texts_in(value, _type_of(key, interface), kinds)]

    def _locations(
        self, values: Mapping[str, Any], interface: Interface | None, download: bool
    ) -> dict[str, Place | None]:
        """Those in the inputs and their sheets, each with its sheet. Each level of sheets downloads in parallel."""
        level: dict[str, Place | None] = dict.fromkeys(self._texts(values, interface, self._kinds))
        seen = dict(level)
        for _ in range(DEEPEST_SHEET + 1):
            if download:
                urls = {location: place for location, place in level.items() if self._must_download(location)}
                self._local |= {url: str(path) for url, path in self._cache.fetch_all(urls).items()}
            below: dict[str, Place | None] = {}
            for location in level:
                path = self._local.get(location, location)
                if sheets.is_sheet(path) and os.path.isabs(path) and os.path.isfile(path) and os.access(path, os.R_OK):
                    place = Place(without_credentials(location) if is_remote(location) else location)
                    below |= {inner: place for inner in self._locations_in(path) if inner not in seen}
            if not below:
                return seen
            seen |= below
            level = below
        message = f"Sheets name other sheets more than {DEEPEST_SHEET} deep."
        raise Refused(message, _TURN_OFF, next(iter(level.values())))

    def _must_move(self, location: str, uploader: "Uploader") -> bool:
        if not self._engine_uploads:
            return not uploader.is_there(location)
        if not is_remote(location) or uploader.is_there(location):
            return False
        is_renamed = self._cache.path_of(location).name != os.path.basename(location)
        return is_renamed or without_credentials(location) != location

    def _must_download(self, location: str) -> bool:
        """For a cloud, only sheets pass through this machine's disk."""
        if self._engine_uploads:
            return False
        return is_remote(location) and (not self.uploader or sheets.is_sheet(self._cache.path_of(location).name))

    def _locations_in(self, path: str) -> list[str]:
        if path not in self._contents:
            sheet = Path(path)
            cache_file = self._cache.folder / "sheets" / f"{digest(path)}.json"
            scan = read_json_if_whole(cache_file, _Scan)
            if not scan or scan.stamp != stamp(sheet):
                scan = _Scan(stamp(sheet), self._scan(sheet))
                # Only for a table that is slow to read, and never one whose URLs could hold credentials.
                if sheet.stat().st_size > _WORTH_CACHING and not any(map(is_remote, scan.locations)):
                    write_json(in_new_folder(cache_file), scan)
            self._contents[path] = scan.locations
        return self._contents[path]

    def _scan(self, sheet: Path) -> list[str]:
        urls: dict[str, None] = {}
        paths: dict[str, None] = {}
        try:
            for location in sheets.locations(sheet):
                if is_remote(location):
                    urls[location] = None
                elif len(paths) < MOST_LOCATIONS:
                    paths[location] = None
                if len(urls) > MOST_LOCATIONS:
                    if self._settings.no_deepcopy:
                        break
                    raise Refused(f"This sheet names more than {MOST_LOCATIONS:,} URLs.", _TURN_OFF, Place(str(sheet)))
        except sheets.LineTooLong:
            message = "This file has a line of over 64 MiB, so URLs in it are left as they are."
            self._reporter.warn(Problem(message, place=Place(str(sheet))))
            return []
        return [*urls, *paths]

    def _resolve(self, location: str) -> str:
        """Where tasks find a location. A sheet with anything that moves beneath it gives way to a rewritten copy."""
        path = self._local.get(location, location)
        if not self._moved_beneath(path):
            if location in self._moved:
                self._to_upload.add(location)
            return self._moved.get(location, location)
        if path not in self._rewritten:
            # The copy's path depends on the sheet's alone, so sheets that name each other can both be written.
            # A run that goes on with an earlier edition of a download keeps the copy that names it.
            if self._cloud_folder:
                name = digest(path, self._cloud_folder)
            else:
                name = digest(path, *sorted(filter(is_later_edition, self._moved_beneath(path))))
            copy = str(self._cache.folder / "sheets" / name / os.path.basename(path))
            self._rewritten[path] = self.uploader.destination_of(copy) if self.uploader else copy
            self._write_copy(path, Path(copy))
            self._to_upload.add(copy)
        return self._rewritten[path]

    def _moved_beneath(self, sheet: str) -> list[str]:
        pending = [sheet]
        seen = {sheet}
        moved = []
        while pending:
            for location in self._contents.get(pending.pop(), ()):
                if location in self._moved:
                    moved.append(self._moved[location])
                path = self._local.get(location, location)
                if path not in seen:
                    seen.add(path)
                    pending.append(path)
        return moved

    def _write_copy(self, sheet: str, copy: Path) -> None:
        resolved = {old: self._resolve(old) for old in self._contents[sheet]}
        replacements = {old: new for old, new in resolved.items() if new != old}
        # The copy keeps its time, and so its cached calls, until the sheet or a download beneath it changes.
        downloads = [] if self.uploader else self._moved_beneath(sheet)
        made_from = digest(*map(stamp_of_tree, (sheet, *downloads)), *replacements.values())
        note = copy.parent / ".made-from"
        if not copy.exists() or read_json_if_whole(note, str) != made_from:
            with replacing(in_new_folder(copy)) as output:
                sheets.rewrite(Path(sheet), replacements, output)
            write_json(note, made_from)


def _type_of(key: str, interface: Interface | None) -> Type:
    """Without an interface every text could be a file, and Caper's blind way is the best that is left."""
    if interface and key in interface.inputs:
        return interface.inputs[key].type
    return ANY if interface and interface.is_override(key) else Type("File")
