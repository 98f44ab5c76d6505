"""What progress, `status` and `troubleshoot` say of a task that has no job record."""

import uuid

import pytest

from caper_like.base.quantities import timestamp
from caper_like.lifecycle.recorder import Recorder
from caper_like.planning.prepare import Plan
from caper_like.planning.request import Request
from caper_like.runs.events import HANDED_OVER, Event
from caper_like.runs.progress import rows_of
from tests.support.cli import one_task
from tests.support.inside import Heard, settings_with


@pytest.mark.parametrize(
    ("job_id", "state", "job_ids"),
    [(None, "waiting", []), (HANDED_OVER, "waiting", []), ("4711", "running", ["4711"])],
    ids=["being prepared", "on its way to the dispatcher", "submitted by the user's own backend"],
)
def test_a_task_runs_only_once_it_has_a_job(launcher, work, job_id, state, job_ids):
    plan = Plan(Request(str(one_task("true"))), settings_with(), Heard())
    plan.stage(run := plan.create_run())
    recorder, workflow = Recorder(run, None, Heard()), str(uuid.uuid4())
    call = {"backend": "Local", "callRoot": f"{work}/call-t", "executionStatus": "Running", "jobId": job_id}
    recorder.hear(Event(workflow, None, -1, 1, "status", "Running", "string", timestamp()))
    for key, value in call.items():
        if value:
            recorder.hear(Event(workflow, "w.t", -1, 1, key, value, "string", timestamp()))
    recorder.write_events(), recorder.update_record()

    (row,) = rows_of(recorder.workflow, {})
    assert [name for name, number in row.counts.items() if number] == [state]
    assert launcher("status", "last", "--json").json["counts"] == {state: 1}
    assert [wait["job_ids"] for wait in launcher("troubleshoot", "--json").json["waiting"]] == [job_ids]
