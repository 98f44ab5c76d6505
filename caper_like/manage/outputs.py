"""A run's outputs, and gathering them under readable names."""

import filecmp
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from caper_like.base.errors import Problem, Refused
from caper_like.base.files import replacing
from caper_like.localize.cache import Cache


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

    def __str__(self) -> str:
        return self.output + "".join(f"[{step}]" for step in self.within)


def leaves(values: Mapping[str, Any]) -> Iterator[Leaf]:
    def below(output: str, within: tuple[str, ...], value: Any) -> Iterator[Leaf]:
        if value and isinstance(value, list | dict):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                yield from below(output, (*within, str(key)), item)
        else:
            yield Leaf(output, within, value)

    return (leaf for output, value in sorted(values.items()) for leaf in below(output, (), value))


def gather(outputs: Mapping[str, Any], root: str, folder: Path, copy: bool, cache: Cache) -> dict[str, Path]:
    """Put each file at FOLDER/OUTPUT/NAME, with its indexes before the name where names repeat. Nothing is overwritten.

    A hard link is used where one can be made, because it outlives the run's folder. A cloud's come by way of the cache.
    """
    found = list(leaves(outputs))
    out_dir = root.rsplit("/", 2)[0]  # reused outputs are in another workflow's folder
    local = cache.fetch_all(
        {leaf.value: None for leaf in found if leaf.is_in_bucket and leaf.value.startswith(f"{out_dir}/")}
    )
    found = [
        leaf._replace(value=str(local.get(leaf.value, leaf.value))) if leaf.is_in_bucket else leaf for leaf in found
    ]
    files = [leaf for leaf in found if leaf.is_path and (leaf.value.startswith(root) or os.path.isfile(leaf.value))]
    repeats = Counter((leaf.output, os.path.basename(leaf.value)) for leaf in files)
    targets: dict[Path, Leaf] = {}
    for leaf in files:
        name = os.path.basename(leaf.value)
        steps = [re.sub(r"[/\0]", "_", step)[:60] for step in leaf.within] if repeats[leaf.output, name] > 1 else []
        target = folder / leaf.output.partition(".")[2] / ".".join([*steps, name])
        while target in targets:
            target = target.with_name(f"_{target.name}")
        targets[target] = leaf
    Refused.raise_any(problem for target, leaf in targets.items() if (problem := _obstacle(leaf, target)))
    for target, leaf in targets.items():
        if not os.path.lexists(target):
            _place(Path(leaf.value).resolve(), target, copy)
    return {str(leaf): target for target, leaf in targets.items()}


def _obstacle(leaf: Leaf, target: Path) -> Problem | None:
    if not os.path.exists(leaf.value):
        return Problem(f"{leaf} is gone: {leaf.value}", "Run the workflow again to make it.")
    if os.path.lexists(target) and not (
        target.exists() and (target.samefile(leaf.value) or filecmp.cmp(target, leaf.value))
    ):
        return Problem(f"{target} exists, and is not this run's {leaf}.", "Give each run a folder of its own.")
    return None


def _place(source: Path, target: Path, copy: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if copy and source.is_dir():
        shutil.copytree(source, target)
    elif copy:
        with source.open("rb") as original, replacing(target) as output:
            shutil.copyfileobj(original, output)
        shutil.copystat(source, target)
    else:
        try:
            os.link(source, target)
        except OSError:
            target.symlink_to(source)
