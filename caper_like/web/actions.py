"""What the page's buttons do. A second click does no more than the first."""

import json
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from caper_like.base.commands import call, spawn
from caper_like.base.errors import Refused
from caper_like.base.files import tail
from caper_like.base.reporter import Reporter
from caper_like.base.secret_names import HIDDEN
from caper_like.diagnose.secrets import Secrets
from caper_like.lifecycle import control
from caper_like.lifecycle.abort import abort
from caper_like.manage.rerun import are_samples_of_a_cohort
from caper_like.runs import index, start_folder, submitted, variables
from caper_like.runs.finder import Finder
from caper_like.runs.record import ENDED, LOST, PAUSE, Run

_LAUNCHER = (sys.executable, "-P", "-m", "caper_like")
_START_SECONDS, _DOUBLE_CLICK_SECONDS = 120, 3


class Actions:
    def __init__(self) -> None:
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._reruns: dict[tuple[str, str, bool], tuple[str, float]] = {}

    def steer(self, run: Run, action: str) -> None:
        with self._locks[run.record.run]:
            run.refresh()
            if action == "stop":
                abort([run], Reporter())
            elif action == "pause":
                control.pause(run)
            elif run.status == "On Hold":
                control.release(run)
            elif action == "resume" and (run.status in (LOST, "Paused") or PAUSE in run.requests()):
                _resume(run)

    def rerun(self, run: Run, inputs: str, latest: bool) -> str:
        """Returns the id of the new run, or of the one that the same request has just started."""
        asked_at, key = time.monotonic(), (run.record.run, inputs, latest)
        with self._locks[run.record.run]:
            name, started_at = self._reruns.get(key, ("", 0))
            if (earlier := index.with_id(name)) and (
                earlier.status not in (*ENDED, LOST) or asked_at < started_at + _DOUBLE_CLICK_SECONDS
            ):
                return name
            name = _start([run], ["--latest"] * latest, EditableInputs(run).with_secrets(inputs) if inputs else None)
            self._reruns[key] = name, time.monotonic()
            return name

    def rerun_the_failed(self, cohort: str, finder: Finder) -> None:
        with self._locks[cohort]:
            failed = [run for run in finder.latest([cohort]) if run.status == "Failed"]
            for together in [failed] if are_samples_of_a_cohort(failed) else ([run] for run in failed):
                _start(together, [], None)


class EditableInputs:
    """A run's inputs as text, with a numbered stand-in for each value that holds a secret."""

    def __init__(self, run: Run) -> None:
        given, self._originals = submitted.inputs_of(run), dict[str, Any]()
        self.text = json.dumps(self._masked(given, Secrets.of_runs([run]).hide_in(given)), indent=2, ensure_ascii=False)
        self.has_secrets = bool(self._originals)

    def with_secrets(self, edited: str) -> str:
        for stand_in, value in self._originals.items():
            edited = edited.replace(json.dumps(stand_in), json.dumps(value))
        return edited

    def _masked(self, value: Any, hidden: Any) -> Any:
        if value == hidden:
            return value
        if isinstance(value, dict):
            return {key: self._masked(item, hidden[key]) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self._masked, value, hidden))
        self._originals[stand_in := f"{HIDDEN}-{len(self._originals) + 1}"] = value
        return stand_in


def _resume(run: Run) -> None:
    """In a process of its own, which outlives the page."""
    reply = call([*_LAUNCHER, "resume", run.record.run], timeout=_START_SECONDS, env=variables.of(run))
    run.refresh()
    if not reply.ok and run.status in (LOST, "Paused"):
        raise Refused(reply.words.removeprefix("error: "))


def _start(runs: Sequence[Run], flags: list[str], inputs: str | None) -> str:
    """Rerun in a process of its own, which outlives the page. Returns the id of the last run's successor."""
    known, awaited, cwd = set(index.ids()), {run.record.run for run in runs}, start_folder.of_run(runs[0])
    with tempfile.TemporaryDirectory(prefix="launcher-") as folder, Path(folder, "messages").open("wb") as messages:
        if inputs is not None:
            Path(folder, "inputs.json").write_text(inputs)
            flags = [*flags, "--inputs", f"{folder}/inputs.json"]
        process = spawn(
            [*_LAUNCHER, "rerun", *awaited, *flags],
            cwd=cwd,
            env=variables.of(runs[0]),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=messages,
        )
        threading.Thread(target=process.wait, daemon=True).start()
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            has_exited = process.returncode is not None
            for new in filter(None, map(index.with_id, set(index.ids()) - known)):
                known.add(new.record.run)
                awaited.discard(new.record.rerun_of or "")
                if not awaited:
                    return new.record.run
            if has_exited:
                raise Refused(tail(messages.name, 8192).replace(f"{folder}/", "").strip())
            time.sleep(0.1)
    raise Refused("The rerun is still checking its inputs.", "It will appear in the list of runs.")
