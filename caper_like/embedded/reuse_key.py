"""All that goes into a task's result, as hashes. Its name, its shard, its requests and the backend do not."""

import functools
import hashlib
import os
import re
import stat
from typing import Any

import msgspec

from caper_like.base.files import digest, is_file, real_path, walk
from caper_like.embedded.attempt import Attempt
from caper_like.embedded.background import Background, side_by_side
from caper_like.embedded.files import using
from caper_like.jobs.record import Environment
from caper_like.runs.attributes import ENVIRONMENT_KEY
from caper_like.wdl.evaluation.file_library import WRITTEN
from caper_like.wdl.evaluation.values import File, Value, as_json, files_in, map_files
from caper_like.wdl.reading.syntax import Apply, Declaration, Member, Name, Task

Hashes = dict[str, Any]
"""Under the names that Cromwell's metadata has for them, so that `inspect` compares either engine's."""

_KEY_FORMAT = 1
_READ_AT_ONCE = 2**20
_FINGERPRINT_BYTES = 10 * 2**20
_READING = "Reading large inputs, to see which tasks can be reused. With local-hash-strat=path+modtime this is skipped."
_BEFORE_THE_WORKFLOW_ID = re.compile(r".*?/(?=[0-9a-f-]{36}/call-)")


def key_of(hashes: Hashes) -> str:
    return _hash(hashes, length=40)


class Hasher:
    def __init__(self, strategy: str, background: Background) -> None:
        self._strategy, self._background = strategy, background
        self._of_text, self._own_facts_in = functools.cache(_of_text), functools.cache(_own_facts_in)

    def hashes(self, attempt: Attempt, environment: Environment) -> Hashes:
        """Raises BadValue or NotYet."""
        originals = attempt.files.originals.values
        with side_by_side(originals, self._identity):
            return self._hashes(attempt, environment)

    def _hashes(self, attempt: Attempt, environment: Environment) -> Hashes:
        folders: dict[str, int] = {}

        def identity(file: File) -> str:
            folder, name = os.path.split(file)
            return f"{self._identity(file)} {folders.setdefault(folder, len(folders))} {name}"

        def of_value(value: Value) -> str:
            encoded = msgspec.json.encode(as_json(map_files(value, identity)))
            return _hash(encoded.replace(attempt.folder.encode(), b"").decode())

        fixed, inputs, own = self._of_text(attempt.task), {}, {}
        linked = set(attempt.files.originals.values())
        for each in attempt.task.declarations:
            value = attempt.values[each.name]
            if each.is_input:
                inputs[f"{each.type} {each.name}"] = of_value(value)
            else:  # it follows from the inputs and its own text, but for the files that it names or reads
                files = [file for file in files_in(value) if file in linked and not file.startswith(attempt.folder)]
                read = value if _reads_files(each) and not files else None
                own[each.name] = _hash([str(each.expression), of_value(files), as_json(read)])
        for name in self._own_facts_in(attempt.task):
            own[f"task.{name}"] = _hash(as_json(attempt.identity[name]))
        image = environment.image.removeprefix("docker://")
        attributes = {
            ENVIRONMENT_KEY: _hash([environment.kind if environment.kind in ("host", "conda") else "container", image]),
            "continueOnReturnCode": attempt.rules.accepted_codes,
            "failOnStderr": str(attempt.rules.fails_on_stderr),
        }
        return fixed | {"input": inputs, "declaration": own, "runtime attribute": attributes}

    def _identity(self, path: str) -> str:
        if WRITTEN.fullmatch(os.path.basename(path)):
            return "written"  # its name is the hash of its content
        with using(path):
            if not stat.S_ISDIR((status := os.stat(path)).st_mode):
                is_quick = self._strategy.startswith("path") or status.st_size <= _READ_AT_ONCE
                work = functools.partial(self._of_file, path)
            else:
                is_quick, work = False, functools.partial(self._of_folder, path)
            name = path, status.st_mtime_ns, status.st_size
            return work() if is_quick else self._background.result(name, work, _READING)

    def _of_file(self, path: str) -> str:
        status = os.stat(path)
        if self._strategy.startswith("path"):
            # A reused output is a link to the original, and an output folder may be moved.
            name = _BEFORE_THE_WORKFLOW_ID.sub("", real_path(path), count=1)
            return name if self._strategy == "path" else f"{name} {status.st_mtime_ns} {status.st_size}"
        with open(path, "rb") as stream:
            if self._strategy == "fingerprint":
                return f"{hashlib.sha256(stream.read(_FINGERPRINT_BYTES)).hexdigest()} {status.st_mtime_ns} {status.st_size}"
            return hashlib.file_digest(stream, "sha256").hexdigest()

    def _of_folder(self, top: str) -> str:
        paths: list[str] = []
        entered = set()
        for folder, folders, files in walk(top, follows_links=True):
            if (real := real_path(folder)) in entered:  # a link may lead in a circle
                folders.clear()
            else:
                entered.add(real)
                folders.sort()
                paths += (os.path.join(folder, name) for name in sorted(folders + files))
        return digest(*(f"{path[len(top) :]} {is_file(path) and self._of_file(path)}" for path in paths), length=32)


def _of_text(task: Task) -> Hashes:
    return {
        "language": f"{_KEY_FORMAT} {task.source.dialect.version}",
        "command template": _hash(str(task.command)),
        "types": _hash(
            sorted([(each.name, each.is_env, each.type) for each in task.declarations], key=lambda each: each[0])
        ),
        "output expression": {
            f"{each.type} {each.name}": _hash([str(each.expression), each.type]) for each in task.outputs
        },
    }


def _own_facts_in(task: Task) -> list[str]:
    """The members of WDL 1.2's `task` that it uses, and that can tell two calls apart."""
    expressions = [task.command, *(each.expression for each in task.outputs if each.expression)]
    parts = [part for expression in expressions for part in expression.walk()]
    members = [part.name for part in parts if isinstance(part, Member) and str(part.owner) == "task"]
    is_used_whole = sum(isinstance(part, Name) and part.name == "task" for part in parts) > len(members)
    return [name for name in ("name", "id", "meta", "parameter_meta") if is_used_whole or name in members]


def _reads_files(declaration: Declaration) -> bool:
    parts = declaration.expression.walk() if declaration.expression else ()
    return any(isinstance(part, Apply) and part.function.startswith(("read_", "size")) for part in parts)


def _hash(value: object, length: int = 32) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:length]
