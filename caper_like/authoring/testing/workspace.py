"""Where the runs of one `launcher test` are, and their settings. They are a project of their own."""

import os
from pathlib import Path

from caper_like.authoring.testing.discovery import RUNS_FOLDER
from caper_like.base.debug_log import ignoring
from caper_like.base.errors import Place, Problem, Refused, as_launcher_error
from caper_like.base.files import exists
from caper_like.base.records import write_json
from caper_like.base.removing import remove
from caper_like.base.reporter import Reporter
from caper_like.base.writing import in_new_folder, write_text
from caper_like.runs import batches, index
from caper_like.runs.record import Run
from caper_like.settings import loading
from caper_like.settings.catalogue import DATABASE, DISPATCHED, NOTIFICATIONS, SETTINGS, Settings
from caper_like.settings.overrides import Override

NO_RETRIES = Override("*", "max-retries", "0", Place("launcher test"))
"""As an override, it also counts for a task that has its own maxRetries."""
_DROPPED = ("delete-intermediates", "ignore-womtool")
_NO_CACHE = {"read_from_cache": False, "write_to_cache": False}
"""As options, these also count where a backend-file turns Cromwell's cache on."""


class SuiteProject:
    def __init__(self, users: Settings, reporter: Reporter) -> None:
        """Nothing is written until it is entered."""
        if users.backend not in DISPATCHED:
            advice = "Add -b local, or choose a cluster."
            raise Refused(f"Tests cannot run on {users.backend}.", advice, users.place_of("backend"))
        self.folder = users.local_out_dir / RUNS_FOLDER / index.new_id()
        self.settings = _for_tests(users, self.folder)
        self._reporter = reporter
        self.options = self.settings.own_dir / "options.json"
        self.host = self.settings.own_dir / batches.FOLDER / f"batch-{index.new_id()}"
        self.fixtures = self.folder / "fixture-copies"  # no workflow can have this name
        shared = (self.folder.parent, self.settings.users_of_downloads)
        self._made = {folder for each in shared for folder in (each, *each.parents) if not exists(folder)}

    def __enter__(self) -> "SuiteProject":
        write_json(in_new_folder(self.options), _NO_CACHE)
        write_text(self.folder / ".gitignore", "*\n")
        self.host.mkdir(parents=True)
        return self

    def __exit__(self, *_: object) -> None:
        if not any(self.settings.own_dir.glob("runs/*/run.json")):
            self._remove(self.folder)
        for folder in sorted(self._made, reverse=True):
            with ignoring(OSError):  # it holds a download, or the runs of other tests
                os.rmdir(folder)

    def fixtures_of(self, case: int) -> Path:
        return self.fixtures / str(case)

    def discard(self, run: Run, case: int) -> None:
        self._remove(index.link_of(run), run.workflow_folder, run.folder, self.fixtures_of(case))

    def _remove(self, *paths: Path) -> None:
        for path in paths:
            try:
                remove(str(path))
            except OSError as error:
                self._reporter.warn(Problem(str(as_launcher_error(error)), f"Delete {self.folder} by hand."))


def _for_tests(users: Settings, folder: Path) -> Settings:
    """Of the user's own folders, only that of downloads and images is used."""
    kept = {
        key: given
        for key, given in users.given.items()
        if SETTINGS[key].group not in (DATABASE, NOTIFICATIONS) and key not in _DROPPED and not SETTINGS[key].secret
    }
    own = loading.restore(
        {
            "local-out-dir": str(folder),
            "local-loc-dir": str(users.download_dir),
            "disable-call-caching": "true",
            "max-retries": "0",
        }
    )
    return loading.with_overrides(Settings(kept | own.given, users.file), [NO_RETRIES])
