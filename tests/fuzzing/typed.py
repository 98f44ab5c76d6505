"""The files that users type. Each function tries one case, and raises if launcher misreads it or fails on it."""

import csv
import io
import json
import shutil
from contextlib import suppress
from pathlib import Path

import yaml

from caper_like.base.errors import LauncherError
from caper_like.base.reporter import Reporter
from caper_like.inputs import documents
from caper_like.inputs.values import with_guessed_types
from caper_like.localize import sheets
from caper_like.localize.cache import Cache
from caper_like.planning.check import check_all
from caper_like.planning.engines import too_large_for_cromwell
from caper_like.planning.expected_tasks import expected_tasks
from caper_like.planning.input_warnings import warnings_of
from caper_like.planning.request import Request
from caper_like.settings import loading
from caper_like.wdl import parser
from tests.fuzzing.mutations import mutated
from tests.support.cli import EXAMPLES, WORKFLOWS, write
from tests.support.inside import checked, settings_with

_WDL = sorted([*WORKFLOWS.glob("*.wdl"), *EXAMPLES.glob("*.wdl")])
_TAKES_INPUTS = """version 1.1
struct Sample { String name  Array[File]+ reads  Float? ratio }
workflow w { input { Array[Sample] samples  Map[String, Int] lanes = {}  Pair[Int, Boolean]? p  String? note } }"""
_INPUTS = [
    b'{\n  "w.samples": [{"name": "liver", "reads": ["a.fq", "a.fq"], "ratio": 0.5}],\n  "w.lanes": {"L1": 1, "L2": 20},\n'
    b'  "w.p": {"left": -3, "right": true},\n  "w.note": "a \\"b\\" \\u00e9 # c"\n}\n',
    b"# runs\nsamples:\n  - &one\n    name: 007\n    reads: [a.fq, 'a.fq']\n  - *one\nlanes: {L1: 1}\nnote: |\n  two\n  lines\n",
]
_SAMPLES = b"""label,samples.name,samples.reads,samples.ratio,lanes.L1,p.left,p.right,note
one,liver,a.fq,0.5,1,-3,TRUE,"a, b"
one,lung,"[""a.fq"", ""b.fq""]",,,,,
two,007,b.fq,1e3,20,,,
"""
_CONFIGURATION = b"""backend = slurm
slurm-partition = short  # the usual one
slurm-extra-param = --qos "a b"
max-concurrent-tasks = 200
max-memory = 64G
scheduler-timeout = 2m
[task align*]
memory = 16 GB
time = 1:30:00
[profile big]
max-cpu = 32
"""
_SHEETS = {
    "s.tsv": b"name\tfastq\nliver\t/data/a 1.fq\nlung\thttp://files.test/b.fq?x=1\n",
    "s.csv": b'name,fastq\r\n"liver, left","/data/a.fq"\r\nlung,http://files.test/b.fq\r\n',
    "s.json": b'{"liver": ["/data/a.fq", "http:\\/\\/files.test\\/b.fq"], "n": 3}',
}


def wdl(dice):
    if not Path("wdl").exists():
        Path("wdl").mkdir()
        for each in _WDL:
            shutil.copy(each, "wdl")
    text = mutated(dice.choice(_WDL).read_bytes(), dice)
    with suppress(LauncherError):
        request = checked(write("wdl/case.wdl", text), settings=settings_with(engine="embedded"), inputs_needed=False)
        warnings_of(request), list(expected_tasks(request))
        list(too_large_for_cromwell(request.bundle, request.inputs))
        assert parser.read(request.bundle).main.name == request.bundle.workflow_name


def inputs(dice):
    text = mutated(dice.choice(_INPUTS), dice)
    write("a.fq", ""), write("w.wdl", _TAKES_INPUTS)
    with suppress(LauncherError):
        checked("w.wdl", write("in", text), settings=settings_with(engine="embedded"))
    with suppress(LauncherError):
        if not (ours := documents.parse(text, "in")).problems:
            with suppress(ValueError, RecursionError):
                theirs = json.loads(text)
                assert repr(with_guessed_types(ours.values)) == repr(
                    {k: v for k, v in theirs.items() if not k.startswith("#")}
                )
            if text.startswith(b"# runs\nsamples:"):
                with suppress(yaml.YAMLError, RecursionError):
                    assert _same_texts(ours.values, yaml.load(text.decode(errors="replace"), yaml.BaseLoader))


def _same_texts(ours, theirs):
    if isinstance(ours, dict):
        wanted = {key: value for key, value in theirs.items() if key in ours or not key.startswith("#")}
        return list(ours) == list(wanted) and all(map(_same_texts, ours.values(), wanted.values()))
    if isinstance(ours, list):
        return len(ours) == len(theirs) and all(map(_same_texts, ours, theirs))
    return theirs in ("", "~", "null", "Null", "NULL") if ours is None else ours == theirs


def samples(dice):
    write("a.fq", ""), write("b.fq", ""), write("w.wdl", _TAKES_INPUTS)
    request = Request("w.wdl", samples=str(write("samples", mutated(_SAMPLES, dice))))
    with suppress(LauncherError):
        every_run = check_all(request, settings := settings_with(), Cache(settings, Reporter()), Reporter())
        assert len({each.request.str_label for each in every_run}) == len(every_run)
        assert all(
            Path(file).exists() for run in every_run for each in run.inputs["w.samples"] for file in each["reads"]
        )


def configuration(dice):
    def remembered(text):
        return loading.remember(loading.load(write("case.conf", text), flags, Reporter()))

    text, flags = mutated(_CONFIGURATION, dice), dice.choice([{}, {"profile": "big"}])
    try:
        kept = remembered(text)
    except LauncherError:
        return
    assert loading.remember(loading.restore(kept)) == kept
    if b"\r" not in text:
        assert remembered(text.replace(b"\n", b"\r\n")) == kept


def sheet(dice):
    name = dice.choice(list(_SHEETS))
    path = write(name, text := mutated(_SHEETS[name], dice))
    with suppress(LauncherError):
        found = list(sheets.locations(path))
        sheets.rows_of(name, [each for each in found if each.isascii()][:5])
        sheets.rewrite(path, {}, untouched := io.BytesIO())
        assert untouched.getvalue() == text
        sheets.rewrite(path, {each: f"/new/{number}" for number, each in enumerate(found)}, rewritten := io.BytesIO())
        assert not set(found) & set(sheets.locations(write(name, rewritten.getvalue())))
        if name == "s.csv" and b";" not in text and b"\t" not in text:
            with suppress(csv.Error):
                rows = list(
                    csv.reader(io.StringIO(text.decode("utf-8-sig", "surrogateescape"), newline=""), strict=True)
                )
                assert {cell for row in rows for cell in row} & {"/data/a.fq", "http://files.test/b.fq"} <= set(found)
