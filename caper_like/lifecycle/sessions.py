"""The engines of one host, as one session. A server starts its second engine when the first run for it arrives."""

from collections.abc import Callable

from caper_like.engine import Execution, Session
from caper_like.jobs.environments.chooser import Environments
from caper_like.runs.events import WorkflowState
from caper_like.runs.record import Run
from caper_like.settings.catalogue import Settings


class Sessions:
    def __init__(self, name: str, first: Session, open_for: Callable[[Run], Session]) -> None:
        self.by_engine = {name: first}
        self.can_reattach = first.can_reattach
        self._open_for = open_for

    @property
    def is_ready(self) -> bool:
        return all(session.is_ready for session in self.by_engine.values())

    def attach(self, run: Run, settings: Settings, workflow: WorkflowState, environments: Environments) -> Execution:
        if run.record.engine not in self.by_engine:
            self.by_engine[run.record.engine] = self._open_for(run)
        return self.by_engine[run.record.engine].attach(run, settings, workflow, environments)

    def keep_up(self) -> None:
        for session in self.by_engine.values():
            session.keep_up()

    def listen(self) -> bool:
        had_news = [session.listen() for session in self.by_engine.values()]
        return any(had_news)

    def recorded(self) -> None:
        for session in self.by_engine.values():
            session.recorded()

    def roll_back(self) -> None:
        for session in self.by_engine.values():
            session.roll_back()

    def close(self, at_once: bool = False) -> None:
        for session in self.by_engine.values():
            session.close(at_once)
