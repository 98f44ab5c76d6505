"""All that one run's page shows."""

from collections.abc import Mapping, Sequence

from caper_like.base.files import exists
from caper_like.base.urls import redact
from caper_like.diagnose.report import diagnose
from caper_like.diagnose.subject import Subject
from caper_like.lifecycle.control import can_resume
from caper_like.manage.images import images_of
from caper_like.manage.status import STATES_BY_URGENCY, Overview
from caper_like.manage.usage import how_to_apply, price, usage
from caper_like.planning.joint.staleness import StalenessCheck
from caper_like.runs import batches
from caper_like.runs.record import ENDED, Run
from caper_like.runs.sheets import sheet_of
from caper_like.settings.backends import is_dispatched
from caper_like.settings.catalogue import Settings
from caper_like.web import log_views
from caper_like.web.call_counts import CallCounts
from caper_like.web.graph import drawing_of
from caper_like.web.rendering import render
from caper_like.web.study_list import StudySummary
from caper_like.web.task_table import TaskTable
from caper_like.web.timeline import Timeline
from caper_like.web.values import ValueViews

_SMALL_RUN = 300
"""For more tasks, what takes the record of each is on a page of its own."""


def page_of(
    subject: Subject,
    run: Run,
    settings: Settings,
    query: Mapping[str, str],
    *,
    reruns: Sequence[Run] = (),
    studies: Sequence[StudySummary] = (),
    notice: str = "",
    warnings: Sequence[str] = (),
    standalone: bool = False,
) -> str:
    overview = Overview(subject)
    status = subject.workflow.status
    values = ValueViews(subject, run)
    interface = subject.interface
    is_small = standalone or len(overview.shards) <= _SMALL_RUN
    most_logs = _SMALL_RUN if status in ENDED else 0
    used = usage(overview, settings, most_logs) if is_small else None
    hours = run.record.hours
    staleness = StalenessCheck()
    stale = staleness.warning([run])
    out_of_date = [f"{stale.message} {stale.advice}"] if stale else []
    return render(
        "run.html",
        standalone=standalone,
        secrets=subject.secrets,
        run=run.record,
        status=status,
        notice=notice,
        drawn=staleness.of(run),
        warnings=[*out_of_date, *_about_its_folder(run), *_not_in_the_record(warnings, run)],
        reruns=[each.record.run for each in reruns],
        studies=studies,
        cohort=_batch_of(run),
        live=status not in ENDED,
        can_pause=status in ("Running", "Submitted") and is_dispatched(run.record.backend, run.record.engine),
        can_resume=can_resume(run),
        report=diagnose(subject, names_completed=False),
        counts=overview.counts,
        overrides=subject.overrides.in_effect(),
        images=_images_shown(run, overview, is_small),
        table=TaskTable(overview, query, is_whole=standalone),
        states=STATES_BY_URGENCY,
        tallies=CallCounts(overview),
        timeline=Timeline(run.record),
        drawing=drawing_of(interface.calls) if interface else None,
        usage=used,
        how_to_apply=how_to_apply([used], [run.record.run]) if used else "",
        cpu_hours=used.cpu_hours if used else hours and hours.cpu,
        price=used.price if used else price(hours, settings),
        values=values,
        outputs=values.outputs() if status == "Succeeded" else values.finished(overview),
        panes=log_views.panes(subject, log_views.logs_of_the_run(subject)),
    )


def report_of(run: Run, settings: Settings) -> str:
    return page_of(Subject.of_run(run, settings), run, settings, {}, standalone=True)


def usage_page(subject: Subject, run: Run, settings: Settings) -> str:
    used = usage(Overview(subject), settings, most_logs=_SMALL_RUN)
    advice = how_to_apply([used], [run.record.run])
    return render("usage.html", secrets=subject.secrets, run=run.record, usage=used, how_to_apply=advice)


def _about_its_folder(run: Run) -> list[str]:
    """A workflow that has no task yet may have no folder yet."""
    has_had_one = run.record.metadata or (run.record.workflow_root and run.job_folders())
    if not has_had_one or exists(run.workflow_folder):
        return []
    advice = "If it was moved, move it back." + (" Otherwise stop the run." if run.status not in ENDED else "")
    return [f"The folder {run.workflow_folder} is gone, and with it the logs and results of the tasks. {advice}"]


def _not_in_the_record(warnings: Sequence[str], run: Run) -> list[str]:
    return [text for text in warnings if not any(each.message in text for each in run.record.warnings)]


def _images_shown(run: Run, overview: Overview, is_small: bool) -> list[str]:
    """Until a run has ended, and where Cromwell submits the jobs, those that it is expected to need."""
    if run.record.status not in ENDED or not is_dispatched(run.record.backend, run.record.engine):
        return run.record.images
    shards = overview.shards if is_small else {shard.name: shard for shard in overview.shards}.values()
    return sorted({redact(environment.image) for environment, _ in images_of(overview.subject, shards)})


def _batch_of(run: Run) -> str | None:
    if batches.is_folder(run.record.server):
        return (run.record.server or "").rpartition("/")[2]
    names = batches.names() if sheet_of(run) else ()
    return next((name for name in names if run.record.run in batches.runs_of(name)), None)
