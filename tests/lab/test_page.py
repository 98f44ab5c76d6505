"""The runs page, in a real Chromium, over real runs."""

import zipfile
from pathlib import Path

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from tests.support.cli import EXAMPLES, eventually, one_task, write
from tests.support.counted import counted, ran, until_slow_runs
from tests.support.server import start_server, token

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--no-first-run"]
MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=60_000)


@pytest.fixture
def page(lab, engine):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=lab("chromium")["LAB_CHROMIUM"], args=QUIET).new_page()
        page.set_default_timeout(90_000)
        troubles = []
        page.on("pageerror", troubles.append)
        page.on("dialog", troubles.append)
        page.on(
            "request",
            lambda request: request.url.startswith(("http://127.0.0.1:", "file:", "data:")) or troubles.append(request),
        )
        yield page
        assert troubles == []


def link(launcher, *flags):
    ui = launcher.start("ui", *flags).until_it_says("ssh -L")
    return ui.out.strip()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


@pytest.mark.usefixtures("each_engine")
def test_finished_runs(page, launcher):
    example = launcher("run", EXAMPLES / "read_stats.wdl", "-i", EXAMPLES / "inputs.json", "-s", "tissues").json["run"]
    failed = launcher("run", one_task(f"echo '{MARKUP}' >&2; no_such_tool"), "-s", MARKUP, code=1).json["run"]
    page.goto(link(launcher, "--price-per-cpu-hour", "100"))
    assert "token" not in page.url
    expect(page.locator(f"#run-{failed}")).to_contain_text(MARKUP)
    expect(page.locator(f"#run-{failed} .state")).to_have_attribute(
        "title", "A task or the workflow failed. Its page says why."
    )
    page.get_by_label("Search runs").fill("TISS")
    page.keyboard.press("Enter")
    expect(page.locator("tbody")).to_have_count(1)
    page.get_by_label(f"Subworkflows of {example}").press("Enter")
    expect(page.locator(".child")).to_have_count(3)

    page.get_by_role("link", name=example).click()
    expect(page.locator("#tasks tbody tr")).to_have_count(9)
    expect(page.locator(".graph g.done")).to_have_count(2)
    with page.expect_download() as download:
        button(page, "Export logs").click()
    assert "metadata.json" in zipfile.ZipFile(download.value.path()).namelist()
    page.get_by_role("link", name="report.tsv").click()
    expect(page.locator("body")).to_contain_text("gc_percent")

    page.goto(page.url.replace(example, failed).partition("/file")[0])
    expect(page.locator("#diagnosis")).to_contain_text("no_such_tool is not on PATH")
    page.get_by_role("link", name="w.t").click()
    expect(page.locator("#console-text")).to_contain_text(MARKUP)

    page.goto(Path(launcher("report", example, "-o", "report.html").out.strip()).absolute().as_uri())
    expect(page.locator("#tasks tbody tr")).to_have_count(9)
    assert page.locator("button, script, link[rel=stylesheet]").count() == 0
    colours = []
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.append(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert colours == ["rgb(245, 246, 248)", "rgb(15, 19, 24)"]


@pytest.mark.usefixtures("embedded")
def test_every_button_on_a_live_run(page, launcher, work):
    run = launcher.start(
        "run", counted(wait=f"echo started; until [ -e {work}/go ]; do cat {work}/say; sleep 0.5; done")
    )
    until_slow_runs()
    page.goto(link(launcher))
    page.locator("td.id a").click()
    state = page.locator("h1 .state")
    page.get_by_role("link", name="w.sub.slow").click()
    page.get_by_label("Follow").check()
    write("say", "later words\n")
    expect(page.locator("#console-text")).to_contain_text("later words")

    button(page, "Pause").click()
    expect(state).to_have_text("Paused")
    button(page, "Resume").click()
    expect(state).to_have_text("Running")
    button(page, "Stop").click()
    button(page, "Keep running").click()
    assert launcher.statuses() == ["Running"]
    button(page, "Stop").press("Enter")
    button(page, "Stop the run").click()
    expect(state).to_have_text("Aborted")
    run.wait(130)

    for inputs in ('{"tga": "b"}', '{"tag": "b"}'):
        button(page, "Rerun").click()
        page.get_by_label("Inputs.").fill(inputs)
        button(page, "Start the rerun").click()
        if "tga" in inputs:
            expect(page.locator(".alarm")).to_contain_text("Did you mean w.tag?")
            page.go_back(), page.reload()
    expect(page.locator("#values")).to_contain_text("w.tag")
    eventually(lambda: ran().count("first") == 2)
    write("go", "")
    expect(state).to_have_text("Succeeded")  # without a reload


@pytest.mark.usefixtures("embedded")
def test_the_guards(engine, launcher, work):
    write("secret.txt", "secret")
    one_task(
        f"echo '<script>1</script>' >a.html; ln -s {work}/secret.txt link.txt",
        inputs="File f  String s",
        outputs='File a = "a.html"',
    )
    run = launcher("run", "w.wdl", f"t.f={write('in.txt', 'input')}", f"t.s={work}/secret.txt").json
    base, _, passing = link(launcher).partition("/?token=")
    here = f"{base}/runs/{run['run']}"
    assert [requests.get(url).status_code for url in (base, here, f"{base}/?token=wrong")] == [401] * 3

    browser = requests.Session()
    assert browser.get(f"{base}/?token={passing}").ok
    assert (
        requests.get(base, headers={"Host": "attacker.example"}, cookies=browser.cookies.get_dict()).status_code == 403
    )
    assert [
        browser.post(f"{here}/stop", headers=origin).status_code for origin in ({}, {"Origin": "http://127.0.0.1:1"})
    ] == [403] * 2
    assert browser.get(f"{here}/stop").status_code == 405

    html = Path(run["outputs"]["w.t.a"])
    served = browser.get(f"{here}/file", params={"path": html})
    assert (
        served.headers["Content-Type"].startswith("text/plain")
        and "sandbox" in served.headers["Content-Security-Policy"]
    )
    assert browser.get(f"{here}/file", params={"path": work / "in.txt"}).text == "input"
    for path in (
        work / "secret.txt",
        html.with_name("link.txt"),
        f"{html.parent}/../../../../secret.txt",
        "secret.txt",
    ):
        assert browser.get(f"{here}/file", params={"path": path}).status_code == 404

    assert run["run"] in browser.get(f"{start_server(launcher).url}/?token={token()}").text
