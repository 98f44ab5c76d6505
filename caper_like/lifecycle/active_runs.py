"""The runs that a host has in progress, each with its conductor."""

from collections.abc import Callable

from caper_like.base.errors import LauncherError
from caper_like.base.records import Damaged, NewerFormat
from caper_like.base.reporter import Reporter
from caper_like.engine import ABORTED, Ending
from caper_like.lifecycle.conductor import Conductor
from caper_like.lifecycle.host_services import HostServices
from caper_like.lifecycle.run_source import RunSource
from caper_like.runs import submitted
from caper_like.runs.record import ABORT, ENDED, Run
from caper_like.settings.catalogue import Settings


class ActiveRuns:
    def __init__(
        self,
        source: RunSource,
        services: HostServices,
        end_unattended: Callable[[Run, Ending, Reporter], None],
        on_room: Callable[[], None],
    ) -> None:
        """`on_room` is told when a run has ended, and another may have its turn."""
        self._source, self._services, self._end_unattended, self._on_room = source, services, end_unattended, on_room
        self.conductors: dict[str, Conductor] = {}
        """By the runs' ids."""

    @property
    def is_written_down(self) -> bool:
        return all(conductor.is_written_down for conductor in self.conductors.values())

    @property
    def ending(self) -> list[Conductor]:
        return [conductor for conductor in self.conductors.values() if conductor.ending]

    def take_up(self, run: Run, settings: Settings | None) -> None:
        reporter = self._source.reporter_for(run)
        run.own()
        if run.record.status in ENDED:
            return
        try:
            conductor = Conductor(run, settings or submitted.settings_of(run), self._services, reporter)
        except LauncherError as error:
            is_aborted = ABORT in run.requests()
            if isinstance(error, Damaged | NewerFormat) and not is_aborted:  # it can be mended, so its jobs go on
                raise
            self._end_unattended(run, ABORTED if is_aborted else Ending.of(error), reporter)
            return
        self.conductors[run.record.run] = conductor
        self._source.announce(run, reporter)

    def step(self, is_due: Callable[[Conductor], bool] = lambda conductor: True) -> bool:
        """Returns whether any had news."""
        had_news = False
        for name, conductor in list(self.conductors.items()):
            if is_due(conductor):
                had_news |= self._step(name, conductor)
        return had_news

    def _step(self, name: str, conductor: Conductor) -> bool:
        try:
            had_news = conductor.step()
        except Exception as error:
            self._after_error(name, conductor, error)
            return False
        if conductor.has_ended:
            del self.conductors[name]
            self._source.forget(name)
            self._on_room()
        return had_news

    def _after_error(self, name: str, conductor: Conductor, error: Exception) -> None:
        if self._source.is_shared and isinstance(error, OSError) and not conductor.ending:
            conductor.stop(Ending.of(error))  # its backoff runs out only on a refusal
            return
        self._source.put_off(name, error)
        conductor.let_go()
        conductor.withdraw_from_the_engine()
        del self.conductors[name]

    def let_go(self) -> None:
        """Submit no more jobs, and leave the others as they are."""
        for conductor in self.conductors.values():
            conductor.let_go()

    def detach(self) -> list[Conductor]:
        """Let go of those that are not ending, so that they can be taken up anew. Returns them."""
        detached = {name: each for name, each in self.conductors.items() if not each.ending}
        for name, conductor in detached.items():
            conductor.let_go()
            del self.conductors[name]
        return list(detached.values())
