"""What launcher stores, damaged, and then read by the commands that only read."""

import json
import os
from pathlib import Path

from click.testing import CliRunner

from caper_like.base.errors import as_launcher_error
from caper_like.cli.main import launcher
from caper_like.cromwell.call_cache import CallCache
from caper_like.runs import index
from tests.fuzzing.mutations import mutated, mutated_json
from tests.support import embedded
from tests.support.released import unpack

_WDL = f"""version 1.0
workflow now {{ scatter (line in ["true", "exit 3"]) {{ call step {{ input: line = line }} }} }}\n{embedded.STEP}"""
_COMMANDS = ["list", "status", "troubleshoot", "outputs", "usage", "metadata", "inspect", "logs", "cleanup", "report"]


def records(dice):
    out = Path(os.environ["LAUNCHER_HOME"]).with_name("out")
    if not out.exists():
        unpack("1"), embedded.run(_WDL, local_out_dir=out)
    run = dice.choice(sorted(index.runs_under(out), key=lambda each: each.record.submission))
    folders = (run.folder, out / run.record.name / run.record.id)
    files = [path for folder in folders for path in sorted(folder.rglob("*.json*")) if path.stat().st_size]
    path = dice.choice([*files, *out.glob(f".launcher/calls/{run.record.run}.jsonl")])
    original = path.read_bytes()
    path.write_bytes(dice.choice((mutated, mutated_json, mutated_json))(original, dice))
    try:
        list(CallCache(out / ".launcher/calls", "new", {}).reusable(lambda _: None))
        for command in _COMMANDS:
            more = {"report": ["-o", "report.html"], "logs": ["--failed"]}.get(command, [])
            result = CliRunner().invoke(launcher, [command, run.record.run, *more], standalone_mode=False)
            if result.exception and "launcher itself failed" in str(as_launcher_error(result.exception)):
                raise result.exception
            if command == "metadata" and not result.exception:
                assert isinstance(json.loads(result.stdout_bytes), dict)
    except BaseException as error:
        error.add_note(f"The damaged file is {path.name}.")
        raise
    finally:
        path.write_bytes(original)
