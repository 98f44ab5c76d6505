"""Commands and requests that work today, and fail on other data or on another day."""

import re
from collections.abc import Iterator

from caper_like.checks.attributes import bare_memory
from caper_like.checks.commands import unquoted_files
from caper_like.checks.constants import constants_in, declaration_of, followed
from caper_like.checks.rules import Rule, warning
from caper_like.checks.script import Script
from caper_like.jobs.environments.image_name import ImageName
from caper_like.wdl.reading import tree
from caper_like.wdl.reading.analysis import Analysis
from caper_like.wdl.reading.expressions import Expression
from caper_like.wdl.reading.source import Diagnostic

_PIPE = re.compile(r"(?<![|>])\|(?!\|)")
_HEEDS_FAILURES = re.compile(r"(?m)^[^#\n]*(?:pipefail|PIPESTATUS)")
_CASE_PATTERN = re.compile(r"(?m)(?:^|;;|\bin\b)[ \t]*+\(?[^\s()|;]+(?:[ \t]*\|[ \t]*[^\s()|;]+)+[ \t]*\)")
_CANNOT_FAIL = re.compile(r"[\s_]*(?:(?:then|else|do)\s+)?(?:echo|printf|yes)\b")
_ONLY_ASKS = re.compile(r"\A\s*(?:if|elif|while|until)\s|\s-{0,2}version\b")
"""A condition, or a question for a tool's version, which many answer with an error code."""
_FILTER = re.compile(r"[\s_]*(?:cut|tr|rev|tail|uniq|wc)\b")
_HEAD = re.compile(r"\|[\s_]*head\b")
"""It ends the program before it, so with pipefail a sound pipe would fail."""
_IMAGE = re.compile(r"(?:docker://)?\w[\w.:/@-]*(?<!\.sif)(?<!\.simg)(?<!\.img)")


def files_without_quotes(script: Script) -> Iterator[Diagnostic]:
    """Each file once."""
    source = script.analysis.source
    seen = set[str]()
    mark = "$" if source.dialect.is_draft else "~"
    for placeholder, files in unquoted_files(script):
        if str(files) in seen:
            continue
        seen.add(str(files))
        found = script.analysis.types[files]
        if found.kind == "Array" and source.dialect.follows_spec:
            fix = f'~{{sep(" ", squote({files}))}}'
        elif found.kind == "Array":
            fix = f"""'{mark}{{sep="' '" {files}}}'"""
        elif found.optional:
            fix = f"""{mark}{{"'" + {files} + "'"}}"""
        else:
            fix = f"'{mark}{{{files}}}'"
        message = f"The path of {files} has no quotes, so bash would split a name with a space in it."
        yield warning(Rule.UNQUOTED_FILE, placeholder.span, message, f"Write {fix}")


def pipes_without_pipefail(script: Script) -> Iterator[Diagnostic]:
    """The first of a command."""
    if "|" not in script.text or _HEEDS_FAILURES.search(script.text):
        return
    code = "".join(each if script.is_code(at) else "_" for at, each in enumerate(script.text))
    code = _CASE_PATTERN.sub(lambda pattern: ";" * len(pattern[0]), code) if "esac" in code else code
    for pipeline in re.finditer(r"(?:[^;\n|&]|\|(?!\|)\s*|(?<=[<>|])&)+", code.replace("||", ";;")):
        pipe = _first_that_matters(pipeline[0])
        if pipe:
            message = "If the program before this pipe fails, the task can still succeed, with a part of its result."
            span = script.span_in_wdl(pipeline.start() + pipe, pipeline.start() + pipe + 1)
            advice = "Begin the command with `set -eo pipefail`."
            if _HEAD.search(code):
                advice += " Then write `sed -n 1,10p` for `head`, which makes the program before it fail."
            yield warning(Rule.NO_PIPEFAIL, span, message, advice)
            return


def _first_that_matters(pipeline: str) -> int | None:
    """Where that pipe is."""
    previous = 0
    if _ONLY_ASKS.search(pipeline) or _HEAD.search(pipeline):
        return None
    for pipe in _PIPE.finditer(pipeline):
        program = re.split(r"[(`]", pipeline[previous : pipe.start()])
        is_a_filter = previous and _FILTER.match(program[0])
        if not (is_a_filter or any(map(_CANNOT_FAIL.match, program))):
            return pipe.start()
        previous = pipe.end()
    return None


def memory_in_bytes(task: tree.TaskDefinition, analysis: Analysis) -> Iterator[Diagnostic]:
    for each in task.attributes("runtime", "requirements"):
        if each.key.name != "memory":
            continue
        for _, value in constants_in(followed(each.value, analysis)):
            found = bare_memory(task.name, str(value))
            if found:
                yield warning(Rule.BARE_MEMORY, each.value.span, found[0], f'If "{found[1]}" is meant, write that.')


def unpinned_images(
    definition: tree.TaskDefinition | tree.WorkflowDefinition, analysis: Analysis
) -> Iterator[Diagnostic]:
    """Each where its name is written: in a task, or in what a call gives to one."""
    images = list(_images_of(definition))
    for call in tree.statements_in(definition.body):
        if isinstance(call, tree.CallStatement) and call in analysis.callees:
            callee = analysis.callees[call]
            declarations = (declaration_of(image, callee.analysis) for image in _images_of(callee.definition))
            names = {each.name for each in declarations if each}
            images += [each.value for each in call.inputs if each.key.name in names]
    for node, image in {pair for each in images for pair in constants_in(followed(each, analysis))}:
        if not isinstance(image, str):
            continue
        is_in_a_registry = _IMAGE.fullmatch(image) and "://" not in image.removeprefix("docker://")
        name = ImageName.of(image)
        if is_in_a_registry and name.tag == "latest" and not name.digest:
            message = f"The image {image} has no fixed tag, so the same WDL can give another result next month."
            yield warning(Rule.UNPINNED_IMAGE, node.span, message, "Name a version, as in ubuntu:24.04, or a digest.")


def _images_of(definition: tree.Definition) -> Iterator[Expression]:
    if not isinstance(definition, tree.TaskDefinition):
        return
    for each in definition.attributes("runtime", "requirements"):
        if each.key.name in ("docker", "container"):
            yield each.value
