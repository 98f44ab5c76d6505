"""Telling which of a server's runs each piece of an engine's news is about."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from caper_like.base.errors import Problem
from caper_like.base.reporter import Reporter
from caper_like.cromwell import rest
from caper_like.cromwell.call_cache import FinishedCall
from caper_like.cromwell.guarded import GuardedEngine
from caper_like.cromwell.session import Withdrawal
from caper_like.jobs.record import Task
from caper_like.lifecycle.conductor import Conductor
from caper_like.runs.events import Event


class Router:
    def __init__(self, root: Path, reporter: Reporter) -> None:
        self._root, self._reporter = root, reporter
        self._by_workflow: dict[str, Conductor | None] = {}  # None once the run has ended
        self._unplaced: dict[str, list[Event]] = defaultdict(list)

    def add(self, conductor: Conductor) -> None:
        self._by_workflow |= dict.fromkeys(_workflows_of(conductor), conductor)

    def drop(self, conductor: Conductor) -> None:
        self._by_workflow |= dict.fromkeys(_workflows_of(conductor))

    def deliver(self, news: Event | FinishedCall | Task | Withdrawal, engine: GuardedEngine) -> Iterator[Conductor]:
        """Yields whoever heard it. The tasks of a workflow that is not ours are never run."""
        if isinstance(news, Event) and news.workflow not in self._by_workflow:
            yield from self._place(news, engine)
            return
        if isinstance(news, Event | FinishedCall):
            workflow = news.workflow
        else:
            workflow = Path(news.folder).relative_to(self._root).parts[1]
        if conductor := self._by_workflow.get(workflow):
            conductor.hear(news)
            yield conductor

    def _place(self, event: Event, engine: GuardedEngine) -> Iterator[Conductor]:
        """A subworkflow's first events come before the one that says whose it is."""
        self._unplaced[event.workflow].append(event)
        if event.key == "rootWorkflowId":
            self._by_workflow[event.workflow] = self._by_workflow.get(event.value)
            for earlier in self._unplaced.pop(event.workflow):
                yield from self.deliver(earlier, engine)
        elif event.key.startswith("workflowProcessingEvents") and event.value == "PickedUp" and engine.is_ready:
            self._reporter.warn(Problem(f"Aborting workflow {event.workflow}, which is no live run of this server."))
            self._by_workflow[event.workflow] = None
            del self._unplaced[event.workflow]
            engine.request("POST", f"{rest.API}/{event.workflow}/abort")


def _workflows_of(conductor: Conductor) -> set[str]:
    return {conductor.run.record.id or "", *conductor.workflow.workflows}
