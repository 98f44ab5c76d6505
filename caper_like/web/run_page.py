"""All that one run's page shows."""

import json
import math
import os
import re

from caper_like.base.urls import redact, redacted
from caper_like.diagnose.logs import Selection, without_shutdown
from caper_like.diagnose.report import diagnose
from caper_like.diagnose.subject import Subject, tail_of
from caper_like.manage.images import images_of
from caper_like.manage.outputs import leaves
from caper_like.manage.status import STATES_BY_URGENCY, Overview
from caper_like.manage.usage import usage
from caper_like.runs import submitted
from caper_like.runs.document import decoded
from caper_like.runs.metadata import outputs_of
from caper_like.runs.record import ENDED, LOST, PAUSE, Run
from caper_like.settings.catalogue import DISPATCHED, Settings
from caper_like.wdl.coerce import texts_in
from caper_like.web.drawings import Graph, Timeline
from caper_like.web.rendering import render

TASKS_PER_PAGE = 200
MOST_VALUES = 500
_CONSOLE_BYTES = 64 * 1024
_ESCAPES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def page_of(run: Run, settings: Settings, page: int = 1, task: str | None = None, standalone: bool = False) -> str:
    subject = Subject.of_run(run, settings)
    overview, status = Overview(subject), subject.workflow.status
    # When they do not fit on a page, what needs attention comes first.
    many = len(overview.tasks) > TASKS_PER_PAGE
    tasks = sorted(
        overview.tasks,
        key=lambda each: (STATES_BY_URGENCY.index(each.state) if many else 0, each.submitted or math.inf),
    )
    interface = subject.source_code.interface if subject.source_code else None
    given, localized = subject.inputs, redacted(submitted.localized_inputs(run))
    outputs = list(leaves(decoded(subject.workflow.outputs)))
    inputs, local_values = list(leaves(given)), {str(leaf): leaf.value for leaf in leaves(localized)}
    return render(
        "run.html",
        standalone=standalone,
        run=run.record,
        status=status,
        live=status not in ENDED,
        can_pause=status in ("Running", "Submitted") and run.record.backend in DISPATCHED,
        can_resume=status == "On Hold"
        or PAUSE in run.requests()
        or (status == LOST and (run.staged / "leader.sh").exists()),
        report=diagnose(subject) if status in ("Failed", LOST) or "failed" in overview.counts else None,
        counts=overview.counts,
        overrides=subject.overrides.in_effect(),
        images=_images_shown(run, overview),
        hosts=sorted({each.host for each in tasks if each.host}),
        tasks=tasks if standalone else tasks[(page - 1) * TASKS_PER_PAGE : page * TASKS_PER_PAGE],
        page=page,
        pages=1 if standalone else math.ceil(len(tasks) / TASKS_PER_PAGE),
        timeline=Timeline(overview.tasks),
        graph=Graph(interface.name, interface.calls, overview.tasks) if interface and interface.calls else None,
        usage=usage(overview, settings, most_logs=TASKS_PER_PAGE if status in ENDED else 0),
        inputs=[(leaf, local_values.get(str(leaf), leaf.value)) for leaf in inputs[:MOST_VALUES]],
        input_files=input_files(run),
        outputs=outputs[:MOST_VALUES],
        values_left_out=max(len(inputs) - MOST_VALUES, 0) + max(len(outputs) - MOST_VALUES, 0),
        inputs_text=json.dumps(given, indent=2, ensure_ascii=False),
        console_task=task,
        console=console_of(subject, task),
    )


def _images_shown(run: Run, overview: Overview) -> list[str]:
    """Until a run has ended, and on a cloud, those that it is expected to need."""
    has_any = run.record.images or any(job.environment.kind != "host" for _, job in overview.jobs())
    if not has_any or run.record.status not in ENDED or run.record.backend not in DISPATCHED:
        return run.record.images
    return sorted({redact(environment.image) for environment, _ in images_of(overview.subject)})


def report_of(run: Run, settings: Settings) -> str:
    return page_of(run, settings, standalone=True)


def console_of(subject: Subject, task: str | None) -> str:
    logs = Selection(subject, task, failed=False, follow=False).logs()
    texts = (
        f"==> {log.title} <==\n{text}"
        for log in logs[:12]
        if (text := tail_of(log.path, subject.settings, _CONSOLE_BYTES))
    )
    text = "\n".join(texts)
    return redact(_ESCAPES.sub("", text if task else without_shutdown(text))) or "Nothing has been printed."


def input_files(run: Run) -> set[str]:
    """The inputs of type File, as the workflow got them."""
    workflow = submitted.workflow_of(run)
    declared = workflow.interface.inputs if workflow and workflow.interface else {}
    given = ((declared[key].type, value) for key, value in submitted.localized_inputs(run).items() if key in declared)
    return {path for wdl_type, value in given for path in texts_in(value, wdl_type, ("File",))}


def may_serve(run: Run, path: str) -> bool:
    """A run's own files are its File inputs and what is in its workflow's folder.

    A link in there may lead to an input, or into the run that a result was reused from, and nowhere else.
    """
    if path.startswith(("gs://", "s3://")):
        return path in input_files(run) or any(leaf.value == path for leaf in leaves(outputs_of(run)))
    if "\0" in path or not os.path.isfile(path):
        return False
    inputs, real = input_files(run), os.path.realpath(path)
    if path in inputs or not (root := run.record.workflow_root) or not os.path.normpath(path).startswith(f"{root}/"):
        return path in inputs
    in_a_workflow = re.match(rf"{re.escape(os.path.realpath(run.record.out_dir))}/\w+/[0-9a-f-]{{36}}/", real)
    return bool(in_a_workflow) or real.startswith(f"{os.path.realpath(root)}/") or real in map(os.path.realpath, inputs)
