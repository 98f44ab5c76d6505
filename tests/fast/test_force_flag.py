"""--force names calls, and a run's record says from when their results count."""

import pytest

from caper_like import api
from caper_like.base.errors import Refused
from caper_like.base.reporter import Reporter
from caper_like.planning.prepare import Plan
from caper_like.planning.request import Request
from caper_like.settings import loading
from tests.support.cli import write
from tests.support.inside import run_named

WDL = """version 1.1
workflow w {
  input { String sample = "liver" }
  call say as align { input: word = sample }
  call say as count { input: word = sample }
}
task say {
  input { String word }
  command <<< echo ~{word} >>>
}
"""


def plan(settings=None, **request):
    return Plan(
        Request(str(write("w.wdl", WDL)), **request), loading.load(None, settings or {}, Reporter()), Reporter()
    )


def test_a_rerun_inherits_the_times_and_a_new_force_replaces_them(launcher):
    first = run_named(api.run(write("w.wdl", WDL), force="say").run).record
    began = first.forced["w.align"]
    assert first.forced == {"w.align": began, "w.count": began}
    assert began <= first.submission

    second = run_named(launcher("rerun", first.run, "--force", "co*").json["run"]).record
    assert second.forced["w.align"] == began
    assert first.end <= second.forced["w.count"] <= second.submission


def test_the_samples_of_a_sheet_share_one_time():
    sheet = write("s.csv", "sample\nliver\nlung\n")
    liver, lung = plan(samples=str(sheet), force=("w.align",)).of_each_sample()
    assert list(liver.checked.forced) == ["w.align"]
    assert liver.checked.forced == lung.checked.forced


def test_patterns_but_not_times_make_another_request():
    moment = "2020-01-01T00:00:00.000Z"
    assert plan(force=("align",)).request_digest == plan(force=("align",), asked_at=moment).request_digest
    assert plan(force=("align",)).request_digest != plan().request_digest
    assert plan(had_forced={"w.align": moment}).request_digest == plan().request_digest


def test_an_image_for_a_mistyped_task_is_refused_too():
    with pytest.raises(Refused, match="algin matches no task"):
        plan({"override": "algin.image=lab/bwa:2"})
    plan({"override": "algin.cpu=2"})


def test_what_cannot_be_forced_is_refused():
    with pytest.raises(Refused) as refusal:
        plan(force=("algin",))
    (problem,) = refusal.value.problems
    assert (str(problem), problem.advice) == ("--force: algin matches no task.", "Did you mean align?")

    write("old.wdl", WDL.replace("1.1", "1.0"))
    request = Request("old.wdl", force=("align",), destination="foreign server")
    with pytest.raises(Refused, match="the server is not launcher's"):
        Plan(request, loading.load(None, {}, Reporter()), Reporter())
