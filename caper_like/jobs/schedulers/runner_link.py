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
from caper_like.jobs.schedulers.base import NoAnswer
from caper_like.jobs.site import without_secrets

_START = """import sys; sys.path.append(sys.argv[1])
from caper_like.jobs.shared_runner import SharedRunner; SharedRunner(sys.argv[2], int(sys.argv[3])).work()"""


class RunnerLink:
    def __init__(self, on_end: Callable[[str], None]) -> None:
        """`on_end` gets the pid of each task that has ended, in a thread of its own. If the runner dies, all have."""
        ends, writing_end = os.pipe()
        command = [sys.executable, "-I", "-S", "-c", _START, str(Path(__file__).parents[3]), os.urandom(8).hex()]
        try:
            self._process = spawn(
                [*command, str(writing_end)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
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
        threading.Thread(target=self._listen, args=(ends, on_end), daemon=True).start()

    def start(
        self,
        prefix: str,
        work_dir: str,
        command: Sequence[str],
        environment: dict[str, str],
        on_start: Callable[[str], None],
    ) -> str:
        """Returns the task's pid. `on_start` gets it too, before `on_end` can."""
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        request, answer = marshal.dumps((prefix, work_dir, list(command), environment)), ""
        with self._asking:
            with suppress(BrokenPipeError, ValueError):
                requests.write(len(request).to_bytes(4) + request)
                requests.flush()
                answer = answers.readline().decode().strip()
            if not answer:
                self.is_alive = False
                raise NoAnswer("the process that starts tasks was killed")
            if int(answer) < 0:
                raise OSError(-int(answer), os.strerror(-int(answer)), work_dir)
            if int(answer):
                self._running.add(answer)
                on_start(answer)
        return answer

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
        self._process.wait()
        for pid in self._running:
            on_end(pid)


def is_at_work(runner: str) -> bool:
    """Whether the shared runner that a task's record names, by its pid and token, still lives."""
    import psutil

    pid, _, token = runner.partition(" ")
    with suppress(psutil.Error, ValueError):
        return token in psutil.Process(int(pid)).cmdline()
    return False
