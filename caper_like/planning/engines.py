"""Choosing an engine. Nothing else that plans or conducts a run knows which there are."""

from caper_like.base.errors import Place, Refused
from caper_like.base.reporter import Reporter
from caper_like.cromwell.engine import Cromwell
from caper_like.engine import Engine
from caper_like.runs.record import Run
from caper_like.settings.catalogue import Settings


def engine_for(settings: Settings, reporter: Reporter) -> Engine:
    """For a new request."""
    return Cromwell(settings, reporter)


def engine_of(run: Run, settings: Settings, reporter: Reporter) -> Engine:
    """The one that a run began with."""
    if run.record.engine != Cromwell.name:
        message = f"This run's engine is {run.record.engine}, which this release of launcher does not have."
        raise Refused(message, "Upgrade launcher.", Place(str(run.folder)))
    return Cromwell(settings, reporter)
