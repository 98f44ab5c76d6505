"""The workflow options that the embedded engine honours."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from caper_like.base.errors import LauncherError
from caper_like.base.files import exists, is_folder
from caper_like.base.lazy import lazy_pattern
from caper_like.base.task_paths import below_the_work_folder, from_the_workflow_name
from caper_like.base.urls import is_remote, without_credentials
from caper_like.base.writing import in_new_folder, replacing
from caper_like.settings.catalogue import CLOUDS

_FOLDERS = ("final_workflow_outputs_dir", "final_call_logs_dir", "final_workflow_log_dir")
_CHOICES = {
    "workflow_failure_mode": ("nonewcalls", "continuewhilepossible"),
    "final_workflow_outputs_mode": ("copy",),
    "delete_intermediate_output_files": ("true", "false"),
    **dict.fromkeys(("read_from_cache", "write_to_cache", "use_relative_output_paths"), ("true", "false")),
}
_ONLY_ON_A_CLOUD = lazy_pattern(r"(google|gcp|jes|aws|monitoring|enable)_.*|use_reference_disks")


def unsupported_keys(options: Mapping[str, Any], backend: str) -> Iterator[str]:
    """The keys that only Cromwell can honour."""
    for key, value in options.items():
        if key in _FOLDERS:
            is_supported = not is_remote(str(value))
        elif key in _CHOICES or key == "backend":
            is_supported = str(value).lower() in _CHOICES.get(key, (backend,))
        else:
            has_no_effect = backend not in CLOUDS and bool(_ONLY_ON_A_CLOUD.fullmatch(key))
            is_supported = key == "default_runtime_attributes" or has_no_effect
        if not is_supported:
            yield key


class Options:
    def __init__(self, given: Mapping[str, Any], cwd: str) -> None:
        def says(key: str, word: str) -> bool:
            return str(given.get(key)).lower() == word

        def folder(key: str) -> Path | None:
            return Path(cwd, given[key]) if key in given else None

        self.reads_cache = not says("read_from_cache", "false")
        self.writes_cache = not says("write_to_cache", "false")
        self.deletes_intermediates = says("delete_intermediate_output_files", "true")
        self.goes_on_after_failure = says("workflow_failure_mode", "continuewhilepossible")
        self.default_attributes = given.get("default_runtime_attributes", {})
        self._cwd = cwd
        self._is_relative = says("use_relative_output_paths", "true")
        self._outputs = folder("final_workflow_outputs_dir")
        self._call_logs = folder("final_call_logs_dir")
        self._log = folder("final_workflow_log_dir")

    @property
    def wants_copies(self) -> bool:
        return bool(self._outputs or self._call_logs or self._log)

    def copy_results(
        self,
        output_folder: str,
        outputs: Iterable[str],
        call_folders: Iterable[str],
        log: Path,
        id: str,
        download: Callable[[str, str], None],
    ) -> None:
        """Raises LauncherError if two outputs would be copied to one place."""

        copies = self._copies_of_outputs(self._outputs, outputs, output_folder) if self._outputs else {}
        if self._call_logs:
            logs = (f"{folder}/execution/{name}" for folder in call_folders for name in ("stdout", "stderr"))
            copies |= {self._call_logs / _nested_name(path, output_folder): path for path in logs if exists(path)}
        if self._log and exists(log):
            copies[self._log / f"workflow.{id}.log"] = str(log)
        for target, path in copies.items():
            try:
                if is_remote(path):
                    download(path, str(target))
                else:
                    _copy(path, in_new_folder(target))
            except (FileExistsError, IsADirectoryError, NotADirectoryError):
                raise LauncherError(
                    f"{path} cannot be copied to {target}, because a file or folder is in the way.",
                    "Move that away, and run again. Finished tasks are reused.",
                ) from None

    def _copies_of_outputs(self, folder: Path, outputs: Iterable[str], output_folder: str) -> dict[Path, str]:
        """The source of each, by its target."""
        copies: dict[Path, str] = {}
        for path in outputs:
            if not is_remote(path):
                path = os.path.abspath(os.path.join(self._cwd, path.removeprefix("file://")))
                if not exists(path):
                    raise LauncherError(f"The output {path} does not exist.", "Correct the workflow's output section.")
            if self._is_relative:
                target = folder / (below_the_work_folder(path) or os.path.basename(path))
            else:
                target = folder / _nested_name(path, output_folder)
            if copies.setdefault(target, path) != path:
                message = f"Both {copies[target]} and {path} would be copied to {target}."
                advice = (
                    "Turn use_relative_output_paths off in the options file. Or remove final_workflow_outputs_dir, "
                    "and gather the outputs with: launcher outputs RUN --to FOLDER"
                )
                raise LauncherError(message, advice)
        return copies


def _nested_name(path: str, output_folder: str) -> str:
    """A relative path that keeps the folders of the workflow and the call."""
    if is_remote(path):
        return from_the_workflow_name(path) or without_credentials(path).partition("://")[2]
    if path.startswith(f"{output_folder}/"):
        return os.path.relpath(path, output_folder)
    return path[1:]


def _copy(path: str, target: Path) -> None:
    import shutil

    if is_folder(path):
        shutil.copytree(path, target, dirs_exist_ok=True, ignore_dangling_symlinks=True)
        return
    with open(path, "rb") as original, replacing(target) as copy:
        shutil.copyfileobj(original, copy)
    shutil.copymode(path, target)
