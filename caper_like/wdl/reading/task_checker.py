"""Finding the mistakes of a task."""

import graphlib
from collections import ChainMap
from collections.abc import Sequence

from caper_like.base.errors import nearest
from caper_like.wdl.dialects import SYNONYMS
from caper_like.wdl.reading.analysis import Analysis, Binding
from caper_like.wdl.reading.expression_checker import Names
from caper_like.wdl.reading.linker import Linker
from caper_like.wdl.reading.task_variable import Section, task_variable
from caper_like.wdl.reading.tree import DeclarationStatement, TaskDefinition, last_of_each

_REQUIREMENTS = (*SYNONYMS, "docker", "cpu", "memory", "gpu", "fpga", "disks", "maxRetries")


def check_task(task: TaskDefinition, analysis: Analysis, linker: Linker) -> None:
    declarations, outputs = task.declarations, task.outputs
    names = linker.declare(declarations)
    own = linker.declare(outputs)
    for declaration in declarations:
        check_declaration(declaration, names, analysis, linker)

    def names_in(section: Section) -> dict[str, Binding]:
        dialect = analysis.source.dialect
        return {"task": Binding(task_variable(dialect, section))} | names if dialect.has("1.2") else names

    for command in task.commands:
        linker.expressions.check(command.text, names_in("command"))
    for keywords in (("runtime", "requirements"), ("hints",)):
        attributes = task.attributes(*keywords)
        is_refused = analysis.source.dialect.has("1.2")  # public pipelines in 1.1 repeat some
        analysis.report_repeated_keys(attributes, is_refused)
        for expression in last_of_each(attributes).values():
            linker.expressions.check(expression, names_in("requirements"))
    for output in outputs:  # one that is named like an input means that input in its own expression
        itself = {output.name: names[output.name]} if output.name in names else {}
        check_declaration(output, ChainMap(itself, own, names_in("output")), analysis, linker)
        analysis.needs[output] = tuple(name for name in analysis.needs[output] if name not in itself)
    for each in (declarations, outputs):
        try:
            in_order(each, analysis)
        except graphlib.CycleError as error:
            analysis.report_cycle(error.args[1])
    _check_sections(task, analysis)


def check_declaration(declaration: DeclarationStatement, names: Names, analysis: Analysis, linker: Linker) -> Names:
    """Returns the names that it uses."""
    used: Names = {}
    if declaration.expression:
        used = linker.expressions.check(declaration.expression, names)
        linker.expressions.expect(declaration.expression, declaration.name, analysis.types[declaration])
    analysis.needs[declaration] = tuple(used)
    return used


def in_order(declarations: Sequence[DeclarationStatement], analysis: Analysis) -> Sequence[DeclarationStatement]:
    """Each after those that it needs, and otherwise as written. Raises CycleError."""
    by_name = {each.name: each for each in declarations}
    needs = {each: [by_name[name] for name in analysis.needs[each] if name in by_name] for each in declarations}
    if all(needed.at < each.at for each in declarations for needed in needs[each]):
        return declarations
    return list(graphlib.TopologicalSorter(needs).static_order())


def _check_sections(task: TaskDefinition, analysis: Analysis) -> None:
    if not task.commands:
        analysis.report("no-command", task, f"The task {task.name} has no command section.", "Add one: command <<< >>>")
    for command in task.commands[1:]:
        message = f"The task {task.name} has a second command section."
        analysis.report("second-command", command, message, "Put all of its commands into one.")
    for key in (each.key for each in task.attributes("requirements") if each.key.name not in _REQUIREMENTS):
        meant = nearest(key.name, _REQUIREMENTS)
        advice = f"Did you mean {meant}? If not, move it to `hints`." if meant else "Move it to `hints`."
        analysis.report("unknown-requirement", key, f"WDL has no requirement {key}.", advice)
    for key in (each.key for each in task.attributes("hints")):
        if SYNONYMS.get(key.name, key.name) == "continueOnReturnCode":
            message = f"A hint cannot decide whether a task has succeeded, so {key} does not belong here."
            analysis.report("misplaced-hint", key, message, "Write it in `requirements`, as return_codes.")
