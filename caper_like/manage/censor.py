"""Taking the secrets of some runs, and the folders of this site, out of text that is to be handed on."""

import os
import re
from collections.abc import Sequence

from caper_like.base.urls import SECRET_WORD, redact, without_assigned_secrets
from caper_like.manage.outputs import leaves
from caper_like.runs import submitted
from caper_like.runs.record import Run

HIDDEN = "HIDDEN"
_SHORTEST_SECRET = 6
_FOLDERS = re.compile(r"""(?:(?<![\w.:/])(?:(?:gs|s3|file):/)?|(?<=:)(?!//)|(?<=-[A-Za-z]))/(?:[^\s/'"`]++/)++""")
_AFTER_A_CUT = re.compile(r"(?<= \.\.\. )\S*/")
"""The middle of a long line of evidence is left out, and with it the start of a path."""
names_a_secret = re.compile(SECRET_WORD, re.IGNORECASE).search


class Censor:
    def __init__(self, runs: Sequence[Run]) -> None:
        inputs = (leaf for run in runs for leaf in leaves(submitted.inputs_of(run)))
        texts = {(str(leaf), leaf.value) for leaf in inputs if isinstance(leaf.value, str)}
        secrets = {text for name, text in (*texts, *os.environ.items()) if names_a_secret(name)}
        self._secrets = sorted((each for each in secrets if len(each) >= _SHORTEST_SECRET), key=len, reverse=True)
        # The pattern for any folder stops at a space, so those that are known to have one are replaced first.
        folders = {os.path.dirname(text) for _, text in texts if text.startswith("/")}
        folders |= {folder for run in runs for folder in (run.record.out_dir, run.record.cwd)}
        self._awkward = sorted((each for each in folders if re.search(r"""[\s'"`]""", each)), key=len, reverse=True)

    def without_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return without_assigned_secrets(redact(text))

    def fit(self, text: str) -> str:
        text = self.without_secrets(text)
        for folder in self._awkward:
            text = text.replace(folder, "/folder")
        return _FOLDERS.sub("", _AFTER_A_CUT.sub("", text))
