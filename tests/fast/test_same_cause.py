"""Which failures are one entry, and the one command that continues a cohort."""

import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from caper_like.diagnose.likeness import Likeness, same_causes
from caper_like.diagnose.remedy import enough_for_all
from tests.fast.test_causes import attempt, report_of, workflow
from tests.support.cli import one_task, write
from tests.support.page import Visitor, link

BAD_SYNTAX = "/o/script: line 27: syntax error near unexpected token `)'"


def counts(*failures):
    """Each is a shard's stderr, or that and its inputs."""
    pairs = [each if isinstance(each, tuple) else (each, {}) for each in failures]
    calls = [attempt(n + 100, stderr, inputs=inputs) for n, (stderr, inputs) in enumerate(pairs)]
    return [each.count for each in report_of(workflow({"w.t": calls})).problems]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("cat: /refs/hg38.fa: No such file or directory", "cat: /refs/cardio.bed: No such file or directory"),
        ("HTTP 401\nERROR: the download failed", "HTTP 503\nERROR: the download failed"),
        ("curl: Could not resolve host: a.invalid", "curl: Could not resolve host: b.invalid"),
        ("code 7", "code 8"),
        ("ERROR: step failed\nReason: contig absent", "ERROR: step failed\nReason: licence has expired"),
        ("Error: chr1:1000:2000 not found", "Error: chr1:5:7 not found"),
        ('  File "a.py", line 3, in f\nKeyError: 1', '  File "b.py", line 9, in g\nKeyError: 1'),
    ],
)
def test_what_differs_in_more_than_names_is_two_entries(one, other):
    assert counts(one, other, one) == [2, 1]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (("sample liver has no reads", {"s": "liver"}), ("sample E coli has no reads", {"s": "E coli"})),
        (("[: E: operator expected", {"s": "E coli"}), ("[: B: operator expected", {"s": "B subtilis"})),
        (("error: sample 1, line 1", {"s": "1"}), ("error: sample 2, line 1", {"s": "2"})),
        (("error in /d/a/a.fq.gz", {"f": "/d/a/a.fq.gz"}), ("error in /e/b_1.fq.gz", {"f": "/e/b_1.fq.gz"})),
        (("a.sorted.bam: error", {"f": "/d/a.bam"}), ("b.sorted.bam: error", {"f": "/d/b.bam"})),
        (
            "ERROR: odd\nElapsed time: 0.02\nRuntime.totalMemory()=25",
            "ERROR: odd\nElapsed time: 7.1\nRuntime.totalMemory()=9",
        ),
        ("read 500 reads\n2026-01-31 23:59:58 ERROR: odd", "read 77 reads\n2026-02-01 00:00:03 ERROR: odd"),
        ("[Fri Jan 30 23:59:58 UTC 2026] failed in 3.5 s", "[Sun Feb 01 00:00:03 UTC 2026] failed in 12 s"),
        ("error: /o/w/call-a/shard-1/attempt-2/inputs/-7/x", "error: /o/w/call-a/shard-2/inputs/81/x"),
        (f"{BAD_SYNTAX}\n/o/script: line 19: /o/tmp.Xy3aB9/out.412: No such file or directory", BAD_SYNTAX),
        tuple(f'{BAD_SYNTAX}\n/o/script: line 27: `)  > "$out{id}" 2> "$err{id}"\'' for id in ("15329e90", "abcdefab")),
    ],
)
def test_what_differs_in_own_names_times_and_folders_is_one_entry(one, other):
    assert counts(one, other) == [2]


def test_a_file_that_several_samples_have_is_not_their_own():
    assert counts(*((f"{name}: not readable", {"ref": name}) for name in ["hg38.fa"] * 3 + ["cardio.bed"] * 2)) == [
        3,
        2,
    ]


def test_two_expressions_are_two_entries():
    failures = [{"message": f"Failed to evaluate x at w.wdl:{line}: it divides by zero."} for line in (3, 9)]
    assert len(report_of(workflow({}, failures=failures)).problems) == 2


@given(st.lists(st.tuples(st.text("ab1 ._-", min_size=1, max_size=6), st.integers(400, 403)), unique_by=lambda x: x[0]))
def test_the_groups_are_those_of_the_errors_whatever_the_names(samples):
    names = [f"s{name}x" for name, _ in samples]
    failures = [
        (name, Likeness("k", f"{name}: status {status}", {name: ["name"]}))
        for name, (_, status) in zip(names, samples, strict=True)
    ]
    statuses = [status for _, status in samples]
    expected = [[n for n, each in enumerate(statuses) if each == status] for status in dict.fromkeys(statuses)]
    assert same_causes(failures) == expected


def test_the_largest_remedy_wins():
    remedies = [["--override=a.memory=600M", "w.gb=8"], ["--override=a.memory=2G", "--override=a.time=2h"]]
    remedies += [["--override=a.time=30m", "w.gb=16"], ["--engine=embedded"], ["--engine=embedded"]]
    assert enough_for_all(remedies) == [
        "--override=a.memory=2G",
        "w.gb=16",
        "--override=a.time=2h",
        "--engine=embedded",
    ]


@pytest.mark.usefixtures("embedded")
def test_a_cohort_has_each_cause_once_and_one_command(launcher):
    write(
        "w.wdl",
        """version 1.2
        task t { input { String name  String fate }
          command <<< case ~{fate} in
            empty) echo "sample ~{name} has no reads" >&2; exit 1;;
            small) [ ~{task.memory} -gt 150000000 ] || { echo std::bad_alloc >&2; exit 1; };;
            large) [ ~{task.memory} -gt 350000000 ] || { echo std::bad_alloc >&2; exit 1; };;
          esac >>>
          requirements { memory: if fate == "large" then "300 MiB" else "100 MiB" } }""",
    )
    write("s.tsv", "name\tfate\nliver\tempty\nlung\tempty\nskin\tsmall\ngut\tlarge\neye\tempty\nbone\tfine\n")
    screen = launcher("run", "w.wdl", "--samples", "s.tsv", "-s", "tissue", "--max-retries=0", code=1).err
    assert "in 3 samples: tissue-liver, tissue-lung, tissue-eye" in screen and "in 2 samples: tissue-skin" in screen
    (command,) = [line for line in screen.splitlines() if line.startswith("  launcher run")]
    assert command.endswith(" --override=t.t.memory=600M") and screen.count("memory=600M") == 2
    assert launcher("usage", "tissue-gut", "--json").json["calls"][0]["suggested"]["memory_mb"] == 600
    assert "6 samples: 3 Failed, 3 Succeeded." in launcher(*shlex.split(command)[1:], code=1).err


@pytest.mark.usefixtures("embedded")
def test_no_view_drops_a_cause(launcher):
    one_task("echo ERROR: status $((400 + ~{n})) >&2; false", inputs="String name  Int n")
    write("s.tsv", "t.name\tt.n\n" + "".join(f"s{n}\t{n}\n" for n in range(7)))
    screen = launcher("run", "w.wdl", "--samples", "s.tsv", "-s", "study", "--max-retries=0", code=1).err
    page = Visitor(link(launcher))("/cohort", name="study-*").text
    launcher("report", "study-*", "-o", "all.html")
    assert "4 more causes" in screen and "2 more causes" in page
    for view in (screen, page, Path("all.html").read_text()):
        assert all(f"status {400 + n}" in view for n in range(7))


@pytest.mark.usefixtures("embedded")
def test_a_changed_input_goes_only_to_the_samples_that_failed(launcher):
    one_task(
        "echo ~{name} >> ../../../../ran; [ ~{mb} -ge ~{needs} ] || { echo std::bad_alloc >&2; exit 1; }",
        'memory: "~{mb} MB"',
        "String name  Int needs  Int mb = 100",
    )
    write("s.tsv", "t.name\tt.needs\na\t100\nb\t200\nc\t200\n")
    screen = launcher("run", "w.wdl", "--samples", "s.tsv", "--max-retries=0", code=1).err
    (command,) = [line for line in screen.splitlines() if line.startswith("  launcher rerun")]
    launcher(*shlex.split(command)[1:])
    assert sorted(Path("ran").read_text().split()) == ["a", "b", "b", "c", "c"]


@pytest.mark.usefixtures("embedded")
def test_a_full_heap_gets_the_remedy_that_changes_it(launcher):
    heaps = {"fixed": "-Xmx2g", "given": "~{flags}", "follows": "-Xmx~{mb - 10}m", "computed": "-Xmx~{n}g", "none": ""}
    tasks = (
        f"task {name} {{ input {{ Int mb = 100  Int n = 3  String flags = '-Xmx1g' }}\n"
        f"command <<< true {heap}; echo java.lang.OutOfMemoryError: Java heap space >&2; exit 1 >>>\n"
        f"runtime {{ memory: '{'~{mb}' if name == 'follows' else 100} MB' }} }}"
        for name, heap in heaps.items()
    )
    write("w.wdl", "\n".join(["version 1.0", f"workflow w {{ call {' call '.join(heaps)} }}", *tasks]))
    options = write("o.json", {"workflow_failure_mode": "ContinueWhilePossible"})
    launcher("run", "w.wdl", "-o", options, "--max-retries=0", code=1)
    problems = launcher("troubleshoot", "--json").json["problems"]
    assert {each["calls"][0]: each["arguments"] or each["advice"].partition(".")[0] for each in problems} == {
        "w.fixed": "Raise it in the task's command",
        "w.given": "Raise it in the task's input flags",
        "w.follows": ["w.follows.mb=200"],
        "w.computed": "Raise the value that the command computes it from",
        "w.none": ["--override=w.none.memory=200M"],
    }


def test_the_advice_on_memory_is_enough_for_what_was_refused():
    calls = [attempt(0, "Error: cannot allocate vector of size 12.8 Gb")]
    assert report_of(workflow({"w.t": calls})).problems[0].arguments == ["--override=w.t.memory=16G"]


def test_what_follows_a_syntax_error_by_chance_does_not_count():
    error = "/w/task.sh: line 27: syntax error near unexpected token `)'"
    assert counts(error, f"{error}\n/w/task.sh: line 21: /w/tmp.a/out.77: No such file or directory") == [2]
