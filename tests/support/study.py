"""A user's project, and a model of it: which outputs are right, and which tasks have finished and need not run."""

import fcntl
import itertools
import os
import subprocess
from collections import Counter

from tests.support.cli import Launcher, eventually, write
from tests.support.lost import kill_9

SUBJECTS = ("reference", "reads", "listed", "tool", "variable", "wdl")
TASKS = """version 1.0
task build { input { File ref  File table }
  command <<< cat ~{ref} $(cut -f2 ~{table}) | tr -d '\\n' >index; echo build >>LEDGER >>>
  output { File index = "index" } }
task align { input { String name  File reads  File index }
  command <<<
    touch STARTED; flock GATE true
    cp ~{reads} r; echo " $(aligner)" >>r; echo "$(tr -d '\\n' <r) $(cat ~{index}) $GENOME" >out
    echo align ~{name} >>LEDGER
  >>>
  output { File out = "out"  String text = read_string("out") } }
task merge { input { Array[File] parts }
  command <<< cat ~{sep=" " parts}; echo VERSION; echo merge >>LEDGER >>>
  output { Array[String] lines = read_lines(stdout()) } }
"""
SHARED = 'File ref = "HERE/ref"  File table = "HERE/table.tsv"'
WHOLE = f"""version 1.0
import "tasks.wdl" as t
workflow whole {{ input {{ File names  {SHARED} }}
  call t.build {{ input: ref = ref, table = table }}
  scatter (name in read_lines(names)) {{ call t.align {{ input: name = name, reads = "HERE/reads/" + name, index = build.index }} }}
  call t.merge {{ input: parts = align.out }}
  output {{ Array[String] lines = merge.lines }} }}"""
SAMPLE = f"""version 1.0
import "tasks.wdl" as t
workflow sample {{ input {{ String name  {SHARED} }}
  call t.build {{ input: ref = ref, table = table }}
  call t.align {{ input: name = name, reads = "HERE/reads/" + name, index = build.index }}
  output {{ String text = align.text }} }}"""


class Study:
    def __init__(self, top):
        self.top, self.here, self._launcher = top, top / "project", Launcher()
        self._serials, self._originals = itertools.count(100), {}
        self.variables = os.environ | {
            "LAUNCHER_HOME": str(top / "home"),
            "PATH": f"{self.here}/bin:{os.environ['PATH']}",
        }
        self.names, self.wdl_version, self.tool = [], 0, 1
        self.lost = self.last = None
        """Each is a run's id and the version of its WDL."""
        self._finished = {}
        """For all that went into a task, a number that stands for its result."""
        self._uncollected = set()
        self._put("table.tsv", f"known sites\t{self.here}/sites\n")
        for name, text in (("whole.wdl", WHOLE), ("sample.wdl", SAMPLE)):
            self._put(name, text.replace("HERE", str(self.here)))
        self.add_a_sample(False), self.add_a_sample(False)
        for subject in SUBJECTS:
            self.edit(subject, keeps_time=False)

    # What the user changes.

    def edit(self, subject, keeps_time):
        """The tool, the variable and the WDL go back and forth between two versions."""
        if subject == "variable":
            self.variables["GENOME"] = "hg19" if self.variables.get("GENOME") == "hg38" else "hg38"
        elif subject == "tool":
            self.tool = 3 - self.tool
            self._put("bin/aligner", f"#!/bin/sh\necho v{self.tool}\n", keeps_time).chmod(0o755)
        elif subject == "wdl":
            self.wdl_version = 1 - self.wdl_version
            words = {
                "VERSION": self.wdl_version,
                **{name.upper(): self.top / name for name in ("ledger", "started", "gate")},
            }
            text = TASKS
            for word, value in words.items():
                text = text.replace(word, str(value))
            self._put("tasks.wdl", text)
        else:
            name = {"reference": "ref", "listed": "sites", "reads": f"reads/{self.names[-1]}"}[subject]
            self._put(name, str(next(self._serials)), keeps_time)

    def add_a_sample(self, at_the_top):
        name = f"s{next(self._serials)}"
        self.names.insert(0 if at_the_top else len(self.names), name)
        self._put(f"reads/{name}", name[1:])
        self._put("names", "".join(f"{each}\n" for each in self.names))
        self._put("sheet.tsv", "".join(f"{each}\n" for each in ("name", *self.names)))

    def change_what_does_not_count(self):
        for path in self._originals:
            path.chmod(path.stat().st_mode ^ 0o040)
        folder = self.top / str(next(self._serials))
        folder.mkdir()
        self.variables |= {
            "PATH": f"{folder}:{self.variables['PATH']}",
            "TMPDIR": str(folder),
            "UNRELATED": folder.name,
        }

    # What the user runs.

    def run(self, force=None):
        arguments = ["whole.wdl", "names=names", *(["--force", force] if force else [])]
        foreseen = self._call("plan", *arguments, "--json").json["calls"]
        result = self._call("run", *arguments).json
        self._check_whole(result, self.wdl_version, foreseen, force)

    def run_cohort(self):
        arguments = ["sample.wdl", "--samples", "sheet.tsv"]
        foreseen = self._call("plan", *arguments, "--json").json["calls"]
        results = self._call("run", *arguments).json
        assert [each["outputs"]["sample.text"] for each in results] == self._right_lines()
        ran = self._note_what_ran(None)
        _check_foresight(foreseen, ran, shared={"build"})

    def rerun(self):
        run, version = self.last
        self._check_whole(self._call("rerun", run).json, version, self._plan_of(version))

    def kill(self):
        """Its tasks that have begun finish after it."""
        (self.top / "started").unlink(missing_ok=True)
        with open(self.top / "gate", "a") as gate:
            fcntl.flock(gate, fcntl.LOCK_EX)
            process = self._start("run", "whole.wdl", "names=names")
            eventually(lambda: (self.top / "started").exists() or process.popen.poll() is not None)
            if process.popen.poll() is not None:
                self._check_whole(process.wait().json, self.wdl_version, None)
                return
            process.popen.suspend()
            runners = process.popen.children()
            kill_9(process.popen)
        eventually(lambda: all(not each.is_running() or each.status() == "zombie" for each in runners))
        before = set(self._finished)
        self._note_what_ran(None, is_whole=False)
        self._uncollected |= {task for task in set(self._finished) - before if task[0] == "align"}
        self.lost = self._call("list", "--json").json[0]["run"], self.wdl_version

    def resume(self):
        run, version = self.lost
        foreseen = self._plan_of(version)
        self._call("resume", run)
        self._check_whole(self._call("watch", run).json, version, foreseen)

    def abort(self):
        self._call("abort", self.lost[0])
        self._uncollected -= set(self._needed_alignments())
        self._forget_the_lost_run()

    def check_originals(self):
        assert {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in self._originals} == self._originals

    def close(self):
        self._launcher.__exit__()

    # The model.

    def _check_whole(self, result, version, foreseen, force=None):
        assert result["outputs"]["whole.lines"] == [*self._right_lines(), str(version)]
        ran = self._note_what_ran(version, force)
        if foreseen:
            _check_foresight(foreseen, ran)
        self.last = result["run"], version
        if self.lost and self.lost[0] == result["run"]:
            self._forget_the_lost_run()

    def _forget_the_lost_run(self):
        """What finished in it, with inputs or a tool that nobody has wanted since, was never kept."""
        for task in self._uncollected:
            self._finished.pop(task, None)
        self.lost, self._uncollected = None, set()

    def _right_lines(self):
        index = self._text("ref") + self._text("sites")
        return [f"{self._text(f'reads/{name}')} v{self.tool} {index} {self.variables['GENOME']}" for name in self.names]

    def _note_what_ran(self, version, force=None, is_whole=True):
        """Without a version of the WDL, there is no merge."""
        ledger = self.top / "ledger"
        ran = Counter(ledger.read_text().splitlines()) if ledger.exists() else Counter()
        write(ledger, "")

        def note(line, task):
            is_needed = task not in self._finished or force == task[0]
            assert ran[line] <= (is_needed or task in self._uncollected), f"{line} ran needlessly"
            assert ran[line] or not (is_needed and is_whole), f"{line} did not run"
            if ran[line]:
                self._finished[task] = next(self._serials)
            if force == task[0]:  # its results with another tool or variable are replaced too
                for other in [
                    each for each in self._finished if each != task and each[: _KEY[force]] == task[: _KEY[force]]
                ]:
                    del self._finished[other]
            if is_whole:
                self._uncollected.discard(task)

        note("build", self._build())
        for name, task in zip(self.names, self._needed_alignments(), strict=True):
            note(f"align {name}", task)
        if version is not None:
            note("merge", ("merge", version, *map(self._finished.get, self._needed_alignments())))
        return Counter(line.split()[0] for line in ran.elements())

    def _build(self):
        return "build", self._time("ref"), self._text("ref"), self._text("sites")

    def _needed_alignments(self):
        index, tools = self._finished.get(self._build()), (self.tool, self.variables["GENOME"])
        return [
            ("align", name, index, self._time(f"reads/{name}"), self._text(f"reads/{name}"), *tools)
            for name in self.names
        ]

    def _plan_of(self, version):
        return (
            self._call("plan", "whole.wdl", "names=names", "--json").json["calls"]
            if version == self.wdl_version
            else None
        )

    def _put(self, name, text, keeps_time=False):
        path = self.here / name
        before = path.stat() if keeps_time else None
        write(path, text)
        if before:
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        self._originals[path] = text.encode(), path.stat().st_mtime_ns
        return path

    def _text(self, name):
        return (self.here / name).read_text()

    def _time(self, name):
        return (self.here / name).stat().st_mtime_ns

    def _start(self, *arguments):
        return self._launcher.start(*arguments, cwd=self.here, env=self.variables, stdin=subprocess.DEVNULL)

    def _call(self, *arguments):
        return self._start(*arguments).wait()


_KEY = {"build": 2, "align": 4}
"""How many of a task's traits are in its key. The others are its dependencies."""


def _check_foresight(foreseen, ran, shared=()):
    """Of a task that all samples share, `plan` counts one for each."""
    for task in ("build", "align", "merge"):
        calls = [call for call in foreseen if call["name"].endswith(f".{task}")]
        sure, possible = (
            sum(call["count"] for call in calls if call["action"] in actions) for actions in (["run"], ["run", "wait"])
        )
        assert (min(sure, 1) if task in shared else sure) <= ran[task] <= possible, (task, ran, calls)
