"""From paths and a selection to the cases that are to run. Every mistake in a file of tests is found here."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from caper_like.authoring.testing import discovery
from caper_like.authoring.testing.definitions import CaseDefinition, read_definitions
from caper_like.authoring.testing.discovery import SuiteFiles
from caper_like.authoring.testing.yaml_reader import SuiteReader, advice_on
from caper_like.base.errors import Place, Problem, Refused, collecting
from caper_like.base.files import decode_text
from caper_like.base.reporter import Reporter
from caper_like.inputs.values import InputDocument
from caper_like.localize.cache import Cache
from caper_like.planning import workflow
from caper_like.planning.request import Request
from caper_like.settings.catalogue import Settings
from caper_like.wdl.reading import tree
from caper_like.wdl.reading.document_parser import parse

MOST_CASES = 10_000


class CaseFilter(NamedTuple):
    """Of each kind, a test must match one. A target or a name may have * and ? in it."""

    tags: Sequence[str] = ()
    excluded_tags: Sequence[str] = ()
    targets: Sequence[str] = ()
    names: Sequence[str] = ()

    def takes(self, test: CaseDefinition) -> bool:
        return (
            (not self.tags or not test.tags.isdisjoint(self.tags))
            and test.tags.isdisjoint(self.excluded_tags)
            and any(_matches(test.target, pattern) for pattern in self.targets or ["*"])
            and any(_matches(test.name, pattern) for pattern in self.names or ["*"])
        )

    def unmatched(self, tests: Sequence[CaseDefinition]) -> Iterator[Problem]:
        """What matches no test at all. Some tests that were meant would else be left out without a word."""
        tags = sorted({tag for test in tests for tag in test.tags})
        for tag in self.tags:
            if tag not in tags:
                yield Problem(f"No test has the tag {tag}.", advice_on(tag, tags), Place("--tag"))
        for kind, patterns in (("target", self.targets), ("name", self.names)):
            known = dict.fromkeys(getattr(test, kind) for test in tests)
            for pattern in patterns:
                if not any(_matches(each, pattern) for each in known):
                    yield Problem(f"No test has the {kind} {pattern}.", advice_on(pattern, known), Place(f"--{kind}"))


class SuiteCase(NamedTuple):
    """One combination of a test's inputs."""

    files: SuiteFiles
    test: CaseDefinition
    number: int
    inputs: InputDocument

    @property
    def name(self) -> str:
        size = self.test.matrix.size
        return f"{self.test.name} [{self.number}/{size}]" if size > 1 else self.test.name


class _FoundTests(NamedTuple):
    files: SuiteFiles
    reader: SuiteReader
    tests: list[CaseDefinition]


def collect(paths: Sequence[str], selection: CaseFilter, settings: Settings, reporter: Reporter) -> list[SuiteCase]:
    """Raises Refused with all that is wrong, and also if there is nothing to run."""
    problems: list[Problem] = []
    found: list[_FoundTests] = []
    for files in discovery.find(paths, problems):
        with collecting(problems):
            found.append(_read(files, reporter))
    chosen = [each._replace(tests=list(filter(selection.takes, each.tests))) for each in found]
    for each in chosen:
        _check_against_the_wdl(each, settings, problems)
        problems += sorted(each.reader.problems, key=lambda problem: (problem.place and problem.place.line) or 0)
    Refused.raise_any(dict.fromkeys(problems))
    every_test = [test for each in found for test in each.tests]
    if not every_test:
        raise discovery.nothing_found(paths)
    Refused.raise_any(selection.unmatched(every_test))
    _check_the_number([test for each in chosen for test in each.tests])
    return [
        SuiteCase(each.files, test, number, inputs)
        for each in chosen
        for test in each.tests
        for number, inputs in enumerate(test.matrix.cases(), 1)
    ]


def request_for(files: SuiteFiles, test: CaseDefinition) -> Request:
    return Request(str(files.wdl), task=test.target if test.is_of_a_task else None, is_a_test=True)


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def _read(files: SuiteFiles, reporter: Reporter) -> _FoundTests:
    reader = SuiteReader(discovery.read_document(files.tests))
    wdl = discovery.name_of(files.wdl)
    parsed = parse(decode_text(files.wdl.read_bytes(), wdl))
    if files.tests.parent == files.wdl.parent and _is_an_inputs_file(reader.document, parsed):
        reporter.note(f"{reader.document.name} is left out, because it holds inputs of {wdl} and no tests.")
        return _FoundTests(files, reader, [])
    tasks = [task.name for task in parsed.tasks]
    if parsed.errors:  # they may have hidden a task, and are shown when its tests are checked
        tasks += reader.document.values
    workflow_name = parsed.workflow.name if parsed.workflow else None
    return _FoundTests(files, reader, read_definitions(reader, tasks, workflow_name, wdl))


def _is_an_inputs_file(document: InputDocument, parsed: tree.Document) -> bool:
    owners = [*filter(None, [parsed.workflow]), *parsed.tasks]
    targets = {owner.name for owner in owners}
    inputs = {each.name for owner in owners[:1] for each in owner.declarations} - targets
    keys = document.values
    return bool(keys) and all(key in inputs or ("." in key and key.partition(".")[0] in targets) for key in keys)


def _check_against_the_wdl(found: _FoundTests, settings: Settings, problems: list[Problem]) -> None:
    silent = Reporter()
    by_target: dict[str, list[CaseDefinition]] = {}
    for test in found.tests:
        by_target.setdefault(test.target, []).append(test)
    for tests in by_target.values():
        with collecting(problems):
            request = request_for(found.files, tests[0])
            loaded = workflow.load(request, {}, settings, Cache(settings, silent), silent, may_be_a_library=False)
            Refused.raise_any(loaded.problems)
            if not loaded.interface:
                raise Refused("The tests of this WDL cannot be checked without Womtool.", place=tests[0].place)
            for test in tests:
                test.check_against(loaded.interface, found.reader)


def _check_the_number(tests: Sequence[CaseDefinition]) -> None:
    if not tests:
        raise Refused("The flags leave no test to run.", "A test must match --tag, --target and --name at once.")
    if sum(test.matrix.size for test in tests) > MOST_CASES:
        largest = max(tests, key=lambda test: test.matrix.size)
        size = largest.matrix.size
        ways = f"{size:,}" if size <= 10**15 else f"{10**15:,} or more"
        message = f"The tests have more than {MOST_CASES:,} cases. "
        message += f"This one, the largest, combines its inputs in {ways} ways."
        advice = "List fewer values, put inputs that go together under a key such as $pair, or choose fewer tests."
        raise Refused(message, advice, largest.place)
