"""Reading a bundle with miniwdl. Importing this module takes a fifth of a second."""

import re
from typing import NamedTuple

import WDL

from caper_like.base.errors import Problem, excerpt_of
from caper_like.wdl.bundle import Bundle
from caper_like.wdl.describe import describe
from caper_like.wdl.interface import Interface

_ERRORS = (WDL.Error.SyntaxError, WDL.Error.ValidationError, WDL.Error.MultipleValidationErrors)


class Reading(NamedTuple):
    interface: Interface | None
    """As much as could be made out."""
    problems: list[Problem]


def read(bundle: Bundle) -> Reading:
    """The problems are those of a strict reading. The interface may come from a lenient one."""
    main, problems = _load(bundle, strict=True)
    remaining = problems
    if problems and main:
        main, remaining = _load(bundle, strict=False)
    return Reading(describe(main, typechecked=not remaining) if main else None, problems)


def _load(bundle: Bundle, strict: bool) -> tuple[WDL.Tree.Document | None, list[Problem]]:
    parsed: dict[str, WDL.Tree.Document] = {}
    broken: set[str] = set()
    problems: list[Problem] = []
    for name, source in bundle.documents.items():
        try:
            version = "1.1" if source.version == "development-1.1" else None
            text = source.text.replace("version development-1.1", "version 1.1", 1) if version else source.text
            document = parsed[name] = WDL.parse_document(text, version, uri=name)
            if any(imported.uri in broken for imported in document.imports):
                broken.add(name)  # its own errors would only be echoes
                continue
            document.imports[:] = [imported._replace(doc=parsed[imported.uri]) for imported in document.imports]
            document.typecheck(check_quant=strict)
        except _ERRORS as error:
            broken.add(name)
            problems += [_problem(bundle, name, each) for each in getattr(error, "exceptions", [error])]
        except Exception as error:  # miniwdl trips over some valid documents, and Womtool can still judge those
            broken.add(name)
            problems.append(Problem(f"miniwdl could not read this file ({error!r}).", place=bundle.place(name)))
    return parsed.get(bundle.main), problems


def _problem(bundle: Bundle, name: str, error: WDL.Error.SyntaxError | WDL.Error.ValidationError) -> Problem:
    line, column = max(error.pos.line, 1), max(error.pos.column, 1)
    message, advice = str(error).partition("\n")[0], "Correct the WDL."
    if unexpected := re.match(r"Unexpected token Token\('([^']*)', (.*)\) at line", message):
        found = "end of the file" if unexpected[1] == "$END" else unexpected[2][:60]
        message, advice = f"Syntax error: unexpected {found}.", "Look for a missing bracket, quote or comma before it."
    elif unexpected := re.match(r"No terminal matches ('.+?') in", message):
        message = f"Syntax error: unexpected {unexpected[1]}."
    return Problem(
        message, advice, bundle.place(name, line, column), excerpt_of(bundle.documents[name].text, line, column)
    )
