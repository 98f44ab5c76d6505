"""Which files the page may serve for a run, and how each kind is sent."""

import functools
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from caper_like.base.paths import is_below
from caper_like.base.secret_values import FoundSecrets
from caper_like.base.urls import is_remote
from caper_like.diagnose.subject import Subject
from caper_like.manage.bucket import bucket_folder_of
from caper_like.reuse.lists import is_written
from caper_like.runs import submitted
from caper_like.runs.document import decoded
from caper_like.runs.metadata import texts_in as every_text_in
from caper_like.runs.record import Run
from caper_like.wdl.interface import UNKNOWN
from caper_like.wdl.typed_strings import texts_in
from caper_like.wdl.types import PATH_KINDS, Type

LARGEST_TEXT = 8 * 2**20
_IMAGES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp", ".svg": "svg+xml"}


class RunFiles:
    """A run's own files are its inputs and outputs of type File or Directory, and what is in its workflow's folder.

    A link in there may lead to one of those, or into another run under the same output folder, as the link
    to a reused result does, and nowhere else.
    """

    def __init__(self, subject: Subject, run: Run) -> None:
        self._subject, self._run = subject, run
        self._interface = subject.interface

    def has(self, path: str) -> bool:
        root = self._run.record.workflow_root or ""
        if "\0" in path or os.path.realpath(path) in self._secret_files:
            return False
        if path.startswith(("gs://", "s3://")):
            return self._has_object(path)
        if not path.startswith("/") or not os.path.exists(path):
            return False
        plain = os.path.normpath(path)
        real = os.path.realpath(path)
        if root and plain.startswith(f"{root}/") and self._is_among_the_runs(real):
            return True
        if root and plain.startswith(f"{root}/"):
            return _lies_in(real, self._really_declared)
        if path in self._declared or (is_written(real) and real.startswith(f"{self._out_dir}/")):
            return True
        return _lies_in(plain, self._declared) and _lies_in(real, self._really_declared)

    def _has_object(self, url: str) -> bool:
        if url in self._declared:
            return True
        if ".." in url.split("/") or not self._bucket_folder:
            return False
        outputs = self._bucket_folder.rsplit("/", 2)[0]  # a reused result is in another workflow's folder
        return bool(re.match(rf"{re.escape(outputs)}/\w+/[0-9a-f-]{{36}}/", url))

    @functools.cached_property
    def _bucket_folder(self) -> str | None:
        return bucket_folder_of(self._run)

    def _is_among_the_runs(self, real: str) -> bool:
        in_a_workflow = re.match(rf"{re.escape(self._out_dir)}/\w+/[0-9a-f-]{{36}}/", real)
        is_a_list = is_written(real) and real.startswith(f"{self._out_dir}/")
        return bool(in_a_workflow) or is_a_list or real.startswith(f"{os.path.realpath(self._run.workflow_folder)}/")

    @functools.cached_property
    def _out_dir(self) -> str:
        return os.path.realpath(self._run.record.out_dir)

    @functools.cached_property
    def _secret_files(self) -> set[str]:
        """Those of inputs such as `credentials`."""
        found = FoundSecrets()
        found.in_values(decoded(self._subject.workflow.inputs) | submitted.localized_inputs(self._run))
        return set(map(os.path.realpath, found.files))

    @functools.cached_property
    def _declared(self) -> set[str]:
        outputs = decoded(self._subject.workflow.outputs)
        types = self._interface.outputs if self._interface else {}
        # Where the types were not kept, a file in a bucket is the only one that is not found by its folder.
        untyped = () if types else (text for text in every_text_in(outputs) if is_remote(text))
        return {*input_files(self._run), *_paths_in(outputs, types), *untyped}

    @functools.cached_property
    def _really_declared(self) -> set[str]:
        return set(map(os.path.realpath, self._declared))


def input_files(run: Run) -> set[str]:
    """As the workflow got them, also by default."""
    workflow = submitted.workflow_of(run)
    values = submitted.localized_inputs(run)
    declared = workflow.interface.inputs if workflow and workflow.interface else {}
    defaults = {key: each.default.evaluate(values) for key, each in declared.items() if each.default}
    known = {key: value for key, value in defaults.items() if value is not UNKNOWN} | values
    return set(_paths_in(known, {key: each.type for key, each in declared.items()}))


def _paths_in(values: Mapping[str, Any], types: Mapping[str, Type]) -> Iterator[str]:
    return (path for key in values.keys() & types.keys() for path in texts_in(values[key], types[key], PATH_KINDS))


def _lies_in(path: str, places: set[str]) -> bool:
    return (path in places and path != "/") or is_below(path, places)


def media_type(path: str) -> str:
    """As the browser is to take a file on this machine."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix in _IMAGES:
        return f"image/{_IMAGES[suffix]}"
    if suffix in (".html", ".htm"):
        return "text/html"
    with open(path, "rb") as stream:
        return "application/octet-stream" if b"\0" in stream.read(4096) else "text/plain"
