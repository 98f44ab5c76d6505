"""Taking the secrets of some runs, and the folders of this site, out of text that is to be handed on."""

import os
import re
from collections.abc import Sequence

from caper_like.diagnose.secrets import Secrets
from caper_like.runs import submitted
from caper_like.runs.metadata import texts_in
from caper_like.runs.record import Run

_FOLDERS = re.compile(r"""(?:(?<![\w.:/])(?:(?:gs|s3|file):/)?|(?<=:)(?!//)|(?<=-[A-Za-z]))/(?:[^\s/'"`]++/)++""")
_AFTER_A_CUT = re.compile(r"(?<= \.\.\. )\S*/")
"""The middle of a long line of evidence is left out, and with it the start of a path."""


class Censor:
    def __init__(self, runs: Sequence[Run]) -> None:
        self.secrets = Secrets.of_runs(runs)
        # The pattern for any folder stops at a space, so those that are known to have one are replaced first.
        texts = (text for run in runs for text in texts_in(submitted.inputs_of(run)))
        folders = {os.path.dirname(text) for text in texts if text.startswith("/")}
        folders |= {folder for run in runs for folder in (run.record.out_dir, run.record.cwd)}
        self._awkward = sorted((each for each in folders if re.search(r"""[\s'"`]""", each)), key=len, reverse=True)

    def fit(self, text: str) -> str:
        text = self.secrets.hide(text)
        for folder in self._awkward:
            text = text.replace(folder, "/folder")
        return _FOLDERS.sub("", _AFTER_A_CUT.sub("", text))
