"""A stub run: from a request to the calls that it would make. It leaves nothing but a folder of commands."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from caper_like.base.errors import Problem
from caper_like.base.files import unused_name
from caper_like.base.reporter import Reporter
from caper_like.base.urls import is_remote
from caper_like.base.writing import in_new_folder
from caper_like.diagnose.secrets import Secrets
from caper_like.engine import Decision, Stubbed, StubCall, Work
from caper_like.jobs.environments.chooser import Environments
from caper_like.localize.cache import safe_name
from caper_like.localize.stub_cache import StubCache
from caper_like.planning import engines, preflight
from caper_like.planning.check import check_all
from caper_like.planning.checked import Checked
from caper_like.planning.input_warnings import warnings_of
from caper_like.planning.request import Request
from caper_like.planning.secrets import record_of
from caper_like.planning.until import last_calls
from caper_like.runs import index
from caper_like.settings import loading
from caper_like.settings.backends import is_dispatched
from caper_like.settings.catalogue import Settings
from caper_like.wdl.typed_strings import map_text


class StubRun(NamedTuple):
    """Its texts have no secrets."""

    workflow: str
    folder: Path
    calls: dict[str | None, list[StubCall]]
    """By sample. Without a sheet, all are under None."""
    decisions: list[Decision]
    mistakes: list[Problem]
    warnings: list[Problem]


def stub(request: Request, settings: Settings, reporter: Reporter) -> StubRun:
    """Raises Refused for the mistakes that show before the walk."""
    remote = StubCache(settings, reporter)
    every_run = check_all(replace(request, destination="stub"), settings, remote, reporter)
    first = every_run[0]
    for caution in warnings_of(*every_run):
        reporter.warn(caution)
    preflight.tell_of_overrides(every_run, settings, reporter, is_dispatched(settings.backend, settings.engine))
    environments = Environments(settings, first.interface.meta if first.interface else {}, reporter)
    top = in_new_folder(settings.own_dir / "stubs" / index.new_id())
    top.mkdir(0o700)  # a command may hold a secret that no rule would recognise
    run = StubRun(first.bundle.workflow_name, top, {}, [], [], [])
    for checked in every_run:
        sample = checked.request.str_label if request.samples else None
        folder = unused_name(top / safe_name(sample)) if sample else top
        folder.mkdir(exist_ok=True)
        inputs = _inputs_of(checked, remote)
        until = last_calls(request.until, checked.interface)
        work = Work(checked.bundle, inputs, checked.options, {}, environments, checked.overrides, True, None, until)
        stubbed = engines.stub(work, settings, request.folder, folder, remote, reporter)
        record = record_of(checked, loading.with_overrides(settings, checked.own_overrides))
        _add(stubbed, sample, run, Secrets({*record.values, *record.candidates, *stubbed.secrets}))
    for problem in remote.unseen.values():
        message = f"{problem.message} The sizes and contents of such files are invented."
        run.warnings.append(replace(problem, message=message))
    return run._replace(decisions=list(dict.fromkeys(run.decisions)))


def _inputs_of(checked: Checked, remote: StubCache) -> dict[str, Any]:
    def as_input(text: str) -> str:
        return remote.as_input(text) if is_remote(text) else text

    declared = checked.interface.inputs if checked.interface else {}
    return {
        key: map_text(value, declared[key].type, ("File",), as_input) if key in declared else value
        for key, value in checked.inputs.items()
    }


def _add(stubbed: Stubbed, sample: str | None, run: StubRun, secrets: Secrets) -> None:
    def hidden(texts: Iterable[str]) -> list[str]:
        return list(map(secrets.hide_known, texts))

    def of_problem(problem: Problem) -> Problem:
        message = secrets.hide_known(f"Sample {sample}: {problem.message}" if sample else problem.message)
        return Problem(message, secrets.hide_known(problem.advice), problem.place, secrets.hide(problem.excerpt))

    def of_call(call: StubCall) -> StubCall:
        request = call.request
        queue, gpu_type, disks, image = (
            text and secrets.hide_known(text) for text in (request.queue, request.gpu_type, call.disks, call.image)
        )
        arguments = tuple(map(secrets.hide, request.arguments))
        request = replace(request, queue=queue, gpu_type=gpu_type, arguments=arguments)
        invented = {name: hidden(origins) for name, origins in call.invented.items()}
        decided_by = hidden(call.decided_by)
        return replace(call, request=request, disks=disks, image=image, invented=invented, decided_by=decided_by)

    run.calls[sample] = list(map(of_call, stubbed.calls))
    run.decisions.extend(
        replace(each, expression=secrets.hide_known(each.expression), decided_by=tuple(hidden(each.decided_by)))
        for each in stubbed.decisions
    )
    run.mistakes.extend(map(of_problem, dict.fromkeys(stubbed.mistakes)))
    run.warnings.extend(map(of_problem, dict.fromkeys(stubbed.warnings)))
