"""Whole runs on the embedded engine, inside the test's own process."""

import json
from pathlib import Path

from caper_like import api
from tests.support.cli import write

STEP = """task step { input { String line = "true"  Array[File] files = [] }
  command <<< ~{line}; cat ~{sep=" " files} /dev/null >out.txt >>> output { File out = "out.txt" } }"""


def run(wdl, inputs=None, **settings):
    """Of a WDL's text."""
    return api.run(write("w.wdl", wdl), inputs, **{"engine": "embedded", "max_retries": 0, **settings})


def outputs(wdl, inputs=None, **settings):
    """By their bare names."""
    ended = run(wdl, inputs, **settings)
    assert ended.status == "Succeeded", failure(ended)
    return {key.partition(".")[2]: value for key, value in ended.outputs.items()}


def metadata(ended):
    return json.loads(Path(ended.metadata).read_text())


def failure(ended):
    failures = metadata(ended).get("failures", [])
    return "\n".join(each["message"] for top in failures for each in top["causedBy"] or [top])


def reused(ended):
    calls = metadata(ended)["calls"]
    return {name.partition(".")[2]: [call["callCaching"].get("hit") for call in calls[name]] for name in calls}
