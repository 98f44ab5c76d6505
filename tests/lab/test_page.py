"""The runs page, in a real Chromium, over real runs."""

import os
import shutil
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from caper_like.engine import Ending
from caper_like.lifecycle.ending import end
from caper_like.runs import index
from tests.lab.test_leaders import kill_9 as kill_the_leader
from tests.lab.test_leaders import leader_job
from tests.support import mice
from tests.support.cli import EXAMPLES, eventually, one_task, write
from tests.support.cloud import Cloud, live_run, put
from tests.support.counted import counted, ran, until_slow_runs
from tests.support.inside import Heard
from tests.support.lab import component
from tests.support.lost import kill_9
from tests.support.page import Visitor, link, shown
from tests.support.slurm import queue

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--no-first-run"]
MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with component("chromium") as variables, sync_playwright() as playwright:
        environment = os.environ | {"HOME": str(tmp_path_factory.mktemp("browser"))}
        yield playwright.chromium.launch(executable_path=variables["LAB_CHROMIUM"], args=QUIET, env=environment)


@pytest.fixture
def page(browser, embedded):
    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(90_000)
        troubles = []
        page.on("pageerror", troubles.append)
        page.on("dialog", troubles.append)
        page.on(
            "request",
            lambda request: (
                request.url.startswith(("http://127.0.0.1:", "http://localhost:", "file:", "data:"))
                or troubles.append(request)
            ),
        )
        yield page
        assert troubles == []


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def open_link(anchor):
    """A click returns before the next page has its stylesheet and its script."""
    anchor.click()
    anchor.page.wait_for_load_state()


def follow(page, name):
    open_link(page.get_by_role("link", name=name).first)


def open_the_failed_task(page, launcher):
    page.goto(link(launcher))
    open_link(page.locator("td.id a").first)
    follow(page, "See the command and logs")


def test_finished_runs(page, launcher):
    example = launcher("run", EXAMPLES / "read_stats.wdl", "-i", EXAMPLES / "inputs.json", "-s", "tissues").json["run"]
    failed = launcher("run", one_task(f"echo '{MARKUP}' >&2; no_such_tool"), "-s", MARKUP, code=1).json["run"]
    page.goto(link(launcher))
    assert "token" not in page.url
    expect(page.locator(f"#run-{failed}")).to_contain_text(MARKUP)
    page.get_by_label("Search runs").fill("TISS")
    page.keyboard.press("Enter")
    expect(page.locator("tbody")).to_have_count(1)
    page.go_back()
    expect(page.locator("tbody")).to_have_count(2)
    expect(page.get_by_label("Search runs")).to_have_value("")
    page.go_forward()
    page.get_by_label(f"Subworkflows of {example}").press("Enter")
    expect(page.locator(".child")).to_have_count(3)

    follow(page, example)
    expect(page.locator("#tasks tbody tr")).to_have_count(9)
    with page.expect_download() as download:
        button(page, "Export logs").click()
    assert "metadata.json" in zipfile.ZipFile(download.value.path()).namelist()
    page.locator(".graph g.done").last.click()
    expect(page.locator("#tasks tbody tr")).to_have_count(1)
    follow(page, "report.tsv")
    expect(page.locator(".viewer")).to_contain_text("gc_percent")

    page.goto(page.url.replace(example, failed).partition("/view")[0])
    expect(page.locator("#diagnosis")).to_contain_text("no_such_tool is not on PATH")
    follow(page, "See the command and logs")
    expect(page.locator("#log-stderr")).to_contain_text(MARKUP)

    page.goto(Path(launcher("report", example, "-o", "report.html").out.strip()).absolute().as_uri())
    expect(page.locator("#tasks tbody tr")).to_have_count(9)
    assert page.locator("button, script, link[rel=stylesheet], a[href]").count() == 0
    colours = []
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.append(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert colours == ["rgb(245, 246, 248)", "rgb(15, 19, 24)"]


def test_results_open_in_the_browser_and_fit_a_phone(page, launcher):
    run = launcher(*shown("-s", "a_long_label" * 12)).json["run"]
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(link(launcher))
    for name in (run, "shown.index", run, "plot.svg"):
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        open_link(page.locator("a", has_text="a_long_label" if "task=" in page.url else name).last)
    assert page.locator(".viewer img").evaluate("image => image.naturalWidth") == 40
    page.go_back()
    follow(page, "report.html")
    expect(page.frame_locator("iframe").locator("#reach")).to_have_text("refused refused refused")
    with page.expect_download() as download:
        follow(page, "Download")
    assert download.value.suggested_filename == "report.html"


def test_a_multiqc_report_draws_its_plots(page, launcher, lab):
    multiqc = lab("multiqc")["LAB_MULTIQC"]
    counts = write(
        "qc/reads_mqc.tsv", "# plot_type: bargraph\nSample\tmapped\tunmapped\nliver\t90\t10\nkidney\t70\t30\n"
    )
    one_task(f"{multiqc} --no-version-check {counts.parent}", outputs='File report = "multiqc_report.html"')
    run = launcher("run", "w.wdl").json["run"]
    page.goto(link(launcher))
    page.evaluate("localStorage.setItem('own', 'of the page')")
    follow(page, run), follow(page, "multiqc_report.html")
    report = page.frame_locator("iframe")
    expect(report.locator(".barlayer .point")).to_have_count(4)
    expect(report.locator(".mqc_loading_warning").first).to_be_hidden()
    facts = "[origin, document.compatMode, localStorage.getItem('own')]"
    assert page.frames[1].evaluate(facts) == ["null", "CSS1Compat", None]


def test_a_log_that_was_scrolled_up_catches_up(page, launcher, work):
    def gate(name):
        return f"until [ -e {work}/{name} ]; do sleep 0.1; done"

    first = f"seq 300; echo first >&2; {gate('fail')}; exit 1"
    one_task(f"if mkdir {work}/once; then {first}; fi; seq 301 600; echo second >&2; {gate('end')}; echo the end")
    run = launcher.start("run", "w.wdl")
    eventually(Path("once").exists)
    page.goto(link(launcher))
    open_link(page.locator("td.id a"))
    open_link(page.locator("#task-rows td a"))
    log = page.locator("#log-stdout pre")

    def scroll_up():
        log.evaluate("log => log.scrollTo(0, 0)")
        expect(page.get_by_label("Follow stdout")).not_to_be_checked()

    expect(log).to_contain_text("300")
    scroll_up(), write("fail", "")
    expect(page.locator("#log-stderr pre")).to_contain_text("second")
    expect(log).to_contain_text("600")
    scroll_up(), write("end", ""), run.wait()
    expect(page.locator("main")).not_to_have_attribute("data-live", "")
    log.evaluate("log => log.scrollTo(0, log.scrollHeight)")
    expect(log).to_contain_text("the end")


def test_a_live_run_whose_folder_is_deleted(page, launcher):
    run = launcher.start("run", counted(), "--local-out-dir", "out")
    until_slow_runs()
    page.goto(link(launcher))
    open_link(page.locator("td.id a"))
    expect(page.locator("h1 .state")).to_have_text("Running")
    run.popen.suspend()  # or it would add a file to a folder that is being deleted
    shutil.rmtree("out")
    run.popen.resume()
    expect(page.locator("#refused")).to_contain_text("It may have been deleted")
    write("go", "")


def test_a_live_run_keeps_its_place_and_obeys_its_buttons(page, launcher, work):
    wait = f"seq 300; until [ -e {work}/go ]; do [ ! -e {work}/say ] || {{ cat {work}/say; rm {work}/say; }}; sleep 0.1; done"
    run = launcher.start("run", counted(wait=wait))
    until_slow_runs()
    page.goto(link(launcher))
    open_link(page.locator("td.id a"))
    open_link(page.locator("#task-rows a", has_text="w.sub.slow"))
    log, following = page.locator("#log-stdout pre"), page.get_by_label("Follow stdout")

    def say(words):
        write("said", words).rename("say")
        eventually(lambda: not Path("say").exists())

    def two_refreshes():
        for _ in range(2):
            page.wait_for_event("requestfinished")

    say("later words\n")
    expect(log).to_contain_text("later words")
    assert log.evaluate("log => log.scrollTop") > 1000
    log.evaluate("log => log.scrollTo(0, 100)")
    expect(following).not_to_be_checked()
    say("last words\n"), two_refreshes()
    assert log.evaluate("log => log.scrollTop") == 100
    following.check()
    expect(log).to_contain_text("last words")

    page.go_back()
    page.locator("#graph summary").click()
    page.get_by_label("Filter tasks").fill("half typed")
    page.evaluate("scrollTo(0, 200)")
    two_refreshes()
    place = "[scrollY, document.activeElement.value, document.getElementById('graph').open]"
    assert page.evaluate(place) == [200, "half typed", False]
    page.locator("#task-rows a", has_text="w.first").select_text()
    two_refreshes()
    assert page.evaluate("getSelection().toString()") == "w.first"

    state = page.locator("h1 .state")
    button(page, "Pause").click()
    expect(state).to_have_text("Paused")
    button(page, "Resume").dblclick()
    expect(state).to_have_text("Running")
    button(page, "Stop").click()
    button(page, "Keep running").click()
    assert launcher.statuses() == ["Running"]
    button(page, "Stop").press("Enter")
    button(page, "Stop the run").click()
    expect(state).to_have_text("Aborted")
    run.wait(130)
    assert "running" not in launcher("status").out.lower()

    button(page, "Rerun").click()
    page.get_by_label("Inputs").fill('{"tga": "b"}')
    button(page, "Start the rerun").click()
    expect(page.locator(".alarm")).to_contain_text("Did you mean w.tag?")
    page.get_by_label("Inputs").fill('{"tag": "b"}')
    button(page, "Start the rerun").dblclick()
    expect(page.locator("#inputs")).to_contain_text("w.tag")
    write("go", "")
    expect(state).to_have_text("Succeeded")  # without a reload
    assert (launcher.statuses(), ran().count("first")) == (["Succeeded", "Aborted"], 2)


def test_links_from_a_mail_and_a_page_that_outlives_its_server(page, launcher, web):
    run = launcher("run", one_task("true")).json["run"]
    ui = launcher.start("ui").until_it_says("ssh -L")
    base, _, token = ui.out.strip().partition("/?")
    address = f"{Visitor(ui.out.strip()).base}/runs/{run}"
    # To a browser, localhost and 127.0.0.1 are two sites.
    links = f'<a href="{base}/runs/{run}?{token}">with</a> <a href="{address}">bare</a>'
    mail = web.serve("/mail", links, headers={"Content-Type": "text/html"}).replace("127.0.0.1", "localhost")
    for clicks in (["with"], ["bare", "continue to the page"]):
        page.goto(mail)
        for name in clicks:
            follow(page, name)
        expect(page.locator("h1")).to_contain_text(run)

    button(page, "Rerun").click()
    page.get_by_label("Inputs").fill("{half typed")
    ui.popen.terminate(), ui.popen.wait()
    expect(page.locator("#stopped")).to_be_visible()
    port = base.rpartition(":")[2]
    expect(page.locator("#stopped")).to_contain_text(f"launcher ui --port {port}")
    new_link = link(launcher, "--port", port)
    follow(page, "enter it here")
    page.get_by_label("Link or token").fill(new_link)
    button(page, "Open").click()
    expect(page.get_by_label("Inputs")).to_have_value("{half typed")


@pytest.mark.parametrize("command", [("run",), ("hpc", "submit")], ids=["from a terminal", "under a leader"])
def test_a_task_that_failed_on_slurm(page, launcher, lab, command):
    lab("slurm")
    one_task('echo "Error: no reads in job $SLURM_JOB_ID"; exit 3', 'maxRetries: 0  memory: "100 MB"')
    launcher.start(*command, "w.wdl", "-b", "slurm", env=os.environ | {"LAUNCHER_STRICT": "false"}).popen.wait()
    launcher("watch", "last", code=1)
    open_the_failed_task(page, launcher)
    job = page.locator("#attempts td.id").inner_text()
    expect(page.locator("#diagnosis")).to_contain_text(f"Error: no reads in job {job}")
    expect(page.locator("#job")).to_contain_text("sbatch")
    eventually(lambda: not queue())


@pytest.mark.parametrize("has_a_leader", [False, True], ids=["from a terminal", "under a leader"])
def test_the_buttons_of_a_run_on_slurm(page, launcher, lab, has_a_leader):
    lab("slurm")
    wdl = counted(runtime='memory: "100 MB"')
    write("site.conf", "backend=slurm\nscheduler-poll-interval=1")
    owner = launcher.start(*(("hpc", "submit") if has_a_leader else ("run",)), wdl, "-c", "site.conf")
    until_slow_runs()
    page.goto(link(launcher))
    open_link(page.locator("td.id a"))
    state = page.locator("h1 .state")
    button(page, "Pause").click()
    expect(state).to_have_text("Paused")
    button(page, "Resume").click()
    expect(state).to_have_text("Running")

    kill_the_leader(leader_job(launcher)) if has_a_leader else kill_9(owner.popen)
    expect(state).to_have_text("Lost")
    button(page, "Resume").click()
    expect(state).to_have_text("Running")
    button(page, "Stop").click()
    button(page, "Stop the run").click()
    expect(state).to_have_text("Aborted")
    eventually(lambda: not queue())
    assert ran() == ["first", "slow"]
    with page.expect_download() as download:
        button(page, "Export logs").click()
    assert "tasks/w.sub.slow/attempt-1/job.json" in zipfile.ZipFile(download.value.path()).namelist()

    write("go", ""), write(wdl, wdl.read_text() + "\n# edited")
    button(page, "Rerun").click()
    button(page, "Start the rerun").click()
    expect(page.locator(".warning")).to_contain_text("w.wdl has changed")
    expect(state).to_have_text("Succeeded")
    assert ran() == ["first", "slow", "slow", "last"]
    new = index.all_runs()[0]
    assert (new.record.backend, new.has_a_leader) == ("slurm", has_a_leader)
    eventually(lambda: not queue())


def test_a_study_under_a_leader_is_continued_once(page, launcher, lab):
    lab("slurm")
    write("site.conf", "backend=slurm\nscheduler-poll-interval=1"), write("hold-lost", "")
    launcher("hpc", "submit", *mice.sheet(a="bad", b="bad", lost="3")[1:], "-c", "site.conf")
    page.goto(link(launcher))
    follow(page, "mice")
    button(page, "Continue 2 samples").click()
    eventually(lambda: "lost" in mice.ran())
    kill_the_leader(leader_job(launcher))
    expect(page.get_by_role("dialog")).to_contain_text("Continue 3 samples?")  # while it is open

    write("reads/a", "10"), write("reads/b", "2"), os.remove("hold-lost")
    button(page, "Continue").dblclick()
    expect(page.locator("#tabs")).to_contain_text("Succeeded 3")
    assert mice.ran() == ["a", "a", "b", "b", "lost"]
    assert [run.is_hosted_by_a_job for run in index.all_runs()] == [True] * 5
    follow(page, "Results"), follow(page, "depth")
    expect(page.locator("#samples td.label")).to_have_text(["b", "lost", "a"])
    eventually(lambda: not queue())


def test_a_task_that_failed_in_a_container(page, launcher, lab):
    image = lab("apptainer", "registry")["LAB_SIF"]
    one_task("cat /etc/lab-image; bwa mem", f'singularity: "{image}"')
    launcher("run", "w.wdl", "--singularity", code=1)
    open_the_failed_task(page, launcher)
    expect(page.locator("#log-stdout pre")).to_have_text("lab")
    expect(page.locator("#diagnosis")).to_contain_text("bwa")
    expect(page.locator("#job")).to_contain_text(Path(image).name)


def test_a_task_that_failed_on_a_clouds_stand_in(page, launcher, lab, web, monkeypatch):
    lab("s3", "gcs")
    monkeypatch.delenv("LAUNCHER_ENGINE")
    run, events, _ = live_run(Cloud("gcp", web, monkeypatch))
    made = put(f"{events.start(0)}/counts.txt", "what shard 0 made")
    events.start(1)
    events.tell({"executionStatus": "Done", "outputs:out": made}, 0)
    events.tell({"executionStatus": "Failed", "returnCode": 1, "failures[0]:message": "It exited with 1"}, 1)
    events.tell({"status": "Failed"})
    end(run, Ending("Failed"), Heard())
    open_the_failed_task(page, launcher)
    expect(page.locator("#log-stderr")).to_contain_text("words of shard 1")
    page.go_back()
    follow(page, "counts.txt")
    expect(page.locator(".viewer")).to_contain_text("what shard 0 made")
