"""A relative path means the same, from whichever folder a run is repeated."""

from caper_like.base.reporter import Reporter
from caper_like.planning.prepare import Plan
from caper_like.planning.request import Request
from caper_like.runs import submitted
from tests.support.inside import problems_of, settings_with
from tests.support.relative import project


def test_a_rerun_from_another_folder_and_of_a_moved_project(launcher, each_engine, work):
    first, second = project("first"), project("second")
    # The first run is only there to be repeated, so it needs no JVM.
    arguments = "w.wdl", "typed=data.txt", "-o", "o.json", "--local-out-dir", "out", "--engine", "embedded"
    run = launcher("run", *arguments, cwd=first).json["run"]
    moved = first.rename(work / "moved")

    again = launcher(
        "rerun", moved / "out/.launcher/runs" / run, "default=data.txt", "--engine", each_engine, cwd=second
    )
    assert again.json["outputs"]["w.words"] == "second first first first"
    assert (moved / "final/copy").read_text() == "second first first first\n"
    assert not (second / "final").exists()


def test_a_servers_cromwell_gets_full_paths_or_the_run_is_refused(monkeypatch):
    server = project("server")

    def plan_in(folder):
        monkeypatch.chdir(folder)
        return Plan(Request("w.wdl", assignments=("typed=data.txt",)), settings_with(), Reporter())

    client, stubborn = project("client", private="File private = default"), project("stubborn")
    plan = plan_in(client)
    plan.fit_to_a_server_in(str(server))
    run = plan.create_run()
    plan.stage(run)
    assert submitted.localized_inputs(run) == dict.fromkeys(["w.default", "w.typed", "w.t.own"], f"{client}/data.txt")

    (problem,) = problems_of(plan_in(stubborn).fit_to_a_server_in, str(server))
    assert (problem.place.line, problem.message) == (4, f"The server's Cromwell would look for data.txt in {server}.")
