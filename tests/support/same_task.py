"""Workflows for the rule that tells the same task: on what is no input of the WDL, on replicates, and on a list."""

import os
from pathlib import Path

from tests.support.cli import eventually, write
from tests.support.counted import ran
from tests.support.lost import kill_9
from tests.support.scheduler_suite import until_exists

READERS = {
    "text": "cat ~{path}",
    "fixed": "cat HERE/fixed.txt",
    "listed": "xargs cat <~{write_lines([path])}",
    "table": "cut -f2 ~{table} | xargs cat",
    "quoted": "echo ~{read_string(path)}",
    "pattern": "cat HERE/db/*.txt",
    "folder": "grep -rh . ~{folder}",
    "prefix": "sh -c 'cat $0.1' HERE/index/hg38",
    "same_time": "cat ~{file}",
    "tool": "my-tool",
    "variable": "echo $GENOME",
}
"""Each prints the version of what it reads."""
BYSTANDERS = {
    "logs": "echo x >>HERE/log.txt; awk 'BEGIN {print 1 >>\"HERE/awk.txt\"}' </dev/null",
    "sorts": "ls ~{busy} >/dev/null; seq 3 | sort -T ~{busy}",
    "sets": "GENOME=hg38; echo $GENOME $HOSTNAME $TMPDIR >/dev/null # my-tool",
}
_INPUTS = {"path": "String", "table": "File", "folder": "String", "file": "File", "busy": "String"}


def workflow():
    """Returns the arguments that run it."""
    here, tasks, calls = Path.cwd(), [], []
    for name, command in (READERS | BYSTANDERS).items():
        used = [each for each in _INPUTS if f"{each}}}" in command or f"{each})" in command or f"[{each}]" in command]
        tasks.append(
            f"task {name} {{ input {{ {' '.join(f'{_INPUTS[each]} {each}' for each in used)} }} command <<<\n"
            f"echo {name} >>{here}/counter\n{command.replace('HERE', str(here))}\n>>>"
            " output { String out = read_string(stdout()) } }"
        )
        calls.append(
            f"call {name} {{ input: {', '.join(f'{each} = {each}_' for each in used)} }}" if used else f"call {name}"
        )
    declared = " ".join(f"{kind} {name}_" for name, kind in _INPUTS.items())
    write("w.wdl", "\n".join(["version 1.0", f"workflow w {{ input {{ {declared} }}", *calls, "}", *tasks]))
    write("work/other.txt", "")
    given = {"path": "ref.txt", "table": "table.tsv", "folder": "db", "file": "file.txt", "busy": "work"}
    write("table.tsv", f"liver\t{here}/ref.txt\n")
    return ["w.wdl", *(f"{name}_={here}/{path}" for name, path in given.items())]


def install(version, monkeypatch):
    for name in ("ref.txt", "fixed.txt", "db/a.txt", "index/hg38.1", "file.txt"):
        write(name, f"{version}\n")
    os.utime("file.txt", (10**9, 10**9))
    write("bin/my-tool", f"#!/bin/sh\necho {version}\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()), prepend=":")
    monkeypatch.setenv("GENOME", version)


def change_what_does_not_count(monkeypatch):
    for name in ("ref.txt", "table.tsv", "db/a.txt", "file.txt", "bin/my-tool"):
        os.chmod(name, 0o700)
    os.utime("fixed.txt"), write("work/new.txt", ""), os.mkdir("empty")
    monkeypatch.setenv("PATH", str(Path("empty").absolute()), prepend=":")
    monkeypatch.setenv("UNRELATED", "1")
    monkeypatch.setenv("HOSTNAME", "another-node")


REPLICATES = """version 1.0
workflow w { input { Int n }
  scatter (i in range(n)) { call draw  call use { input: f = draw.file } }
  call draw as apart
  output { Array[String] draws = use.text  String other = apart.text } }
task draw { command <<< echo draw >>HERE/counter; od -An -N8 -tx8 /dev/urandom >x >>>
  output { File file = "x"  String text = read_string("x") } }
task use { input { File f } command <<< echo use >>HERE/counter; cat ~{f} >>> output { String text = read_string(stdout()) } }"""


LISTED = """version 1.0
workflow w { input { File list }
  scatter (name in read_lines(list)) { call t { input: name = name } }
  output { Array[String] names = t.text  Array[File] files = t.file } }
task t { input { String name } command <<< echo ~{name} >>HERE/counter; [ ~{name} != slow ] || WAIT; echo ~{name} >x >>>
  output { File file = "x"  String text = read_string("x") } }"""


def lose_a_run(launcher, *arguments):
    """Its task `slow` finishes after launcher has died."""
    write("w.wdl", LISTED.replace("HERE", os.getcwd()).replace("WAIT", until_exists("go")))
    first = launcher.start("run", "w.wdl", *arguments)
    eventually(
        lambda: (
            "slow" in ran()
            and any(
                '"executionStatus","Done"' in each.read_text()
                for each in Path.cwd().glob(".launcher/runs/*/events.jsonl")
            )
        )
    )
    kill_9(first.popen)
    write("go", "")
    until_its_jobs_have_ended(2)
    newly_ran()


def newly_ran():
    names = sorted(ran())
    write("counter", "")
    return names


def until_its_jobs_have_ended(number):
    eventually(lambda: len(list(Path.cwd().glob("w/*/**/try-1.ended"))) == number)
