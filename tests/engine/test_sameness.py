"""The embedded engine against Cromwell itself: outputs, commands, folders and metadata."""

import json
import random
import re
from pathlib import Path

import pytest

from tests.support import expressions
from tests.support.cli import WORKFLOWS, write

# What Cromwell, or the dispatcher, keeps for its own use. And Cromwell links a Directory file by file.
HOUSEKEEPING = re.compile(
    r"\.launcher|\.submit$|rc\.tmp$|/tmp\.\w{6}|\.list$|cromwell_glob_control_file|/inputs/[^/]+/made/"
)
OF_A_CALL = ("shardIndex", "attempt", "executionStatus", "backend", "callRoot", "stdout", "stderr", "returnCode")
OF_A_WORKFLOW = ("workflowName", "status", "workflowRoot", "outputs", "actualWorkflowLanguage")


def on_both(launcher, *arguments):
    runs = [launcher.start("run", *arguments, "--engine", name, "--out-dir", name) for name in ("cromwell", "embedded")]
    return [run.wait() for run in runs]


def anonymous(value):
    """Without the ids, and the hashes of paths that hold them."""
    text = re.sub(r"/(cromwell|embedded)/", "/OUT/", json.dumps(value))
    text = re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "ID", text)
    return json.loads(re.sub(r"inputs/-?\d+", "inputs/N", text))


def essence(workflow):
    def of_call(call):
        if inner := call.get("subWorkflowMetadata"):
            return [call["shardIndex"], call["executionStatus"], essence(inner)]
        facts = {key: call.get(key) for key in (*OF_A_CALL, "commandLine", "inputs", "outputs", "retryableFailure")}
        attributes = {key: call["runtimeAttributes"].get(key) for key in ("cpu", "maxRetries", "failOnStderr")}
        return facts | attributes | {"hit": call["callCaching"].get("hit"), "times": call["start"] <= call["end"]}

    keys = [key for key in OF_A_WORKFLOW if key != "outputs" or "ScatterAt" not in workflow["workflowName"]]
    calls = {name: [of_call(call) for call in calls] for name, calls in workflow["calls"].items()}
    return {key: workflow.get(key) for key in keys} | {"calls": calls}


def layout(run):
    root = Path(run.json["metadata"]).parent
    paths = (str(path.relative_to(root)) for path in root.rglob("*"))
    return sorted(anonymous([path for path in paths if not HOUSEKEEPING.search(path)]))


@pytest.mark.parametrize("name", ["version_1_0", "draft_2", "development"])
def test_a_workflow(launcher, name):
    inputs = {"index": str(write("reference/genome.fa", ">chr\nACGT\n"))}
    if name == "version_1_0":
        reads = [str(write(f"lane{n}/reads.fq", "A\n" * n)) for n in (1, 2, 3)]
        samples = [{"name": "a", "reads": reads[:2]}, {"name": "b", "reads": reads[2:], "lane": 3}]
        inputs |= {"samples": samples, "nulled": None, "open.offset": 100, "open.unit": None}
    theirs, ours = on_both(launcher, WORKFLOWS / f"{name}.wdl", "-i", write("inputs.json", inputs))
    assert anonymous(ours.json["outputs"]) == anonymous(theirs.json["outputs"]) != {}
    assert anonymous(essence(ours.metadata())) == anonymous(essence(theirs.metadata()))
    assert layout(ours) == layout(theirs)


def test_generated_expressions(launcher):
    dice = random.Random(14)
    kinds = dice.choices(expressions.TYPES, k=400)
    generated = {f"e{number}": (kind, expressions.generate(kind, dice)) for number, kind in enumerate(kinds)}
    outputs = "\n".join(f"{kind} {name} = {text}" for name, (kind, text) in generated.items())
    wdl = write(
        "w.wdl", f"version 1.0\nworkflow w {{ input {{ {expressions.DECLARATIONS} }}\noutput {{\n{outputs}\n}} }}"
    )
    theirs, ours = (run.json["outputs"] for run in on_both(launcher, wdl))
    assert len(ours) == len(generated)
    assert {generated[key[2:]]: (ours[key], value) for key, value in theirs.items() if ours[key] != value} == {}
