"""The steps that come before any new one, and those that wait for work in the background."""

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from caper_like.embedded.background import NotYet
from caper_like.embedded.deleted import FilesNeeded

if TYPE_CHECKING:
    from concurrent.futures import Future

Action = Callable[[], None]


class Backlog:
    def __init__(self) -> None:
        self.ready: deque[Action] = deque()
        self.parked: list[tuple[Future[Any], Action]] = []

    def unpark(self) -> None:
        """Those whose waits are over."""
        parked, self.parked = self.parked, []
        for future, work in parked:
            if future.done():
                self.ready.append(work)
            else:
                self.parked.append((future, work))

    def do_one_thing(self, new_work: Callable[[], Action | None]) -> bool:
        """Returns whether there was one. What meets an OSError stays first in line."""
        work = self.ready.popleft() if self.ready else new_work()
        if not work:
            return False
        try:
            work()
        except NotYet as waiting:
            self.parked.append((waiting.future, work))
        except FilesNeeded:  # noqa: S110
            pass  # the step comes again in the next pass
        except OSError:
            self.ready.appendleft(work)
            raise
        return True
