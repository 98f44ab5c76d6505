"""The secrets that a run is known to have before it starts."""

import functools
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from caper_like.base.lazy import lazy_pattern
from caper_like.base.reporter import Reporter
from caper_like.base.secret_names import may_hold_a_secret
from caper_like.base.secret_search import is_plain
from caper_like.base.secret_values import FoundSecrets, contents_of, is_under_a_secrets_name
from caper_like.base.variables import Variables, current_variables
from caper_like.planning.checked import Checked
from caper_like.runs import secret_record, submitted
from caper_like.runs.record import Run
from caper_like.runs.secret_record import SecretRecord
from caper_like.settings import loading
from caper_like.settings.catalogue import Settings

_PRINTS_THE_ENVIRONMENT = lazy_pattern(r"(?m)(?:^|[;&(]|<<<)[ \t]*(?:env|printenv|set|export -p)[ \t]*(?:$|[|>;)])")


def record_for(documents: Iterable[Mapping[str, Any]], wdl: list[str], settings: Settings) -> SecretRecord:
    """`documents` are its inputs, options and labels."""
    found = FoundSecrets()
    for values in documents:
        found.in_values(values)
    for text in loading.remember(settings).values():
        found.in_command(text)
    record = secret_record.from_wdl(wdl, found)
    record.candidates = contents_of(found.files) | {text: key for key, text in loading.secrets_of(settings).items()}
    record.is_at_risk = bool(found.files)
    _add_variables(record, lambda: [*wdl, settings.job_setup or ""])
    return record


def record_of(checked: Checked, settings: Settings) -> SecretRecord:
    wdl = [document.text for document in checked.bundle.documents.values()]
    inputs = checked.localizer.as_kept(checked.inputs, checked.interface)
    record = record_for([inputs, checked.options, checked.labels], wdl, settings)
    if checked.drawn:
        record.values |= checked.drawn.secrets
        record.candidates |= checked.drawn.candidates
    return record


def add_candidates(record: SecretRecord, run: Run) -> None:
    """Those of this process's environment."""
    _add_variables(record, functools.cache(lambda: submitted.wdl_texts_of(run)))


def _add_variables(record: SecretRecord, texts: Callable[[], list[str]]) -> None:
    for name in _suspect_variables(current_variables()):
        found = FoundSecrets()
        found.in_variables({name: os.environ.get(name, "")})
        secrets = found.values | contents_of(found.files)
        is_read = bool(secrets) and any(re.search(rf"\b{re.escape(name)}\b", text) for text in texts())
        # A password such as `postgres` or `ubuntu` stands in many a log that has nothing to do with it.
        record.candidates |= {each: name for each in secrets if is_read or not (each.isalpha() and is_plain(each))}
        record.is_at_risk |= is_read
        if secrets and name not in record.variables:
            record.variables.append(name)
    if record.variables and any(map(_PRINTS_THE_ENVIRONMENT.search, texts())):
        record.is_at_risk = True


@functools.lru_cache(maxsize=1)  # a cohort asks twice for each of its samples
def _suspect_variables(variables: Variables) -> list[str]:
    """The names of those that may hold a secret, or name a file that does."""
    return [name for name, value in variables if is_under_a_secrets_name([name]) or may_hold_a_secret(value)]


def explain_privacy(record: SecretRecord, reporter: Reporter) -> None:
    if record.values:
        name = next(iter(record.values.values()))
        reporter.note_once(f"This run's files hold a secret ({name}), so only you can open its folders.")
