"""What the page's buttons do. A second click does no more than the first.

A rerun or a resume is a `launcher` command in a process of its own, so it outlives the page.
"""

import json
import re
import subprocess
import sys
import threading
import time
from collections import defaultdict
from typing import Any

from caper_like.base.commands import spawn
from caper_like.base.debug_log import expecting
from caper_like.base.errors import Refused
from caper_like.base.secret_names import HIDDEN
from caper_like.diagnose.secrets import Secrets
from caper_like.lifecycle import control
from caper_like.lifecycle.abort import abort
from caper_like.manage.rerun import kept_links
from caper_like.runs import index, start_folder, submitted, variables
from caper_like.runs.record import ENDED, LOST, PAUSE, Run
from caper_like.web.command_output import CommandOutput, CommandOutputs

_LAUNCHER = (sys.executable, "-P", "-m", "caper_like")
_START_SECONDS, _DOUBLE_CLICK_SECONDS = 120, 3
_STDIN = "/dev/stdin"
"""The edited inputs go through a pipe, since they may hold secrets, and no file of theirs would mean anything."""


class Actions:
    def __init__(self) -> None:
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._reruns: dict[tuple[str, str | None, bool], tuple[str, float]] = {}
        self.command_outputs = CommandOutputs()
        """By the id of a run, or by a cohort's key."""

    def steer(self, run: Run, action: str) -> None:
        with self._locks[run.record.run]:
            run.refresh()
            output = self.command_outputs.new(run.record.run)
            if action == "stop":
                abort([run], output)
            elif action == "pause":
                control.pause([run])
            elif run.status == "On Hold":
                control.release(run)
            elif action == "resume" and (run.status in (LOST, "Paused") or PAUSE in run.requests()):
                _resume(run, output)

    def rerun(self, run: Run, inputs: str | None, latest: bool) -> str:
        """Returns the id of the new run, or of the one that the same request has just started."""
        if inputs is not None and not inputs.strip():
            raise Refused("The inputs were empty, so those of the run are shown again.", "For none at all, type {}.")
        asked_at = time.monotonic()
        key = (run.record.run, inputs, latest)
        with self._locks[run.record.run]:
            name, started_at = self._reruns.get(key, ("", 0))
            earlier = index.with_id(name)
            is_a_double_click = asked_at < started_at + _DOUBLE_CLICK_SECONDS
            if earlier and (earlier.status not in (*ENDED, LOST) or is_a_double_click):
                return name
            output = CommandOutput()
            whole_inputs = inputs and EditableInputs(run).with_secrets(inputs)
            name = _start(run, ["--latest"] if latest else [], whole_inputs, output)
            self.command_outputs.keep(name, output)
            self._reruns[key] = name, time.monotonic()
            return name


class EditableInputs:
    """A run's inputs as text, with a numbered stand-in for each value that holds a secret."""

    def __init__(self, run: Run) -> None:
        given = submitted.inputs_of(run)
        self._originals: dict[str, Any] = {}
        self.text = json.dumps(self._masked(given, Secrets.of_runs([run]).hide_in(given)), indent=2, ensure_ascii=False)
        self.has_secrets = bool(self._originals)
        self.has_links = bool(kept_links(run))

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
        stand_in = f"{HIDDEN}-{len(self._originals) + 1}"
        self._originals[stand_in] = value
        return stand_in


def _resume(run: Run, output: CommandOutput) -> None:
    """In a process of its own, which outlives the page."""
    process = start_command(["resume", run.record.run], run, output, "")
    with expecting(subprocess.TimeoutExpired):
        process.wait(_START_SECONDS)
    run.refresh()
    if process.returncode != 0 and run.status in (LOST, "Paused"):
        raise Refused(_refusal_in(output) or "It is taking long to resume. Look at the run again in a while.")


def _start(run: Run, flags: list[str], inputs: str | None, output: CommandOutput) -> str:
    """Rerun in a process of its own, which outlives the page. Returns the id of the new run."""
    known = set(index.ids())
    flags = flags if inputs is None else [*flags, "--inputs", _STDIN]
    process = start_command(["rerun", run.record.run, *flags], run, output, inputs or "")
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        has_exited = process.returncode is not None
        for new in filter(None, map(index.open_listed, set(index.ids()) - known)):
            known.add(new.record.run)
            if new.record.rerun_of == run.record.run:
                return new.record.run
        if has_exited:
            raise Refused(_refusal_in(output))
        time.sleep(0.1)
    raise Refused("The rerun is still checking its inputs.", "It will appear in the list of runs.")


def start_command(arguments: list[str], run: Run, output: CommandOutput, stdin: str) -> "subprocess.Popen[bytes]":
    process = spawn(
        [*_LAUNCHER, *arguments],
        cwd=start_folder.of_run(run),
        env=variables.of(run),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=output.file,
    )
    threading.Thread(target=process.communicate, args=(stdin.encode(errors="replace"),), daemon=True).start()
    return process


def _refusal_in(output: CommandOutput) -> str:
    """With each place in the inputs named as the form has it."""
    text = re.sub(rf"{_STDIN}:(\d+)(:\d+)?", r"Inputs, line \1", output.text).replace(_STDIN, "Inputs")
    return text.strip().removeprefix("error: ")
