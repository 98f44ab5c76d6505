"""Describing a folder of results as a Workflow Run RO-Crate: what made them, from what, when, and in which images."""

import hashlib
import importlib.util
import json
import os
import posixpath
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from caper_like import __version__
from caper_like.base.digests import digest
from caper_like.base.errors import Refused
from caper_like.base.reporter import Reporter
from caper_like.base.secret_names import HIDDEN
from caper_like.base.urls import is_remote, redact
from caper_like.base.writing import in_new_folder, write_bytes
from caper_like.delivery.checksums import Checksums
from caper_like.delivery.crate_images import image_facts
from caper_like.delivery.manifest import CRATE, MANIFEST, PARTIAL, ManifestEntry
from caper_like.diagnose.redaction import Redactor
from caper_like.diagnose.secrets import Secrets
from caper_like.diagnose.subject import Subject
from caper_like.jobs.record import Environment
from caper_like.manage.images import images_of
from caper_like.manage.outputs import leaves
from caper_like.runs import index, submitted
from caper_like.runs.record import Run
from caper_like.wdl.reading.document_parser import version_of
from caper_like.wdl.types import Type

_PROFILES = {
    "https://w3id.org/ro/wfrun/process/0.5": "Process Run Crate",
    "https://w3id.org/ro/wfrun/workflow/0.5": "Workflow Run Crate",
    "https://w3id.org/workflowhub/workflow-ro-crate/1.0": "Workflow RO-Crate",
}
_TERMS = "https://w3id.org/ro/terms/workflow-run"
_KINDS = {
    "File": "File",
    "Directory": "Dataset",
    "Int": "Integer",
    "Float": "Float",
    "Boolean": "Boolean",
    "String": "Text",
    "Enum": "Text",
}


def check_library() -> None:
    if not importlib.util.find_spec("rocrate"):
        raise Refused("--crate needs the package rocrate.", "Install launcher with its extra: pip install '.[crate]'")


def check_file_is_ours(folder: Path, sums: Mapping[str, str]) -> None:
    """`sums` lists what launcher has put in the folder. The WDL's files need no check: their folder is named by them."""
    if os.path.lexists(folder / CRATE) and CRATE not in sums:
        message = f"{folder / CRATE} exists, and launcher did not write it. It is left as it is."
        raise Refused(message, "Move it away, or gather the outputs in another folder.")


def write(folder: Path, entries: list[ManifestEntry], runs: Mapping[str, Run], checksums: Checksums) -> dict[str, str]:
    """Of every run in the manifest that is still known. Returns the checksum of each file that it wrote."""
    by_run: dict[str, list[ManifestEntry]] = {name: [] for name in runs}
    for entry in entries:
        by_run.setdefault(entry.run, []).append(entry)
    crate = _Crate(folder, checksums)
    for name, outputs in by_run.items():
        run = runs.get(name) or index.with_id(name)
        if run:
            crate.add_run(run, outputs)
    crate.files[CRATE] = json.dumps(crate.document(), indent=1, default=str).encode()
    for name, content in crate.files.items():
        write_bytes(in_new_folder(folder / name), content)
    return {name: hashlib.sha256(content).hexdigest() for name, content in crate.files.items()}


class _Crate:
    def __init__(self, folder: Path, checksums: Checksums) -> None:
        from rocrate.rocrate import ROCrate

        self._crate = ROCrate(version="1.1")
        self._folder = folder
        self._checksums = checksums
        self.files: dict[str, bytes] = {}
        self._crate.metadata.extra_contexts.append(f"{_TERMS}/context")
        self._crate.metadata.append_to("conformsTo", {"@id": list(_PROFILES)[-1]})
        self._crate.root_dataset["conformsTo"] = [
            self._entity(url, "CreativeWork", name=name, version=url.rpartition("/")[2])
            for url, name in _PROFILES.items()
        ]
        self._crate.root_dataset["license"] = "No licence has been stated. Ask whoever gave you these results."
        self._data(MANIFEST, "File", name="A list of every output", encodingFormat="text/tab-separated-values")

    def document(self) -> Any:
        return self._crate.metadata.generate()

    def add_run(self, run: Run, outputs: list[ManifestEntry]) -> None:
        redactor = Redactor([run])
        record = run.record
        workflow = self._workflow(run, redactor.secrets)
        redact_value = redactor.redact_value
        subject = Subject.of_run(run, submitted.settings_of(run))
        has_succeeded = run.status == "Succeeded"
        declared = subject.interface.outputs if subject.interface else {}
        types = {key.partition(".")[2]: each for key, each in declared.items()}
        sample = f" for {record.str_label}" if record.str_label else ""
        failure = f"The run is {run.status}. These are the results of the tasks that finished."
        outputs = [each._replace(name=redact_value(each.name), value=redact_value(each.value)) for each in outputs]
        launcher = self._entity("#launcher", "SoftwareApplication", name="launcher", softwareVersion=__version__)
        action = self._entity(
            f"#{record.id}",
            "CreateAction",
            name=f"Run {record.run} of {record.name}{sample}",
            description=f"Run by launcher, with the {record.engine} engine, on {record.backend}.",
            instrument=workflow,
            startTime=record.start or record.submission,
            endTime=record.end,
            actionStatus=f"http://schema.org/{'Completed' if has_succeeded else 'Failed'}ActionStatus",
            error=None if has_succeeded else failure,
            object=list(self._inputs(run, subject, workflow, redact_value)),
            result=[self._output(each, workflow, types) for each in outputs],
            containerImage=[self._image(run, *each) for each in images_of(subject)],
            provider=launcher,
        )
        self._crate.root_dataset.append_to("mentions", action)

    def _workflow(self, run: Run, secrets: Secrets) -> Any:
        """Each version of it has a folder of its own, in which its imports still lead to each other."""
        files = sorted((run.submitted / "wdl").iterdir())
        texts = {path.name: secrets.hide_known(path.read_text()).encode() for path in files}
        main = submitted.main_of(run)
        name = run.record.name
        pipeline = run.record.pipeline
        home = f"workflow/{digest(texts, length=8)}" + (f"-{pipeline.revision.short}" if pipeline else "")
        workflow = self._crate.get(quote(f"{home}/{main}"))
        if workflow:
            return workflow
        self.files |= {f"{home}/{file}": text for file, text in texts.items()}
        version = version_of(texts[main].decode())
        language = self._entity(
            f"#wdl-{version}", "ComputerLanguage", name="Workflow Description Language", version=version
        )
        language["url"] = {"@id": "https://openwdl.org/"}
        imports = [file for file in texts if file != main]
        workflow = self._data(
            f"{home}/{main}",
            ["File", "SoftwareSourceCode", "ComputationalWorkflow"],
            name=name,
            version=run.record.version,
            programmingLanguage=language,
            hasPart=[self._data(f"{home}/{file}", ["File", "SoftwareSourceCode"], name=file) for file in imports],
        )
        if pipeline:
            workflow["codeRepository"] = pipeline.public_repository
            workflow["identifier"] = pipeline.revision.commit
            workflow["version"] = run.record.version or pipeline.revision.name
            workflow["description"] = pipeline.described(for_others=True)
        root = self._crate.root_dataset
        if "mainEntity" not in root:
            root["mainEntity"] = workflow
            root["name"] = f"Results of {name}"
            root["description"] = f"The outputs of the WDL workflow {name}, and the runs that made them."
        return workflow

    def _inputs(self, run: Run, subject: Subject, workflow: Any, redact_value: Callable[[str], str]) -> Iterator[Any]:
        """A local file goes by its name alone: its path means nothing to whoever gets the crate."""
        interface = subject.interface
        for leaf in leaves(subject.inputs):
            declared = interface.inputs.get(leaf.output) if interface else None
            wanted = declared.type if declared else Type("Object")
            name = redact_value(leaf.short_name)
            kind, is_many = _kind_of(wanted)
            parameter = self._parameter(workflow, "input", leaf.output.partition(".")[2], kind, is_many)
            own_id = f"#{run.record.run}/input/{quote(name)}"
            value = leaf.value
            if leaf.is_secret:
                value = HIDDEN
            elif isinstance(value, str) and is_remote(value):
                shown = subject.secrets.hide_known(value)
                url = self._crate.get(shown) or self._data(shown, "File", name=posixpath.basename(shown))
                url["exampleOfWork"] = parameter
                yield url
                continue
            elif leaf.is_path and kind != "File":
                value = posixpath.basename(value.rstrip("/"))
            elif leaf.is_path:
                size = str(Path(value).stat().st_size) if Path(value).is_file() else None
                yield self._entity(
                    own_id, "File", name=posixpath.basename(value), contentSize=size, exampleOfWork=parameter
                )
                continue
            yield self._entity(
                own_id, "PropertyValue", name=name, value=redact_value(_as_text(value)), exampleOfWork=parameter
            )

    def _output(self, entry: ManifestEntry, workflow: Any, types: Mapping[str, Type]) -> Any:
        name, bracket, _ = entry.name.partition("[")
        kind = "File" if entry.path else "Text"
        is_many = bool(bracket)
        if name in types:
            kind, is_many = _kind_of(types[name])
        parameter = self._parameter(workflow, "output", name, kind, is_many) if entry.status != PARTIAL else None
        if not entry.path:
            own_id = f"#{entry.run}/output/{quote(entry.name)}"
            return self._entity(own_id, "PropertyValue", name=entry.name, value=entry.value, exampleOfWork=parameter)
        facts = {"name": posixpath.basename(entry.path), "contentSize": entry.size, "sha256": entry.sha256 or None}
        is_folder = (self._folder / entry.path).is_dir()
        path = f"{entry.path}/" if is_folder else entry.path
        known = self._crate.get(quote(path))
        if known and parameter:  # another output is the same file
            known.append_to("exampleOfWork", parameter)
        return known or self._data(path, "Dataset" if is_folder else "File", exampleOfWork=parameter, **facts)

    def _parameter(self, workflow: Any, side: str, name: str, kind: str, is_many: bool) -> Any:
        own_id = f"#{workflow.id}/{side}/{quote(name)}"
        parameter = self._crate.get(own_id)
        if not parameter:
            parameter = self._entity(
                own_id, "FormalParameter", name=name, additionalType=kind, multipleValues=is_many or None
            )
            workflow.append_to(side, parameter)
        return parameter

    def _image(self, run: Run, environment: Environment, stamp: str) -> Any:
        own_id = f"#image/{digest(environment, stamp)}"
        known = self._crate.get(own_id)
        if known:  # or its runtime would be asked for each sample
            return known
        environments = submitted.environments_of(run, submitted.settings_of(run), Reporter())
        kind = {"singularity": "SIFImage", "conda": None}.get(environment.kind, "DockerImage")
        return self._entity(
            own_id,
            "ContainerImage" if kind else "SoftwareApplication",
            additionalType=kind and {"@id": f"{_TERMS}#{kind}"},
            **image_facts(environment, stamp, environments, self._checksums),
        )

    def _entity(self, own_id: str, kind: str, **facts: Any) -> Any:
        return self._crate.get(own_id) or self._with(self._crate.add_jsonld({"@id": own_id, "@type": kind}), facts)

    def _data(self, path: str, kind: str | list[str], **facts: Any) -> Any:
        from rocrate.model.data_entity import DataEntity

        entity = DataEntity(self._crate, path if is_remote(path) else quote(path), {"@type": kind})
        return self._with(self._crate.add(entity), facts)

    @staticmethod
    def _with(entity: Any, facts: Mapping[str, Any]) -> Any:
        for key, value in facts.items():
            if value is not None and value != []:
                entity[key] = value
        return entity


def _kind_of(declared: Type) -> tuple[str, bool]:
    """The profile's name for its values, and whether there are several."""
    is_many = declared.kind == "Array"
    return _KINDS.get((declared.parameters[0] if is_many else declared).kind, "PropertyValue"), is_many


def _as_text(value: Any) -> str:
    return redact(value) if isinstance(value, str) else json.dumps(value)
