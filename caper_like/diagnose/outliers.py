"""The samples of a study whose results were made with another WDL, or other shared inputs, than the rest."""

import json
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from caper_like.base.debug_log import ignoring
from caper_like.base.digests import digest
from caper_like.base.errors import LauncherError
from caper_like.base.files import real_path
from caper_like.base.secret_values import is_under_a_secrets_name
from caper_like.diagnose.secrets import Secrets
from caper_like.runs import submitted
from caper_like.runs.dependencies import RunDependencies
from caper_like.runs.metadata import texts_in
from caper_like.runs.record import Run
from caper_like.runs.studies import Study

_WDL = ""
_LONGEST_VALUE = 40
_UNSET = "the default"


class InputVersion(NamedTuple):
    """What the WDL or one shared input was, for one sample."""

    text: str
    files: tuple[str, ...] = ()
    """The versions of the files that it names."""


def read_input_versions(run: Run) -> dict[str, InputVersion]:
    """Empty if its files cannot be read. A token that was renewed changes no result."""
    with ignoring(LauncherError, OSError):
        found = {_WDL: InputVersion(digest(*sorted(submitted.wdl_texts_of(run))))}
        dependencies = RunDependencies.of(run)
        for key, value in submitted.chosen_inputs_of(run).items():
            if value is not None and not is_under_a_secrets_name([key]):
                paths = (real_path(text) for text in texts_in(value) if text.startswith("/") and "\0" not in text)
                versions = tuple(map(dependencies.content_of, paths)) if dependencies else ()
                found[key] = InputVersion(json.dumps(value, sort_keys=True, ensure_ascii=False), versions)
        return found
    return {}


def find_outliers(
    study: Study, versions_of: Callable[[Run], dict[str, InputVersion]] = read_input_versions
) -> dict[str, str]:
    """By label, words such as `min_quality=20 (the others: 30)`. Of as many each way, the newer are the rest."""
    current = ((each, each.current) for each in study.samples if each.current)
    done = [(sample, run) for sample, run in current if run.record.status == "Succeeded"]
    done.sort(key=lambda each: each[1].record.submission, reverse=True)
    by_label = {sample.row.label: versions_of(run) for sample, run in done}
    by_label = {label: versions for label, versions in by_label.items() if versions}
    own_inputs = {sample.row.label: set(sample.row.own_inputs) for sample, _ in done}
    differences: dict[str, list[str]] = {}
    for key in sorted({key for versions in by_label.values() for key in versions}):
        sharing = (label for label in by_label if key not in own_inputs[label])
        shared = {label: by_label[label].get(key, InputVersion(_UNSET)) for label in sharing}
        usual = _usual(shared.values())
        odd = [label for label, version in shared.items() if _differ(version, usual)]
        if not odd:
            continue
        secrets = Secrets.of_runs(run for _, run in done)
        for label in odd:
            differences.setdefault(label, []).append(secrets.hide_known(_words(key, shared[label], usual)))
    for label in _not_rerun(study):
        differences.setdefault(label, []).append("an earlier result, since its rerun was cut off (repeat that rerun)")
    labels = (sample.row.label for sample in study.samples)
    return {label: "; ".join(differences[label]) for label in labels if label in differences}


def _not_rerun(study: Study) -> set[str]:
    """After --force, nothing else would tell these from the rest. A rerun with --until replaces no result."""
    reruns = (
        batch for batch in study.batches if any(run.record.rerun_of and not run.record.until for run in batch.runs)
    )
    left = (sample for batch in reruns for sample in study.never_repeated_by(batch.id))
    return {sample.row.label for sample in left if sample.status == "Succeeded"}


def _usual(versions: Iterable[InputVersion]) -> InputVersion:
    every = list(versions)
    if not every:
        return InputVersion(_UNSET)
    text = Counter(each.text for each in every).most_common(1)[0][0]
    known = Counter(each for each in every if each.text == text and any(each.files))
    return known.most_common(1)[0][0] if known else InputVersion(text)


def _differ(one: InputVersion, other: InputVersion) -> bool:
    """A version is unknown where no task read the file."""
    return one.text != other.text or any(a and b and a != b for a, b in zip(one.files, other.files, strict=False))


def _words(key: str, own: InputVersion, usual: InputVersion) -> str:
    if key == _WDL:
        return "another version of the WDL"
    name = key.partition(".")[2]
    if own.text == usual.text:
        return f"another version of the file in {name}"
    if max(len(own.text), len(usual.text)) > _LONGEST_VALUE:
        return f"another value of {name}"
    return f"{name}={own.text} (the others: {usual.text})"
