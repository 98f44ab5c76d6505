"""Naming hundreds of shards in a line: wf.align[0-499,512]."""

from collections import defaultdict
from collections.abc import Iterable

from caper_like.runs.document import PathStep, Shard, spell

Indexes = tuple[str, ...]


def call_ranges(shards: Iterable[Shard]) -> list[str]:
    return path_ranges(shard.path for shard in shards)


def path_ranges(every_path: Iterable[tuple[PathStep, ...]]) -> list[str]:
    """Each level's indexes are folded in turn, the innermost first, wherever all the others agree."""
    by_call: dict[tuple[str, ...], set[Indexes]] = defaultdict(set)
    for steps in every_path:
        names = tuple([step.name for step in steps])
        by_call[names].add(tuple([str(step.shard) for step in steps]))
    spelt = []
    for names, paths in by_call.items():
        for level in reversed(range(len(names))):
            around: dict[tuple[Indexes, Indexes], list[int]] = defaultdict(list)
            for path in paths:
                around[path[:level], path[level + 1 :]].append(int(path[level]))
            paths = {(*before, _ranges(numbers), *after) for (before, after), numbers in around.items()}
        in_order = sorted(paths, key=lambda path: [(len(part), part) for part in path])
        spelt += [spell(zip(names, path, strict=True)) for path in in_order]
    return spelt


def _ranges(numbers: list[int]) -> str:
    runs: list[list[int]] = []
    for number in sorted(numbers):
        if runs and number == runs[-1][1] + 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
