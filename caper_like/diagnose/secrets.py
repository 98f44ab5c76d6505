"""Hiding a run's secrets in whatever is shown or handed on.

They are those of its record, wherever they turn up, and in a command or a log also any value that is named like one.
"""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from caper_like.base.lazy import lazy_pattern
from caper_like.base.secret_names import HIDDEN, hidden_at, names_a_secret, without_assigned_secrets
from caper_like.base.secret_search import SecretSearch, is_plain
from caper_like.base.secret_values import FoundSecrets, can_be_secret, is_under_a_secrets_name, members_of
from caper_like.base.urls import redact
from caper_like.runs import secret_record
from caper_like.runs.document import WorkflowMetadata
from caper_like.runs.record import ENDED, Run

_ESCAPES = lazy_pattern(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|[()][A-Z0-9]|[=>78M])")


class Secrets:
    def __init__(self, known: Collection[str] = ()) -> None:
        """Those of this shell count too, for runs that kept no record of their own."""
        found = FoundSecrets()
        found.in_variables(os.environ)
        self.has_own = bool(known)
        self._spellings = SecretSearch({*known, *found.values})

    @classmethod
    def of_runs(cls, runs: Iterable[Run], *values: Mapping[str, Any]) -> "Secrets":
        """And of some `values` that no run has yet."""
        found = FoundSecrets()
        unfinished_in = set()
        hosts = set()
        for run in runs:
            record = secret_record.read(run)
            found.values |= record.values | record.candidates
            if run.record.status not in ENDED:  # its record gets those of its reused tasks only at the end
                unfinished_in.add(run.record.out_dir)
            if run.record.server and run.record.engine == "cromwell":
                hosts.add(run.record.server)
        for host in hosts:
            found.values |= secret_record.of_host(host)
        for out_dir in unfinished_in:
            found.values |= secret_record.in_project(out_dir)
        for each in values:
            found.in_values(each)
        return cls(found.values)

    @classmethod
    def of_metadata(cls, workflow: WorkflowMetadata, inputs: Mapping[str, Any], wdl: object) -> "Secrets":
        """For a workflow that launcher did not run."""
        found = FoundSecrets()
        found.in_values(inputs)
        secret_record.in_metadata(workflow, found)
        return cls(secret_record.from_wdl([wdl] if isinstance(wdl, str) else [], found).values)

    def hide(self, text: str) -> str:
        return without_assigned_secrets(self.hide_known(text))

    def hide_in_a_log(self, text: str) -> str:
        """Its colour codes go first, since one may stand in the middle of a secret."""
        return self.hide(_ESCAPES.sub("", text))

    def hide_known(self, text: str) -> str:
        """For data and for a WDL, in which `token=the` is no secret."""
        return redact(hidden_at(text, [(each.start, each.end) for each in self._spellings.find(text)]))

    def hide_in_a_name(self, name: str) -> str:
        """Of a file that is handed on. A password such as `genome` is no reason to rename genome.fa."""
        spans = [(each.start, each.end) for each in self._spellings.find(name) if not is_plain(each.secret)]
        return hidden_at(name, spans)

    def hide_in(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Inputs or outputs. By its name, a secret is hidden here even if it is too short to be told in text."""
        return {key: self.hide_at([key], value) for key, value in values.items()}

    def hide_at(self, names: Sequence[str], value: Any) -> Any:
        """An input or output, or a part of one, given the names that lead to it."""
        return self._hide_within(value, is_under_a_secrets_name(names))

    def _hide_within(self, value: Any, is_secret: bool) -> Any:
        if isinstance(value, dict):
            return {
                self.hide_known(key): self._hide_within(item, is_secret or names_a_secret(name))
                for key, name, item in members_of(value)
            }
        if isinstance(value, list):
            return [self._hide_within(item, is_secret) for item in value]
        if not can_be_secret(value):
            return value
        if is_secret or (isinstance(value, int) and self._spellings.find(str(value))):
            return HIDDEN
        return self.hide_known(value) if isinstance(value, str) else value
