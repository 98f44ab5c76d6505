"""How long each call of a workflow took when it last ran in this project. It decides only the order of tasks."""

from collections import Counter, defaultdict
from pathlib import Path

from caper_like.base.debug_log import ignoring
from caper_like.base.records import read_json_if_whole, write_json

FOLDER = "times"


class TaskTimes:
    """Of one workflow. What is measured counts only once it is saved, so all the samples of a cohort go by the same."""

    def __init__(self, own_dir: Path, workflow: str) -> None:
        self._file = own_dir / FOLDER / f"{workflow}.json"
        self.earlier = self._read()
        """By a call's full name, the mean seconds of its shards."""
        self._seconds: dict[str, float] = defaultdict(float)
        self._shards = Counter[str]()

    def add(self, call: str, seconds: float) -> None:
        self._seconds[call] += seconds
        self._shards[call] += 1

    def save(self) -> None:
        measured = {call: round(self._seconds[call] / shards, 3) for call, shards in self._shards.items()}
        if measured:
            with ignoring(OSError):
                self._file.parent.mkdir(exist_ok=True)  # and not the project, if that is gone
                write_json(self._file, self._read() | measured)

    def _read(self) -> dict[str, float]:
        with ignoring(OSError):
            return read_json_if_whole(self._file, dict[str, float]) or {}
        return {}
