"""A run's outputs, and readable names for those that are files."""

import functools
import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import LauncherError
from caper_like.base.reporter import Reporter
from caper_like.base.secret_values import is_under_a_secrets_name
from caper_like.base.task_paths import is_of_a_task
from caper_like.diagnose.subject import Subject
from caper_like.inputs.file_names import data_names
from caper_like.localize.cache import Cache
from caper_like.localize.folders import fetch_files_and_folders
from caper_like.manage.bucket import made_by_tasks
from caper_like.runs import submitted
from caper_like.runs.document import decoded
from caper_like.runs.record import Run
from caper_like.wdl.reading.document_parser import parse


class Leaf(NamedTuple):
    output: str
    within: tuple[str, ...]
    """The indexes and keys that lead to it inside the output."""
    value: Any

    @property
    def is_path(self) -> bool:
        return isinstance(self.value, str) and self.value.startswith("/") and "\0" not in self.value

    @property
    def is_in_bucket(self) -> bool:
        return isinstance(self.value, str) and self.value.startswith(("gs://", "s3://"))

    @property
    def is_secret(self) -> bool:
        return is_under_a_secrets_name((self.output, *self.within))

    @property
    def text(self) -> str:
        return self.value if self.is_path or self.is_in_bucket else json.dumps(self.value, ensure_ascii=False)

    @property
    def short_name(self) -> str:
        """Without its workflow's name."""
        return str(self).partition(".")[2]

    def __str__(self) -> str:
        return self.output + "".join(f"[{step}]" for step in self.within)


def leaves(values: Mapping[str, Any]) -> Iterator[Leaf]:
    def below(output: str, within: tuple[str, ...], value: Any) -> Iterator[Leaf]:
        if value and isinstance(value, list | dict):
            members = value.items() if isinstance(value, dict) else enumerate(value)
            for key, item in members:
                yield from below(output, (*within, str(key)), item)
        else:
            yield Leaf(output, within, value)

    return (leaf for output, value in sorted(values.items()) for leaf in below(output, (), value))


def finished_so_far(subject: Subject) -> list[Leaf]:
    """The outputs of each task that finished in a run that did not, named by their calls."""
    found: list[Leaf] = []
    for shard in (each for each in subject.tasks if each.last.execution_status == "Done"):
        call = subject.full_name_of(shard)
        indexes = shard.indexes
        found += (
            Leaf(f"{call}.{name}", indexes + within, value)
            for name, within, value in leaves(decoded(shard.last.outputs))
        )
    return found


def local_files(found: list[Leaf], run: Run, reporter: Reporter) -> dict[Leaf, str]:
    """The leaves that are files or folders, each with a path on this machine.

    A bucket's come by way of the cache. One that is gone from there keeps its URL.
    """
    root = run.record.workflow_root or ""
    out_dir = root.rsplit("/", 2)[0]  # reused outputs are in another workflow's folder
    settings = submitted.settings_of(run)
    urls = made_by_tasks((leaf.value for leaf in found if leaf.is_in_bucket), run)
    local = fetch_files_and_folders(urls, Cache(settings, reporter), settings)

    in_the_bucket = set(urls)

    def is_a_file(leaf: Leaf) -> bool:
        path = leaf.value
        if not leaf.is_path:
            return leaf.is_in_bucket and path in in_the_bucket
        if path.startswith(root) or (path.startswith(f"{out_dir}/") and is_of_a_task(path)):
            return True
        return os.path.isfile(path) and leaf.output.partition(".")[2] not in _outputs_of_text(run)

    return {leaf: str(local.get(leaf.value, leaf.value)) for leaf in found if is_a_file(leaf)}


@functools.lru_cache(maxsize=1)
def _outputs_of_text(run: Run) -> set[str]:
    """A String that names a file elsewhere, such as a reference, is no reason to hand that file on."""
    with ignoring(LauncherError, OSError):
        text = (run.submitted / "wdl" / submitted.main_of(run)).read_text()
        workflow = parse(text).workflow
        if workflow:
            return {each.name for each in workflow.outputs if re.fullmatch(r"(Array\[)*String[]?+]*", str(each.type))}
    return set()


def readable_names(files: Mapping[Leaf, str]) -> dict[Leaf, PurePath]:
    """OUTPUT/NAME for each, with its indexes before the name where names repeat."""
    repeats = Counter((leaf.output, os.path.basename(path)) for leaf, path in files.items())
    targets: dict[PurePath, Leaf] = {}
    for leaf, path in files.items():
        name = os.path.basename(path)
        steps = [re.sub(r"[/\0]", "_", step)[:60] for step in leaf.within] if repeats[leaf.output, name] > 1 else []
        target = PurePath(leaf.output.partition(".")[2], ".".join([*steps, name]))
        while target in targets:
            target = target.with_name(f"_{target.name}")
        targets[target] = leaf
    return {leaf: target for target, leaf in targets.items()}


def beside_their_data(files: Mapping[Leaf, str], names: Mapping[Leaf, PurePath]) -> dict[Leaf, PurePath]:
    """A second place for each index that is an output of its own, where tools will look for it."""
    by_clue: dict[tuple[str, object], list[Leaf]] = defaultdict(list)
    for leaf, path in files.items():
        for clue in (os.path.dirname(path), leaf.within, None):
            by_clue[os.path.basename(path), clue].append(leaf)
    places: dict[Leaf, PurePath] = {}
    taken = set(names.values())
    for leaf, path in files.items():
        name = os.path.basename(path)
        clues = (os.path.dirname(path), leaf.within, None)
        candidates = (by_clue.get((data, clue), ()) for clue in clues for data in data_names(name))
        data = next((found[0] for found in candidates if len(found) == 1), None)
        if data:
            prefix = names[data].name.removesuffix(os.path.basename(files[data]))
            place = names[data].with_name(prefix + name)
            if place not in taken:
                places[leaf] = place
                taken.add(place)
    return places
