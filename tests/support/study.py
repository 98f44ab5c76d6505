"""A project that follows the tutorial, what its user does with it, and which of its outputs are right."""

import fcntl
import itertools
import os
import shutil
import subprocess
from collections import Counter
from pathlib import Path

from tests.support.cli import eventually, write
from tests.support.lost import kill_9
from tests.support.study_model import check_foresight

SUBJECTS = ("reference", "reads", "listed", "tool", "variable", "wdl")
TASKS = """version 1.0
task build { input { File ref  File table }
  command <<< cat ~{ref} $(cut -f2 ~{table}) | tr -d '\\n' >index; echo build >>TOP/ledger >>>
  output { File index = "index" } }
task align { input { String name  File reads  File index }
  command <<<
    touch TOP/started; flock TOP/gate true
    echo " $(aligner)" >>~{reads}; echo "$(tr -d '\\n' <~{reads}) $(cat ~{index}) $GENOME" >out
    echo align ~{name} >>TOP/ledger
  >>>
  output { File out = "out"  String text = read_string("out") } }
task merge { input { Array[File] parts }
  command <<< cat ~{sep=" " parts}; echo VERSION; echo merge >>TOP/ledger >>>
  output { Array[String] lines = read_lines(stdout()) } }
"""
SHARED = 'File ref = "TOP/ref"  File table = "TOP/table.tsv"'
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
  output {{ String text = align.text  File out = align.out }} }}"""


class Originals:
    """The users' own files. The reference, its table and the tool are common to all projects."""

    def __init__(self, top):
        self.top, self.serials, self.tool, self._known = top, itertools.count(100), 1, {}
        for name in ("ledger", "gate"):
            write(top / name, "").chmod(0o666)
        self.put(top / "table.tsv", f"known sites\t{top}/sites\n")

    def put(self, path, text, keeps_time=False):
        before = path.stat() if keeps_time else None
        write(path, text)
        if before:
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        self._known[path] = text.encode(), path.stat().st_mtime_ns
        return path

    def change_permissions(self):
        for path in self._known:
            path.chmod(path.stat().st_mode ^ 0o040)

    def check(self):
        assert {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in self._known} == self._known


class Study:
    def __init__(self, here, originals, finished, launcher, variables):
        self._top, self._here, self._launcher = originals.top, here, launcher
        self._originals, self._finished, self._out = originals, finished, here / "out"
        self._variables = os.environ | variables | {"PATH": f"{self._top}/bin:{os.environ['PATH']}"}
        self._names, self._version, self._sample_numbers = [], 0, itertools.count(1)
        self.lost = self.last = None
        """Each is a run's id and the version of its WDL."""
        self.labels, self.cohort = set(), {}
        """The cohort has the right output of each sample, as of its last run."""
        self._outputs, self._gathered, self._has_freed = {}, {}, False
        for name, text in (("whole.wdl", WHOLE), ("sample.wdl", SAMPLE)):
            originals.put(here / name, text.replace("HERE", str(here)).replace("TOP", str(self._top)))
        self.add_a_sample(False), self.add_a_sample(False)
        for subject in SUBJECTS:
            self.edit(subject, keeps_time=False)

    # What the user changes.

    def edit(self, subject, keeps_time):
        """The tool, the variable and the WDL go back and forth between two versions."""
        originals, top = self._originals, self._top
        if subject == "variable":
            self._variables["GENOME"] = "hg19" if self._variables.get("GENOME") == "hg38" else "hg38"
        elif subject == "tool":
            originals.tool = 3 - originals.tool
            originals.put(top / "bin/aligner", f"#!/bin/sh\necho v{originals.tool}\n", keeps_time).chmod(0o755)
        elif subject == "wdl":
            self._version = 1 - self._version
            text = TASKS.replace("VERSION", str(self._version)).replace("TOP", str(top))
            originals.put(self._here / "tasks.wdl", text)
        else:
            path = {"reference": top / "ref", "listed": top / "sites", "reads": self._reads(self._names[-1])}[subject]
            originals.put(path, str(next(originals.serials)), keeps_time)

    def add_a_sample(self, at_the_top):
        name, put = f"s{next(self._sample_numbers)}", self._originals.put
        self._names.insert(0 if at_the_top else len(self._names), name)
        put(self._reads(name), str(next(self._originals.serials)))
        put(self._here / "names", "".join(f"{each}\n" for each in self._names))
        put(self._here / "sheet.tsv", "".join(f"{each}\n" for each in ("name", *self._names)))

    def change_what_does_not_count(self):
        self._originals.change_permissions()
        folder = self._top / str(next(self._originals.serials))
        folder.mkdir(), folder.chmod(0o777)
        path = f"{folder}:{self._variables['PATH']}"
        self._variables |= {"PATH": path, "TMPDIR": str(folder), "UNRELATED": folder.name}

    def move(self):
        self._out = Path(shutil.move(self._out, self._here / f"out{next(self._originals.serials)}"))
        self.last, self._outputs = None, {}
        if self.cohort:
            listed = self._call("outputs", "study-*").out.splitlines()
            rows = [line.split("\t") for line in listed if "\tsample.out\t" in line]
            self._outputs = {Path(path): self.cohort[label] for label, _, path in rows}
            assert len(self._outputs) == len(self.cohort)

    # What the user runs.

    def run(self, force=None, frees=False):
        arguments = ["whole.wdl", "names=names", "-s", "whole", *(["--force", force] if force else [])]
        foreseen = self._call("plan", *arguments, "--json").json["calls"]
        result = self._call("run", *arguments, *self._freeing(frees)).json
        self._check_whole(result, self._version, foreseen, force)
        if frees:
            self._finished.files_may_be_deleted()

    def run_cohort(self, frees=False):
        arguments = ["sample.wdl", "--samples", "sheet.tsv", "-s", "study"]
        foreseen = self._call("plan", *arguments, "--json").json["calls"]
        outputs = [each["outputs"] for each in self._call("run", *arguments, *self._freeing(frees)).json]
        assert [each["sample.text"] for each in outputs] == self._right_lines()
        check_foresight(foreseen, self._note_what_ran(None), shared={"build"})
        self.cohort = {f"study-{name}": line for name, line in zip(self._names, self._right_lines(), strict=True)}
        self._outputs = {Path(each["sample.out"]): each["sample.text"] for each in outputs}
        self.labels.add("study-*")
        if frees:
            self._finished.files_may_be_deleted()

    def rerun(self):
        run, version = self.last
        foreseen = self._plan_of(version)
        self._check_whole(self._call("rerun", run).json, version, foreseen)
        if self._has_freed:  # a rerun has its run's settings
            self._finished.files_may_be_deleted()

    def kill(self):
        """Its tasks that have begun finish after it."""
        started = self._top / "started"
        started.unlink(missing_ok=True)
        with open(self._top / "gate", "a") as gate:
            fcntl.flock(gate, fcntl.LOCK_EX)
            process = self._start("run", "whole.wdl", "names=names", "-s", "whole")
            eventually(lambda: started.exists() or process.popen.poll() is not None)
            if process.popen.poll() is not None:
                self._check_whole(process.wait().json, self._version, None)
                return
            process.popen.suspend()
            runners = process.popen.children()
            kill_9(process.popen)
        eventually(lambda: all(not each.is_running() or each.status() == "zombie" for each in runners))
        lines = (self._top / "ledger").read_text().splitlines()
        self._note_what_ran(None, has_ended=False)
        self._finished.uncollected |= {task for name, task in self._alignments().items() if f"align {name}" in lines}
        self.lost = self._call("status", "last", "--json").json["run"], self._version

    def resume(self):
        run, version = self.lost
        foreseen = self._plan_of(version)
        self._call("resume", run)
        self._check_whole(self._call("watch", run).json, version, foreseen)

    def abort(self):
        self._call("abort", self.lost[0])
        self._finished.uncollected -= set(self._alignments().values())
        self._forget_the_lost_run()

    def gather(self, copies):
        self._call("outputs", "study-*", "--to", "results", *(["--copy"] if copies else []))
        self._gathered |= {self._here / f"results/{label}/out/out": line for label, line in self.cohort.items()}
        assert not any(path.is_symlink() for path in self._gathered)

    def clean_up(self, name, is_whole):
        """The name is one of `labels`, or a flag."""
        is_whole = is_whole and name != "--cache"
        flags = [*(["--all"] if is_whole else []), *(["--every-run"] if name == "whole" else [])]
        self._call("cleanup", name, *flags, "--delete")
        self._finished.files_may_be_deleted()
        if is_whole:
            self._finished.runs_may_be_removed()
            self.labels.discard(name)
            self.last = self.last if name == "study-*" else None
            if name == "study-*":
                self.cohort, self._outputs = {}, {}

    def check_outputs(self):
        right = self._outputs | self._gathered
        assert {path: path.read_text().strip() for path in right} == right

    def close(self):
        self._launcher.__exit__()

    # What is right.

    def _check_whole(self, result, version, foreseen, force=None):
        assert result["outputs"]["whole.lines"] == [*self._right_lines(), str(version)]
        ran = self._note_what_ran(version, force)
        if foreseen:
            check_foresight(foreseen, ran)
        self.last = result["run"], version
        self.labels.add("whole")
        if self.lost and self.lost[0] == result["run"]:
            self._forget_the_lost_run()

    def _forget_the_lost_run(self):
        """What finished in it, with inputs or a tool that nobody has wanted since, was never kept."""
        self._finished.forget(task for task in self._finished.uncollected if task[1].is_relative_to(self._here))
        self.lost = None

    def _right_lines(self):
        index = (self._top / "ref").read_text() + (self._top / "sites").read_text()
        rest = f"v{self._originals.tool} {index} {self._variables['GENOME']}"
        return [f"{self._reads(name).read_text()} {rest}" for name in self._names]

    def _note_what_ran(self, version, force=None, has_ended=True):
        """Without a version of the WDL, there is no merge."""
        lines = Counter((self._top / "ledger").read_text().splitlines())
        write(self._top / "ledger", "")
        ran, finished = Counter(line.split()[0] for line in lines.elements()), self._finished
        finished.note(self._build(), ran["build"], force, ran["align"] > 0, has_ended)
        for name, task in self._alignments().items():
            finished.note(task, lines[f"align {name}"], force, version is None or ran["merge"] > 0, has_ended)
        if version is not None:
            merge = "merge", version, *map(finished.results.get, self._alignments().values())
            finished.note(merge, ran["merge"], force, False, has_ended)
        return ran

    def _build(self):
        ref = self._top / "ref"
        return "build", ref.stat().st_mtime_ns, ref.read_text(), (self._top / "sites").read_text()

    def _alignments(self):
        index, tools = self._finished.results.get(self._build()), (self._originals.tool, self._variables["GENOME"])
        reads = {name: self._reads(name) for name in self._names}
        return {
            name: ("align", path, index, path.stat().st_mtime_ns, path.read_text(), *tools)
            for name, path in reads.items()
        }

    def _plan_of(self, version):
        if version != self._version:
            return None
        return self._call("plan", "whole.wdl", "names=names", "-s", "whole", "--json").json["calls"]

    def _freeing(self, frees):
        self._has_freed |= frees
        return ["--delete-intermediates"] if frees else []

    def _reads(self, name):
        return self._here / "reads" / name

    def _start(self, *arguments):
        variables = self._variables | {"LAUNCHER_LOCAL_OUT_DIR": str(self._out)}
        return self._launcher.start(*arguments, cwd=self._here, env=variables, stdin=subprocess.DEVNULL)

    def _call(self, *arguments):
        return self._start(*arguments).wait()
