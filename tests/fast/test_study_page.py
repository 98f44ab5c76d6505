"""A study on the page: one lasting view, its table, and the button that continues its samples."""

import os
import re

import flask
import pytest

from caper_like.settings.catalogue import Settings
from caper_like.web import cohort_page
from caper_like.web.pages import pages
from tests.support.cli import eventually, write
from tests.support.lost import kill_9
from tests.support.mice import ran, sheet
from tests.support.page import View, Visitor, link, twice
from tests.support.released import unpack

pytestmark = pytest.mark.usefixtures("embedded")


def samples_on(view):
    return re.findall(r'<td class="label">\s*(?:<a [^>]*>)?([^<\s]+)', view.source)


def test_one_address_from_the_pilot_to_a_late_sample(launcher):
    command = (*sheet(m10="9", m2="bad", m1="100"), "api_token=hunter2-of-mice")
    launcher(*command, "--only", "m10,m2", code=1)
    visit = Visitor(link(launcher))
    front = visit("/")
    assert "1 Failed 1 Succeeded 1 Not run" in front.text and "batch-" not in front.source
    address = front.links("mice")[0]
    pilot = visit(address)
    assert samples_on(pilot) == ["m2", "m10", "m1"] and "Not run: m1." in pilot.text
    failed, (first_batch,) = pilot.hidden_fields["runs"], pilot.ids("of")

    write("reads/m2", "20")
    launcher(*command, "quality=5", "--only", "m2")
    launcher(*command, "--only", "m1")
    launcher(*sheet("late.tsv", m3="3"))
    now = visit(address)
    assert "Succeeded 4" in now.text and len(now.ids("of")) == 4 and "<main data-live>" in now.source
    assert "m2 : quality=5 (the others: the default)" in now.text
    assert visit(f"/runs/{failed}").links("mice")[0] == address
    assert "has replaced this one" in visit(f"/runs/{failed}").text
    assert visit("/", q="MICE").links("mice")[0] == address and not visit("/", q="rats").ids("study")

    old = visit("/cohort", name=first_batch)
    assert "Later runs have replaced 1 sample of this batch" in old.text and old.links("mice")[0] == address
    for stale in (pilot.hidden_fields, old.hidden_fields | {"runs": failed}):
        visit.press("/cohort/continue", **stale)
    assert len(launcher.statuses()) == 5

    results = visit(now.links("Results")[0].partition("#")[0])
    rising = visit(results.links("depth")[0].partition("#")[0])
    falling = visit(rising.links("depth")[0].partition("#")[0])
    assert samples_on(rising) == ["m3", "m10", "m2", "m1"] == samples_on(falling)[::-1]
    assert samples_on(visit(address, sort="sample")) == ["m1", "m2", "m3", "m10"]
    assert "&lt;b&gt;" in results.source
    assert not [view for view in (front, pilot, now, old, results) if "hunter2" in view.source]


def test_causes_and_sorting_take_in_the_samples_of_every_page(launcher, monkeypatch):
    launcher(*sheet(a="bad", b="7", c="bad", d="bad", e="30", f="bad"), code=1)
    write(launcher("list", "mice-f", "--json").json[0]["metadata"], "{")
    monkeypatch.setattr(cohort_page, "_SAMPLES_PER_PAGE", 1)
    diagnosed = []
    diagnose = cohort_page.diagnose
    monkeypatch.setattr(cohort_page, "diagnose", lambda subject: diagnosed.append(subject) or diagnose(subject))
    app = flask.Flask("page", static_folder=None)
    app.register_blueprint(pages(Settings()))

    def visit(**query):
        return View(app.test_client().get("/study", query_string={"name": "mice", "project": os.getcwd(), **query}))

    assert "w.t failed for a, c, d (3 samples)" in visit(page=5).text
    assert [samples_on(visit(view="results", sort="-depth", page=page)) for page in (1, 2, 3)] == [["e"], ["b"], ["a"]]
    assert "The tasks of mice-f cannot be shown." in visit(page=4).text
    assert len(diagnosed) == 3


def test_failed_aborted_and_lost_samples_are_continued_once(launcher):
    launcher(*sheet(failed="bad", gone="bad", fine="1"), code=1)
    write("hold-aborted", ""), write("hold-lost", "")
    owner = launcher.start(*sheet("late.tsv", aborted="2", lost="3"))
    eventually(lambda: {"aborted", "lost"} <= set(ran()))
    launcher("abort", "mice-aborted")
    kill_9(owner.popen), owner.popen.wait()
    visit = Visitor(link(launcher))
    address = visit("/").links("mice")[0]
    before = visit(address)
    assert "Continue 4 samples? 2 Failed 1 Lost 1 Aborted" in before.text

    write("reads/failed", "4"), os.remove("reads/gone"), os.remove("hold-aborted")
    twice(lambda: visit.press("/cohort/continue", **before.hidden_fields))
    after = visit(address)
    assert "mice-gone cannot be run again." in after.text and "reads/gone" in after.text
    assert "Continue 1 sample? 1 Failed" in after.text
    os.remove("hold-lost")
    eventually(lambda: "Succeeded 4" in visit(address).text)
    assert ran() == ["aborted", "aborted", "failed", "failed", "fine", "gone", "lost"]

    assert "mice-gone could not be continued." in visit.press("/cohort/continue", **after.hidden_fields).text
    write("reads/gone", "5")
    assert "mice-gone c" not in visit.press("/cohort/continue", **after.hidden_fields).text
    eventually(lambda: "Succeeded 5" in visit(address).text)


def test_a_pilot_that_stopped_after_a_task_says_so(launcher):
    launcher(*sheet(a="1", b="2"), "--until", "t", "--only", "a")
    visit = Visitor(link(launcher))
    study = visit(visit("/").links("mice")[0])
    assert "Stopped after t, as --until asked: a." in study.text and "rerun mice --to-the-end" in study.text
    assert not study.hidden_fields["runs"]
    assert "The rest of the workflow has not run." in visit(f"/runs/{study.ids('run')[0]}").text


def test_what_was_made_from_a_study_is_marked_once_it_is_out_of_date(launcher):
    launcher(*sheet(a="1", b="2"))
    write("all.wdl", "version 1.0\nworkflow joint { input { Array[Int] depths } output { Array[Int] out = depths } }")
    write("next.wdl", "version 1.0\nworkflow next { input { Int depth } output { Int out = depth } }")
    join = ("run", "all.wdl", "--from", "mice", "depths=@depth", "-s", "together")
    joint = launcher(*join).json["run"]
    launcher("run", "next.wdl", "--samples", write("second.tsv", "label\na\nb\n"), "--from", "mice", "depth=@depth")
    visit = Visitor(link(launcher))
    address = visit("/").links("mice")[0]
    before = visit(address)
    assert before.links("together") == [f"/runs/{joint}"] and "second 2 Succeeded" in before.text
    assert "of date" not in before.text.partition("Made from")[2]

    launcher(*sheet(a="1", b="5"))
    after = visit(address).text
    assert "together Succeeded Out of date" in after and "newer results: b." in after and "1 out of date" in after
    assert "Out of date: b." in visit(before.links("second")[0]).text
    launcher(*join)
    assert "Out of date" not in visit(address).text


def test_halted_samples_are_continued_with_the_failed(launcher):
    names = "abcdefghijkl"
    launcher(*sheet(**dict.fromkeys(names, "bad")), "--max-concurrent-workflows=2", code=1)
    visit = Visitor(link(launcher))
    address = visit("/").links("mice")[0]
    study = visit(address)
    assert "Not started" in study.text and "They were halted, because" in study.text
    for name in names:
        write(f"reads/{name}", "1")
    visit.press("/cohort/continue", **study.hidden_fields)
    eventually(lambda: "Succeeded 12" in visit(address).text)


def test_the_batches_of_the_last_release_still_show(launcher, monkeypatch):
    monkeypatch.chdir(unpack("cohorts/1") / "embedded")
    visit = Visitor(link(launcher))
    batches = visit("/").links("samples, ")
    assert batches and not visit("/").ids("study")
    assert all(visit(address).ids("run") and visit(address, view="results").ids("run") for address in batches)
