"""The commands for a pipeline's authors."""

from typing import TYPE_CHECKING, Any

import click

from caper_like.base.errors import Refused
from caper_like.base.quantities import count
from caper_like.base.urls import redacted
from caper_like.cli.options import (
    Context,
    command,
    from_options,
    only_option,
    samples_option,
    task_option,
    workflow_arguments,
)
from caper_like.cli.output import as_text, print_json, result
from caper_like.planning.request import Request
from caper_like.settings.backends import is_dispatched
from caper_like.settings.catalogue import (
    ENGINE,
    FOLDERS,
    INPUTS,
    RUNNING,
)

if TYPE_CHECKING:
    from caper_like.planning.checked import Checked


@command(FOLDERS, INPUTS, ENGINE, hidden_groups=(RUNNING,))
@samples_option
@only_option
@from_options
@workflow_arguments
def validate(context: Context, **request: Any) -> int:
    """Check a workflow and its inputs, and list all the mistakes.

    If you give no inputs, only the WDL is checked. It may then be a file of tasks or structs, with no workflow.

    \b
    Example:
      launcher validate pipeline.wdl -i inputs.json
    """
    from caper_like.localize.cache import Cache
    from caper_like.planning.check import check_all
    from caper_like.planning.input_warnings import warnings_of
    from caper_like.wdl.library_files import EMPTY_WORKFLOW

    settings = context.settings
    reporter = context.reporter
    asked = Request(**request)
    has_inputs = bool(asked.inputs or asked.assignments or asked.samples or asked.sources)
    try:
        cache = Cache(settings, reporter)
        checked, *others = check_all(asked, settings, cache, reporter, has_inputs, may_be_a_library=not has_inputs)
        Refused.raise_any(checked.objections)
    except Refused as refusal:
        if context.as_json:
            print_json({"valid": False, "problems": refusal.problems})
        raise
    warnings = [
        *warnings_of(checked, *others),
        *checked.overrides.warnings(is_dispatched(settings.backend, checked.engine.name)),
    ]
    for warning in warnings:
        reporter.warn(warning)
    is_a_library = checked.bundle.workflow_name == EMPTY_WORKFLOW
    if context.as_json:
        shown = {each.request.str_label: _inputs_to_show(each) for each in (checked, *others)}
        verdict = {
            "valid": True,
            "problems": [],
            "warnings": warnings,
            "workflow": None if is_a_library else checked.bundle.workflow_name,
            "engine": checked.engine.name,
        }
        values = {"samples": redacted(shown)} if asked.samples else {"inputs": redacted(shown[asked.str_label])}
        print_json(verdict | values)
    elif is_a_library:
        result(as_text(f"{checked.bundle.place(checked.bundle.main)} is valid. It has no workflow."))
    elif asked.samples:
        result(as_text(f"{checked.bundle.workflow_name} is valid with its {count(1 + len(others), 'sample')}."))
    else:
        with_inputs = f" with its {count(len(checked.inputs), 'input')}" if has_inputs else ""
        result(as_text(f"{checked.bundle.workflow_name} is valid{with_inputs}."))
    return 0


def _inputs_to_show(checked: "Checked") -> object:
    """Outputs of other runs may hold those runs' secrets."""
    from caper_like.diagnose.secrets import Secrets

    return Secrets(checked.drawn.secrets).hide_in(checked.inputs) if checked.drawn else checked.inputs


@command(FOLDERS, ENGINE, hidden_groups=(INPUTS,))
@click.argument("wdl")
@click.option("-p", "--imports", metavar="ZIP", help="A zip of the files that the WDL imports.")
@task_option
@click.option(
    "--all", "with_calls", is_flag=True, help="Also list the optional inputs of the tasks that the workflow calls."
)
@click.option(
    "--samples", "as_sheet", is_flag=True, help="Print an empty sample sheet instead. --all adds the optional columns."
)
def inputs(context: Context, wdl: str, imports: str | None, task: str | None, with_calls: bool, as_sheet: bool) -> None:
    """Print a template of a workflow's inputs, for you to fill in.

    It shows each input's type, description, choices and default.

    \b
    Example:
      launcher inputs pipeline.wdl > inputs.json
    """
    from caper_like.inputs.template import empty_sheet, listed_inputs, template
    from caper_like.localize.cache import Cache
    from caper_like.planning.workflow import load

    settings, reporter = context.settings, context.reporter
    request = Request(wdl, imports=imports, task=task)
    loaded = load(request, {}, settings, Cache(settings, reporter), reporter, may_be_a_library=False)
    Refused.raise_any(loaded.problems)
    interface = loaded.interface
    if not interface:
        raise Refused("The inputs of this WDL cannot be listed without Womtool.", "Turn ignore-womtool off.")
    if as_sheet:
        columns = empty_sheet(interface, with_calls)
        context.print(columns, "\t".join(columns))
        return
    if not context.as_json:
        result(as_text(template(interface, with_calls)))
        return
    described = {}
    for key, each in listed_inputs(interface, with_calls).items():
        described[key] = {
            "type": str(each.type),
            "required": each.required,
            "default": each.default_text or None,
            "help": each.help,
            "choices": [choice.value for choice in each.choices] or list(each.type.choices),
            "default_in_words": each.default_in_words or None,
        }
    print_json(described)
