"""All that goes into a task's result, as hashes. Its name, its shard, its requests and the backend do not."""

import functools
import hashlib
import os
import re
import stat
from typing import Any

import msgspec

from caper_like.base.files import real_path
from caper_like.base.lazy import lazy_pattern
from caper_like.base.task_paths import is_of_a_task
from caper_like.embedded.attempt import Attempt
from caper_like.embedded.background import Background, side_by_side
from caper_like.embedded.deleted import DeletedFiles
from caper_like.embedded.files import using
from caper_like.jobs.record import Environment
from caper_like.reuse.lists import is_written
from caper_like.runs.attributes import ENVIRONMENT_KEY
from caper_like.wdl.evaluation.values import File, Value, as_json, files_in, map_files
from caper_like.wdl.reading.expressions import Apply, Member, Name
from caper_like.wdl.reading.program import Declaration, WdlTask

Hashes = dict[str, Any]
"""Under the names that Cromwell's metadata has for them, so that `inspect` compares either engine's."""

_KEY_FORMAT = 1
_REUSED_OUTPUT = lazy_pattern(r'(?<=")/[^"]*/cacheCopy/[^"]+')
"""As the value of a String. Its link has another path in each run."""
_DECIMAL_UNIT = lazy_pattern(r'[\d\s}"][KMGT]B?\s*"', re.IGNORECASE)
_READ_AT_ONCE = 2**20
_READING = "Reading large inputs, to see which tasks can be reused. With local-hash-strat=path+modtime this is skipped."


def key_of(hashes: Hashes) -> str:
    return _hash(hashes, length=40)


class Hasher:
    def __init__(self, background: Background, deleted: DeletedFiles) -> None:
        self._strategy, self._background = deleted.identities.strategy, background
        self._identities, self._deleted = deleted.identities, deleted.files
        self._of_text = functools.cache(_of_text)
        self._own_facts_in = functools.cache(_own_facts_in)

    def hashes(self, attempt: Attempt, environment: Environment) -> Hashes:
        """Raises BadValue or NotYet."""
        paths = attempt.files.originals.values

        def begin_reading(path: str) -> None:
            if not is_written(path):
                self._identity(path, attempt)

        with side_by_side(paths, begin_reading):
            hashes = self._hashes(attempt, environment)
        for path in paths():  # what is inside a folder or a list may change before the next task looks
            self._background.forget((path, attempt.folder))
        return hashes

    def _hashes(self, attempt: Attempt, environment: Environment) -> Hashes:
        folders: dict[str, int] = {}

        def identity(file: File) -> str:
            folder, name = os.path.split(file)
            number = folders.setdefault(folder, len(folders))
            if is_written(name):  # its name is the hash of its content
                return f"written {number} {self._of_list(file, attempt) or name}"
            return f"{self._identity(file, attempt)} {number} {name}"

        def of_value(value: Value) -> str:
            encoded = msgspec.json.encode(as_json(map_files(value, identity)))
            text = encoded.replace(attempt.folder.encode(), b"").decode()
            if "/cacheCopy/" in text:
                text = _REUSED_OUTPUT.sub(self._original_of, text)
            return _hash(text)

        fixed = self._of_text(attempt.task)
        inputs = {}
        own = {}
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
        if attempt.task.source.dialect.version == "1.2" and _differs_from_the_draft(attempt):
            own["rules of WDL 1.2"] = "final"
        image = environment.image.removeprefix("docker://")
        kind = "container" if environment.is_container else environment.kind
        attributes = {
            ENVIRONMENT_KEY: _hash([kind, image]),
            "continueOnReturnCode": attempt.rules.accepted_codes,
            "failOnStderr": str(attempt.rules.fails_on_stderr),
        }
        return fixed | {"input": inputs, "declaration": own, "runtime attribute": attributes}

    def _original_of(self, link: re.Match[str]) -> str:
        known = self._deleted.get(link[0])
        return known.original if known else real_path(link[0])

    def _identity(self, path: str, attempt: Attempt) -> str:
        known = self._deleted.get(path)
        if known:
            return known.trace.identity if known.stamp.is_of_a_folder else self._identities.of_file(path)
        with using(path):
            status = os.stat(path)
            if stat.S_ISDIR(status.st_mode):
                work = functools.partial(self._identities.of_folder, path)
                return self._background.result((path, attempt.folder), work, _READING)
            may_be_read = is_of_a_task(path) or not self._strategy.startswith("path")  # an output may have a twin
            if not may_be_read or status.st_size <= _READ_AT_ONCE:
                return self._identities.of_file(path)
            name = path, status.st_mtime_ns, status.st_size
            return self._background.result(name, functools.partial(self._identities.of_file, path), _READING)

    def _of_list(self, path: str, attempt: Attempt) -> str | None:
        work = functools.partial(self._identities.of_list, path, lambda each: attempt.files.originals.get(each, each))
        with using(path):
            return self._background.result((path, attempt.folder), work, _READING)


def _of_text(task: WdlTask) -> Hashes:
    declarations = sorted(task.declarations, key=lambda each: each.name)
    return {
        "language": f"{_KEY_FORMAT} {task.source.dialect.version}",
        "command template": _hash(str(task.command)),
        "types": _hash([(each.name, each.is_env, each.type) for each in declarations]),
        "output expression": {
            f"{each.type} {each.name}": _hash([str(each.expression), each.type]) for each in task.outputs
        },
    }


def _differs_from_the_draft(attempt: Attempt) -> bool:
    """Results that were made under a draft of 1.2 have the same key otherwise, and must not stand for these."""
    files = attempt.files
    if files.has_missed_an_own_file or any(map(files.is_in_a_directory, files.originals)):
        return True
    memory = attempt.task.runtime.get("memory")
    if not memory:
        return False
    # As the WDL has it, since neither an override nor a retry may change the key.
    names = (part.name for part in memory.walk() if isinstance(part, Name))
    texts = [str(memory), *(f'"{attempt.values.get(name)}"' for name in names)]
    return any(map(_DECIMAL_UNIT.search, texts)) and bool(_facts_used_by(attempt.task, "memory"))


def _own_facts_in(task: WdlTask) -> list[str]:
    """The members of WDL 1.2's `task` that it uses, and that can tell two calls apart."""
    return _facts_used_by(task, "name", "id", "meta", "parameter_meta")


def _facts_used_by(task: WdlTask, *among: str) -> list[str]:
    expressions = [task.command, *(each.expression for each in task.outputs if each.expression)]
    parts = [part for expression in expressions for part in expression.walk()]
    members = [part.name for part in parts if isinstance(part, Member) and str(part.owner) == "task"]
    is_used_whole = sum(isinstance(part, Name) and part.name == "task" for part in parts) > len(members)
    return [name for name in among if is_used_whole or name in members]


def _reads_files(declaration: Declaration) -> bool:
    parts = declaration.expression.walk() if declaration.expression else ()
    return any(isinstance(part, Apply) and part.function.startswith(("read_", "size")) for part in parts)


def _hash(value: object, length: int = 32) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:length]
