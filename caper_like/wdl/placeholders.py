"""Filling in the WDL placeholders of Caper's *-resource-param settings."""

import functools
from collections.abc import Mapping

import WDL


def fill(text: str, values: Mapping[str, int | str | None], types: Mapping[str, str]) -> str:
    """As in Cromwell, a placeholder over an unset value is empty. Raises ValueError for one that is not WDL."""
    command = _parse(text, tuple(types.items()))
    bindings: WDL.Env.Bindings[WDL.Value.Base] = WDL.Env.Bindings()
    for name, value in values.items():
        bindings = bindings.bind(name, WDL.Value.from_json(WDL.Type.Any(), value))
    return "".join(part if isinstance(part, str) else _evaluate(part, bindings) for part in command.parts).strip()


def _evaluate(placeholder: WDL.Expr.Placeholder, bindings: WDL.Env.Bindings[WDL.Value.Base]) -> str:
    try:
        return str(placeholder.eval(bindings, WDL.StdLib.Base("1.0")).value)
    except WDL.Error.RuntimeError:
        return ""


@functools.cache
def _parse(text: str, types: tuple[tuple[str, str], ...]) -> WDL.Expr.String:
    declarations = " ".join(f"{wdl_type} {name}" for name, wdl_type in types)
    try:
        document = WDL.parse_document(f"version 1.0\ntask t {{ input {{ {declarations} }} command {{ {text} }} }}")
        document.typecheck(check_quant=False)
    except (WDL.Error.SyntaxError, WDL.Error.ValidationError, WDL.Error.MultipleValidationErrors) as error:
        raise ValueError(str(getattr(error, "exceptions", [error])[0]).partition("\n")[0]) from None
    return document.tasks[0].command
