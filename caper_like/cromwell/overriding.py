"""Writing the user's overrides into the WDL that Cromwell gets, since it has no other way to take them.

A call with overrides is pointed at a copy of its task, so that other calls of that task stay as they are. Copies go at
the end of the file, and every line keeps its number.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from caper_like.base.digests import digest
from caper_like.jobs.overrides import Overrides
from caper_like.jobs.resources import IMAGE
from caper_like.runs.attributes import ENVIRONMENT_KEY
from caper_like.wdl import parser
from caper_like.wdl.bundle import Bundle, BundledFile, OriginalFile
from caper_like.wdl.reading import tree
from caper_like.wdl.reading.program import Call, WdlTask, Workflow, nested
from caper_like.wdl.reading.source import Edit, Source, Span, rewrite

Entries = Callable[[str], Mapping[str, object]]
"""What is to stand in the runtime section of a call, by its full name."""


def entries_for(overrides: Overrides, environment_key: str | None, uses_images: bool) -> Entries:
    """Without an environment key, Cromwell runs the jobs. With one, it needs only what decides retries and reuse."""

    def entries(call: str) -> dict[str, object]:
        attributes = overrides.attributes(call)
        found: dict[str, object] = {name: int(attributes[name]) for name in ("cpu", "maxRetries") if name in attributes}
        if "memory" in attributes:
            found["memory"] = attributes["memory"]
        if IMAGE in attributes and environment_key is None:
            found["docker"] = attributes[IMAGE].removeprefix("docker://")
        elif IMAGE in attributes and uses_images:
            found[ENVIRONMENT_KEY] = f"{environment_key} {digest(attributes[IMAGE].removeprefix('docker://'))}"
        if "gpu" in attributes and environment_key is None:
            kind, _, number = attributes["gpu"].rpartition(":")
            found["gpuCount"] = int(number)
            if kind:
                found["gpuType"] = kind
        return found

    return entries


def overridden(bundle: Bundle, entries: Entries) -> Bundle:
    reading = parser.read(bundle)
    workflow = reading.main
    if not isinstance(workflow, Workflow):
        return bundle
    copier = _Copier(entries, reading.bundle.documents)
    text = copier.text_for(workflow, workflow.name)
    original = bundle.documents[bundle.main]
    main = BundledFile(original.origin, text, original.version)
    return Bundle(bundle.main, bundle.documents | copier.documents | {bundle.main: main})


class _Redirect(NamedTuple):
    """A call that is pointed at a copy of its task or workflow."""

    call: Call
    home: Source
    """The file that defines what it calls."""
    text: str
    """For a workflow, the copy of that file."""
    target: str


class _Copier:
    def __init__(self, entries: Entries, documents: Mapping[str, BundledFile]) -> None:
        self._entries, self._given = entries, documents
        self.documents: dict[str, BundledFile] = {}

    def text_for(self, workflow: Workflow, full_name: str) -> str:
        """Its file, for one call of a workflow."""
        source = workflow.source
        targets: list[_Redirect] = []
        tasks: dict[Source, dict[str, str]] = defaultdict(dict)
        for call, _ in nested(workflow.body):
            if not isinstance(call, Call):
                continue
            name, callee = f"{full_name}.{call.name}", call.callee
            entries = self._entries(name) if isinstance(callee, WdlTask) else None
            if isinstance(callee, WdlTask) and entries:
                copy = f"{callee.name}_{digest(json.dumps(entries), length=8)}"
                tasks[callee.source][copy] = _copy_of(self._given[callee.source.name].parsed, callee.at, copy, entries)
                targets.append(_Redirect(call, callee.source, "", copy))
            elif isinstance(callee, Workflow):
                text = self.text_for(callee, name)
                if text != self._given[callee.source.name].text:
                    targets.append(_Redirect(call, callee.source, text, callee.name))
        original = self._given[source.name].original
        assert original.parsed.workflow
        statements = tree.statements_in(original.parsed.workflow.body)
        written = {each.at: each for each in statements if isinstance(each, tree.CallStatement)}
        edits = []
        imports: dict[str, None] = {}
        for call, home, text, target in targets:
            if home is not source:  # a copy stays in a copy of its own file, whose structs may have other names here
                namespace = self._add(home, text or "\n".join([self._given[home.name].text, *tasks[home].values()]))
                imports[f'import "{namespace}.wdl" as {namespace}{_aliases_for(home.name, original)} '] = None
                target = f"{namespace}.{target}"
            alias = "" if written[call.at].alias else f" as {call.name}"
            edits.append(Edit(written[call.at].target.span, target + alias))
        if imports:
            start = original.parsed.imports[0].at
            edits.append(Edit(Span(start, start), "".join(imports)))
        return "\n".join([original.flattened(edits), *tasks[source].values()])

    def _add(self, original: Source, text: str) -> str:
        namespace = f"overridden_{digest(text, length=8)}"
        self.documents[f"{namespace}.wdl"] = BundledFile(original.origin, text, original.dialect.version)
        return namespace


def _aliases_for(flat_name: str, importer: OriginalFile) -> str:
    for each in importer.parsed.imports:
        if each.type_aliases and importer.flat_names.get(each.target, each.target) == flat_name:
            return "".join(f" alias {name} as {alias}" for name, alias in each.type_aliases.items())
    return ""


def _copy_of(document: tree.Document, at: int, name: str, entries: Mapping[str, object]) -> str:
    """Of the task that begins there."""
    task = next(each for each in document.tasks if each.at == at)
    lines = "".join(f"\n{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in entries.items())
    edits = [Edit(task.identifier.span, name)]
    for key in (each.key for each in task.attributes("runtime")):
        if document.dialect.attribute(key.name) in entries:
            edits.append(Edit(key.span, f"original_{key}"))
    sections = task.sections("runtime")
    if sections:
        edits.append(Edit(sections[-1].brace, f"{{{lines}\n"))
    else:
        edits.append(Edit(Span(task.end - 1, task.end), f"runtime {{{lines}\n}}\n}}"))
    return rewrite(document.text[: task.end], edits)[task.at :]
