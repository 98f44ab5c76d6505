"""Taking the secrets of some runs, and the folders of this site, out of text that is to be handed on."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import LauncherError
from caper_like.base.lazy import lazy_pattern
from caper_like.diagnose.secrets import Secrets
from caper_like.runs import submitted
from caper_like.runs.metadata import texts_in
from caper_like.runs.record import Run

_WORD = r"""(?:\\ |[^\s/'"`])++"""
_WORDS = r"""[^\s/'"`.:,;]++(?: [^\s/'"`:,;-][^\s/'"`:,;]*+){1,4}"""
"""A folder's name with spaces. A dot or a colon ends the path, and what follows is the rest of the message."""
_FOLDERS = rf"(?:(?:{_WORD}|{_WORDS})/)++"
_FILE_NAME = r"""[^\s/'"`:]+\.[A-Za-z]\w{0,9}(?![\w.]*\w)"""
_ABSOLUTE = lazy_pattern(rf"(?:(?<![\w.:/])(?:(?:gs|s3|file):/)?|(?<=:)(?!//)|(?<=-[A-Za-z]))/{_FOLDERS}")
_RELATIVE = lazy_pattern(rf"(?<![\w.:/@~-])[\w.~-]++/(?:{_FOLDERS})?(?={_FILE_NAME})")
_QUOTED = lazy_pattern(rf"""(?<=['"`])[^\s'"`:][^\n'"`:]*/(?={_FILE_NAME}['"`])""")
_A_WHOLE_PATH = lazy_pattern(rf"[^\n:]*/(?={_FILE_NAME}$)")
_DATA_FILE = lazy_pattern(
    r"^(?:\.\.?/)*[^.]*/[^/]*\.(?:[bs]am|cram|[vb]cf|bed|f(?:ast)?[aq]|gz|[ct]sv|txt|json|html|pdf)$"
)
"""Where `c.123A>G/p.Lys41Arg` and `R1.fq/R2.fq` are no paths."""
_AFTER_A_CUT = lazy_pattern(r"(?<= \.\.\. )(?:\S+ ){0,2}?\S*/")
"""The middle of a long line of evidence is left out, and with it the start of a path."""
_ANY_FOLDER = "/folder/"
_AWKWARD = lazy_pattern(r"""[\s'"`]""")


class Redactor:
    def __init__(self, runs: Sequence[Run]) -> None:
        self.secrets = Secrets.of_runs(runs)
        self._tops = {run.record.cwd for run in runs}
        self._known = sorted({folder for run in runs for folder in _awkward_folders_of(run)}, key=len, reverse=True)

    def redact_log(self, text: str) -> str:
        """For a message or a log, in which anything that looks like a folder is taken for one."""
        text = self._without_known_folders(self.secrets.hide(text))
        for folders in (_AFTER_A_CUT, _QUOTED, _ABSOLUTE, _RELATIVE):
            text = folders.sub("", text)
        return text

    def redact_value(self, text: str) -> str:
        """For a result, such as `12 reads /kb/M`, which loses only what is sure to be a folder."""
        text = self._without_known_folders(self.secrets.hide_known(text))
        text = _ABSOLUTE.sub(lambda found: "" if _is_a_folder(found) else found[0], text)
        path = _A_WHOLE_PATH.match(text)
        if not path:
            return text
        is_a_path = _DATA_FILE.search(text) or any(os.path.lexists(os.path.join(top, text)) for top in self._tops)
        return text[path.end() :] if is_a_path else text

    def _without_known_folders(self, text: str) -> str:
        for folder in (each for each in self._known if each in text):
            if folder.startswith("/"):
                text = re.sub(rf"{re.escape(folder)}(/|(?![\w.-]))", _ANY_FOLDER, text)
            else:
                text = re.sub(rf"(?<![\w/.-])(\.\.?/)*{re.escape(folder)}/", _ANY_FOLDER, text)
        return text


def _is_a_folder(found: re.Match[str]) -> bool:
    if found[0].startswith((_ANY_FOLDER, "gs:", "s3:", "file:")) or os.path.isdir("/" + found[0].split("/")[1]):
        return True
    return bool(re.match(_FILE_NAME, found.string[found.end() :]))


def _awkward_folders_of(run: Run) -> Iterator[str]:
    """Where a path with a space or a quote begins and ends cannot be told from the text around it."""
    cwd = run.record.cwd
    paths = [f"{run.record.out_dir}/x", f"{cwd}/x"]
    with ignoring(LauncherError, OSError):
        paths += (text for text in texts_in(submitted.inputs_of(run)) if "/" in text and _AWKWARD.search(text))
    for path in paths:
        whole = os.path.join(cwd, path)
        is_on_this_machine = os.path.isdir("/" + path.split("/")[1]) if path.startswith("/") else os.path.exists(whole)
        if "://" in path or not (is_on_this_machine or _A_WHOLE_PATH.match(path)):
            continue
        inside = f"{whole}/x" if os.path.isdir(whole) else whole
        for folder in map(str, PurePath(inside).parents):
            spellings = {folder, folder.removeprefix(f"{cwd}/"), os.path.dirname(path)}
            yield from filter(_AWKWARD.search, spellings)
