"""The record of what must be hidden in every view of a run. Only the run's owner can read it.

`base/secret_values.py` and `wdl/reading/secrets.py` find secrets, `lifecycle/secret_watch.py` adds them here as the
run goes, and `diagnose/secrets.py` hides them. A secret of the environment stays only if a file of the run holds it
anyway. Otherwise every output folder would collect its owner's keys.
"""

import functools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from caper_like.base.backoff import retrying
from caper_like.base.debug_log import ignoring
from caper_like.base.errors import LauncherError
from caper_like.base.files import ABSENT, LineFollower, names_in
from caper_like.base.lazy import lazy_module
from caper_like.base.records import FORMAT, read_json, write_json
from caper_like.base.secret_values import FoundSecrets
from caper_like.base.writing import append
from caper_like.reuse.store import PRIVATE_RUNS
from caper_like.runs import metadata, submitted
from caper_like.runs.record import Run
from caper_like.settings.catalogue import HIDDEN_FOLDER

if TYPE_CHECKING:
    from caper_like.runs import document
else:
    document = lazy_module("caper_like.runs.document")


NAME, _OF_A_HOST = "hidden.json", "hidden.jsonl"


class SecretRecord(Struct, omit_defaults=True):
    format: int
    values: dict[str, str] = {}
    """The secrets that stand in the run's own files, each with its name."""
    candidates: dict[str, str] = {}
    """Those of the environment, of settings and in files, which a task might print. They go when the run ends."""
    carriers: dict[str, list[str]] = {}
    computed: list[str] = []
    """These two are as in WdlSecrets."""
    variables: list[str] = []
    """The names of the environment variables that hold candidates."""
    is_at_risk: bool = False
    """Whether its tasks are known to read one of the candidates."""

    @property
    def is_private(self) -> bool:
        return bool(self.values or self.computed)

    @property
    def is_closed(self) -> bool:
        """Whether only its owner may enter its folders. They are opened at the end if no secret has turned up."""
        return self.is_private or self.is_at_risk


def read(run: Run) -> SecretRecord:
    """Of a run that has none, or whose record is damaged or another's, what its other files tell."""
    return as_written(run) or from_its_files(run)


def as_written(run: Run) -> SecretRecord | None:
    with ignoring(LauncherError, PermissionError):
        return read_json(f"{run.folder}/{NAME}", SecretRecord)
    return None


def write(run: Run, record: SecretRecord) -> None:
    """The run's other files cannot tell of every value, so a record that has some must outlast a power cut."""
    write_json(f"{run.folder}/{NAME}", record, mode=0o600, sync=bool(record.values))


def of_host(folder: str) -> dict[str, str]:
    """The secrets of all the runs that a server's or a batch's Cromwell has had, which its one log may show."""
    values: dict[str, str] = {}
    with ignoring(PermissionError):
        for line in LineFollower(Path(folder, _OF_A_HOST)).lines():
            with ignoring(msgspec.DecodeError):  # a line that a crash cut short
                values |= msgspec.json.decode(line, type=dict[str, str])
    return values


def add_to_host(folder: str, values: dict[str, str]) -> None:
    if values.keys() - of_host(folder).keys():
        file = Path(folder, _OF_A_HOST)
        retrying(lambda: file.touch(0o600))
        append(file, msgspec.json.encode(values) + b"\n", sync=True)


def in_project(out_dir: str) -> dict[str, str]:
    """The secrets of this user's runs in an output folder. A reused task brings them along in its logs."""
    values: dict[str, str] = {}
    for workflow_id in private_workflows(out_dir):
        values |= of_workflow(out_dir, workflow_id)
    return values


def private_workflows(out_dir: str) -> list[str]:
    return [name for name in names_in(f"{out_dir}/{HIDDEN_FOLDER}/{PRIVATE_RUNS}") if "." not in name]


def of_workflow(out_dir: str, workflow_id: str) -> dict[str, str]:
    link = f"{out_dir}/{HIDDEN_FOLDER}/{PRIVATE_RUNS}/{workflow_id}"
    with ignoring(*ABSENT, PermissionError, LauncherError):
        return _values_in(link, os.stat(link).st_mtime_ns)
    return {}


@functools.lru_cache(maxsize=4096)
def _values_in(file: str, version: int) -> dict[str, str]:
    record = read_json(file, SecretRecord)
    return record.values if record else {}


def in_metadata(workflow: "document.WorkflowMetadata", found: FoundSecrets) -> None:
    workflows = [workflow]
    for shard in document.shards(workflow):
        for attempt in shard.attempts:
            for values in (attempt.inputs, attempt.outputs, attempt.runtime_attributes):
                found.in_values(document.decoded(values))
            found.in_command(document.command_of(attempt) or "")
            workflows += filter(None, [attempt.sub_workflow_metadata])
    for each in workflows:
        found.in_values(document.decoded(each.inputs))
        found.in_values(document.decoded(each.outputs))


def from_wdl(texts: Iterable[str], found: FoundSecrets) -> SecretRecord:
    """With all that `found` has by then."""
    from caper_like.wdl.reading.secrets import WdlSecrets

    of_the_wdl = WdlSecrets(texts, found)
    return SecretRecord(FORMAT, found.values, carriers=of_the_wdl.carriers, computed=of_the_wdl.computed)


def from_its_files(run: Run) -> SecretRecord:
    found = FoundSecrets()
    texts = list[str]()
    found.in_values(run.record.labels)
    with ignoring(LauncherError, OSError):  # a run with a damaged file must still be shown
        found.in_values(submitted.inputs_of(run))
        found.in_values(submitted.options_of(run))
        texts = submitted.wdl_texts_of(run)
    with ignoring(LauncherError, OSError):
        in_metadata(document.parse(metadata.encoded(run), run.record.run), found)
    return from_wdl(texts, found)
