"""One workflow, seen through to success by a user who does only what launcher tells them to."""

import hashlib
import json
import random
import shutil
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from soaking.site import DATA, SCRIPTS, Site

MODES = ("run", "leader", "server")
FAULTS_EACH = 5
_WDL = SCRIPTS / "workflows/counted.wdl"
_ENDED = ("Succeeded", "Failed", "Aborted")
_STALLED_SECONDS = 240
_UNRECORDED_SECONDS = 5
"""How long after its end a task may still be missing from the call cache: shared-fs-wait, a poll and a flush."""


class Episode:
    def __init__(self, site: Site, mode: str, name: str, dice: random.Random) -> None:
        self._site, self._mode, self._name, self._dice = site, mode, name, dice
        self._home, self._out = site.folder / name, site.disk / name
        self._foreground: psutil.Popen | None = None
        self._excuses: list[list[float]] = []
        """Spans of time. A task that ended within one could not be recorded, so it may run again."""
        self._broken: list[str] = []
        self.faults: list[str] = []
        self.excused_repeats = 0
        self._home.mkdir()
        (self._home / "default.conf").touch()

    def play(self) -> list[str]:
        """Returns the promises that were broken."""
        cuts = self._site.web.cutting = self._dice.random() < 0.5
        faults = self._dice.choices(
            [self._kill_launcher, self._kill_jvm, self._stop_launcher, self._stop_controller, self._fill_disk],
            k=FAULTS_EACH,
        )
        next_fault, deadline = time.monotonic() + self._dice.uniform(1, 12), time.monotonic() + _STALLED_SECONDS
        while (status := self._carry_on()) != "Succeeded" and not self._broken:
            if time.monotonic() > deadline:
                self._launcher("troubleshoot", "--json")
                return [f"the run has stalled as {status}"]
            if faults and time.monotonic() > next_fault and (hit := faults[-1]()):
                faults.pop()
                self.faults.append(hit)
                self._note(hit)
                next_fault, deadline = time.monotonic() + self._dice.uniform(1, 9), time.monotonic() + _STALLED_SECONDS
            time.sleep(
                min(max(next_fault - time.monotonic(), 0.3), 1.5) if faults else 1.5
            )  # each look costs a process
        self.faults += ["cut download"] if cuts and not self._site.web.cutting else []
        if self._mode == "server" and self._foreground:
            self._foreground.terminate()
        self._broken += [] if self._broken else [*self._orphans(), *self._unreadable(), *self._wrong_work()]
        if not self._broken:
            shutil.rmtree(self._out)
        return self._broken

    # The user.

    def _carry_on(self) -> str:
        idle = not self._foreground or self._foreground.poll() is not None
        status = next((run["status"] for run in self._runs()), "")
        arguments = (_WDL, f"data=http://127.0.0.1:{self._site.web.server_port}/data", f"counter={self._home}/counter")
        if status == "Succeeded":
            pass
        elif self._mode == "server" and idle:
            self._foreground = self._site.start(self._name, "server", "--port", "0")
        elif self._mode == "run" and idle:
            self._launcher("abort", "last") if status else None
            self._end_excuses()
            self._foreground = self._site.start(self._name, "run", *arguments)
        elif self._mode != "run" and status in ("", *_ENDED):
            if status and not any(self._excuses):
                self._broken.append(f"the run is {status}, though nothing happened that it should not survive")
            elif self._mode == "leader" or (self._home / "server_heartbeat").exists():
                self._launcher(*(["hpc"] if self._mode == "leader" else []), "submit", *arguments)
        elif self._mode == "leader" and status in ("Lost", "Paused"):
            self._launcher("resume", "last")
        return status

    def _launcher(self, *arguments: object) -> tuple[int, bytes]:
        process = self._site.start(self._name, *arguments)
        out = process.communicate(timeout=_STALLED_SECONDS)[0]
        return process.returncode, out

    def _runs(self) -> list[dict[str, str]]:
        return json.loads(self._launcher("list", "--json")[1])

    def _note(self, fault: str) -> None:
        with (self._home / "messages").open("a") as messages:
            print(f"\n[{time.strftime('%X')}] FAULT: {fault}", file=messages)

    # The faults. Each returns its name, or None if there was nothing to hit yet.

    def _keeper(self) -> psutil.Process | None:
        if self._mode != "leader":
            return self._foreground if self._foreground and self._foreground.poll() is None else None
        for file in self._out.glob(".launcher/runs/*/engine/server.json"):
            with suppress(psutil.Error, TypeError):
                process = psutil.Process(json.loads(file.read_text())["owner"]["pid"])
                if str(file.parent) in process.cmdline():
                    return process
        return None

    def _kill_launcher(self) -> str | None:
        return self._end_keeper(signal.SIGKILL) and f"kill -9 {self._mode}"

    def _stop_launcher(self) -> str | None:
        if self._mode == "leader":
            return self._end_keeper(signal.SIGUSR1) and "hand-over"
        return self._end_keeper(signal.SIGTERM) and f"SIGTERM {self._mode}"

    def _end_keeper(self, number: int) -> bool | None:
        if not (keeper := self._keeper()):
            return None
        self._excuse_if(self._mode == "run")
        with suppress(psutil.NoSuchProcess):
            keeper.send_signal(number)
        self._await(lambda: not _lives(keeper), f"signal {number} does not end the {self._mode}")
        claims = [run["status"] for run in self._runs() if run["status"] in ("Running", "Submitted", "Preparing")]
        if claims and number != signal.SIGUSR1:
            self._broken.append(f"a run claims to be {claims[0]} after its {self._mode} died")
        return True

    def _kill_jvm(self) -> str | None:
        with suppress(psutil.Error):
            for child in keeper.children() if (keeper := self._keeper()) else ():
                if "cromwell.CromwellApp" in child.cmdline():
                    self._excuse_if(self._mode == "run")
                    child.kill()
                    return "kill -9 JVM"
        return None

    def _stop_controller(self) -> str:
        with self._site.controller_stopped():
            time.sleep(self._dice.uniform(2, 12))
        return "controller stopped"

    def _fill_disk(self) -> str:
        self._excuse_if(True)
        with self._site.disk_full():
            time.sleep(self._dice.uniform(0.5, 4))
        if self._mode != "run":
            self._end_excuses()
        return "disk full"

    def _excuse_if(self, condition: bool) -> None:
        """Single-run mode cannot reattach, and on a full disk a task cannot record its end."""
        if condition:
            self._excuses.append([time.time() - _UNRECORDED_SECONDS])

    def _end_excuses(self) -> None:
        for span in self._excuses:
            span += [time.time()] if len(span) == 1 else []

    # The promises.

    def _await(self, condition: Callable[[], bool], complaint: str) -> None:
        deadline = time.monotonic() + 90
        while not condition():
            if time.monotonic() > deadline:
                self._broken.append(complaint)
                return
            time.sleep(0.1)

    def _orphans(self) -> Iterator[str]:
        # A task is over within seconds, so one that was left behind shows as a record without an end.
        self._await(lambda: not self._site.slurm("squeue", "--noheader"), "jobs are left in the queue")
        self._await(lambda: not any(map(self._is_ours, psutil.process_iter())), "processes are left")
        for file in self._out.rglob("job.json"):
            with suppress(ValueError):
                if json.loads(file.read_text())["phase"] != "ended":
                    yield f"nobody saw the job of {file} to its end"
        yield from (f"run {run['run']} is still {run['status']}" for run in self._runs() if run["status"] not in _ENDED)

    def _is_ours(self, process: psutil.Process) -> bool:
        with suppress(psutil.Error):
            return _lives(process) and process.environ().get("LAUNCHER_HOME") == str(self._home)
        return False

    def _unreadable(self) -> Iterator[str]:
        for file in self._out.rglob("*.json"):
            try:
                json.loads(file.read_text())
            except ValueError:
                yield f"{file} is unreadable"
        for run in self._runs():
            for command in ("metadata", "troubleshoot", "status", "usage"):
                if self._launcher(command, run["run"])[0]:
                    yield f"launcher {command} {run['run']} fails"
        logs = [self._home / "messages", *self._out.rglob("leader-*.log")]
        if any(words in log.read_text() for log in logs for words in ("Traceback", "launcher itself failed")):
            yield "launcher failed without a reason of its own"

    def _wrong_work(self) -> Iterator[str]:
        if json.loads(self._launcher("outputs", "last", "--json")[1]) != {"counted.digest": _expected_digest()}:
            yield "the output is wrong"
        self._end_excuses()
        for name, began, ended in _repeats(self._home / "counter"):
            if any(start <= (ended or began) <= end or (not ended and began <= end) for start, end in self._excuses):
                self.excused_repeats += bool(ended)
            else:
                yield f"{name} ran again, though it had {'finished' if ended else 'begun'} at {time.ctime(ended or began)}"


def _repeats(counter: Path) -> Iterator[tuple[str, float, float | None]]:
    """For each time that a task began again: when it had last begun, and ended if it did."""
    last: dict[str, tuple[float, float | None]] = {}
    for word, name, moment in map(str.split, counter.read_text().splitlines()):
        if word == "begin" and name in last:
            yield name, *last[name]
        last[name] = (float(moment), None) if word == "begin" else (last[name][0], float(moment))


def _expected_digest() -> str:
    def step(*files: bytes) -> bytes:
        return hashlib.md5(b"".join(files)).hexdigest().encode() + b"\n"

    inner = step(step(DATA))
    return step(*[step(inner, inner)] * 2).decode().strip()


def _lives(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
