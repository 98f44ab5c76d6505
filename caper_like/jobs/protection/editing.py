"""The files that a command gives to programs which may edit them, above all where it throws their errors away."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from caper_like.base.lazy import lazy_pattern
from caper_like.reuse.shell_command import Mentions, SimpleCommand, Use, names_of, paths_among, use_by

_NEVER_EDITING = names_of(
    "for ls stat file du find readlink realpath basename dirname test [ [[ gzip gunzip pigz bgzip bzip2 xz zstd tar unzip "
    "awk gawk sed sort uniq tr samtools sambamba bcftools tabix bedtools vcftools seqtk seqkit fastqc fastp cutadapt "
    "bwa bwa-mem2 bowtie bowtie2 hisat2 minimap2 STAR kallisto salmon kraken2 blastn blastp blastx gatk picard"
)
"""One that deletes the link to its input does the original no harm."""
_EDITING_WORDS = names_of("reheader inplace --in-place")
_STARTS_OF_A_BLOCK = names_of("{ if for while until case")
_BEFORE_A_PROGRAM = _STARTS_OF_A_BLOCK | names_of("! then else do time")
_ENDS_OF_A_BLOCK = names_of("} done fi esac")
_PASSING_ON = names_of("tee cat")
_COPYING = names_of("cp rsync")
_AWK_WRITES_TO = lazy_pattern(r'>\s*"(/[^"]+)"')
_SAME_FILE = lazy_pattern(r"(?:\$\(|`)\s*(readlink|realpath|echo|ls|basename)(?:\s+-\w+)*\s+([^\s()`]+)\s*[)`]")
_FUNCTION_KEYWORD = lazy_pattern(r"\bfunction\s+(\w+)(?:\s*\(\))?(?=\s*\{)")
_VARIABLE = lazy_pattern(r"\$\{?(\w+)")
_MAKES_A_LINK = lazy_pattern(r"\bln\s")
_COMPRESSOR = lazy_pattern(r"\b(?:g|gun|b|bun)zip2?\b|\b(?:un)?(?:pigz|xz|zstd)\b")
_TAKES_A_LINK = lazy_pattern(r"-[a-zA-Z\d]*[cftl][a-zA-Z\d]*|--(stdout|to-stdout|force|test|list)")


def silenced_paths(script: str) -> set[str]:
    commands = commands_of(script)
    return _editable_by(commands, _with_calls_of_functions(commands, _which_are_silenced(commands)))


def editable_paths(script: str) -> set[str]:
    """Whatever becomes of the errors."""
    commands = commands_of(script)
    return _editable_by(commands, [True] * len(commands))


def silently_refused_links(script: str) -> set[str]:
    """gzip and its like refuse to replace a link, however small its file is."""
    if not _COMPRESSOR.search(script):
        return set()
    commands = commands_of(script)
    paths: set[str] = set()
    for command in itertools.compress(commands, _which_are_silenced(commands)):
        is_a_compressor = _COMPRESSOR.fullmatch(os.path.basename(command.program))
        if is_a_compressor and not any(map(_TAKES_A_LINK.fullmatch, command.arguments)):
            paths.update(*map(paths_among, command.arguments))
    return paths


def commands_of(script: str) -> list[SimpleCommand]:
    """With a file's path in place of a substitution that only names the file in another way."""
    has_links = _MAKES_A_LINK.search(script)
    script = _SAME_FILE.sub(lambda found: found[2] if has_links or found[1] != "basename" else found[0], script)
    script = _FUNCTION_KEYWORD.sub(r"\1()", script)
    return list(_rejoined(Mentions(script, {}).commands))


def _rejoined(commands: Sequence[SimpleCommand]) -> Iterator[SimpleCommand]:
    """The words after a substitution belong to the program before it."""
    interrupted: list[SimpleCommand] = []
    start = None
    for each in commands:
        command = each
        if start and start.program and start.ending != "(":
            rest = [*each.words, each.program, *each.arguments]
            command = replace(each, program=start.program, arguments=start.arguments + list(filter(None, rest)))
        yield command
        start = interrupted.pop() if command.ending == ")" and interrupted else None
        if command.ending.endswith("("):
            interrupted.append(command)


def _editable_by(commands: Sequence[SimpleCommand], which_count: Sequence[bool]) -> set[str]:
    links: dict[str, str] = {}
    paths: set[str] = set()
    lists: dict[str, list[str]] = {}
    for position, (command, counts) in enumerate(zip(commands, which_count, strict=True)):
        lists |= _list_begun_at(commands, position, lists)
        if os.path.basename(command.program) == "ln":
            links |= _links_made_by(command)
        elif counts:
            arguments = editable_arguments(command)
            if any("\0" in argument or "${" in argument for argument in arguments):
                arguments = [*arguments, *_items_used_by(command, lists)]
            for argument in arguments:
                paths |= paths_among(links.get(argument.removeprefix("./"), argument))
    return paths


def _list_begun_at(
    commands: Sequence[SimpleCommand], position: int, earlier: Mapping[str, list[str]]
) -> dict[str, list[str]]:
    """The items of a loop or an array, by its variable. Those of a long one are not filled in where it is used."""
    command = commands[position]
    if command.program == "for" and command.arguments:
        return {command.arguments[0]: [*command.arguments[2:], *_items_used_by(command, earlier)]}
    if command.ending == "(" and command.words and command.words[-1].endswith("="):
        items = commands[position + 1]
        return {command.words[-1].rstrip("+="): [items.program, *items.arguments]}
    return {}


def _items_used_by(command: SimpleCommand, lists: Mapping[str, list[str]]) -> list[str]:
    return [item for name in _VARIABLE.findall(" ".join(command.words)) for item in lists.get(name, ())]


def _with_calls_of_functions(commands: Sequence[SimpleCommand], which_are_silenced: Sequence[bool]) -> list[bool]:
    """A function that throws a tool's errors away may give that tool any of its arguments."""
    silencing: set[str] = set()
    function = ""
    depth = 0
    found = []
    for position, (command, is_silenced) in enumerate(zip(commands, which_are_silenced, strict=True)):
        found.append(is_silenced or command.program in silencing)
        function = function or _function_defined_at(commands, position)
        if function and found[-1] and editable_arguments(command):
            silencing.add(function)
        if function:
            depth += command.words.count("{") - command.words.count("}")
        if "}" in command.words and depth <= 0:
            function = ""
            depth = 0
    return found


def _function_defined_at(commands: Sequence[SimpleCommand], position: int) -> str:
    command = commands[position]
    has_empty_brackets = command.ending == "(" and commands[position + 1].ending == ")"
    return command.program if has_empty_brackets and not commands[position + 1].words else ""


def _which_are_silenced(commands: Sequence[SimpleCommand]) -> list[bool]:
    """A redirection after a block holds for all that is in it, and that of a bare `exec` for all that follows."""
    depth_changes = [0] * (len(commands) + 1)
    block_starts: list[int] = []
    for position, command in enumerate(commands):
        keywords = itertools.takewhile(_BEFORE_A_PROGRAM.__contains__, command.words)
        block_starts += [position for word in keywords if word in _STARTS_OF_A_BLOCK]
        follows_a_subshell = position and commands[position - 1].ending == ")"
        ends_a_block = follows_a_subshell or not _ENDS_OF_A_BLOCK.isdisjoint(command.words[:1])
        start = block_starts.pop() if ends_a_block and block_starts else position
        if _hides_errors(command.redirections, is_stdout_taken(commands, position)):
            depth_changes[start] += 1
            depth_changes[-1 if command.words == ["exec"] else position + 1] -= 1
        if command.ending.endswith("("):
            block_starts.append(position if command.words else position + 1)
    return [depth > 0 for depth in itertools.accumulate(depth_changes[:-1])]


def is_stdout_taken(commands: Sequence[SimpleCommand], position: int) -> bool:
    """By a substitution, or by a program that may not pass it on to a log."""
    ending = commands[position].ending
    if ending == "|":  # `||` comes as two of these, with nothing between them
        reader = commands[position + 1].program
        return bool(reader) and reader not in _PASSING_ON
    return ending in (")", "`")


def _hides_errors(redirections: Sequence[str], is_stdout_taken: bool) -> bool:
    hidden = {"1"} if is_stdout_taken else set()
    for redirection in redirections:
        stream, _, target = redirection.replace(">>", ">").partition(">")
        is_for_both = stream == "&" or (not stream and target.startswith("&/"))
        streams = {"1", "2"} if is_for_both else {stream or "1"}
        follows_a_hidden_one = target.startswith("&") and target[1:] in hidden
        if follows_a_hidden_one or target.strip("&|'\"") in ("/dev/null", "-"):
            hidden |= streams
        else:
            hidden -= streams
    return "2" in hidden


def _links_made_by(command: SimpleCommand) -> dict[str, str]:
    """By their names. The last operand may be a folder."""
    operands = [argument for argument in command.arguments if not argument.startswith("-")]
    links = {os.path.basename(operand): operand for operand in operands if operand.startswith("/")}
    if len(operands) == 2:
        links[operands[1].removeprefix("./")] = operands[0]
    return links


def editable_arguments(command: SimpleCommand) -> list[str]:
    name = os.path.basename(command.program)
    arguments = command.arguments
    if name in _NEVER_EDITING and _EDITING_WORDS.isdisjoint(arguments):
        return _AWK_WRITES_TO.findall(" ".join(arguments)) if name.endswith("awk") else []
    if name in _COPYING:
        return [] if "-t" in arguments else arguments[-1:]
    is_unknown = use_by(name, position=1, is_a_target=False) is Use.UNKNOWN
    return arguments if is_unknown or name == "tee" else []
