"""launcher's end of the pipes to a shared runner."""

import marshal
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from caper_like.base.commands import spawn
from caper_like.base.errors import Unavailable
from caper_like.jobs.schedulers.base import NoAnswer, Plain
from caper_like.jobs.site import without_secrets
from caper_like.jobs.words import signal_name

_START = """import sys; sys.path.append(sys.argv[1])
from caper_like.jobs.shared_runner import SharedRunner; SharedRunner(sys.argv[2], int(sys.argv[3])).work()"""

_MOST_KILLS = 3
"""In a row, before any task was started. The next runner would fare no better."""
_LAST_LINES = 5


class RunnerDied(Unavailable):
    """Starting another would not help."""


class RunnerLink:
    _kills = 0

    def __init__(self, on_end: Callable[[str], None]) -> None:
        """`on_end` gets the pid of each task that has ended, in a thread of its own. If the runner dies, all have."""
        ends, writing_end = os.pipe()
        command = [sys.executable, "-I", "-S", "-c", _START, str(Path(__file__).parents[3]), os.urandom(8).hex()]
        try:
            self._process = spawn(
                [*command, str(writing_end)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[writing_end],
                env=without_secrets(os.environ),
                cwd="/",
            )
        except OSError:
            os.close(ends)
            raise
        finally:
            os.close(writing_end)
        self._running: set[str] = set()
        self._asking = threading.Lock()
        self.is_alive = True
        self.death = ""
        """How it ended and what it said last, unless it ended in peace."""
        self._has_ended = threading.Event()
        threading.Thread(target=self._listen, args=(ends, on_end), daemon=True).start()

    def start(
        self,
        plain: Plain,
        command: Sequence[str],
        environment: dict[str, str],
        on_start: Callable[[str], None],
    ) -> str:
        """Returns the task's pid. `on_start` gets it too, before `on_end` can."""
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        request, answer = marshal.dumps((plain.prefix, plain.work_dir, plain.plan, list(command), environment)), ""
        with self._asking:
            with suppress(BrokenPipeError, ValueError):
                requests.write(len(request).to_bytes(4) + request)
                requests.flush()
                answer = answers.readline().decode().strip()
            if answer and int(answer) > 0:
                self._running.add(answer)
                on_start(answer)
        if not answer:
            raise self._failure()
        RunnerLink._kills = 0
        if int(answer) < 0:
            raise OSError(-int(answer), os.strerror(-int(answer)), plain.work_dir)
        return answer

    def _failure(self) -> Exception:
        self.close()
        self._has_ended.wait()
        RunnerLink._kills += 1
        if self._process.returncode < 0 and RunnerLink._kills < _MOST_KILLS:
            return NoAnswer(self.death)
        RunnerLink._kills = 0
        advice = (
            f"It runs on {sys.executable}. Install launcher with another Python, or report this. "
            "Until then, --job-setup true gives each task a process of its own."
        )
        return RunnerDied(f"No task can start, because {self.death or 'the process that starts tasks ended'}", advice)

    def has_lost(self, pid: str) -> bool:
        """Whether it died while this task ran."""
        return bool(self.death) and pid in self._running

    def close(self) -> None:
        """It goes on until its tasks have ended."""
        assert self._process.stdin
        self.is_alive = False
        with suppress(OSError):
            self._process.stdin.close()

    def _listen(self, ends: int, on_end: Callable[[str], None]) -> None:
        with open(ends) as lines:
            for pid in map(str.strip, lines):
                with self._asking:
                    self._running.discard(pid)
                on_end(pid)
        with self._asking:
            self.close()
            assert self._process.stdout
            self._process.stdout.close()
        self._note_death()
        self._has_ended.set()
        for pid in self._running:
            on_end(pid)

    def _note_death(self) -> None:
        assert self._process.stderr
        with self._process.stderr as stderr:
            last_lines = stderr.read().decode(errors="replace").splitlines()[-_LAST_LINES:]
        code = self._process.wait()
        if code:
            how = f"was killed by {signal_name(-code)}" if code < 0 else f"failed with exit code {code}"
            self.death = "\n".join([f"the process that starts tasks {how}.", *last_lines])


def is_at_work(runner: str) -> bool:
    """Whether the shared runner that a task's record names, by its pid and token, still lives."""
    import psutil

    pid, _, token = runner.partition(" ")
    with suppress(psutil.Error, ValueError):
        return token in psutil.Process(int(pid)).cmdline()
    return False
