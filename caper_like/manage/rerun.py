"""Running a run again as it was submitted, from what was kept with it."""

import os
from collections.abc import Sequence
from pathlib import Path

from caper_like.base.errors import Refused
from caper_like.runs import keeper, kept
from caper_like.runs.record import ENDED, Run
from caper_like.runs.request import Request
from caper_like.settings import loading
from caper_like.settings.catalogue import SETTINGS, Settings


def request_for(run: Run, inputs: str | None, assignments: Sequence[str]) -> Request:
    name, workflow = run.record.run, kept.workflow_of(run)
    if run.status not in ENDED:
        raise Refused(
            f"Run {name} is {run.status}, so its tasks would run twice.", f"Wait for it, or: launcher abort {name}"
        )
    if not workflow:
        raise Refused(f"The files that were kept with run {name} are gone.", "Start it from its WDL with: launcher run")
    options, labels, kept_inputs = (str(run.submitted / f"{part}.json") for part in ("options", "labels", "inputs"))
    return Request(
        str(run.submitted / "wdl" / workflow.main),
        os.path.abspath(inputs) if inputs and os.path.exists(inputs) else inputs or kept_inputs,
        tuple(assignments),
        options,
        labels,
        str_label=run.record.str_label,
        rerun_of=name,
        origins=workflow.origins,
    )


def settings_for(run: Run, current: Settings) -> Settings:
    """The run's own, under any flags of this command. Secrets are not kept, so they are today's."""
    secrets = {key: given for key, given in current.given.items() if SETTINGS[key].secret}
    flags = {key: given for key, given in current.given.items() if given.place.source.startswith("--")}
    return Settings(loading.overlaid(secrets | kept.settings_of(run).given, flags))


def how_it_ran(run: Run) -> str:
    """alone, leader or server. A run whose server is no longer up runs alone."""
    folder = Path(run.record.server or run.folder)
    if (record := keeper.read(folder)) and record.run:
        return "leader"
    return "server" if keeper.state_of(folder) not in ("stopped", "dead") else "alone"
