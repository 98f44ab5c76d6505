"""A relative path means the same, from whichever folder a run is repeated."""

from pathlib import Path

from tests.support.cli import one_task, write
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


def test_a_servers_cromwell_takes_the_clients_files_and_keeps_samples_apart(launcher):
    server = project("server")
    launcher.start("server", "--port", "0", cwd=server).until_it_says("Ready at")
    client = project("client", private="File private = default")
    write("client/s.csv", "label,typed\nliver,data.txt\nlung,../server/data.txt")
    launcher("submit", "w.wdl", "--samples", "s.csv", "-o", "o.json", cwd=client)
    launcher("watch", "liver", "lung")
    assert (client / "final/liver/copy").read_text() == "client client client client\n"
    assert (client / "final/lung/copy").read_text() == "client server client client\n"

    refusal = launcher("submit", "w.wdl", "typed=data.txt", cwd=project("stubborn"), code=2).err
    assert f"w.wdl:4:18: The server's Cromwell would look for data.txt in {server}." in refusal


def test_a_reused_output_is_kept_and_gathered_after_a_folder_with_a_space_has_moved(launcher, each_engine, work):
    wdl = one_task("echo hi >o.txt", outputs='File out = "o.txt"')
    for label in ("one", "two"):
        launcher("run", wdl, "-s", label, "--local-out-dir", "my project")
    Path("my project").rename("moved")
    there = ("--local-out-dir", "moved")
    launcher("cleanup", "one", "--all", "--delete", *there)
    launcher("outputs", "two", "--to", "results", *there)
    assert [file.read_text() for file in Path("results").rglob("o.txt")] == ["hi\n"]
