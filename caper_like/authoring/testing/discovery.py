"""Finding the files of tests. Those of align.wdl are align.yaml or align.yml, beside it or in the folder test there."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from caper_like.authoring.testing.definitions import looks_like_tests
from caper_like.base.debug_log import ignoring
from caper_like.base.errors import Place, Problem, Refused
from caper_like.base.files import walk
from caper_like.base.task_paths import CALL_PREFIX
from caper_like.inputs import documents
from caper_like.inputs.values import LARGEST, InputDocument
from caper_like.settings.catalogue import HIDDEN_FOLDER

RUNS_FOLDER = "launcher-tests"
"""In the output folder. No workflow can have this name."""
_SUFFIXES = (".yaml", ".yml")
_TESTS = "test"
_FIXTURES = "test/fixtures"
_LAYOUT = "The tests of align.wdl belong in align.yaml, beside it or in a folder named test beside it."


class SuiteFiles(NamedTuple):
    """Both paths are absolute."""

    tests: Path
    wdl: Path

    def fixtures(self) -> list[str]:
        """The nearest first, up to the top of the repository. The folder of the tests themselves comes last."""
        found = []
        for folder in self.wdl.parents:
            if os.path.isdir(folder / _FIXTURES):
                found.append(str(folder / _FIXTURES))
            if os.path.exists(folder / ".git"):
                break
        return [*found, str(self.tests.parent)]


def name_of(path: Path) -> str:
    """As short as it can be typed here."""
    return str(path.relative_to(os.getcwd()) if path.is_relative_to(os.getcwd()) else path)


def read_document(path: Path) -> InputDocument:
    with path.open("rb") as stream:
        return documents.parse(stream.read(LARGEST + 1), name_of(path))


def find(paths: Sequence[str], problems: list[Problem]) -> list[SuiteFiles]:
    """Each path is a folder, a WDL or a file of tests."""
    found: list[SuiteFiles] = []
    for typed in paths:
        path = Path(os.path.abspath(os.path.expanduser(typed)))
        if path.is_dir():
            found += _under(path, problems)
        elif not path.is_file():
            problems.append(Problem("There is no such file or folder.", "Check the path.", Place(typed)))
        elif path.suffix in _SUFFIXES:
            found += _with_its_wdl(path, problems, is_meant=True)
        else:
            folders = (path.parent, path.parent / _TESTS)
            files = (folder / f"{path.stem}{end}" for folder in folders for end in _SUFFIXES)
            found += [SuiteFiles(file, path) for file in files if file.is_file()]
    return list(dict.fromkeys(found))


def nothing_found(paths: Sequence[str]) -> Refused:
    return Refused(f"No test was found for {', '.join(map(os.path.abspath, paths))}.", _LAYOUT)


def _under(top: Path, problems: list[Problem]) -> Iterator[SuiteFiles]:
    for folder, inner, files in walk(top):
        # The folders of runs can be vast, and tasks may have written anything there.
        is_of_a_run = "metadata.json" in files and any(name.startswith(CALL_PREFIX) for name in inner)
        is_of_a_call = os.path.basename(folder).startswith(CALL_PREFIX) and HIDDEN_FOLDER in inner
        if is_of_a_run or is_of_a_call:
            inner.clear()
            continue
        inner[:] = sorted(name for name in inner if not name.startswith(".") and name != RUNS_FOLDER)
        for name in sorted(files):
            if name.endswith(_SUFFIXES) and not name.startswith("."):
                yield from _with_its_wdl(Path(folder, name), problems, is_meant=False)


def _with_its_wdl(tests: Path, problems: list[Problem], is_meant: bool) -> list[SuiteFiles]:
    folders = [tests.parent, tests.parent.parent] if tests.parent.name == _TESTS else [tests.parent]
    wdls = (folder / f"{tests.stem}.wdl" for folder in folders)
    found = [SuiteFiles(tests, wdl) for wdl in wdls if wdl.is_file()]
    if not found and (is_meant or _has_lost_its_wdl(tests)):
        problems.append(Problem(f"No {tests.stem}.wdl was found for these tests.", _LAYOUT, Place(name_of(tests))))
    return found[:1]


def _has_lost_its_wdl(file: Path) -> bool:
    """As after a WDL was renamed. Its tests must not just stop running."""
    if file.parent.name in (_TESTS, "tests") and any(file.parent.parent.glob("*.wdl")) and file.is_file():
        with ignoring(Refused):
            return looks_like_tests(read_document(file).values)
    return False
