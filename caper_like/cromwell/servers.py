"""A server's engines: one for this machine and the clusters, and one for each cloud.

A cloud makes every workflow in its engine sign in, so it shares that engine with no other backend.
"""

from collections.abc import Iterator
from pathlib import Path

from caper_like.base.reporter import Reporter
from caper_like.cromwell.guarded import GuardedEngine
from caper_like.cromwell.installation import Installation
from caper_like.jobs.plain_path import plain_path
from caper_like.runs.hosts import engine_folder
from caper_like.settings import loading
from caper_like.settings.catalogue import CLOUDS


class Engines:
    def __init__(self, engine: Installation, folder: Path, heap_mb: int, reporter: Reporter, only_one: bool) -> None:
        self._settings, self._heap_mb, self._reporter = engine.settings, heap_mb, reporter
        self.root, self._folder = plain_path(engine.settings.local_out_dir), plain_path(folder)
        home = engine_folder(self._folder, engine.settings.backend)
        self.default = GuardedEngine(engine, self.root, self._folder if only_one else home, heap_mb, reporter)
        """That of the default backend, which answers the gateway."""
        self._by_folder = {home: self.default}

    def __iter__(self) -> Iterator[GuardedEngine]:
        return iter(self._by_folder.values())

    def for_backend(self, backend: str) -> GuardedEngine:
        folder = engine_folder(self._folder, backend)
        if folder not in self._by_folder:
            # Engines on one shared database would take each other's workflows.
            settings = loading.changed(self._settings, backend=backend if backend in CLOUDS else "local", db="file")
            engine = Installation(settings, self._reporter)
            self._by_folder[folder] = GuardedEngine(engine, self.root, folder, self._heap_mb, self._reporter)
        return self._by_folder[folder]
